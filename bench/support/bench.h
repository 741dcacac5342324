/* What benchmarks share: a clock, timing on several threads, and the row format.
 *
 * Every benchmark, program or script, prints its results as tab-separated lines:
 *
 *     row  GROUP  CASE  UNIT  OURS  PEER_NAME  PEER  GOAL  met|missed|-
 *
 * GROUP names the table. PEER_NAME ends in "(model)" unless the peer is its own real code. A row
 * with no peer has "-" for PEER_NAME and PEER. In a UNIT that starts with %, more is better. GOAL
 * is the target in words, or "-". */
#ifndef BENCH_SUPPORT_BENCH_H
#define BENCH_SUPPORT_BENCH_H

#include <em/base.h>

typedef struct bench_row {
    const char *group;
    const char *unit;
    double ours;
    const char *peer_name; /* or NULL */
    double peer;
    const char *goal; /* or NULL */
    bool met;
} bench_row;

__attribute__((format(printf, 2, 3))) void bench_report(bench_row row, const char *case_format,
                                                        ...);

double bench_now_ns(void);

/* Runs `work` on `threads` threads that start together, and returns the nanoseconds from the first
 * start to the last end. */
double bench_on_threads(int threads, void (*work)(void *context, int thread), void *context);

/* Reorders `samples`. */
double bench_median(double *samples, size_t count);

/* Ends the benchmark with the reason unless `status` is EM_OK. */
void bench_check(em_status status);

#endif
