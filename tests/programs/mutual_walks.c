/* Small functions that call each other from short loops, so that each is inlined into the other. */
#include "programs.h"

enum { NODES = 31 };

static uint64_t values[NODES];

static uint64_t worst(unsigned node);

static uint64_t best(unsigned node)
{
    uint64_t sum = values[node];
    for (unsigned i = 0; i < 2; i++)
        if (2 * node + 1 + i < NODES)
            sum += worst(2 * node + 1 + i);
    return sum;
}

static uint64_t worst(unsigned node)
{
    uint64_t sum = -values[node];
    for (unsigned i = 0; i < 2; i++)
        if (2 * node + 1 + i < NODES)
            sum += best(2 * node + 1 + i);
    return sum;
}

int main(void)
{
    uint64_t sum = 0;
    for (long i = 0; until(i, HOT); i++) {
        values[i % NODES] += (uint64_t)i;
        sum = mix(sum, best(0));
    }
    show("sum", sum);
}
