/* Recursion through a helper, which becomes a loop. */
#include "bench/small/small.h"

static uint64_t total(uint64_t n);

static uint64_t rest(uint64_t n)
{
    return total(n - 1);
}

static uint64_t total(uint64_t n)
{
    return n ? (n ^ n >> 3) + rest(n) : 0;
}

static uint64_t one_round(uint64_t round)
{
    uint64_t sum = round;
    for (int i = 0; i < 1000; i++)
        sum += total(opaque(2000));
    return sum;
}
