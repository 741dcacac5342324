/* Replaced code is freed when the host says that no call is in it, and no sooner. */
#include "tests/jit_iface/llvm/modules.h"

#include <em/code.h>

#include <glob.h>
#include <unistd.h>

static em_llvm *llvm;
static void (*during_call)(void);

static void hook(void)
{
    if (during_call)
        during_call();
}

static em_llvm_module *start(em_llvm_desc desc, bool cached)
{
    llvm = create_with(desc, "workers=0");
    during_call = NULL;
    if (cached)
        CHECK_OK(em_llvm_cache_open(llvm, ".", NULL));
    CHECK_OK(em_llvm_define(llvm, "hook", (void *)(uintptr_t)hook));
    return add(
        llvm, false,
        "declare void @hook()\n"
        "define i64 @run(i64 %%x) { call void @hook()  %%r = udiv i64 630, %%x  ret i64 %%r }");
}

static const void *optimised_for(uint64_t divisor)
{
    for (int i = 0; i < 500; i++)
        CHECK_EQ(find(llvm, "run")(divisor), 630 / divisor);
    optimize(llvm, "run");
    return em_method_entry(method_named(llvm, "run"));
}

static void invalidate(void)
{
    CHECK_OK(em_method_invalidate(method_named(llvm, "run"), EM_VERSION_ALL, 0, NULL));
    em_manager_await_installs(em_llvm_manager(llvm));
}

static bool is_live(const void *code)
{
    return em_code_find(em_manager_observer(em_llvm_manager(llvm)), code,
                        &(em_code){.size = sizeof(em_code)});
}

static void invalidate_after_a_mark(void)
{
    uint64_t mark = em_llvm_mark(llvm);
    invalidate();
    em_llvm_reclaim(llvm, mark);
}

static void code_outlasts_the_calls_that_are_in_it(void)
{
    start((em_llvm_desc){0}, false);
    const void *old = optimised_for(7);
    em_llvm_reclaim(llvm, EM_MARK_NOW);
    CHECK(is_live(old));
    during_call = invalidate_after_a_mark;
    CHECK_EQ(find(llvm, "run")(7), 90);
    during_call = NULL;
    CHECK(is_live(old));
    em_llvm_reclaim(llvm, em_llvm_mark(llvm));
    CHECK(!is_live(old));
    CHECK_EQ(find(llvm, "run")(7), 90);
    em_llvm_destroy(llvm);
}

static void many_versions_take_turns_in_the_same_room(void)
{
    start((em_llvm_desc){0}, false);
    uintptr_t first = (uintptr_t)optimised_for(1);
    for (uint64_t divisor = 2; divisor < 40; divisor++) {
        invalidate();
        em_llvm_reclaim(llvm, EM_MARK_NOW);
        CHECK((uintptr_t)optimised_for(divisor) - first + 1024 < 2048);
    }
    em_llvm_destroy(llvm);
}

static uint64_t failed_compiles(void)
{
    em_stats stats = {.size = sizeof stats};
    CHECK_OK(em_manager_stats(em_llvm_manager(llvm), &stats));
    return stats.failed;
}

/* Calls with a new divisor until the code is replaced, or until that is refused. */
static bool follows_change_to(uint64_t divisor)
{
    function *run = find(llvm, "run");
    em_method *method = method_named(llvm, "run");
    const void *old = em_method_entry(method);
    for (uint64_t failed = failed_compiles();
         em_method_entry(method) == old && failed_compiles() == failed;) {
        for (int i = 0; i < 1000; i++)
            CHECK_EQ(run(divisor), 630 / divisor);
        em_manager_poll(em_llvm_manager(llvm), SIZE_MAX);
    }
    return em_method_entry(method) != old;
}

static void recompiles_stop_at_the_limit_until_the_host_reclaims(void)
{
    start((em_llvm_desc){0}, false);
    CHECK_OK(em_settings_set(em_llvm_manager(llvm), "llvm.recompile_limit=1,drift.trial=10ms"));
    optimised_for(7);
    uint64_t before = em_llvm_mark(llvm);
    CHECK(follows_change_to(9));
    em_llvm_reclaim(llvm, before); /* which frees nothing */
    CHECK(!follows_change_to(5));
    CHECK_EQ(em_method_tier(method_named(llvm, "run")), 1);
    em_llvm_reclaim(llvm, EM_MARK_NOW);
    CHECK(follows_change_to(5));

    /* A function that has lost its optimised code is not left in tier 0. */
    invalidate();
    optimised_for(3);
    CHECK_EQ(em_method_tier(method_named(llvm, "run")), 1);
    em_llvm_destroy(llvm);
}

static void ignore_maps(void *context, em_llvm_module *module, const void *section, size_t bytes)
{
    (void)context, (void)module, (void)section, (void)bytes;
}

static void stack_maps_keep_their_code(void)
{
    start((em_llvm_desc){.stack_maps = ignore_maps}, false);
    const void *old = optimised_for(7);
    invalidate();
    em_llvm_reclaim(llvm, EM_MARK_NOW);
    CHECK(is_live(old));
    em_llvm_destroy(llvm);

    start((em_llvm_desc){.stack_maps = ignore_maps}, false);
    CHECK_OK(em_settings_set(em_llvm_manager(llvm), "llvm.recompile_limit=1,drift.trial=10ms"));
    optimised_for(7);
    CHECK(follows_change_to(9));
    em_llvm_reclaim(llvm, EM_MARK_NOW);
    CHECK(!follows_change_to(5));
    em_llvm_destroy(llvm);
}

static uint32_t version_number;

static void stamp_version(void *context, LLVMModuleRef unit)
{
    (void)context;
    LLVMValueRef code = LLVMGetFirstFunction(unit);
    while (LLVMIsDeclaration(code))
        code = LLVMGetNextFunction(code);
    version_number++;
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(code); block;
         block = LLVMGetNextBasicBlock(block)) {
        LLVMValueRef last = LLVMGetBasicBlockTerminator(block);
        if (LLVMIsAReturnInst(last))
            LLVMSetOperand(
                last, 0, LLVMConstInt(LLVMTypeOf(LLVMGetOperand(last, 0)), version_number, false));
    }
}

/* The host's pass makes each version return its own number. */
static void the_cache_gets_the_newest_code_at_an_address(void)
{
    em_llvm_module *module = start((em_llvm_desc){.optimize = stamp_version}, true);
    const void *first = optimised_for(7);
    invalidate();
    em_llvm_reclaim(llvm, EM_MARK_NOW);
    CHECK(optimised_for(7) == first);
    CHECK_OK(em_llvm_unload(module));
    em_llvm_destroy(llvm);

    start((em_llvm_desc){.optimize = stamp_version}, true);
    CHECK_EQ(find(llvm, "run")(7), 2);
    em_llvm_destroy(llvm);
}

int main(void)
{
    CHECK_EQ(em_llvm_mark(NULL), 0);
    em_llvm_reclaim(NULL, EM_MARK_NOW);
    code_outlasts_the_calls_that_are_in_it();
    many_versions_take_turns_in_the_same_room();
    recompiles_stop_at_the_limit_until_the_host_reclaims();
    stack_maps_keep_their_code();

    char scratch[] = "/tmp/em-reclaim-XXXXXX";
    CHECK(mkdtemp(scratch) && chdir(scratch) == 0);
    the_cache_gets_the_newest_code_at_an_address();
    glob_t files;
    CHECK_EQ(glob("*", 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++)
        CHECK(!unlink(files.gl_pathv[i]));
    globfree(&files);
    CHECK(!rmdir(scratch));
}
