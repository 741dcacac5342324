/* How the engine's code is bound: to its callers, and to the rest of the process. */
#include "tests/jit_iface/llvm/engines.h"

#include <dlfcn.h>
#include <unwind.h>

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

static _Unwind_Reason_Code count_frame(struct _Unwind_Context *frame, void *count)
{
    (void)frame;
    ++*(uint64_t *)count;
    return _URC_NO_REASON;
}

static uint64_t depth(void)
{
    uint64_t count = 0;
    _Unwind_Backtrace(count_frame, &count);
    return count;
}

/* Each is far larger than its bitcode, and than the room that the module starts with. */
#define LARGE(name)                                                \
    "define i64 @" name "(i64 %unused) uwtable {\n"                \
    "  call void asm sideeffect \".skip 3000000, 0x90\", \"\"()\n" \
    "  %depth = notail call i64 @depth()\n"                        \
    "  ret i64 %depth\n"                                           \
    "}\n"

static void code_that_outgrows_its_room_still_unwinds_and_has_names(void)
{
    em_llvm *llvm = create();
    CHECK_OK(em_llvm_define(llvm, "depth", (void *)(uintptr_t)depth));
    CHECK_OK(load(llvm, "declare i64 @depth()\n" LARGE("first") LARGE("second")));
    uint64_t (*volatile direct)(void) = depth;
    uint64_t expected = direct() + 1;
    for (uint32_t tier = 0; tier < 2; tier++) {
        CHECK_EQ(find(llvm, "first")(0), expected);
        CHECK_EQ(find(llvm, "second")(0), expected);
        CHECK_OK(em_method_force(settled(llvm), 1));
    }
    Dl_info stub, code;
    CHECK(dladdr((void *)(uintptr_t)find(llvm, "first"), &stub));
    CHECK(dladdr(em_method_entry(settled(llvm)), &code) && code.dli_fbase != stub.dli_fbase);
    CHECK(code.dli_sname && strcmp(code.dli_sname, "first") == 0);
    em_llvm_destroy(llvm);
    CHECK(!dladdr(stub.dli_saddr, &stub) && !dladdr(code.dli_saddr, &code));
}

static void engines_keep_their_names_and_thread_locals_apart(void)
{
    enum { ENGINES = 12 }; /* more than can have a fixed place for their thread-locals */
    em_llvm *engines[ENGINES];
    for (uint64_t i = 0; i < ENGINES; i++) {
        CHECK_OK(load(engines[i] = create(), "@total = thread_local global i64 100\n"
                                             "@room = thread_local global [100 x i8] undef\n"
                                             "define i64 @bump(i64 %by) {\n"
                                             "  %old = atomicrmw add ptr @total, i64 %by seq_cst\n"
                                             "  ret i64 %old\n"
                                             "}\n"));
        CHECK_EQ(find(engines[i], "bump")(i), 100);
    }
    CHECK(!dlsym(RTLD_DEFAULT, "bump"));
    for (uint64_t i = 0; i < ENGINES; i++) {
        void *total;
        CHECK_OK(em_llvm_lookup(engines[i], "total", &total));
        CHECK_EQ(*(uint64_t *)total, 100 + i);
        em_llvm_destroy(engines[i]);
    }
}

int main(void)
{
    code_that_outgrows_its_room_still_unwinds_and_has_names();
    engines_keep_their_names_and_thread_locals_apart();
    a_forced_method_reaches_a_caller_of_its_optimised_code();
}
