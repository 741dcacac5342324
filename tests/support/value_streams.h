/* Six streams of values that each trip up some well-known value profiler. */
#ifndef TESTS_SUPPORT_VALUE_STREAMS_H
#define TESTS_SUPPORT_VALUE_STREAMS_H

#include "base/arith.h"

#include <stddef.h>

enum { STREAM_KINDS = 6, STREAM_LENGTH = 20000, STREAM_TOP = 1000 /* the most frequent value */ };

static inline const char *stream_name(int kind)
{
    static const char *const names[STREAM_KINDS] = {"one value", "90/10",   "Zipf over 100",
                                                    "late 70%",  "A B A C", "30% in noise"};
    return names[kind];
}

static inline uint64_t stream_zipf_rank(uint64_t *seed)
{
    const double harmonic_100 = 5.187377517639621;
    double left = (double)emi_random_below(seed, 1U << 30) / (1U << 30) * harmonic_100;
    uint64_t rank = 0;
    while ((left -= 1 / (double)(rank + 1)) > 0)
        rank++;
    return rank;
}

static inline uint64_t stream_rank(int kind, size_t at, uint64_t *seed)
{
    uint64_t percent = emi_random_below(seed, 100);
    switch (kind) {
    case 0:
        return 0;
    case 1:
        return percent >= 90;
    case 2:
        return stream_zipf_rank(seed);
    case 3:
        return at >= STREAM_LENGTH / 20 && percent < 70 ? 0 : 1 + emi_random_below(seed, 8);
    case 4:
        return at % 2 ? 1 + at / 2 % 2 : 0;
    default:
        return percent < 30 ? 0 : 1 + emi_random_below(seed, 100000);
    }
}

/* Returns how often STREAM_TOP occurs. */
static inline uint64_t stream_fill(int kind, uint64_t seed, uint64_t values[STREAM_LENGTH])
{
    uint64_t top_count = 0;
    for (size_t i = 0; i < STREAM_LENGTH; i++) {
        values[i] = STREAM_TOP + 8 * stream_rank(kind, i, &seed);
        top_count += values[i] == STREAM_TOP;
    }
    return top_count;
}

#endif
