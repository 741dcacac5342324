/* A loop tests a mode that is the same throughout each call. */
#include "bench/small/small.h"

static int data[4096];

NOINLINE static void apply(int *items, int count, int mode)
{
    for (int i = 0; i < count; i++) {
        if (mode == 0)
            items[i] += 3;
        else if (mode == 1)
            items[i] ^= i;
        else
            items[i] = items[i] >> 1;
    }
}

static uint64_t one_round(uint64_t round)
{
    for (int i = 0; i < 1500; i++)
        apply(data, 4096, (int)opaque((uint64_t)i % 3));
    return (uint64_t)data[round % 4096];
}
