/* What the programs of the differential tests share. Each must print the same text and exit with
 * the same status under em-run as it does natively. A line "link: NAME" in one asks for that
 * library, and "native: optimised" for a comparison with the -O2 build in place of the -O0 one.
 * "saves: nothing" marks a program that ends before --save can write. "no sanitizer: REASON" skips
 * it in the sanitized builds, and "no thread sanitizer: REASON" or its like in one of them. */
#ifndef TESTS_PROGRAMS_PROGRAMS_H
#define TESTS_PROGRAMS_PROGRAMS_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* Enough calls or iterations to pass the default thresholds. */
enum { HOT = 200000 };

/* Keeps a function a function at -O2, so that it tiers up on its own. */
#define APART __attribute__((noinline))

/* Waits for the compiles that are due; see tests/em-run/settle.c. Native code has none. */
#ifdef __cplusplus
extern "C"
#endif
    __attribute__((weak)) void
    settle(void);

/* A loop's condition, which makes sure that its second half runs in optimised code. */
static inline int until(long step, long end)
{
    if (step == end / 2 && settle)
        settle();
    return step < end;
}

static inline uint64_t mix(uint64_t sum, uint64_t value)
{
    sum = (sum ^ value) * 0x9e3779b97f4a7c15u;
    return sum ^ sum >> 29;
}

static inline void show(const char *what, uint64_t value)
{
    printf("%s %llu\n", what, (unsigned long long)value);
}

/* Gives the compiler thread work, and time to finish some of it. */
static inline uint64_t churn(uint64_t sum, long steps)
{
    for (long i = 0; i < steps; i++)
        sum = i % 3 ? mix(sum, (uint64_t)i) : sum + 1;
    return sum;
}

#endif
