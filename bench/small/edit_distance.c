/* Dynamic programming over two strings. */
#include "bench/small/small.h"

enum { LENGTH = 700 };

static int least(int a, int b)
{
    return a < b ? a : b;
}

static uint64_t one_round(uint64_t round)
{
    char a[LENGTH], b[LENGTH];
    int rows[2][LENGTH + 1] = {{0}};
    for (unsigned i = 0; i < LENGTH; i++)
        a[i] = (char)(mix(round, i) % 4), b[i] = (char)(mix(round + 99, i * 3ULL) % 4);
    for (int i = 0; i < LENGTH; i++) {
        int *above = rows[i % 2], *row = rows[1 - i % 2];
        row[0] = i + 1;
        for (int j = 0; j < LENGTH; j++)
            row[j + 1] = least(least(row[j], above[j + 1]) + 1, above[j] + (a[i] != b[j]));
    }
    return (uint64_t)rows[0][LENGTH];
}
