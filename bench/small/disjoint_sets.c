/* Joins sets, with a recursive search that shortens its path. */
#include "bench/small/small.h"

enum { COUNT = 1 << 15 };
static int parents[COUNT];

static int root_of(int item)
{
    return parents[item] == item ? item : (parents[item] = root_of(parents[item]));
}

static uint64_t one_round(uint64_t round)
{
    for (int i = 0; i < COUNT; i++)
        parents[i] = i;
    uint64_t joined = 0, seed = round;
    for (int i = 0; i < 4 * COUNT; i++) {
        seed = mix(seed, 1);
        int left = root_of((int)(seed % COUNT)), right = root_of((int)((seed >> 32) % COUNT));
        joined += left != right;
        parents[left] = right;
    }
    return joined;
}
