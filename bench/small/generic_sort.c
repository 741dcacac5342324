/* A sort for items of any size, with a callback, and the C library's. */
#include "bench/small/small.h"

static int by_value(const void *a, const void *b)
{
    return (*(const int *)a > *(const int *)b) - (*(const int *)a < *(const int *)b);
}

static void shell_sort(char *items, size_t count, size_t size,
                       int (*compare)(const void *, const void *))
{
    _Alignas(16) char held[16];
    for (size_t gap = count / 3; gap; gap = gap == 2 ? 1 : gap * 4 / 9) {
        for (size_t i = gap, j; i < count; i++) {
            memcpy(held, items + i * size, size);
            for (j = i; j >= gap && compare(items + (j - gap) * size, held) > 0; j -= gap)
                memcpy(items + j * size, items + (j - gap) * size, size);
            memcpy(items + j * size, held, size);
        }
    }
}

static uint64_t one_round(uint64_t round)
{
    static int items[16000];
    for (unsigned i = 0; i < 16000; i++)
        items[i] = (int)(mix(round, i) >> 40);
    shell_sort((char *)items, 12000, sizeof *items, by_value);
    qsort(items + 12000, 4000, sizeof *items, by_value);
    return (uint64_t)items[77] + (uint64_t)items[13000];
}
