/* The value probe's cost and accuracy on six streams, beside models of .NET's and HotSpot's. */
#include "bench/support/models.h"
#include "bench/support/profiles.h"
#include "tests/support/value_streams.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_SITES = 100000, SITES_PER_METHOD = 4, RUNS = 5, SEEDS = 200 };

static const uint32_t keys[SITES_PER_METHOD] = {7, 23, 24, 190}; /* as bytecode offsets are */
static uint64_t stream[STREAM_LENGTH];
static em_profile *profile_of[MOST_SITES];
static em_value_site *sites[MOST_SITES];
static model_reservoir reservoirs[MOST_SITES];
static model_rows rows[MOST_SITES];

typedef struct plan {
    size_t sites;
    size_t passes;     /* over the stream */
    bool site_by_pass; /* each pass takes the next site; otherwise each event does */
} plan;

#define VALUE_LOOP(name, probe)                                                               \
    static void name(void *context, int thread)                                               \
    {                                                                                         \
        const plan run = *(const plan *)context;                                              \
        const EM_ProfileAccessInterface *table = em_profile_access();                         \
        em_lane lane = em_lane_current();                                                     \
        (void)table, (void)lane;                                                              \
        model_seed((uint32_t)thread);                                                         \
        for (size_t pass = 0; run.site_by_pass && pass < run.passes; pass++)                  \
            for (size_t i = 0, at = pass % run.sites; i < STREAM_LENGTH; i++)                 \
                (probe);                                                                      \
        for (size_t pass = 0, at = 0; !run.site_by_pass && pass < run.passes; pass++)         \
            for (size_t i = 0; i < STREAM_LENGTH; i++, at = at + 1 == run.sites ? 0 : at + 1) \
                (probe);                                                                      \
    }

VALUE_LOOP(inline_probe, em_record(sites[at], lane, stream[i]))
VALUE_LOOP(keyed_call,
           table->value_profiler_add_value(profile_of[at], keys[at % SITES_PER_METHOD], stream[i]))
VALUE_LOOP(dotnet_probe, model_dotnet_record(&reservoirs[at], stream[i]))
VALUE_LOOP(hotspot_probe, model_hotspot_record(&rows[at], stream[i]))

static bench_profiles fresh_sites(size_t count)
{
    bench_profiles profiles = bench_profiles_create(EM_TRIGGER_NONE, 0);
    for (size_t i = 0; i < count; i++) {
        profile_of[i] = i % SITES_PER_METHOD ? profile_of[i - 1]
                                             : bench_values(&profiles, bench_method(&profiles),
                                                            keys, SITES_PER_METHOD);
        sites[i] = em_profile_value_site(profile_of[i], keys[i % SITES_PER_METHOD]);
    }
    memset(reservoirs, 0, count * sizeof *reservoirs);
    memset(rows, 0, count * sizeof *rows);
    return profiles;
}

/* Nanoseconds per event on one core. Every run starts from empty sites. */
static double time_probe(void (*loop)(void *, int), plan run, int threads)
{
    double samples[RUNS], cores = (double)sysconf(_SC_NPROCESSORS_ONLN);
    for (int i = 0; i < RUNS; i++) {
        bench_profiles profiles = fresh_sites(run.sites);
        samples[i] = bench_on_threads(threads, loop, &run) / (double)(run.passes * STREAM_LENGTH);
        em_manager_destroy(profiles.manager);
    }
    return bench_median(samples, RUNS) / (threads > cores ? threads / cores : 1);
}

static void report_cost(const char *group, const char *what, plan run, int threads, bool has_goal)
{
    double dotnet = time_probe(dotnet_probe, run, threads);
    const char *goal = has_goal ? "2x" : NULL, *plural = threads == 1 ? "" : "s";
    double ours = time_probe(inline_probe, run, threads);
    bench_report(
        (bench_row){group, "ns", ours, ".NET reservoir (model)", dotnet, goal, 2 * ours <= dotnet},
        "inline, %s, %d thread%s", what, threads, plural);
    if (!has_goal)
        bench_report((bench_row){group, "ns", ours, "HotSpot rows (model)",
                                 time_probe(hotspot_probe, run, threads), NULL, false},
                     "inline, %s, %d thread%s", what, threads, plural);
    ours = time_probe(keyed_call, run, threads);
    bench_report(
        (bench_row){group, "ns", ours, ".NET reservoir (model)", dotnet, goal, 2 * ours <= dotnet},
        "keyed call, %s, %d thread%s", what, threads, plural);
}

typedef struct accuracy {
    double right_percent, error_points;
} accuracy;

/* A profiler that names the wrong value has given the right one no share. */
static void score(accuracy *sum, uint64_t top, double share, uint64_t truth)
{
    sum->right_percent += (top == STREAM_TOP) * 100.0 / (double)SEEDS;
    sum->error_points +=
        fabs((top == STREAM_TOP ? share : 0) - (double)truth / (double)STREAM_LENGTH) * 100 /
        (double)SEEDS;
}

static void report_accuracy(int kind)
{
    accuracy ours = {0}, dotnet = {0}, hotspot = {0};
    int bounded = 0;
    bench_profiles profiles = fresh_sites(SEEDS);
    for (uint32_t seed = 0; seed < SEEDS; seed++) {
        uint64_t truth = stream_fill(kind, 5000 + seed, stream);
        model_seed(seed);
        for (size_t i = 0; i < STREAM_LENGTH; i++) {
            em_record(sites[seed], em_lane_current(), stream[i]);
            model_dotnet_record(&reservoirs[seed], stream[i]);
            model_hotspot_record(&rows[seed], stream[i]);
        }
        em_snapshot *snapshot;
        bench_check(em_snapshot_take(
            em_method_find(profiles.manager,
                           (void *)(uintptr_t)((seed / SITES_PER_METHOD + 1) * 64UL)),
            &snapshot));
        const em_value_count *top = em_snapshot_value(snapshot, keys[seed % SITES_PER_METHOD])->top;
        score(&ours, top->value, (double)top->count / (double)STREAM_LENGTH, truth);
        bounded += top->value == STREAM_TOP && top->low <= truth && truth <= top->high;
        em_snapshot_release(snapshot);
        double share;
        uint64_t value = model_dotnet_top(&reservoirs[seed], &share);
        score(&dotnet, value, share, truth);
        value = model_hotspot_top(&rows[seed], &share);
        score(&hotspot, value, share, truth);
    }
    em_manager_destroy(profiles.manager);
    const char *group = "Value accuracy", *name = stream_name(kind);
    bench_report((bench_row){group, "% right", ours.right_percent, ".NET reservoir (model)",
                             dotnet.right_percent, "at least 99%", ours.right_percent > 98.9},
                 "top value, %s", name);
    bench_report((bench_row){group, "points", ours.error_points, ".NET reservoir (model)",
                             dotnet.error_points, "at most 1.5", ours.error_points <= 1.5},
                 "mean error of its share, %s", name);
    bench_report((bench_row){group, "points", ours.error_points, "HotSpot rows (model)",
                             hotspot.error_points, NULL, false},
                 "mean error of its share, %s", name);
    bench_report((bench_row){group, "% inside", 100.0 * bounded / (double)SEEDS, NULL, 0,
                             "at least 99%", bounded * 100 >= 99 * SEEDS},
                 "bounds, %s", name);
}

int main(void)
{
    const plan busy = {.sites = 1, .passes = 100, .site_by_pass = true},
               young = {.sites = 25, .passes = 25, .site_by_pass = true};
    /* The stream's length divides the first number of sites, so that each sees one value. */
    const plan spread = {.sites = MOST_SITES, .passes = 100},
               mixed = {.sites = MOST_SITES - 9, .passes = 100};
    for (int kind = 0; kind < STREAM_KINDS; kind++) {
        stream_fill(kind, 1, stream);
        for (int threads = 1; threads <= 2; threads++)
            report_cost("Value probe, one site, 2 million events", stream_name(kind), busy, threads,
                        true);
    }
    const char *group = "Value probe, other loads (90/10 stream)";
    stream_fill(1, 1, stream);
    for (int threads = 1; threads <= 8; threads *= threads == 1 ? 2 : 4) {
        report_cost(group, "one site, 2 million events", busy, threads, false);
        report_cost(group, "a site's first 20,000 events", young, threads, false);
        report_cost(group, "100,000 sites' first 20 events, one value each", spread, threads,
                    threads == 1);
        report_cost(group, "100,000 sites' first 20 events, mixed", mixed, threads, threads == 1);
    }
    for (int kind = 0; kind < STREAM_KINDS; kind++)
        report_accuracy(kind);
    return 0;
}
