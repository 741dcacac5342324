/* Saturating arithmetic and seeded random numbers. */
#ifndef EMI_BASE_ARITH_H
#define EMI_BASE_ARITH_H

#include <stdint.h>

static inline uint64_t emi_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t emi_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t emi_add_sat(uint64_t a, uint64_t b)
{
    return a + b < a ? UINT64_MAX : a + b;
}

static inline uint64_t emi_sub_sat(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

static inline uint64_t emi_mul_sat(uint64_t a, uint64_t b)
{
    uint64_t product;
    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

/* value * numerator / denominator, rounded down. The denominator is not zero. */
static inline uint64_t emi_scale_sat(uint64_t value, uint64_t numerator, uint64_t denominator)
{
    __uint128_t scaled = (__uint128_t)value * numerator / denominator;
    return scaled > UINT64_MAX ? UINT64_MAX : (uint64_t)scaled;
}

/* For qsort and bsearch. */
static inline int emi_compare_u32(const void *a, const void *b)
{
    uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
    return (x > y) - (x < y);
}

static inline int emi_compare_u64(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

/* Spreads every input bit over the result (the SplitMix64 finaliser). */
static inline uint64_t emi_mix(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

/* Any state is a good seed, zero included. */
static inline uint64_t emi_random(uint64_t *state)
{
    return emi_mix(*state += 0x9e3779b97f4a7c15U);
}

/* Uniform in [0, bound). */
static inline uint64_t emi_random_below(uint64_t *state, uint64_t bound)
{
    return (uint64_t)((__uint128_t)emi_random(state) * bound >> 64);
}

#endif
