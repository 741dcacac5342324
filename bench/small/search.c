/* Binary searches, whose branches no processor can predict. */
#include "bench/small/small.h"

enum { COUNT = 4096 };
static uint32_t keys[COUNT];

static size_t find(uint32_t key)
{
    size_t low = 0;
    for (size_t high = COUNT; low < high;) {
        size_t middle = (low + high) / 2;
        if (keys[middle] < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static uint64_t one_round(uint64_t round)
{
    uint64_t sum = 0;
    for (uint32_t i = 0; i < COUNT; i++)
        keys[i] = i * 16;
    for (uint64_t i = 0; i < 50000; i++)
        sum += find(mix(round, i) & 0xffff);
    return sum;
}
