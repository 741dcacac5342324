/* Each caller passes one helper a stride that is chosen at run time. */
#include "bench/small/small.h"

static unsigned char data[4 * 2048];

NOINLINE static unsigned sum_every(const unsigned char *items, long count, long stride)
{
    unsigned sum = 0;
    for (long i = 0; i < count; i++)
        sum += items[i * stride] ^ 5U;
    return sum;
}

static uint64_t one_round(uint64_t round)
{
    uint64_t sum = 0;
    long two = (long)opaque(2), three = (long)opaque(3), four = (long)opaque(4);
    for (unsigned i = 0; i < 500; i++) {
        data[i] = (unsigned char)mix(round, i);
        sum +=
            sum_every(data, 2048, two) + sum_every(data, 2048, three) + sum_every(data, 2048, four);
    }
    return sum;
}
