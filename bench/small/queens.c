/* A search that backtracks. */
#include "bench/small/small.h"

static int columns[16];

static bool is_safe(int row, int column)
{
    for (int i = 0; i < row; i++)
        if (columns[i] == column || abs(columns[i] - column) == row - i)
            return false;
    return true;
}

static uint64_t place(int row, int size)
{
    uint64_t count = row == size;
    for (int column = 0; row < size && column < size; column++) {
        if (!is_safe(row, column))
            continue;
        columns[row] = column;
        count += place(row + 1, size);
    }
    return count;
}

static uint64_t one_round(uint64_t round)
{
    return place(0, (int)opaque(9)) + round;
}
