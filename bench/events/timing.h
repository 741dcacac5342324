/* How both sides of bench/events.sh are timed. */
#ifndef BENCH_EVENTS_TIMING_H
#define BENCH_EVENTS_TIMING_H

#include "bench/support/bench.h"

#include <stdlib.h>

enum { ROUNDS = 9, TRACED_EVENTS = 100000 };

static inline double least_ns(int threads, void (*work)(void *context, int thread))
{
    double least = 0;
    for (int round = 0; round < ROUNDS; round++) {
        double ns = bench_on_threads(threads, work, NULL);
        least = round == 0 || ns < least ? ns : least;
    }
    return least;
}

#endif
