/* What the small programs share. Each defines one_round(), or else its own main() with OWN_MAIN. */
#ifndef BENCH_SMALL_SMALL_H
#define BENCH_SMALL_SMALL_H

#include "bench/corpus/driver.h"

#define NOINLINE __attribute__((noinline))

/* A value that no compiler can know before the run. */
static inline uint64_t opaque(uint64_t value)
{
    volatile uint64_t hidden = value;
    return hidden;
}

#ifndef OWN_MAIN
static uint64_t one_round(uint64_t round);

int main(int argc, char **argv)
{
    return run_rounds(argc, argv, one_round);
}
#endif

#endif
