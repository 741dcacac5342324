/* The code cache of <em/llvm.h>. tests/em-run/test_code_cache.sh tries it on whole programs. */
#include "tests/jit_iface/llvm/engines.h"
#include "tests/support/test_allocator.h"

#include <em/saved.h>

#include <glob.h>
#include <pthread.h>
#include <unistd.h>

enum { TRIPS = 100, CALLS = 20000 };

static const char folder[] = "cache", profile[] = "profile";

/* With no worker, only the cache and settled() give optimised code. */
static em_status create(const em_allocator *allocator, em_llvm **llvm)
{
    em_status status =
        em_llvm_create(&(em_llvm_desc){sizeof(em_llvm_desc), .allocator = allocator}, llvm);
    return status == EM_OK
               ? em_settings_set(em_llvm_manager(*llvm),
                                 "workers=0, threshold.entry=10000, threshold.backedge=20000")
               : status;
}

static em_llvm *start(const char *loaded)
{
    em_llvm *llvm;
    CHECK_OK(create(NULL, &llvm));
    CHECK_OK(em_llvm_cache_open(llvm, folder, loaded));
    CHECK_OK(load(llvm, loop));
    return llvm;
}

static void *work(void *llvm)
{
    function *sum = find(llvm, "sum");
    for (int i = 0; i < CALLS; i++)
        CHECK_EQ(sum(TRIPS), TRIPS * (TRIPS - 1) / 2);
    return NULL;
}

static void train(void)
{
    em_llvm *llvm = start(NULL);
    size_t functions;
    CHECK_EQ(em_llvm_cache_restored(llvm, &functions), EM_ERR_STATE);
    CHECK_EQ(em_llvm_cache_save(llvm, NULL), EM_ERR_ARGUMENT);
    work(llvm);
    CHECK_EQ(em_method_tier(settled(llvm)), 1);
    CHECK_EQ(em_llvm_cache_save(llvm, profile), EM_ERR_SYSTEM);
    CHECK_OK(em_manager_save(em_llvm_manager(llvm), profile));
    CHECK_OK(em_llvm_cache_save(llvm, profile));
    em_llvm_destroy(llvm);
}

static uint32_t first_tier(em_llvm *llvm)
{
    em_method *method;
    CHECK_OK(em_method_each(em_llvm_manager(llvm), take_first, (void *)&method));
    return em_method_tier(method);
}

static void two_engines_run_the_same_cached_code_each_with_its_own_data(void)
{
    em_llvm *engines[] = {start(profile), start(profile)};
    for (size_t i = 0; i < 2; i++) {
        size_t functions;
        CHECK_OK(em_llvm_cache_restored(engines[i], &functions));
        CHECK(functions >= 1);
        CHECK_EQ(first_tier(engines[i]), 1);
    }
    work(engines[0]);
    em_llvm_destroy(engines[0]);
    work(engines[1]);
    em_llvm_destroy(engines[1]);
}

static uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static void a_cached_guard_that_misses_is_still_right(void)
{
    em_llvm *llvm = start(profile);
    uint64_t (**step)(uint64_t, uint64_t);
    CHECK_OK(em_llvm_lookup(llvm, "step", (void **)&step));
    *step = larger;
    CHECK_EQ(find(llvm, "sum")(TRIPS), TRIPS - 1);
    em_llvm_destroy(llvm);
}

static void code_is_saved_while_the_module_runs(void)
{
    em_llvm *llvm = start(profile);
    pthread_t thread;
    pthread_create(&thread, NULL, work, llvm);
    for (int i = 0; i < 20; i++)
        CHECK_OK(em_llvm_cache_save(llvm, NULL));
    pthread_join(thread, NULL);
    em_llvm_destroy(llvm);
}

static glob_t list_files(void)
{
    glob_t files;
    CHECK_EQ(glob("cache/*", 0, NULL, &files), 0);
    CHECK_EQ(files.gl_pathc, 1);
    return files;
}

static void refuses_as_damaged(const char *path, const uint8_t *bytes, size_t count)
{
    FILE *file = fopen(path, "wb");
    CHECK(file && fwrite(bytes, 1, count, file) == count && fclose(file) == 0);
    em_llvm *llvm = start(profile);
    size_t functions = 1;
    CHECK_EQ(em_llvm_cache_restored(llvm, &functions), EM_ERR_FORMAT);
    CHECK(strstr(em_last_error(), path));
    CHECK_EQ(functions, 0);
    CHECK_EQ(first_tier(llvm), EM_TIER_NONE);
    CHECK_EQ(find(llvm, "sum")(4), 6);
    em_llvm_destroy(llvm);
}

static void no_damaged_file_is_linked(void)
{
    enum { PLACES = 40 };
    static uint8_t bytes[1 << 16];
    glob_t files = list_files();
    FILE *file = fopen(files.gl_pathv[0], "rb");
    CHECK(file);
    size_t count = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    CHECK(count > PLACES && count < sizeof bytes);
    for (size_t place = 0; place <= PLACES; place++) {
        size_t at = (count - 1) * place * place / PLACES / PLACES;
        refuses_as_damaged(files.gl_pathv[0], bytes, at);
        bytes[at] ^= 1;
        refuses_as_damaged(files.gl_pathv[0], bytes, count);
        bytes[at] ^= 1;
    }
    refuses_as_damaged(files.gl_pathv[0], bytes, count + 1);
    globfree(&files);
}

static void each_allocation_may_fail(void)
{
    test_allocator allocator;
    long failing = 0;
    do {
        test_allocator_init(&allocator, ++failing);
        em_llvm *llvm;
        em_status status = create(&allocator.hook, &llvm);
        if (status == EM_OK)
            status = em_llvm_cache_open(llvm, folder, profile);
        if (status == EM_OK)
            status = load(llvm, loop);
        if (status == EM_OK)
            status = em_llvm_cache_restored(llvm, &(size_t){0});
        if (status == EM_OK)
            status = em_llvm_cache_save(llvm, NULL);
        /* An engine that has no room to measure time makes other code. */
        CHECK(status == EM_OK || status == EM_ERR_MEMORY ||
              (status == EM_ERR_NOT_FOUND && allocator.calls >= failing));
        if (status == EM_OK && allocator.calls >= failing)
            work(llvm);
        em_llvm_destroy(llvm);
        CHECK_EQ(allocator.live, 0);
    } while (allocator.calls >= failing);
}

static void bad_calls_are_refused(void)
{
    size_t functions;
    CHECK_EQ(em_llvm_cache_open(NULL, folder, NULL), EM_ERR_ARGUMENT);
    CHECK_EQ(em_llvm_cache_restored(NULL, &functions), EM_ERR_ARGUMENT);
    CHECK_EQ(em_llvm_cache_save(NULL, profile), EM_ERR_ARGUMENT);

    em_llvm *llvm;
    CHECK_OK(create(NULL, &llvm));
    CHECK_EQ(em_llvm_cache_open(llvm, profile, NULL), EM_ERR_SYSTEM);
    CHECK_EQ(em_llvm_cache_save(llvm, profile), EM_ERR_STATE);
    CHECK_OK(em_llvm_cache_open(llvm, folder, NULL));
    CHECK_EQ(em_llvm_cache_open(llvm, folder, NULL), EM_ERR_STATE);
    CHECK_EQ(em_llvm_cache_restored(llvm, &functions), EM_ERR_STATE);
    CHECK_EQ(em_llvm_cache_restored(llvm, NULL), EM_ERR_ARGUMENT);
    CHECK_EQ(em_llvm_cache_save(llvm, profile), EM_ERR_STATE);
    em_llvm_destroy(llvm);
}

int main(void)
{
    char scratch[] = "/tmp/em-cache-XXXXXX";
    CHECK(mkdtemp(scratch) && chdir(scratch) == 0);
    train();
    two_engines_run_the_same_cached_code_each_with_its_own_data();
    a_cached_guard_that_misses_is_still_right();
    code_is_saved_while_the_module_runs();
    bad_calls_are_refused();
    each_allocation_may_fail();
    no_damaged_file_is_linked();

    glob_t files = list_files();
    CHECK(!unlink(files.gl_pathv[0]) && !rmdir(folder) && !unlink(profile) && !rmdir(scratch));
    globfree(&files);
}
