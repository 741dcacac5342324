/* Many modules in one engine: the linker's rules, inlining, redefining and unloading. */
#include "tests/jit_iface/llvm/modules.h"
#include "tests/support/test_allocator.h"

#include <unwind.h>

/* where() gives the address that it was called from. */
static const char runtime[] =
    "@calls = global i64 0\n"
    "@factor = internal constant i64 3\n"
    "@own = thread_local global i64 40\n"
    "declare i64 @where()\n"
    "define i64 @scale(i64 %x) {\n"
    "  %n = load i64, ptr @calls  %m = add i64 %n, 1  store i64 %m, ptr @calls\n"
    "  %f = load i64, ptr @factor  %r = mul i64 %x, %f  ret i64 %r\n"
    "}\n"
    "define i64 @bump(i64 %x) { %r = atomicrmw add ptr @own, i64 %x monotonic  ret i64 %r }\n"
    "define i64 @place(i64) { %r = call i64 @where()  %s = add i64 %r, -1  ret i64 %s }\n"
    "define i64 @apply(ptr %f, i64 %x) { %r = call i64 %f(i64 %x)  ret i64 %r }\n"
    "define i64 @twice(i64 %x) { %a = call i64 @scale(i64 %x)  %b = shl i64 %a, 1  ret i64 %b }\n";

static const char query[] = "declare i64 @scale(i64)\n"
                            "define internal i64 @query(i64 %x) {\n"
                            "  %a = call i64 @scale(i64 %x)  %b = add i64 %a, 1  ret i64 %b\n"
                            "}\n";

static __attribute__((noinline)) uint64_t where(void)
{
    return (uintptr_t)__builtin_return_address(0);
}

static em_llvm *create(em_llvm_desc desc, em_llvm_module **base)
{
    em_llvm *llvm = create_with(desc, "llvm.watch=off"); /* a burst would run in tier 0 */
    CHECK_OK(em_llvm_define(llvm, "where", (void *)(uintptr_t)where));
    *base = add(llvm, false, "%s", runtime);
    return llvm;
}

static void heat(em_llvm *llvm, function *call, const char *name)
{
    for (uint64_t i = 0; i < 1000; i++)
        call(i);
    optimize(llvm, name);
}

static void modules_share_functions_and_variables(void)
{
    em_llvm_module *base;
    em_llvm *llvm = create((em_llvm_desc){0}, &base);
    em_llvm_module *user =
        add(llvm, false, "%s",
            "@calls = external global i64\n"
            "@factor = internal global i64 5\n"
            "@own = external thread_local global i64\n"
            "@table = global [2 x ptr] [ptr @scale, ptr @calls]\n"
            "declare i64 @scale(i64)  declare i64 @bump(i64)\n"
            "define i64 @both(i64 %x) {\n"
            "  store i64 100, ptr @calls  store i64 7, ptr @own\n"
            "  call i64 @scale(i64 %x)  call i64 @bump(i64 20)\n"
            "  %n = load i64, ptr @calls  %o = load i64, ptr @own  %f = load i64, ptr @factor\n"
            "  %a = add i64 %n, %o  %b = add i64 %a, %f  ret i64 %b\n"
            "}\n");
    void **table = address_in(user, "table");
    CHECK(table[0] == address_in(base, "scale") && table[1] == address_in(base, "calls"));
    function *both = find(llvm, "both");
    CHECK_EQ(both(1), 101 + 27 + 5);
    heat(llvm, both, "both");
    CHECK_EQ(both(1), 101 + 27 + 5);
    CHECK_EQ(*(uint64_t *)address_in(base, "own"), 27);

    size_t bytes;
    char *data = em_llvm_module_data(user, &bytes);
    CHECK(data <= (char *)table && (char *)(table + 2) <= data + bytes && bytes < 256);
    em_llvm_destroy(llvm);
}

static const char *function_at(em_llvm *llvm, uint64_t address)
{
    em_code code = {.size = sizeof code};
    CHECK(em_code_find(em_manager_observer(em_llvm_manager(llvm)), (void *)address, &code));
    return em_method_name(code.method);
}

static void a_hot_callee_of_another_module_is_inlined(void)
{
    em_llvm_module *base;
    em_llvm *llvm = create((em_llvm_desc){0}, &base);
    add(llvm, false, "%s",
        "declare i64 @place(i64)\n"
        "@pointer = global ptr @place\n"
        "define i64 @direct(i64) { %r = call i64 @place(i64 0)  %s = add i64 %r, -1  ret i64 %s }\n"
        "define i64 @indirect(i64) {\n"
        "  %f = load volatile ptr, ptr @pointer\n"
        "  %r = call i64 %f(i64 0)  %s = add i64 %r, -1  ret i64 %s\n"
        "}\n");
    const char *const names[] = {"direct", "indirect"};
    for (size_t i = 0; i < 2; i++) {
        function *call = find(llvm, names[i]);
        CHECK(strcmp(function_at(llvm, call(0)), "place") == 0);
        heat(llvm, call, names[i]);
        CHECK(strcmp(function_at(llvm, call(0)), names[i]) == 0);
    }
    em_llvm_destroy(llvm);
}

static uint64_t method_count(em_llvm *llvm)
{
    em_stats stats = {.size = sizeof stats};
    CHECK_OK(em_manager_stats(em_llvm_manager(llvm), &stats));
    return stats.methods;
}

static void a_redefinition_may_use_a_named_struct(void)
{
    static const char form[] = "%%pair = type { i64, [2 x %s] }\n"
                               "define %%pair @make() { ret %%pair zeroinitializer }";
    const char *const parts[] = {"i8", "i8", "i16"};
    em_llvm_module *base, *module;
    em_llvm *llvm = create((em_llvm_desc){0}, &base);
    for (size_t i = 0; i < 3; i++) {
        char text[128];
        snprintf(text, sizeof text, form, parts[i]);
        CHECK_EQ(try_add(llvm, i > 0, text, &module), i < 2 ? EM_OK : EM_ERR_MISMATCH);
    }
    em_llvm_destroy(llvm);
}

static void a_library_can_be_added_after_a_refused_first_load(void)
{
    static const char text[] = "declare ptr @crypt_preferred_method()\n"
                               "@method = global ptr @crypt_preferred_method\n";
    em_llvm *llvm = create_with((em_llvm_desc){0}, "");
    em_llvm_module *module;
    CHECK_EQ(try_add(llvm, false, text, &module), EM_ERR_NOT_FOUND);
    CHECK_OK(em_llvm_add_library(llvm, "crypt"));
    CHECK_OK(em_llvm_set_arguments(llvm, (char *[]){NULL}));
    CHECK_OK(try_add(llvm, false, text, &module));
    CHECK(*(void **)address_in(module, "method"));
    CHECK_OK(em_llvm_unload(module));
    CHECK_EQ(em_llvm_add_library(llvm, "m"), EM_ERR_STATE);
    em_llvm_destroy(llvm);
}

static void a_refused_load_changes_nothing(void)
{
    const struct {
        const char *text;
        bool redefines;
        em_status status;
        const char *reason;
    } cases[] = {
        {"define i64 @scale(i64) { ret i64 0 }", false, EM_ERR_EXISTS, "scale is already defined"},
        {"@calls = global i64 1", false, EM_ERR_EXISTS, "calls is already defined"},
        {"@calls = global i64 1", true, EM_ERR_EXISTS, "only a function"},
        {"@calls = external thread_local global i64", false, EM_ERR_MISMATCH,
         "calls is thread-local"},
        {"@factor = external global i64  @p = global ptr @factor", false, EM_ERR_NOT_FOUND,
         "factor"},
        {"define i64 @scale(i64) inlinehint { ret i64 0 }", true, EM_ERR_UNSUPPORTED, "inline"},
        {"define i64 @scale(double) { ret i64 0 }", true, EM_ERR_MISMATCH, "another type"},
        {"define i64 @scale(i64, ...) { ret i64 0 }", true, EM_ERR_MISMATCH, "another type"},
        {"define fastcc i64 @scale(i64) { ret i64 0 }", true, EM_ERR_MISMATCH, "convention"},
        {"declare i64 @lost()  define i64 @scale(i64) { %r = call i64 @lost()  ret i64 %r }", true,
         EM_ERR_NOT_FOUND, "undefined symbol lost"},
    };
    em_llvm_module *base, *module;
    em_llvm *llvm = create((em_llvm_desc){0}, &base);
    uint64_t methods = method_count(llvm);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char text[256];
        snprintf(text, sizeof text, "declare i64 @twice(i64)  @fresh = global ptr @twice  %s",
                 cases[i].text);
        CHECK_EQ(try_add(llvm, cases[i].redefines, text, &module), cases[i].status);
        CHECK(!module && strstr(em_last_error(), cases[i].reason));
        CHECK_EQ(em_llvm_lookup(llvm, "fresh", &(void *){0}), EM_ERR_NOT_FOUND);
        CHECK_EQ(method_count(llvm), methods);
        CHECK_EQ(find(llvm, "scale")(2), 6);
    }
    CHECK_EQ(
        em_llvm_load(llvm, &(em_llvm_module_desc){.size = sizeof(em_llvm_module_desc)}, &module),
        EM_ERR_ARGUMENT);
    CHECK_EQ(em_llvm_unload(NULL), EM_ERR_ARGUMENT);
    CHECK_OK(em_llvm_unload(base));
    em_llvm_destroy(llvm);
}

static void weak_and_inline_definitions_follow_the_linker(void)
{
    static const char inline_function[] =
        "define linkonce_odr i64 @small(i64 %x) { %r = add i64 %x, 1  ret i64 %r }\n"
        "define internal i64 @use(i64 %x) { %r = call i64 @small(i64 %x)  ret i64 %r }\n";
    em_llvm *llvm = create_with((em_llvm_desc){0}, "");
    em_llvm_module *first = add(llvm, false,
                                "%s @count = linkonce_odr global i64 1\n"
                                "define weak i64 @hook(i64) { ret i64 1 }",
                                inline_function);
    em_llvm_module *sharer = add(llvm, false,
                                 "%s @count = linkonce_odr global i64 1  @p = global ptr @small\n"
                                 "define weak i64 @hook(i64) { ret i64 2 }",
                                 inline_function);
    CHECK(address_in(sharer, "count") == address_in(first, "count"));
    CHECK(*(void **)address_in(sharer, "p") == address_in(first, "small"));
    function *hook = function_in(sharer, "hook");
    CHECK_EQ(hook(0), 1);

    static const char strong[] = "define i64 @hook(i64) { ret i64 3 }";
    em_llvm_module *overrider = add(llvm, false, "%s", strong), *again;
    CHECK_EQ(hook(0), 3);
    CHECK_EQ(try_add(llvm, false, strong, &again), EM_ERR_EXISTS);
    CHECK_OK(em_llvm_unload(overrider));
    CHECK_EQ(hook(0), 1);

    CHECK_EQ(try_add(llvm, true, "define i64 @small(i64) { ret i64 0 }", &again),
             EM_ERR_UNSUPPORTED);

    em_llvm_module *caller = add(llvm, false, "%s", inline_function); /* which needs no other */
    CHECK_OK(em_llvm_unload(sharer));
    CHECK_OK(em_llvm_unload(first));
    CHECK_EQ(function_in(caller, "use")(1), 2);
    em_llvm_destroy(llvm);
}

static void a_redefinition_reaches_callers_that_inlined_the_old_one(void)
{
    em_llvm_module *base;
    em_llvm *llvm = create((em_llvm_desc){0}, &base);
    function *call = function_in(add(llvm, false, "%s", query), "query");
    function *scale = find(llvm, "scale"), *twice = find(llvm, "twice");
    em_llvm_module *versions[3];
    for (uint64_t factor = 3; factor < 6; factor++) {
        heat(llvm, call, "query");
        heat(llvm, twice, "twice");
        CHECK_EQ(call(10), 10 * factor + 1);
        versions[factor - 3] =
            add(llvm, true, "define i64 @scale(i64 %%x) { %%r = mul i64 %%x, %d  ret i64 %%r }",
                (int)factor + 1);
        CHECK(find(llvm, "scale") == scale && function_in(versions[factor - 3], "scale") == scale);
        CHECK_EQ(scale(10), 10 * factor + 10);
        CHECK_EQ(call(10), 10 * factor + 11);
        CHECK_EQ(twice(10), 20 * factor + 20);
    }
    heat(llvm, call, "query");
    CHECK_OK(em_llvm_unload(versions[1]));
    CHECK_EQ(call(10), 61);
    CHECK_OK(em_llvm_unload(versions[2]));
    CHECK_EQ(call(10), 41);
    heat(llvm, call, "query");
    CHECK_OK(em_llvm_unload(versions[0]));
    CHECK_EQ(call(10), 31);
    em_llvm_destroy(llvm);
}

static void a_module_that_is_needed_stays(void)
{
    em_llvm_module *base;
    em_llvm *llvm = create((em_llvm_desc){0}, &base);
    em_llvm_module *user = add(llvm, false, "%s%s", query,
                               "@calls = external global i64\n"
                               "@llvm.global_dtors = appending global [1 x {i32, ptr, ptr}] [{i32, "
                               "ptr, ptr} {i32 9, ptr @end, ptr null}]\n"
                               "define void @end() { store i64 77, ptr @calls  ret void }\n");
    CHECK_EQ(em_llvm_unload(base), EM_ERR_BUSY);
    CHECK(strstr(em_last_error(), "needs its scale"));
    CHECK_EQ(function_in(user, "query")(2), 7);
    CHECK_OK(em_llvm_unload(user));
    CHECK_EQ(*(uint64_t *)address_in(base, "calls"), 77);
    CHECK_OK(em_llvm_unload(base));
    CHECK_EQ(em_llvm_lookup(llvm, "scale", &(void *){0}), EM_ERR_NOT_FOUND);
    CHECK_EQ(method_count(llvm), 0);
    add(llvm, false, "%s", runtime);
    CHECK_EQ(find(llvm, "scale")(2), 6);
    em_llvm_destroy(llvm);
}

/* The next module gets the same addresses, so a guard on one of them would take it for the last. */
static void a_module_does_not_inline_one_that_may_go_first(void)
{
    em_llvm_module *base;
    em_llvm *llvm = create((em_llvm_desc){0}, &base);
    uint64_t (*apply)(void *, uint64_t) =
        (uint64_t (*)(void *, uint64_t))(uintptr_t)address_in(base, "apply");
    for (int step = 1; step < 4; step++) {
        em_llvm_module *module = add(
            llvm, false, "define i64 @step(i64 %%x) { %%r = add i64 %%x, %d  ret i64 %%r }", step);
        for (uint64_t i = 0; i < 1000; i++)
            CHECK_EQ(apply(address_in(module, "step"), i), i + (uint64_t)step);
        optimize(llvm, "apply");
        CHECK_OK(em_llvm_unload(module));
    }
    em_llvm_destroy(llvm);
}

static _Unwind_Reason_Code count_frame(struct _Unwind_Context *frame, void *count)
{
    (void)frame;
    ++*(uint64_t *)count;
    return _URC_NO_REASON;
}

static __attribute__((noinline)) uint64_t depth(void)
{
    uint64_t count = 0;
    _Unwind_Backtrace(count_frame, &count);
    return count;
}

/* Modules of many sizes come and go in a shuffled order, so their blocks are split and joined. */
static void memory_is_used_again_and_unwinds(void)
{
    enum { LIVE = 8, ROUNDS = 40 };
    test_allocator allocator;
    test_allocator_init(&allocator, 0);
    em_llvm_module *base, *modules[LIVE] = {0};
    em_llvm *llvm = create((em_llvm_desc){.allocator = &allocator.hook}, &base);
    CHECK_OK(em_llvm_define(llvm, "depth", (void *)(uintptr_t)depth));
    uintptr_t lowest = UINTPTR_MAX, highest = 0;
    for (int i = 0; i < LIVE * ROUNDS; i++) {
        em_llvm_module **slot = &modules[i * 5 % LIVE];
        if (*slot)
            CHECK_OK(em_llvm_unload(*slot));
        *slot = add(llvm, false,
                    "@zeros = internal global [%d x i64] zeroinitializer  declare i64 @depth()\n"
                    "define internal i64 @probe(i64 %%x) uwtable {\n"
                    "  call void asm sideeffect \".fill %d, 1, 0x90\", \"\"()\n"
                    "  %%old = atomicrmw xchg ptr @zeros, i64 1000 monotonic\n"
                    "  %%d = call i64 @depth()  %%r = add i64 %%d, %%old  ret i64 %%r\n"
                    "}\n",
                    1 + i % 7 * 100, i % 11 * 100);
        function *probe = function_in(*slot, "probe");
        CHECK_EQ(probe(0), depth() + 1);
        if (i % 8 == 0)
            optimize(llvm, "probe");
        CHECK_EQ(probe(0), depth() + 1001);
        lowest = (uintptr_t)probe < lowest ? (uintptr_t)probe : lowest;
        highest = (uintptr_t)probe > highest ? (uintptr_t)probe : highest;
    }
    CHECK(highest - lowest < (size_t)LIVE * 8192);
    CHECK(allocator.live < 1000); /* each module makes ten allocations or more */
    em_llvm_destroy(llvm);
    CHECK_EQ(allocator.live, 0);
}

static void each_allocation_may_fail(void)
{
    test_allocator allocator;
    em_llvm_module *base, *module;
    test_allocator_init(&allocator, 0);
    em_llvm *llvm = create((em_llvm_desc){.allocator = &allocator.hook}, &base);
    em_status status = EM_ERR_MEMORY;
    for (long failing = 1; status != EM_OK; failing++) {
        CHECK_EQ(status, EM_ERR_MEMORY);
        CHECK_EQ(find(llvm, "scale")(2), 6);
        settled(llvm);
        allocator.failing_call = allocator.calls + failing;
        status = try_add(llvm, true, "@fresh = global i64 1  define i64 @scale(i64) { ret i64 9 }",
                         &module);
        allocator.failing_call = 0;
    }
    CHECK_EQ(find(llvm, "scale")(2), 9);
    CHECK_OK(em_llvm_unload(module));
    CHECK_OK(em_llvm_unload(base));
    em_llvm_destroy(llvm);
    CHECK_EQ(allocator.live, 0);
}

int main(void)
{
    modules_share_functions_and_variables();
    a_hot_callee_of_another_module_is_inlined();
    a_library_can_be_added_after_a_refused_first_load();
    a_refused_load_changes_nothing();
    a_redefinition_may_use_a_named_struct();
    weak_and_inline_definitions_follow_the_linker();
    a_redefinition_reaches_callers_that_inlined_the_old_one();
    a_module_that_is_needed_stays();
    a_module_does_not_inline_one_that_may_go_first();
    memory_is_used_again_and_unwinds();
    each_allocation_may_fail();
}
