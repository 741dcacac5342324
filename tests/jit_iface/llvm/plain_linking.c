/* How the engine's code is bound: to its callers, and to the rest of the process. */
#include "tests/jit_iface/llvm/engines.h"

static uintptr_t place_of_call(void)
{
    return (uintptr_t)__builtin_return_address(0);
}

static em_llvm *create(void)
{
    em_llvm *llvm;
    CHECK_OK(em_llvm_create(NULL, &llvm));
    CHECK_OK(em_llvm_define(llvm, "place_of_call", (void *)(uintptr_t)place_of_call));
    return llvm;
}

/* where() tells which of its versions ran. */
static const char places[] = "declare i64 @place_of_call()\n"
                             "define i64 @where(i64 %unused) noinline {\n"
                             "  %place = notail call i64 @place_of_call()\n"
                             "  ret i64 %place\n"
                             "}\n"
                             "define i64 @ask(i64 %unused) {\n"
                             "  %place = call i64 @where(i64 0)\n"
                             "  ret i64 %place\n"
                             "}\n";

static void a_forced_method_reaches_a_caller_of_its_optimised_code(void)
{
    em_llvm *llvm = create();
    CHECK_OK(load(llvm, places));
    function *where = find(llvm, "where"), *ask = find(llvm, "ask");
    where(0);
    CHECK_OK(em_method_force(settled(llvm), 1));
    settled(llvm);
    uint64_t optimised = where(0);
    CHECK_EQ(ask(0), optimised);
    CHECK_OK(em_method_force(settled(llvm), 0));
    settled(llvm);
    CHECK(where(0) != optimised);
    CHECK_EQ(ask(0), where(0));
    em_llvm_destroy(llvm);
}

int main(void)
{
    a_forced_method_reaches_a_caller_of_its_optimised_code();
}
