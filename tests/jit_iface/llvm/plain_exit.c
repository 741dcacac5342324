/* A host may exit without destroying its engine, whatever the compilers are doing. */
#include "jit_iface/llvm/threads/threads.h"
#include "tests/jit_iface/llvm/engines.h"

#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RIGHT = 42 };

static em_llvm *llvm;
static sem_t compiling;
static atomic_bool compiled;
static atomic_int notes;

/* A child exits with its engine's threads not joined. */
EM_API const char *__tsan_default_options(void)
{
    return "report_thread_leaks=0";
}

static void end_with_reason(const char *reason)
{
    _exit(strstr(reason, "cannot compile add: exit() has stopped the engine") ? RIGHT : 1);
}

/* The compile goes on only once exit() has reached the engine. */
static void hold_compile(void *context, LLVMModuleRef unit)
{
    (void)context, (void)unit;
    sem_post(&compiling);
    while (!emi_threads_halted())
        sched_yield();
    compiled = true;
}

static void create(em_llvm_desc desc)
{
    desc.size = sizeof desc;
    CHECK_OK(em_llvm_create(&desc, &llvm));
    CHECK_OK(em_settings_set(em_llvm_manager(llvm), "llvm.foresight=off"));
}

static void expect_no_compile(void)
{
    CHECK(compiled && llvm->threads->compiling[EMI_OPTIMIZED] == 0);
    em_llvm_destroy(llvm);
    _exit(RIGHT);
}

static void exit_waits_for_a_compile(void)
{
    sem_init(&compiling, 0, 0);
    create((em_llvm_desc){.optimize = hold_compile});
    atexit(expect_no_compile);
    CHECK_OK(load(llvm, "define i64 @same(i64 %x) { ret i64 %x }"));
    CHECK_EQ(find(llvm, "same")(4), 4);
    CHECK_OK(em_method_request(settled(llvm), EM_TIER_TOP, EM_URGENCY_NEXT));
    sem_wait(&compiling);
}

static void note(void)
{
    notes++;
}

static void expect_the_destructor(void)
{
    _exit(notes == 1 ? RIGHT : 1);
}

static void call_sum(void)
{
    CHECK_EQ(find(llvm, "sum")(4), 6);
}

/* The first call comes before exit(), so that LLVM has made what it makes only when it is used. */
static void later_handlers_and_destructors_are_still_compiled(void)
{
    create((em_llvm_desc){0});
    atexit(expect_the_destructor);
    CHECK_OK(em_llvm_define(llvm, "note", (void *)(uintptr_t)note));
    CHECK_OK(load(llvm, "%entry = type {i32, ptr, ptr}\n"
                        "@llvm.global_dtors = appending global [1 x %entry]\n"
                        "  [%entry {i32 9, ptr @end, ptr null}]\n"
                        "declare void @note()\n"
                        "define void @end() { call void @note()  ret void }\n"
                        "define i64 @first(i64 %x) { call void @note()  ret i64 %x }\n"));
    CHECK_OK(load(llvm, loop));
    atexit(call_sum);
    find(llvm, "first")(0);
    notes = 0;
}

static void call_add(void)
{
    find(llvm, "add")(0);
}

static void a_first_call_from_an_earlier_handler_is_named(void)
{
    create((em_llvm_desc){.fatal = end_with_reason});
    atexit(call_add);
    CHECK_OK(load(llvm, loop));
}

static void then_exit(void (*run)(void))
{
    pid_t child = fork();
    if (child == 0) {
        run();
        exit(1);
    }
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == RIGHT);
}

int main(void)
{
    then_exit(exit_waits_for_a_compile);
    then_exit(later_handlers_and_destructors_are_still_compiled);
    then_exit(a_first_call_from_an_earlier_handler_is_named);
}
