/* Replays recordings under libem's policy and under models of others. bench/policy.sh runs it.
 *
 * Each recording is replayed as on one core and as on two. Time lost is the replay's length over
 * that of the schedule that knows the future, less one. The mean is over all cases, and each peer
 * gets the one setting that makes its mean least. */
#include "bench/policy/peers.h"
#include "bench/support/bench.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define GROUP "Replay: time lost against knowing the future"

typedef struct replayed {
    char name[64];
    recording run;
    double best_ns, ours;
} replayed;

static VECTOR(replayed) cases;

static double lost(const replayed *each, simulation end)
{
    return 100 * (end.now_ns / each->best_ns - 1);
}

static void add_case(const char *name, recording run)
{
    replayed added = {.run = run, .best_ns = simulate_foresight(&run).now_ns};
    snprintf(added.name, sizeof added.name, "%s", name);
    added.ours = lost(&added, simulate_libem(&run, JOINED(run.settings, "\ntier.max=63")));
    PUSH(cases, added);
}

static double log_uniform(uint64_t *seed, double low, double high)
{
    return low * pow(high / low, (double)(emi_random(seed) >> 11) * 0x1p-53);
}

/* A database's methods live for one query, and compile slowly on the query's own thread. */
static recording model_queries(void)
{
    enum { QUERIES = 200 };
    recording run = {.jits = {{.interprets = true, .speed = 1}, {false, 50000000, 1.5, 1.6}},
                     .tiers = 2,
                     .settings = allocated(strdup("size.reference=20")),
                     .timed = true};
    uint64_t seed = 1;
    for (size_t i = 0; i < QUERIES; i++) {
        double rows = log_uniform(&seed, 100, 3e7), steps = log_uniform(&seed, 5, 60);
        double work_ns = rows * steps * log_uniform(&seed, 2, 8);
        PUSH(run.methods, (recorded_method){.size = (uint32_t)steps,
                                            .work_ns = work_ns,
                                            .calls = rows,
                                            .compile_ns = {0, (15e6 + steps * 1.2e6) *
                                                                  log_uniform(&seed, 0.7, 1.4)}});
        PUSH(run.steps, (recorded_step){i, work_ns});
        PUSH(run.slices, (recorded_slice){i, i + 1, rows * 40});
    }
    return run;
}

typedef struct setting {
    double mean, scale;
    bool variant;
} setting;

static setting better_setting(peer which, setting best, double scale, bool variant)
{
    setting tried = {0, scale, variant};
    for (const replayed *each = cases.items; each < cases.items + cases.count; each++)
        tried.mean +=
            lost(each, simulate_peer(&each->run, which, scale, variant)) / (double)cases.count;
    return tried.mean < best.mean ? tried : best;
}

/* Sweeps in half decades, and then in tenths around the best of those. */
static setting best_setting(peer which)
{
    setting best = {INFINITY, 1, false};
    for (int variant = 0; variant < 2; variant++)
        for (int halves = -8; halves <= 10; halves++)
            best = better_setting(which, best, pow(10, halves / 2.0), variant);
    const setting coarse = best;
    for (int tenths = -4; tenths <= 4; tenths++)
        best = better_setting(which, best, coarse.scale * pow(10, tenths / 10.0), coarse.variant);
    return best;
}

int main(int argc, char **argv)
{
    static const char *const names[PEERS] = {"a counter and a FIFO (model)", "HotSpot (model)",
                                             ".NET (model)", "Jikes RVM (model)"};
    for (int i = 1; i < argc; i++) {
        em_saved *saved;
        bench_check(em_saved_read(NULL, argv[i], &saved));
        for (uint32_t spare_cores = 0; spare_cores < 2; spare_cores++) {
            recording run = recording_read(saved);
            run.spare_cores = spare_cores;
            add_case(formatted("%s, %s", basename(argv[i]), spare_cores ? "two cores" : "one core"),
                     run);
        }
        em_saved_destroy(saved);
    }
    add_case("200 queries (a generated workload)", model_queries());

    double ours = 0;
    for (size_t i = 0; i < cases.count; i++)
        ours += cases.items[i].ours / (double)cases.count;
    setting settings[PEERS];
    peer best = 0;
    for (peer which = 0; which < PEERS; which++) {
        setting found = settings[which] = best_setting(which);
        best = found.mean < settings[best].mean ? which : best;
        bench_report((bench_row){GROUP, "points", ours, names[which], found.mean, "half the peer's",
                                 2 * ours <= found.mean},
                     "mean of %zu; the peer%s at %.3g times its %s", cases.count,
                     found.variant ? "'s variant" : "", found.scale,
                     which == PEER_JIKES ? "cost of a compile" : "thresholds");
    }
    for (replayed *each = cases.items; each < cases.items + cases.count; each++) {
        double theirs = lost(
            each, simulate_peer(&each->run, best, settings[best].scale, settings[best].variant));
        bench_report((bench_row){GROUP, "points", each->ours, names[best], theirs, NULL, false},
                     "%s", each->name);
        recording_free(&each->run);
    }
    free(cases.items);
}
