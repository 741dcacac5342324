/* Plays the game of life on a grid that wraps round. */
#include "bench/small/small.h"

enum { SIDE = 64 };
static unsigned char grids[2][SIDE][SIDE];

static int neighbours(unsigned char grid[SIDE][SIDE], int row, int column)
{
    int count = 0;
    for (int down = -1; down <= 1; down++)
        for (int across = -1; across <= 1; across++)
            if (down || across)
                count += grid[(row + down + SIDE) % SIDE][(column + across + SIDE) % SIDE];
    return count;
}

static uint64_t one_round(uint64_t round)
{
    uint64_t alive = 0;
    for (unsigned i = 0; i < SIDE * SIDE; i++)
        grids[0][i / SIDE][i % SIDE] = mix(mix(round, i), i) & 1;
    for (int step = 0; step < 40; step++) {
        for (int row = 0; row < SIDE; row++) {
            for (int column = 0; column < SIDE; column++) {
                int count = neighbours(grids[step % 2], row, column);
                alive += grids[1 - step % 2][row][column] =
                    count == 3 || (count == 2 && grids[step % 2][row][column]);
            }
        }
    }
    return alive;
}
