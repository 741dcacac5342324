/* Multiplies matrices whose size the only caller fixes. */
#include "bench/small/small.h"

enum { SIDE = 96 };
static float a[SIDE * SIDE], b[SIDE * SIDE], c[SIDE * SIDE];

static void multiply(float *out, const float *left, const float *right, int side)
{
    for (int i = 0; i < side; i++)
        for (int k = 0; k < side; k++)
            for (int j = 0; j < side; j++)
                out[i * side + j] += left[i * side + k] * right[k * side + j];
}

static uint64_t one_round(uint64_t round)
{
    for (unsigned i = 0; i < SIDE * SIDE; i++)
        a[i] = (float)((i + round) % 7), b[i] = (float)(i % 5), c[i] = 0;
    for (int i = 0; i < 10; i++)
        multiply(c, a, b, SIDE);
    return (uint64_t)c[round % SIDE];
}
