/* One pass of the async scan, beside a plain read of as many counters in one array. */
#include "bench/support/profiles.h"
#include "collectors/collector.h"

#include <stdlib.h>

enum { RUNS = 15, EDGES = 16, THRESHOLD = 5000 };

typedef uint64_t pair __attribute__((vector_size(16)));

static void read_plainly(const pair *counters, size_t count)
{
    pair a = {0}, b = {0}, c = {0}, d = {0};
    for (size_t i = 0; i + 4 <= count / 2; i += 4) {
        a += counters[i];
        b += counters[i + 1];
        c += counters[i + 2];
        d += counters[i + 3];
    }
    pair sum = a + b + c + d;
    __asm__ volatile("" : : "r"(sum[0] + sum[1]) : "memory");
}

static void report_scan(size_t methods, bool with_edges, size_t promoted_one_in)
{
    bench_profiles profiles = bench_profiles_create(EM_TRIGGER_ASYNC, THRESHOLD);
    emi_store *store = emi_collector_store(profiles.edge);
    for (size_t i = 0; i < methods; i++) {
        em_method *method = bench_method(&profiles);
        em_profile *profile = with_edges ? bench_edges(&profiles, method, NULL, EDGES)
                                         : bench_backedge(&profiles, method);
        em_count_by(em_profile_entry(profile), em_lane_current(), 1 + i % 100);
        if (promoted_one_in && i % promoted_one_in == 0) {
            em_count_by(em_profile_entry(profile), em_lane_current(), THRESHOLD);
            emi_profile_disarm(profile);
        }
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
                 promoted_one_in ? (promoted_one_in == 1 ? "all promoted" : "1% promoted")
                 : with_edges    ? "16 edges each"
                                 : "entry-backedge");
    free(plain);
    em_manager_destroy(profiles.manager);
}

int main(void)
{
    for (size_t methods = 1000; methods <= 1000000; methods *= 10) {
        report_scan(methods, false, 0);
        report_scan(methods, true, 0);
    }
    report_scan(1000000, false, 100);
    report_scan(1000000, false, 1);
    return 0;
}
