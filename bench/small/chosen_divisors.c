/* Each caller passes one helper a divisor that is chosen at run time. */
#include "bench/small/small.h"

static unsigned data[1024];

static unsigned sum_remainders(const unsigned *items, int count, unsigned divisor)
{
    unsigned sum = 0;
    for (int i = 0; i < count; i++)
        sum += items[i] % divisor;
    return sum;
}

#define CALLER(k)                                               \
    NOINLINE static unsigned caller##k(void)                    \
    {                                                           \
        return sum_remainders(data, 1024, (unsigned)opaque(k)); \
    }
CALLER(7)
CALLER(10)
CALLER(60)
CALLER(1000)

static uint64_t one_round(uint64_t round)
{
    uint64_t sum = 0;
    for (unsigned i = 0; i < 300; i++) {
        data[i] = (unsigned)mix(round, i);
        sum += caller7() + caller10() + caller60() + caller1000();
    }
    return sum;
}
