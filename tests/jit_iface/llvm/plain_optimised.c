/* Optimised code has the forms that make it as fast as native code. The IR shows them. */
#include "tests/jit_iface/llvm/modules.h"

static char *optimised;

static void keep_text(void *context, LLVMModuleRef unit)
{
    (void)context;
    LLVMDisposeMessage(optimised);
    optimised = LLVMPrintModuleToString(unit);
}

/* Optimises `run` after one call, whose answer must not change. */
static void compile(const char *text, uint64_t argument)
{
    em_llvm *llvm = create_with((em_llvm_desc){.optimize = keep_text},
                                "threshold.site=1e9, threshold.entry=1e9, threshold.backedge=1e9");
    add(llvm, false, "%s", text);
    uint64_t answer = find(llvm, "run")(argument);
    optimize(llvm, "run");
    CHECK_EQ(find(llvm, "run")(argument), answer);
    em_llvm_destroy(llvm);
}

static bool has(const char *text)
{
    return strstr(optimised, text);
}

static void short_library_calls_become_instructions(void)
{
    compile("declare double @sqrt(double)  declare i32 @memcmp(ptr, ptr, i64)\n"
            "@word = constant [5 x i8] c\"while\"\n"
            "define i64 @run(i64 %x) {\n"
            "  %real = sitofp i64 %x to double  %root = call double @sqrt(double %real)\n"
            "  %text = inttoptr i64 %x to ptr\n"
            "  %order = call i32 @memcmp(ptr %text, ptr @word, i64 5)\n"
            "  %same = icmp eq i32 %order, 0  %whole = fptoui double %root to i64\n"
            "  %r = select i1 %same, i64 %whole, i64 0  ret i64 %r }",
            (uintptr_t)"while");
    CHECK(has("@llvm.sqrt") && !has("call i32 @memcmp") && !has("call i32 @bcmp"));
}

static void a_remainder_needs_no_quotient(void)
{
    compile("define i64 @run(i64 %x) {\n"
            "  %low = trunc i64 %x to i32  %left = urem i32 %low, 1021\n"
            "  %r = zext i32 %left to i64  ret i64 %r }",
            UINT32_MAX);
    CHECK(!has("urem"));
}

/* The switch has 16 cases, of which the argument says how many are used. */
static void a_switch_has_a_table_only_if_many_cases_are_common(uint64_t used)
{
    char text[4000], *at = text;
    at += sprintf(at, "define i64 @run(i64 %%used) {\n"
                      "entry: br label %%loop\n"
                      "loop: %%i = phi i64 [0, %%entry], [%%next, %%step]\n"
                      "  %%case = urem i64 %%i, %%used  switch i64 %%case, label %%step [");
    for (int i = 0; i < 16; i++)
        at += sprintf(at, " i64 %d, label %%c%d", i, i);
    at += sprintf(at, "]\n");
    for (int i = 0; i < 16; i++)
        at +=
            sprintf(at, "c%d: call void asm sideeffect \"# %d\", \"\"()  br label %%step\n", i, i);
    sprintf(at, "step: %%next = add i64 %%i, 1  %%more = icmp ult i64 %%next, 1600\n"
                "  br i1 %%more, label %%loop, label %%end\n"
                "end: ret i64 0 }");
    compile(text, used);
    CHECK(has("switch"));
    CHECK_EQ(has("no-jump-tables"), used < 8);
}

/* A struct in memory would be copied from there. */
static void a_poll_leaves_locals_in_registers(void)
{
    compile("declare i32 @getpid()  @out = global [2 x i64] zeroinitializer\n"
            "define internal void @fill(ptr %pair, i64 %x) {\n"
            "  store i64 %x, ptr %pair  %second = getelementptr i64, ptr %pair, i64 1\n"
            "  %id = call i32 @getpid()  store i32 %id, ptr %second  ret void }\n"
            "define i64 @run(i64 %n) {\n"
            "entry: %pair = alloca [12 x i8]  br label %loop\n"
            "loop: %i = phi i64 [0, %entry], [%next, %loop]  call void @fill(ptr %pair, i64 %i)\n"
            "  call void @llvm.memcpy.p0.p0.i64(ptr @out, ptr %pair, i64 12, i1 false)\n"
            "  %next = add i64 %i, 1  %again = icmp ult i64 %next, %n\n"
            "  br i1 %again, label %loop, label %end\n"
            "end: ret i64 %i }",
            5000);
    CHECK(has("@em.next_code") && !has("call void @llvm.memcpy"));
}

/* A poll would keep the loop from being unrolled. `on_failure` follows the failed check's call. */
static bool checked_loop_has_poll(const char *on_failure)
{
    char text[1000];
    sprintf(text,
            "declare i32 @getpid()\n"
            "define internal i64 @checked(i64 %%x) {\n"
            "entry: %%bad = icmp eq i64 %%x, 77777  br i1 %%bad, label %%fail, label %%good\n"
            "fail: call i32 @getpid()  %s\n"
            "good: ret i64 %%x }\n"
            "define i64 @run(i64 %%n) {\n"
            "entry: br label %%loop\n"
            "loop: %%i = phi i64 [0, %%entry], [%%next, %%loop]\n"
            "  %%same = call i64 @checked(i64 %%i)  %%next = add i64 %%same, 1\n"
            "  %%again = icmp ult i64 %%next, %%n  br i1 %%again, label %%loop, label %%end\n"
            "end: ret i64 %%i }",
            on_failure);
    compile(text, 5000);
    return has("call ptr @em.next_code") || has("call ptr @em.poll_loop");
}

static void a_check_that_never_returns_gives_a_loop_no_poll(void)
{
    CHECK(checked_loop_has_poll("ret i64 0"));
    CHECK(!checked_loop_has_poll("unreachable"));
}

int main(void)
{
    a_check_that_never_returns_gives_a_loop_no_poll();
    short_library_calls_become_instructions();
    a_remainder_needs_no_quotient();
    a_switch_has_a_table_only_if_many_cases_are_common(4);
    a_switch_has_a_table_only_if_many_cases_are_common(16);
    a_poll_leaves_locals_in_registers();
    LLVMDisposeMessage(optimised);
}
