/* Two hash tables share their code, and each has its own size and hash function. */
#include "bench/small/small.h"

typedef struct table {
    uint32_t (*hash)(uint32_t);
    uint32_t size, *counts;
} table;

static uint32_t by_product(uint32_t key)
{
    return key * 2654435761U;
}

static uint32_t by_shift(uint32_t key)
{
    return key ^ key >> 7;
}

static uint32_t note(const table *into, uint32_t key)
{
    return into->counts[into->hash(key) % into->size]++;
}

static uint32_t counts[2][1024];
static table tables[] = {{by_product, 1021, counts[0]}, {by_shift, 509, counts[1]}};

static uint64_t one_round(uint64_t round)
{
    const table *first = &tables[opaque(0)], *second = &tables[opaque(1)];
    uint64_t sum = round;
    for (uint32_t i = 0; i < 200000; i++)
        sum += note(first, i) + note(second, i);
    return sum;
}
