/* Smooths a grid, with a small kernel in nested loops. */
#include "bench/small/small.h"

enum { SIDE = 128 };
static int grids[2][SIDE][SIDE];
static const int kernel[3][3] = {{1, 2, 1}, {2, 4, 2}, {1, 2, 1}};

static void smooth(int (*to)[SIDE], int (*from)[SIDE])
{
    for (int y = 1; y < SIDE - 1; y++) {
        for (int x = 1; x < SIDE - 1; x++) {
            int sum = 0;
            for (int i = 0; i < 3; i++)
                for (int j = 0; j < 3; j++)
                    sum += kernel[i][j] * from[y + i - 1][x + j - 1];
            to[y][x] = sum / 16;
        }
    }
}

static uint64_t one_round(uint64_t round)
{
    grids[0][round % SIDE][0] = 100000;
    for (int i = 0; i < 100; i++)
        smooth(grids[1 - i % 2], grids[i % 2]);
    return (uint64_t)grids[0][9][2];
}
