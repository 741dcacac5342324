/* Vectors wider than SSE's, between functions that were built for different instruction sets. */
#include "programs.h"

#pragma clang diagnostic ignored "-Wpsabi"

typedef float floats __attribute__((vector_size(32)));
#define OLDER __attribute__((target("sse4.2")))

APART OLDER static floats from_older(float x)
{
    return (floats){x, x + 1, x + 2, x + 3, x + 4, x + 5, x + 6, x + 7};
}

APART static floats from_plain(float x)
{
    return (floats){x, x * 2, x * 3, x * 4, x * 5, x * 6, x * 7, x * 8};
}

APART OLDER static uint64_t to_older(long i)
{
    floats got = from_plain((float)(i % 100));
    return (uint64_t)(got[1] + got[7]);
}

/* The call that matters is not in the caller until this is inlined. */
__attribute__((always_inline)) static inline float last_of(float x)
{
    return from_older(x)[7];
}

APART static uint64_t through_inlined(long i)
{
    return (uint64_t)last_of((float)(i % 100));
}

APART static uint64_t through_pointer(long i)
{
    static floats (*volatile make)(float) = from_older;
    return (uint64_t)make((float)(i % 100))[5];
}

int main(void)
{
    uint64_t sums[3] = {0};
    for (long i = 0; until(i, HOT); i++) {
        sums[0] = mix(sums[0], to_older(i));
        sums[1] = mix(sums[1], through_inlined(i));
        sums[2] = mix(sums[2], through_pointer(i));
    }
    for (int i = 0; i < 3; i++)
        show("sum", sums[i]);
}
