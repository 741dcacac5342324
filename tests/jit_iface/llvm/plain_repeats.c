/* A module that comes again starts hot, from the code cache or from a saved profile. */
#include "tests/jit_iface/llvm/modules.h"

#include <em/saved.h>

#include <glob.h>
#include <unistd.h>

static const char folder[] = "cache", profile[] = "profile";

/* With no worker, only the cache and optimize() give optimised code. */
static em_llvm *start(bool cached, int factor)
{
    em_llvm *llvm = create_with((em_llvm_desc){0},
                                "workers=0, threshold.entry=10000, threshold.backedge=20000");
    if (cached)
        CHECK_OK(em_llvm_cache_open(llvm, folder, NULL));
    add(llvm, false,
        "@factor = internal global i64 %d  declare i64 @labs(i64)\n"
        "define i64 @scale(i64 %%x) {\n"
        "  %%f = load volatile i64, ptr @factor  %%a = call i64 @labs(i64 %%x)  %%r = mul i64 %%a, "
        "%%f  ret i64 %%r\n"
        "}\n",
        factor);
    return llvm;
}

static em_llvm_module *prepare(em_llvm *llvm, int offset)
{
    return add(llvm, false,
               "declare i64 @scale(i64)\n"
               "define internal i64 @query(i64 %%x) { %%a = call i64 @scale(i64 %%x)  %%b = add "
               "i64 %%a, %d  ret i64 %%b }\n"
               "define internal i64 @rare(i64 %%x) { %%r = udiv i64 100, %%x  ret i64 %%r }\n"
               "define internal i64 @unused(i64 %%x) { ret i64 %%x }\n",
               offset);
}

static uint32_t tier_of(em_llvm *llvm, const char *name)
{
    return em_method_tier(method_named(llvm, name));
}

static void heat(em_llvm *llvm, const em_llvm_module *query)
{
    for (uint64_t i = 0; i < 100000; i++)
        function_in(query, "query")(i);
    CHECK_OK(em_manager_wait(em_llvm_manager(llvm), EM_FOREVER));
    CHECK_EQ(tier_of(llvm, "query"), 1);
    CHECK_EQ(function_in(query, "rare")(5), 20);
}

static uint64_t entries_of(em_llvm *llvm, const char *name)
{
    em_explanation explanation = {.size = sizeof explanation};
    CHECK_OK(em_method_explain(method_named(llvm, name), &explanation));
    return explanation.entries;
}

static void starts_hot(em_llvm *llvm)
{
    em_llvm_module *query = prepare(llvm, 1);
    CHECK_EQ(tier_of(llvm, "query"), 1);
    CHECK_EQ(tier_of(llvm, "rare"), 0);
    CHECK_EQ(tier_of(llvm, "unused"), EM_TIER_NONE);
    CHECK_EQ(function_in(query, "query")((uint64_t)-10), 31);
    for (uint64_t i = 1; i <= 7; i++)
        CHECK_EQ(function_in(query, "rare")(i), 100 / i);
    CHECK_EQ(entries_of(llvm, "rare"), 7); /* its probes count in this run's profile */

    em_llvm_module *other = add(llvm, true, "define i64 @scale(i64) { ret i64 50 }");
    CHECK_EQ(function_in(query, "query")(10), 51);
    CHECK_OK(em_llvm_unload(query));
    query = prepare(llvm, 1); /* whose cached code has inlined the old one */
    CHECK_EQ(function_in(query, "query")(10), 51);
    CHECK_OK(em_llvm_unload(query));
    CHECK_OK(em_llvm_unload(other));
}

static void a_repeated_query_comes_from_the_cache(void)
{
    em_llvm *llvm = start(true, 3);
    em_llvm_module *query = prepare(llvm, 1);
    CHECK_EQ(tier_of(llvm, "query"), EM_TIER_NONE);
    heat(llvm, query);
    CHECK_OK(em_llvm_unload(query));
    starts_hot(llvm);
    em_llvm_destroy(llvm);

    llvm = start(true, 3);
    prepare(llvm, 2);
    CHECK_EQ(tier_of(llvm, "query"), EM_TIER_NONE);
    starts_hot(llvm);
    em_llvm_destroy(llvm);

    llvm = start(true, 4); /* another runtime */
    query = prepare(llvm, 1);
    CHECK_EQ(tier_of(llvm, "query"), EM_TIER_NONE);
    CHECK_EQ(function_in(query, "query")(10), 41);
    em_llvm_destroy(llvm);
}

static void note_compile(void *count, LLVMModuleRef unit)
{
    (void)unit;
    ++*(int *)count;
}

static em_llvm *looping_engine;

static void settle(void)
{
    CHECK_OK(em_manager_wait(em_llvm_manager(looping_engine), EM_FOREVER));
}

/* A function that is called once has only a loop entry. */
static void a_loop_entry_comes_from_the_cache(void)
{
    for (int run = 0; run < 2; run++) {
        int compiles = 0;
        em_llvm *llvm = looping_engine =
            create_with((em_llvm_desc){.context = &compiles, .optimize = note_compile},
                        "workers=0, threshold.site=1000, threshold.entry=1e9, "
                        "threshold.backedge=1e9, llvm.outline=off");
        CHECK_OK(em_llvm_cache_open(llvm, folder, NULL));
        CHECK_OK(em_llvm_define(llvm, "settle", (void *)(uintptr_t)settle));
        add(llvm, false, "%s",
            "declare void @settle()\n"
            "define i64 @spin(i64 %n) {\n"
            "entry:\n  br label %loop\n"
            "loop:\n  %i = phi i64 [0, %entry], [%next, %step]\n"
            "  %due = icmp eq i64 %i, 5000  br i1 %due, label %wait, label %step\n"
            "wait:\n  call void @settle()  br label %step\n"
            "step:\n  %next = add i64 %i, 1  %more = icmp ult i64 %next, %n\n"
            "  br i1 %more, label %loop, label %end\n"
            "end:\n  ret i64 %next\n"
            "}\n");
        CHECK_EQ(find(llvm, "spin")(100000), 100000);
        em_history history[EM_MAX_HISTORY];
        CHECK_EQ(em_method_history(method_named(llvm, "spin"), history), 1);
        CHECK(history[0].kind == EM_HISTORY_COMPILED && history[0].site != EM_SITE_NONE);
        CHECK_EQ(compiles, run == 0);
        em_llvm_destroy(llvm);
    }
}

/* The optimiser takes a static that nothing writes for a constant, until the host looks it up. */
static void cached_code_gives_way_to_a_static_that_the_host_changes(void)
{
    enum { TRAINING, CHANGED_BEFORE, CHANGED_AFTER };
    for (int run = TRAINING; run <= CHANGED_AFTER; run++) {
        em_llvm *llvm = start(true, 3);
        em_llvm_module *base = add(llvm, false, "%s",
                                   "@gain = internal global i64 5\n"
                                   "define i64 @own(i64 %x) { %f = load i64, ptr @gain  %r = mul "
                                   "i64 %x, %f  ret i64 %r }\n");
        if (run == CHANGED_BEFORE)
            *(uint64_t *)address_in(base, "gain") = 6;
        em_llvm_module *query =
            add(llvm, false, "%s",
                "declare i64 @own(i64)\n"
                "define internal i64 @query(i64 %x) { %a = call i64 @own(i64 %x)  %b = add i64 %a, "
                "1  ret i64 %b }\n"
                "define internal i64 @rare(i64 %x) { %r = udiv i64 100, %x  ret i64 %r }\n");
        if (run == TRAINING)
            heat(llvm, query);
        if (run == CHANGED_AFTER) {
            CHECK_EQ(tier_of(llvm, "query"), 1);
            *(uint64_t *)address_in(base, "gain") = 6;
        }
        CHECK_EQ(function_in(query, "query")(10), run == TRAINING ? 51 : 61);
        if (run != TRAINING) /* so that it files no better code for the next */
            CHECK_OK(em_method_force(method_named(llvm, "query"), 0));
        em_llvm_destroy(llvm);
    }
}

static void a_profile_finds_its_query_by_content(void)
{
    em_llvm *llvm = start(false, 3);
    heat(llvm, prepare(llvm, 1));
    CHECK_OK(em_manager_save(em_llvm_manager(llvm), profile));
    em_llvm_destroy(llvm);

    llvm = start(false, 3);
    CHECK_OK(em_manager_load(em_llvm_manager(llvm), profile));
    for (int offset = 2; offset > 0; offset--) {
        em_llvm_module *query = prepare(llvm, offset);
        CHECK_OK(em_manager_wait(em_llvm_manager(llvm), EM_FOREVER));
        CHECK_EQ(tier_of(llvm, "query"), offset == 1 ? 1 : EM_TIER_NONE);
        CHECK_EQ(function_in(query, "query")(10), 30 + offset);
    }
    em_llvm_destroy(llvm);
}

int main(void)
{
    char scratch[] = "/tmp/em-repeats-XXXXXX";
    CHECK(mkdtemp(scratch) && chdir(scratch) == 0);
    a_repeated_query_comes_from_the_cache();
    cached_code_gives_way_to_a_static_that_the_host_changes();
    a_loop_entry_comes_from_the_cache();
    a_profile_finds_its_query_by_content();

    glob_t files;
    CHECK_EQ(glob("cache/*", 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++)
        CHECK(!unlink(files.gl_pathv[i]));
    globfree(&files);
    CHECK(!rmdir(folder) && !unlink(profile) && !rmdir(scratch));
}
