/* Sorts random numbers by merging, where both arms of a branch do nearly the same. */
#include "bench/small/small.h"

enum { COUNT = 1 << 13 };
static int items[COUNT], spare[COUNT];

static void merge(int *out, const int *left, const int *middle, const int *end)
{
    const int *right = middle;
    while (left < middle && right < end) {
        if (*right < *left)
            *out++ = *right++;
        else
            *out++ = *left++;
    }
    while (left < middle)
        *out++ = *left++;
    while (right < end)
        *out++ = *right++;
}

static uint64_t one_round(uint64_t round)
{
    int *from = items, *to = spare;
    for (size_t i = 0; i < COUNT; i++)
        from[i] = (int)(mix(mix(round, i), i) >> 40);
    for (size_t width = 1; width < COUNT; width *= 2) {
        for (size_t at = 0; at < COUNT; at += 2 * width)
            merge(to + at, from + at, from + at + width, from + at + 2 * width);
        int *done = to;
        to = from;
        from = done;
    }
    return (uint64_t)from[round % COUNT];
}
