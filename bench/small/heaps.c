/* Sorts random numbers with a binary heap, whose comparisons cannot be predicted. */
#include "bench/small/small.h"

enum { COUNT = 8000 };
static uint32_t items[COUNT];

static void sift(uint32_t *heap, size_t at, size_t count)
{
    uint32_t moving = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && heap[child + 1] > heap[child])
            child++;
        if (heap[child] <= moving)
            break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

static uint64_t one_round(uint64_t round)
{
    for (size_t i = 0; i < COUNT; i++)
        items[i] = (uint32_t)mix(mix(round, i), i);
    for (size_t i = COUNT / 2; i--;)
        sift(items, i, COUNT);
    for (size_t left = COUNT - 1; left; left--) {
        uint32_t top = items[0];
        items[0] = items[left];
        items[left] = top;
        sift(items, 0, left);
    }
    return items[round % COUNT];
}
