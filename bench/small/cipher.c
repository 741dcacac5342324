/* Runs ChaCha's rounds on a state that is a local array. */
#include "bench/small/small.h"

static void step(uint32_t *x, int a, int b, int c, int by)
{
    x[a] += x[b];
    x[c] = (x[c] ^ x[a]) << by | (x[c] ^ x[a]) >> (32 - by);
}

static void quarter(uint32_t *x, int a, int b, int c, int d)
{
    step(x, a, b, d, 16), step(x, c, d, b, 12), step(x, a, b, d, 8), step(x, c, d, b, 7);
}

static void stir(uint32_t state[16])
{
    uint32_t x[16];
    memcpy(x, state, sizeof x);
    for (int i = 0; i < 10; i++) {
        quarter(x, 0, 4, 8, 12), quarter(x, 1, 5, 9, 13);
        quarter(x, 2, 6, 10, 14), quarter(x, 3, 7, 11, 15);
        quarter(x, 0, 5, 10, 15), quarter(x, 1, 6, 11, 12);
        quarter(x, 2, 7, 8, 13), quarter(x, 3, 4, 9, 14);
    }
    for (int i = 0; i < 16; i++)
        state[i] += x[i];
}

static uint64_t one_round(uint64_t round)
{
    uint32_t state[16] = {(uint32_t)round, 1, 2};
    for (int i = 0; i < 8000; i++)
        stir(state);
    return state[0];
}
