/* Callers pass their own constant functions to one helper. */
#include "bench/small/small.h"

static unsigned data[2048];

static void each(unsigned *items, int count, unsigned (*change)(unsigned))
{
    for (int i = 0; i < count; i++)
        items[i] = change(items[i]);
}

#define CALLER(k)                         \
    static unsigned change##k(unsigned x) \
    {                                     \
        return (x >> (k)) ^ (x + (k));    \
    }                                     \
    NOINLINE static void caller##k(void)  \
    {                                     \
        each(data, 2048, change##k);      \
    }
CALLER(1)
CALLER(2)
CALLER(3)
CALLER(4)
CALLER(5)

static uint64_t one_round(uint64_t round)
{
    for (int i = 0; i < 400; i++)
        caller1(), caller2(), caller3(), caller4(), caller5();
    return data[round % 2048];
}
