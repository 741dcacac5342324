/* One counter probe in a tiny block of work, at one site and at 100,000, beside shared counters. */
#include "bench/support/models.h"
#include "bench/support/profiles.h"

#include <stdlib.h>
#include <unistd.h>

enum { MOST_SITES = 100000, HITS = 4000000, RUNS = 5 };

typedef struct counting {
    em_counter **counters;
    size_t sites;
} counting;

/* The block is a multiply, which the probe has to hide behind. */
#define COUNTING_LOOP(name, probe)                         \
    static void name(void *context, int thread)            \
    {                                                      \
        const counting run = *(const counting *)context;   \
        em_lane lane = em_lane_current();                  \
        uint64_t x = (uint64_t)lane;                       \
        model_seed((uint32_t)thread);                      \
        for (size_t i = 0, site = 0; i < HITS; i++) {      \
            em_counter *counter = run.counters[site];      \
            site = site + 1 == run.sites ? 0 : site + 1;   \
            x *= x;                                        \
            __asm__ volatile("" : "+r"(x), "+r"(counter)); \
            probe;                                         \
        }                                                  \
    }

COUNTING_LOOP(no_probe, (void)counter)
COUNTING_LOOP(lane_count, em_count(counter, lane))
COUNTING_LOOP(lane_check, em_check(counter, lane))
COUNTING_LOOP(plain_add, model_plain_add((_Atomic uint64_t *)counter))
COUNTING_LOOP(locked_add, __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED))
COUNTING_LOOP(dotnet_count, model_dotnet_count((_Atomic uint64_t *)counter))

typedef struct outcome {
    double ns, kept_percent;
} outcome;

/* The peers use the same addresses, bare. Time is per hit on one core. */
static outcome measure(void (*loop)(void *, int), size_t sites, int threads)
{
    static em_counter *counters[MOST_SITES];
    bench_profiles profiles = bench_profiles_create(EM_TRIGGER_NOTIFY, 0);
    em_profile *profile = bench_edges(&profiles, bench_method(&profiles), NULL, sites);
    for (uint32_t key = 0; key < sites; key++)
        counters[key] = em_profile_counter(profile, key);
    double samples[RUNS], total = 0, cores = (double)sysconf(_SC_NPROCESSORS_ONLN);
    double turns = threads > cores ? threads / cores : 1;
    for (int run = 0; run < RUNS; run++)
        samples[run] =
            bench_on_threads(threads, loop, &(counting){counters, sites}) / (double)HITS / turns;
    for (size_t i = 0; i < sites; i++)
        total += (double)em_counter_total(counters[i]);
    em_manager_destroy(profiles.manager);
    return (outcome){bench_median(samples, RUNS),
                     100 * total / (double)HITS / (double)RUNS / threads};
}

int main(void)
{
    static const struct {
        const char *name;
        void (*loop)(void *, int);
    } peers[] = {{"no probe", no_probe},
                 {"HotSpot's plain add (model)", plain_add},
                 {"locked add", locked_add},
                 {".NET counter (model)", dotnet_count}};
    const int thread_counts[] = {1, 2, 8};
    for (size_t sites = 1; sites <= MOST_SITES; sites *= MOST_SITES) {
        for (size_t t = 0; t < 3; t++) {
            int threads = thread_counts[t];
            const char *plural = threads == 1 ? "" : "s",
                       *where = sites == 1 ? "1 site" : "100,000 sites";
            outcome ours = measure(lane_count, sites, threads), plain = {0};
            for (size_t p = 0; p < sizeof peers / sizeof *peers; p++) {
                outcome peer = measure(peers[p].loop, sites, threads);
                plain = peers[p].loop == plain_add ? peer : plain;
                bench_report(
                    (bench_row){"Counters", "ns", ours.ns, peers[p].name, peer.ns, NULL, false},
                    "count, %s, %d thread%s", where, threads, plural);
            }
            bench_report((bench_row){"Counters", "ns", measure(lane_check, sites, threads).ns,
                                     peers[1].name, plain.ns, NULL, false},
                         "count and check, %s, %d thread%s", where, threads, plural);
            if (threads > 1)
                bench_report((bench_row){"Counters", "% kept", ours.kept_percent, peers[1].name,
                                         plain.kept_percent, "100%", ours.kept_percent == 100},
                             "counts, %s, %d threads", where, threads);
        }
    }
    return 0;
}
