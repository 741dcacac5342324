#include "ranking.h"

#include <stdlib.h>

static bool is_worse(const ranked *a, const ranked *b)
{
    return a->score != b->score ? a->score < b->score : a->arrival > b->arrival;
}

static void sift_down(ranked *heap, size_t count, size_t at)
{
    ranked moving = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && is_worse(&heap[child + 1], &heap[child]))
            child++;
        if (!is_worse(&heap[child], &moving))
            break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

void *ranking_offer_part(ranking *best, double score, size_t size)
{
    ranked entry = {.score = score, .arrival = best->offered++, .slot = best->slots.count};
    if (best->order.count < best->limit) {
        PUSH(best->order, entry);
        RESERVE(best->slots, entry.slot + best->item_size);
        best->slots.count += best->limit == SIZE_MAX ? size : best->item_size; /* or it is reused */
        if (best->order.count == best->limit)
            for (size_t at = best->limit / 2; at-- > 0;)
                sift_down(best->order.items, best->limit, at);
    } else if (is_worse(&best->order.items[0], &entry)) {
        entry.slot = best->order.items[0].slot;
        best->order.items[0] = entry;
        sift_down(best->order.items, best->limit, 0);
    } else {
        return NULL;
    }
    return best->slots.items + entry.slot;
}

void *ranking_offer(ranking *best, double score)
{
    return ranking_offer_part(best, score, best->item_size);
}

static int compare_ranked(const void *a, const void *b)
{
    return is_worse(a, b) - is_worse(b, a);
}

size_t ranking_sort(ranking *best)
{
    if (best->order.count)
        qsort(best->order.items, best->order.count, sizeof(ranked), compare_ranked);
    return best->order.count;
}

const void *ranking_at(const ranking *best, size_t place)
{
    return best->slots.items + best->order.items[place].slot;
}

void ranking_free(ranking *best)
{
    free(best->order.items);
    free(best->slots.items);
}
