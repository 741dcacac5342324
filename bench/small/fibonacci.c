/* Recursion with next to no work in each call. */
#include "bench/small/small.h"

static uint64_t fibonacci(uint64_t n)
{
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

static uint64_t one_round(uint64_t round)
{
    return fibonacci(opaque(28)) + round;
}
