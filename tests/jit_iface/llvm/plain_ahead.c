/* A first call does not wait for a function that is being compiled ahead of its own. */
#include "base/cpus.h"
#include "tests/em/gate.h"
#include "tests/jit_iface/llvm/engines.h"

#include <stdio.h>

static const char module[] = "define i64 @start(i64 %x) {\n"
                             "  %zero = icmp eq i64 %x, 0\n"
                             "  br i1 %zero, label %skip, label %call\n"
                             "call:\n"
                             "  %y = call i64 @likely(i64 %x)\n"
                             "  ret i64 %y\n"
                             "skip:\n"
                             "  ret i64 0\n"
                             "}\n"
                             "define i64 @likely(i64 %x) noinline { ret i64 7 }\n"
                             "define i64 @other(i64 %x) { ret i64 9 }\n";

static void hold_likely(void *state, const em_event *event)
{
    gate *held = state;
    if (strcmp(em_method_name(event->compile.method), "likely") == 0 && held->to_hold-- > 0) {
        sem_post(&held->arrived);
        gate_wait(&held->opened);
    }
}

int main(void)
{
    if (emi_cpu_count() < 2) {
        puts("skipped: nothing is compiled ahead without a spare core");
        return 77;
    }
    em_llvm *llvm;
    em_profiler *profiler;
    gate held;
    gate_init(&held, 1);
    CHECK_OK(em_llvm_create(&(em_llvm_desc){.size = sizeof(em_llvm_desc)}, &llvm));
    em_profiler_desc desc = {.size = sizeof desc, .state = &held};
    CHECK_OK(em_profiler_attach(em_manager_observer(em_llvm_manager(llvm)), &desc, &profiler));
    CHECK_OK(em_profiler_subscribe(profiler, EM_EVENT_COMPILE_BEGUN, hold_likely));
    CHECK_OK(load(llvm, module));
    CHECK_EQ(find(llvm, "start")(0), 0);
    gate_wait(&held.arrived);
    CHECK_EQ(find(llvm, "other")(0), 9);
    sem_post(&held.opened);
    CHECK_EQ(find(llvm, "start")(1), 7);
    em_llvm_destroy(llvm);
}
