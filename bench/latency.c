/* The time from a crossing to the start of its compile, and the scanner's share of a core.
 *
 * The peer of a notify trigger is the least that any runtime could do: set a flag under a mutex and
 * signal a sleeping thread. Both sides' threads have been asleep for as long. */
#include "base/arith.h"
#include "bench/support/profiles.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { THRESHOLD = 1000, NOTIFY_RUNS = 2001, ASYNC_RUNS = 301, SLEEP_US = 200 };

static _Atomic double started_ns;

static struct {
    pthread_mutex_t lock;
    pthread_cond_t work;
    bool has_work, stopped;
} bare = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, false, false};

static void *compile(void *context, em_job *job)
{
    (void)context;
    started_ns = bench_now_ns();
    return em_job_method(job);
}

static void *bare_work(void *unused)
{
    pthread_mutex_lock(&bare.lock);
    while (!bare.stopped) {
        if (bare.has_work)
            started_ns = bench_now_ns();
        bare.has_work = false;
        pthread_cond_wait(&bare.work, &bare.lock);
    }
    pthread_mutex_unlock(&bare.lock);
    return unused;
}

static void bare_signal(bool *flag)
{
    pthread_mutex_lock(&bare.lock);
    *flag = true;
    pthread_mutex_unlock(&bare.lock);
    pthread_cond_signal(&bare.work);
}

static bench_profiles start_runtime(em_trigger trigger, size_t methods)
{
    bench_profiles profiles = bench_profiles_create(trigger, THRESHOLD);
    em_jit_desc jit = {.size = sizeof jit};
    bench_check(em_jit_register(profiles.manager, &jit, NULL));
    jit.compile = compile;
    bench_check(em_jit_register(profiles.manager, &jit, NULL));
    for (size_t i = 0; i < methods; i++)
        em_count(em_profile_entry(bench_backedge(&profiles, bench_method(&profiles))),
                 em_lane_current());
    bench_check(em_settings_set(profiles.manager, "workers=1"));
    return profiles;
}

/* The program runs on meanwhile, as a host's would. */
static double us_until_started(double since_ns)
{
    while (started_ns < since_ns)
        continue;
    return (started_ns - since_ns) / 1e3;
}

static double time_crossing(bench_profiles *profiles, useconds_t sleep_us)
{
    em_counter *entry = em_profile_entry(bench_backedge(profiles, bench_method(profiles)));
    em_lane lane = em_lane_current();
    for (int i = 1; i < THRESHOLD; i++)
        em_check(entry, lane);
    usleep(sleep_us);
    double start = bench_now_ns();
    em_check(entry, lane);
    return us_until_started(start);
}

static void report_notify(void)
{
    static double ours[NOTIFY_RUNS], peer[NOTIFY_RUNS];
    bench_profiles profiles = start_runtime(EM_TRIGGER_NOTIFY, 0);
    pthread_t thread;
    if (pthread_create(&thread, NULL, bare_work, NULL) != 0)
        abort();
    for (int run = 0; run < NOTIFY_RUNS; run++) {
        ours[run] = time_crossing(&profiles, SLEEP_US);
        usleep(SLEEP_US);
        double start = bench_now_ns();
        bare_signal(&bare.has_work);
        peer[run] = us_until_started(start);
    }
    bare_signal(&bare.stopped);
    pthread_join(thread, NULL);
    em_manager_destroy(profiles.manager);
    double us = bench_median(ours, NOTIFY_RUNS), peer_us = bench_median(peer, NOTIFY_RUNS);
    bench_report((bench_row){"Crossing to compile", "us", us, "condition variable", peer_us,
                             "within 2x", us <= 2 * peer_us},
                 "notify, median");
}

static em_stats read_stats(const bench_profiles *profiles)
{
    em_stats stats = {.size = sizeof stats};
    bench_check(em_manager_stats(profiles->manager, &stats));
    return stats;
}

/* Crossings come at random points of the period, and seldom enough to leave the scanner's budget to
 * its scans. */
static void report_async(void)
{
    enum { METHODS = 1000, MOST_SLEEP_US = 40000, PERIOD_US = 1000 };
    static double waits[ASYNC_RUNS];
    bench_profiles profiles = start_runtime(EM_TRIGGER_ASYNC, METHODS);
    uint64_t seed = 1;
    for (int run = 0; run < ASYNC_RUNS; run++)
        waits[run] = time_crossing(&profiles, (useconds_t)emi_random_below(&seed, MOST_SLEEP_US));
    em_manager_destroy(profiles.manager);
    double median = bench_median(waits, ASYNC_RUNS), high = waits[ASYNC_RUNS * 9 / 10];
    bench_row row = {"Crossing to compile",      "us", median, NULL, 0, "at most 1 ms",
                     median <= (double)PERIOD_US};
    bench_report(row, "async, %d methods, median", METHODS);
    row.ours = high;
    row.met = high <= (double)PERIOD_US;
    bench_report(row, "async, %d methods, 90th percentile", METHODS);
}

static double clock_ns(clockid_t clock)
{
    struct timespec used;
    clock_gettime(clock, &used);
    return (double)used.tv_sec * 1e9 + (double)used.tv_nsec;
}

static void keep_busy(double ns)
{
    for (double end_ns = bench_now_ns() + ns; bench_now_ns() < end_ns;)
        continue;
}

/* This thread keeps busy, since the scanner of an idle process sleeps. The rest of the process's
 * CPU time is the scanner's, whatever it believes. The time is taken between the ends of two scans.
 */
static void report_share(size_t methods)
{
    enum { SETTLING_NS = 300000000, TIMED_NS = 1500000000 };
    bench_profiles profiles = start_runtime(EM_TRIGGER_ASYNC, methods);
    double wall_ns[2], cpu_ns[2];
    uint64_t scans[2];
    for (int end = 0; end < 2; end++) {
        keep_busy(end ? TIMED_NS : SETTLING_NS);
        em_stats before = read_stats(&profiles);
        while ((scans[end] = read_stats(&profiles).scans) == before.scans)
            keep_busy((double)before.scan_period_ns / 16);
        wall_ns[end] = bench_now_ns();
        cpu_ns[end] = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - clock_ns(CLOCK_THREAD_CPUTIME_ID);
    }
    em_manager_destroy(profiles.manager);
    double wall = wall_ns[1] - wall_ns[0], share = 100 * (cpu_ns[1] - cpu_ns[0]) / wall;
    bench_report((bench_row){"Scanner", "% of a core", share, NULL, 0, "under 1", share < 1},
                 "share, %zu methods", methods);
    bench_report((bench_row){.group = "Scanner",
                             .unit = "ms",
                             .ours = wall / 1e6 / (double)(scans[1] - scans[0])},
                 "period, %zu methods", methods);
}

int main(void)
{
    report_notify();
    report_async();
    for (size_t methods = 1000; methods <= 1000000; methods *= 10)
        report_share(methods);
    return 0;
}
