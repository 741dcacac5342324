/* Finds primes in an array of bits. */
#include "bench/small/small.h"

enum { LIMIT = 500000 };
static uint64_t bits[LIMIT / 64 + 1];

static uint64_t one_round(uint64_t round)
{
    uint64_t count = round;
    for (size_t i = 0; i <= LIMIT / 64; i++)
        bits[i] = 0;
    for (uint64_t n = 2; n < LIMIT; n++) {
        if (bits[n / 64] >> n % 64 & 1)
            continue;
        count++;
        for (uint64_t multiple = n * n; multiple < LIMIT; multiple += n)
            bits[multiple / 64] |= 1ULL << multiple % 64;
    }
    return count;
}
