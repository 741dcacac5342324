/* Loading a module pauses the manager for a while, and leaves it as the host had it. A freeze
 * does not keep a function from its first call. */
#include "tests/jit_iface/llvm/engines.h"

static bool is_paused(em_llvm *llvm)
{
    em_stats stats = {.size = sizeof stats};
    CHECK_OK(em_manager_stats(em_llvm_manager(llvm), &stats));
    return stats.paused;
}

int main(void)
{
    em_llvm *llvm;
    CHECK_OK(em_llvm_create(&(em_llvm_desc){.size = sizeof(em_llvm_desc)}, &llvm));
    em_manager_pause(em_llvm_manager(llvm));
    CHECK_OK(load(llvm, loop));
    em_manager_freeze(em_llvm_manager(llvm), true);
    CHECK_EQ(find(llvm, "sum")(10), 45);
    CHECK(is_paused(llvm));
    em_manager_resume(em_llvm_manager(llvm));
    CHECK(!is_paused(llvm));
    em_llvm_destroy(llvm);
}
