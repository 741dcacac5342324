/* Each caller passes one helper a function that is chosen at run time. */
#include "bench/small/small.h"

typedef unsigned change(unsigned);
static unsigned data[1024];

#define CHANGE(k)                         \
    static unsigned change##k(unsigned x) \
    {                                     \
        return (x >> (k)) ^ (x + (k));    \
    }
CHANGE(1)
CHANGE(2)
CHANGE(3)
CHANGE(4)
CHANGE(5)
static change *volatile chosen[] = {change1, change2, change3, change4, change5};

NOINLINE static void each(unsigned *items, int count, change *how)
{
    for (int i = 0; i < count; i++)
        items[i] = how(items[i]);
}

static uint64_t one_round(uint64_t round)
{
    for (int i = 0; i < 300; i++) {
        each(data, 1024, chosen[0]);
        each(data, 1024, chosen[1]);
        each(data, 1024, chosen[2]);
        each(data, 1024, chosen[3]);
        each(data, 1024, chosen[4]);
    }
    return data[round % 1024];
}
