/* One pass of the async scan, beside a plain read of as many counters in one array. */
#include "bench/support/profiles.h"
#include "collectors/collector.h"

#include <stdlib.h>

enum { RUNS = 15, EDGES = 16 };

typedef uint64_t pair __attribute__((vector_size(16)));

static void read_plainly(const pair *counters, size_t count)
{
    pair sums[4] = {{0}};
    for (size_t i = 0; i + 4 <= count / 2; i += 4)
        for (size_t j = 0; j < 4; j++)
            sums[j] += counters[i + j];
    pair sum = sums[0] + sums[1] + sums[2] + sums[3];
    __asm__ volatile("" : : "r"(sum[0] + sum[1]) : "memory");
}

static void report_scan(size_t methods, bool with_edges, bool promoted)
{
    bench_profiles profiles = bench_profiles_create(EM_TRIGGER_ASYNC, 1000000, NULL);
    emi_store *store = emi_collector_store(profiles.edge);
    for (size_t i = 0; i < methods; i++) {
        em_method *method = bench_method(&profiles);
        em_profile *profile = with_edges ? bench_edges(&profiles, method, NULL, EDGES)
                                         : bench_backedge(&profiles, method);
        em_count_by(em_profile_entry(profile), em_lane_current(), 1 + i % 100);
        if (promoted)
            emi_profile_disarm(profile);
    }
    size_t count = methods * (with_edges ? EDGES + 1 : 2), repeats = 1 + 100000 / methods;
    pair *plain = aligned_alloc(64, count * sizeof(uint64_t));
    if (!plain)
        abort();
    for (size_t i = 0; i < count / 2; i++)
        plain[i] = (pair){i, i};
    double ours[RUNS], peer[RUNS];
    for (int run = 0; run < 2 * RUNS; run++) {
        double start = bench_now_ns();
        for (size_t i = 0; i < repeats; i++)
            run < RUNS ? (void)emi_store_scan(store) : read_plainly(plain, count);
        (run < RUNS ? ours : peer)[run % RUNS] = (bench_now_ns() - start) / 1e3 / (double)repeats;
    }
    bench_row row = {
        "Scan",      "us", bench_median(ours, RUNS), "plain read", bench_median(peer, RUNS),
        "within 2x", false};
    row.met = row.ours <= 2 * row.peer;
    bench_report(row, "%zu methods, %s", methods,
                 promoted     ? "all promoted"
                 : with_edges ? "16 edges each"
                              : "entry-backedge");
    free(plain);
    em_manager_destroy(profiles.manager);
}

int main(void)
{
    for (size_t methods = 1000; methods <= 1000000; methods *= 10) {
        report_scan(methods, false, false);
        report_scan(methods, true, false);
    }
    report_scan(1000000, false, true);
    return 0;
}
