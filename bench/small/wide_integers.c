/* Modular powers, in 128-bit arithmetic. */
#include "bench/small/small.h"

static uint64_t times(uint64_t a, uint64_t b)
{
    __uint128_t product = (__uint128_t)a * b;
    uint64_t prime = (1ULL << 61) - 1,
             sum = ((uint64_t)product & prime) + (uint64_t)(product >> 61);
    return sum >= prime ? sum - prime : sum;
}

static uint64_t one_round(uint64_t round)
{
    uint64_t sum = 0;
    for (uint64_t i = 0; i < 5000; i++) {
        uint64_t result = 1, base = i + 2;
        for (uint64_t exponent = mix(round, i); exponent; exponent /= 2, base = times(base, base))
            if (exponent % 2)
                result = times(result, base);
        sum += result;
    }
    return sum;
}
