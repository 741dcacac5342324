/* How long an application thread is kept waiting by bulk work on the counters, after a burst of
 * threads has come and gone. The thread makes profiles and takes them over their threshold, which
 * needs the same locks; the figure is its slowest round while the work runs. */
#include "bench/support/profiles.h"
#include "collectors/collector.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

enum { METHODS = 100000, EDGES = 10, BURST = 256, THRESHOLD = 5000, RUNS = 5, GOAL_MS = 5 };

static bench_profiles profiles;
static em_method *large_method;
static em_profile *large;
static pthread_barrier_t barrier;
static atomic_bool working;

static void *hold_a_lane(void *unused)
{
    em_lane_current();
    pthread_barrier_wait(&barrier);
    return unused;
}

static void burst(void)
{
    pthread_t threads[BURST];
    pthread_barrier_init(&barrier, NULL, BURST);
    for (size_t i = 0; i < BURST; i++)
        if (pthread_create(&threads[i], NULL, hold_a_lane, NULL) != 0)
            abort();
    for (size_t i = 0; i < BURST; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&barrier);
}

static void *run_application(void *out)
{
    double *slowest_ms = out;
    pthread_barrier_wait(&barrier);
    do {
        double start = bench_now_ns();
        em_profile *profile = bench_edges(&profiles, bench_method(&profiles), NULL, 1);
        em_check_by(em_profile_entry(profile), em_lane_current(), 2 * (uint64_t)THRESHOLD);
        double ms = (bench_now_ns() - start) / 1e6;
        *slowest_ms = ms > *slowest_ms ? ms : *slowest_ms;
        nanosleep(&(struct timespec){0, 50000}, NULL);
    } while (working);
    return NULL;
}

static void change_thresholds(void)
{
    emi_collector_set_thresholds(profiles.edge, THRESHOLD, THRESHOLD, THRESHOLD);
}

static void snapshot_large(void)
{
    em_snapshot *snapshot;
    if (em_snapshot_take(large_method, &snapshot) != EM_OK)
        abort();
    em_snapshot_release(snapshot);
}

static void reset_large(void)
{
    if (em_profile_reset(large) != EM_OK)
        abort();
}

static void save(void)
{
    if (em_manager_save(profiles.manager, "/dev/null") != EM_OK)
        abort();
}

static void report_stall(const char *name, void (*work)(void))
{
    double slowest_ms[RUNS] = {0};
    for (size_t run = 0; run < RUNS; run++) {
        pthread_t application;
        burst();
        working = true;
        pthread_barrier_init(&barrier, NULL, 2);
        if (pthread_create(&application, NULL, run_application, &slowest_ms[run]) != 0)
            abort();
        pthread_barrier_wait(&barrier);
        work();
        working = false;
        pthread_join(application, NULL);
        pthread_barrier_destroy(&barrier);
    }
    bench_row row = {"Stalls", "ms", bench_median(slowest_ms, RUNS), .goal = "under 5 ms"};
    row.met = row.ours < (double)GOAL_MS;
    bench_report(row, "%s", name);
}

int main(void)
{
    profiles = bench_profiles_create(EM_TRIGGER_NOTIFY, THRESHOLD);
    for (size_t i = 0; i < METHODS; i++)
        em_check(em_profile_entry(bench_edges(&profiles, bench_method(&profiles), NULL, EDGES)),
                 em_lane_current());
    large_method = bench_method(&profiles);
    large = bench_edges(&profiles, large_method, NULL, METHODS);
    for (uint32_t key = 0; key < METHODS; key++)
        em_count(em_profile_counter(large, key), em_lane_current());
    report_stall("New thresholds for 100,000 methods", change_thresholds);
    report_stall("A save of 100,000 methods", save);
    report_stall("A snapshot of 100,000 edges", snapshot_large);
    report_stall("A reset of 100,000 edges", reset_large);
    em_manager_destroy(profiles.manager);
    return 0;
}
