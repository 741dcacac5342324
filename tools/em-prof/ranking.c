#include "ranking.h"

#include "base/heap.h"

#include <stdlib.h>

static bool is_worse(const void *one, const void *other)
{
    const ranked *a = one, *b = other;
    return a->score != b->score ? a->score < b->score : a->arrival > b->arrival;
}

static const emi_heap_order worst_first = {.item_bytes = sizeof(ranked), .is_above = is_worse};

void *ranking_offer_part(ranking *best, double score, size_t size)
{
    ranked entry = {.score = score, .arrival = best->offered++, .slot = best->slots.count};
    if (best->order.count < best->limit) {
        PUSH(best->order, entry);
        RESERVE(best->slots, entry.slot + best->item_size);
        best->slots.count += best->limit == SIZE_MAX ? size : best->item_size; /* or it is reused */
        if (best->limit != SIZE_MAX)
            emi_heap_fill(&worst_first, best->order.items, best->order.count, best->order.count - 1,
                          &entry);
    } else if (is_worse(&best->order.items[0], &entry)) {
        entry.slot = best->order.items[0].slot;
        emi_heap_fill(&worst_first, best->order.items, best->limit, 0, &entry);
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
