/* Each call of a shared helper keeps its own arguments until code is specialised for them, and then
 * takes those of the others. */
#include "programs.h"

#include <string.h>

typedef uint64_t change(uint64_t);

typedef struct wide {
    uint64_t parts[4];
} wide;

typedef struct table {
    change *hash;
    uint32_t size;
} table;

static uint64_t twice(uint64_t x)
{
    return 2 * x + 1;
}

static uint64_t shift(uint64_t x)
{
    return x ^ x >> 5;
}

static change *volatile changes[] = {twice, shift, (change *)labs};
static volatile int numbers[] = {3, -7, 10};
static table tables[] = {{twice, 1021}, {shift, 509}, {shift, 2}};

APART static uint64_t repeat(uint64_t sum, change *how)
{
    for (int i = 0; i < 8; i++)
        sum = how(sum >> 2);
    return sum;
}

/* Its locals, its result in memory and its narrow arguments must all survive the test at its entry.
 */
static wide spread(uint64_t sum, signed char divisor, _Bool reversed)
{
    wide local, result;
    for (int i = 0; i < 16; i++)
        local.parts[reversed ? 3 - i % 4 : i % 4] = (uint64_t)((int)(sum >> (i + 34)) / divisor);
    memcpy(&result, &local, sizeof result);
    return result;
}

static uint64_t descend(uint64_t sum, int depth, unsigned stride)
{
    for (unsigned i = 0; i < 24; i++)
        sum += (uint64_t)i * stride;
    return depth ? mix(descend(sum, depth - 1, stride + depth % 2), 1) : sum;
}

static uint64_t slot(const table *in, uint64_t key)
{
    return in->hash(key) % in->size;
}

#define USE(k)                                                                      \
    (sum = mix(sum, repeat(sum, changes[k])),                                       \
     sum = mix(sum, spread(sum, (signed char)numbers[k], numbers[k] < 0).parts[1]), \
     sum = mix(descend(sum, 1, (unsigned)numbers[k]), slot(&tables[k], sum)))

APART static uint64_t step(uint64_t sum, int turn)
{
    USE(turn % 3);
    USE((turn + 1) % 3);
    USE((turn + 2) % 3);
    return sum;
}

APART static uint64_t alone(uint64_t sum, unsigned divisor)
{
    for (int i = 0; i < 8; i++)
        sum += (sum >> i) % divisor;
    return sum;
}

int main(int argc, char **argv)
{
    (void)argv;
    uint64_t sum = 1;
    for (int phase = 0; phase < 4; phase++) {
        for (long i = 0; until(i, HOT / 8); i++)
            sum = alone(step(sum, phase < 3 ? 0 : (int)i),
                        phase < 3 ? (unsigned)argc + 6 : (unsigned)i + 1);
        show("phase", sum);
    }
}
