/* A ring buffer and a count, both atomic. */
#include "bench/small/small.h"

#include <stdatomic.h>

static _Atomic uint64_t head, tail, taken;
static uint64_t ring[64];

static bool put(uint64_t item)
{
    uint64_t at = atomic_load_explicit(&head, memory_order_relaxed);
    if (at - atomic_load_explicit(&tail, memory_order_acquire) == 64)
        return false;
    ring[at % 64] = item;
    atomic_store_explicit(&head, at + 1, memory_order_release);
    return true;
}

static uint64_t get(void)
{
    atomic_fetch_add(&taken, 1);
    return ring[atomic_fetch_add(&tail, 1) % 64];
}

static uint64_t one_round(uint64_t round)
{
    uint64_t sum = 0;
    for (uint64_t i = 0; i < 200000; i++)
        if (!put(i + round))
            sum += get() + get();
    return sum + taken;
}
