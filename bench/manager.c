/* The manager's other operations, on a program of the usual size and on one ten times as large.
 * Each step leaves the methods as the next one needs them. */
#include "bench/support/profiles.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { USUAL = 10000, THRESHOLD = 1000, SITE_SHARE = 100, QUESTIONS = 100, RUNS = 3 };

typedef struct program {
    bench_profiles profiles;
    size_t count;
    em_method *methods[10 * USUAL];
    em_counter *entries[10 * USUAL];
} program;

/* Returns the number of operations that it did. */
typedef size_t step_function(program *all);

static void *compile(void *context, em_job *job)
{
    (void)context;
    return em_job_method(job);
}

static size_t create_with_profiles(program *all)
{
    for (size_t i = 0; i < all->count; i++) {
        all->methods[i] = bench_method(&all->profiles);
        all->entries[i] = em_profile_entry(bench_backedge(&all->profiles, all->methods[i]));
    }
    return all->count;
}

static size_t prepare(program *all)
{
    for (size_t i = 0; i < all->count; i++)
        bench_check(em_method_prepare(all->methods[i], NULL));
    return all->count;
}

static size_t change_workers(program *all)
{
    bench_check(em_settings_set(all->profiles.manager, "workers=0"));
    return 1;
}

static size_t change_threshold(program *all)
{
    bench_check(em_collector_set_thresholds(all->profiles.backedge, THRESHOLD - 1, 0, 0));
    return 1;
}

/* A child has more to do if there are counts, and if the host has linked the code that saves. */
static size_t count_and_save(program *all)
{
    for (size_t i = 0; i < all->count; i++)
        em_count(all->entries[i], em_lane_current());
    bench_check(em_manager_save(all->profiles.manager, "/dev/null"));
    return all->count;
}

static size_t end_child(pid_t child)
{
    if (child == 0)
        _exit(0);
    if (child < 0 || waitpid(child, NULL, 0) != child)
        abort();
    return 1;
}

static size_t fork_child(program *all)
{
    em_manager_fork(all->profiles.manager, EM_FORK_PREPARE);
    pid_t child = fork();
    em_manager_fork(all->profiles.manager, child ? EM_FORK_PARENT : EM_FORK_CHILD);
    return end_child(child);
}

static size_t fork_bare(program *all)
{
    (void)all;
    return end_child(fork());
}

static size_t freeze_and_thaw(program *all)
{
    em_manager_freeze(all->profiles.manager, true);
    em_manager_freeze(all->profiles.manager, false);
    return 1;
}

static size_t request_half(program *all)
{
    for (size_t i = 0; i < all->count; i += 2)
        bench_check(em_method_request(all->methods[i], 1, EM_URGENCY_IDLE));
    return all->count / 2;
}

/* Each is hotter than the last, so once the queue is full each pushes one out. */
static size_t cross_into_a_full_queue(program *all)
{
    for (size_t i = 1; i < all->count; i += 2) {
        em_count_by(all->entries[i], em_lane_current(), UINT64_C(1000) * THRESHOLD + i);
        em_check(all->entries[i], em_lane_current());
    }
    return all->count / 2;
}

static size_t explain_queued(program *all)
{
    em_explanation why = {.size = sizeof why};
    for (size_t i = 0; i < QUESTIONS; i++)
        bench_check(em_method_explain(all->methods[i * (all->count / QUESTIONS)], &why));
    return QUESTIONS;
}

static size_t poll_jobs(program *all)
{
    return em_manager_poll(all->profiles.manager, SIZE_MAX);
}

static size_t report_misses(program *all)
{
    for (size_t i = 0; i < all->count; i++)
        em_method_guard_failed(all->methods[i], 1, 0, 1);
    return all->count;
}

static size_t invalidate(program *all)
{
    for (size_t i = 0; i < all->count; i += 2)
        bench_check(em_method_invalidate(all->methods[i], EM_VERSION_ALL, 0, NULL));
    return all->count / 2;
}

static void trip(const program *all, size_t index, uint32_t site, int32_t ticks)
{
    em_method_desc desc = {.size = sizeof desc, .handle = em_method_handle(all->methods[index])};
    em_tick32_trip(all->profiles.manager, &desc, site, &ticks);
}

static size_t trip_ticks(program *all)
{
    for (size_t i = 0; i < all->count; i++)
        trip(all, i, EM_SITE_NONE, EM_TICK_TRIP);
    return all->count;
}

static size_t compile_sites_of_one_method(program *all)
{
    for (uint32_t site = 0; site < all->count / SITE_SHARE; site++) {
        trip(all, 1, site, INT32_MAX);
        if (!em_manager_poll(all->profiles.manager, SIZE_MAX))
            abort();
    }
    return all->count / SITE_SHARE;
}

static bool count_method(void *context, em_method *method)
{
    *(size_t *)context += method != NULL;
    return true;
}

static size_t walk(program *all)
{
    size_t count = 0;
    bench_check(em_method_each(all->profiles.manager, count_method, &count));
    return count;
}

static size_t unload_half(program *all)
{
    for (size_t i = 0; i < all->count / 2; i++)
        bench_check(em_method_unload(all->methods[i]));
    em_manager_reclaim(all->profiles.manager, EM_MARK_NOW);
    return all->count / 2;
}

static size_t destroy(program *all)
{
    em_manager_destroy(all->profiles.manager);
    return all->count / 2;
}

static const struct {
    step_function *run;
    const char *name;
} steps[] = {
    {create_with_profiles, "register a method and its profile"},
    {prepare, "first compile"},
    {change_workers, "change a setting"},
    {change_threshold, "change a threshold"},
    {count_and_save, "count once and save, for each method"},
    {fork_bare, "fork and exit, without telling libem"},
    {fork_child, "fork and exit"},
    {freeze_and_thaw, "freeze and thaw"},
    {request_half, "request a tier"},
    {cross_into_a_full_queue, "cross into a full queue"},
    {explain_queued, "explain a queued method"},
    {poll_jobs, "run a queued job"},
    {report_misses, "report a guard miss"},
    {invalidate, "invalidate and profile afresh"},
    {trip_ticks, "trip a tick"},
    {compile_sites_of_one_method, "compile a site, of one for each 100 methods in one method"},
    {walk, "visit a method"},
    {unload_half, "unload and reclaim a method"},
    {destroy, "destroy, for each method"},
};

enum { STEPS = sizeof steps / sizeof *steps };

static void time_steps(size_t count, double samples[STEPS][RUNS], int run)
{
    static program all;
    all.profiles = bench_profiles_create(EM_TRIGGER_NOTIFY, THRESHOLD);
    all.count = count;
    em_jit_desc jit = {.size = sizeof jit, .compile = compile};
    bench_check(em_jit_register(all.profiles.manager, &jit, NULL));
    jit.osr = true;
    bench_check(em_jit_register(all.profiles.manager, &jit, NULL));
    for (size_t step = 0; step < STEPS; step++) {
        double start = bench_now_ns();
        size_t operations = steps[step].run(&all);
        samples[step][run] = (bench_now_ns() - start) / 1e3 / (double)operations;
    }
}

int main(void)
{
    double samples[2][STEPS][RUNS];
    for (int run = 0; run < 2 * RUNS; run++)
        time_steps(run < RUNS ? USUAL : 10 * USUAL, samples[run / RUNS], run % RUNS);
    for (size_t step = 0; step < STEPS; step++)
        for (int large = 0; large < 2; large++)
            bench_report((bench_row){.group = "Manager operations",
                                     .unit = "us",
                                     .ours = bench_median(samples[large][step], RUNS)},
                         "%s, %d methods", steps[step].name, large ? 10 * USUAL : USUAL);
    return 0;
}
