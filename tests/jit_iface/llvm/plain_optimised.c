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

/* `bound` is that of a loop inside the long one. */
static bool outer_loop_has_poll(const char *bound)
{
    char text[1000];
    sprintf(text,
            "define i64 @run(i64 %%n) {\n"
            "entry: %%few = and i64 %%n, 3  br label %%outer\n"
            "outer: %%i = phi i64 [0, %%entry], [%%next, %%step]\n"
            "  %%sum = phi i64 [0, %%entry], [%%part, %%step]  br label %%inner\n"
            "inner: %%k = phi i64 [0, %%outer], [%%after, %%body]\n"
            "  %%part = phi i64 [%%sum, %%outer], [%%mixed, %%body]\n"
            "  %%more = icmp ult i64 %%k, %s  br i1 %%more, label %%body, label %%step\n"
            "body: %%grown = mul i64 %%part, 3  %%mixed = xor i64 %%grown, %%i\n"
            "  %%after = add i64 %%k, 1  br label %%inner\n"
            "step: %%next = add i64 %%i, 1  %%again = icmp ult i64 %%next, %%n\n"
            "  br i1 %%again, label %%outer, label %%end\n"
            "end: ret i64 %%part }",
            bound);
    compile(text, 5003);
    return has("@em.poll_loop");
}

static void a_loop_that_will_be_unrolled_gives_the_outer_one_no_poll(void)
{
    CHECK(outer_loop_has_poll("%few"));
    CHECK(!outer_loop_has_poll("3"));
}

static void a_long_loop_has_a_poll_although_another_comes_just_before_it(void)
{
    compile("@sink = global i64 0\n"
            "define i64 @run(i64 %n) {\n"
            "entry: br label %first\n"
            "first: %i = phi i64 [0, %entry], [%after, %first]  %after = add i64 %i, 1\n"
            "  %more = icmp ult i64 %after, %n  br i1 %more, label %first, label %second\n"
            "second: %k = phi i64 [0, %first], [%next, %second]  %next = add i64 %k, 1\n"
            "  store volatile i64 %k, ptr @sink\n"
            "  %again = icmp ult i64 %next, %n  br i1 %again, label %second, label %end\n"
            "end: ret i64 %k }",
            5000);
    CHECK(has("@em.poll_loop"));
}

static void a_sole_argument_is_a_constant_until_the_host_has_the_function(void)
{
    em_llvm *llvm = create_with(
        (em_llvm_desc){.optimize = keep_text},
        "threshold.site=1e9, threshold.entry=1e9, threshold.backedge=1e9, llvm.use_values=off");
    add(llvm, false, "%s",
        "define i64 @main(i64) { %r = call i64 @share(i64 8)  ret i64 %r }\n"
        "define internal i64 @share(i64 %by) {\n"
        "entry: br label %loop\n"
        "loop: %i = phi i64 [0, %entry], [%next, %loop]  %sum = phi i64 [0, %entry], [%more, "
        "%loop]\n"
        "  %part = udiv i64 %i, %by  %more = add i64 %sum, %part  %next = add i64 %i, 1\n"
        "  %again = icmp ult i64 %next, 1000  br i1 %again, label %loop, label %end\n"
        "end: ret i64 %more }");
    CHECK_EQ(find(llvm, "main")(0), 62000);
    optimize(llvm, "share");
    CHECK(!has("udiv"));
    CHECK_EQ(find(llvm, "main")(0), 62000);
    CHECK_EQ(find(llvm, "share")(1), 499500);
    optimize(llvm, "share");
    CHECK_EQ(find(llvm, "share")(1), 499500);
    em_llvm_destroy(llvm);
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
    return has("@em.poll_loop");
}

static void a_check_that_never_returns_gives_a_loop_no_poll(void)
{
    CHECK(checked_loop_has_poll("ret i64 0"));
    CHECK(!checked_loop_has_poll("unreachable"));
}

/* `in_callee` is what a function that is not inlined does with the address of a local. */
static bool local_is_lent(const char *linkage, const char *in_callee)
{
    char text[1000];
    sprintf(text,
            "@kept = global ptr null\n"
            "define %s void @start(ptr %%given) noinline {\n"
            "  %%slot = alloca ptr  store ptr %%given, ptr %%slot  %%local = load ptr, ptr %%slot\n"
            "  store i64 1, ptr %%local  %s  ret void }\n"
            "define i64 @run(i64 %%n) {\n"
            "entry: %%step = alloca i64  call void @start(ptr %%step)  br label %%loop\n"
            "loop: %%i = phi i64 [0, %%entry], [%%next, %%loop]\n"
            "  %%by = load i64, ptr %%step  %%next = add i64 %%i, %%by\n"
            "  %%again = icmp ult i64 %%next, %%n  br i1 %%again, label %%loop, label %%end\n"
            "end: ret i64 %%i }",
            linkage, in_callee);
    compile(text, 5000);
    return has("(ptr nocapture nonnull %");
}

static void a_local_is_known_not_to_escape_through_a_callee(void)
{
    CHECK(local_is_lent("internal", ""));
    CHECK(local_is_lent("linkonce_odr", ""));
    CHECK(!local_is_lent("internal", "store ptr %local, ptr @kept"));
    CHECK(!local_is_lent("weak", ""));
}

/* Four sums are worked out alike, and only the loop's exit would store them side by side. */
static void an_exit_is_no_reason_for_vectors(void)
{
    char text[3000], *at = text;
    at += sprintf(at, "@flag = global i8 0\n"
                      "define i64 @run(i64 %%n) {\n"
                      "entry: br label %%loop\n"
                      "loop: %%i = phi i64 [0, %%entry], [%%next, %%loop]\n");
    for (int k = 0; k < 4; k++)
        at += sprintf(at, "  %%a%d = phi i64 [%d, %%entry], [%%d%d, %%loop]\n", k, k + 1, k);
    for (int k = 0; k < 4; k++)
        at += sprintf(
            at,
            "  %%b%d = shl i64 %%a%d, 3  %%c%d = xor i64 %%b%d, %%a%d  %%d%d = add i64 %%c%d, 77\n",
            k, k, k, k, k, k, k);
    sprintf(at, "  %%old = load volatile i8, ptr @flag\n"
                "  %%next = add i64 %%i, 1  %%again = icmp ult i64 %%next, %%n\n"
                "  br i1 %%again, label %%loop, label %%end\n"
                "end: %%x = mul i64 %%d0, %%d1  %%y = sub i64 %%x, %%d2  %%z = xor i64 %%y, %%d3  "
                "ret i64 %%z }");
    compile(text, 5000);
    CHECK(has("@em.next_code") && !has(" x i64>"));
}

int main(void)
{
    a_loop_that_will_be_unrolled_gives_the_outer_one_no_poll();
    a_long_loop_has_a_poll_although_another_comes_just_before_it();
    a_sole_argument_is_a_constant_until_the_host_has_the_function();
    a_local_is_known_not_to_escape_through_a_callee();
    an_exit_is_no_reason_for_vectors();
    a_check_that_never_returns_gives_a_loop_no_poll();
    short_library_calls_become_instructions();
    a_remainder_needs_no_quotient();
    a_switch_has_a_table_only_if_many_cases_are_common(4);
    a_switch_has_a_table_only_if_many_cases_are_common(16);
    a_poll_leaves_locals_in_registers();
    LLVMDisposeMessage(optimised);
}
