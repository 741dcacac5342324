#include "ranking.h"

#include "base/heap.h"

#include <stdlib.h>
#include <string.h>

static bool is_worse(const void *one, const void *other)
{
    const ranked *a = one, *b = other;
    return a->score != b->score ? a->score < b->score : a->arrival > b->arrival;
}

static const emi_heap_order worst_first = {.item_bytes = sizeof(ranked), .is_above = is_worse};

/* A whole item's bytes may be read there, but only `size` are its own. */
static void *take_room(ranking *best, size_t size)
{
    if (best->block_bytes - best->block_used < best->item_size) {
        PUSH(best->blocks, grown(NULL, &best->block_bytes, best->block_bytes + best->item_size, 1));
        best->block_used = 0;
    }
    best->block_used += size;
    return best->blocks.items[best->blocks.count - 1] + best->block_used - size;
}

void *ranking_offer(ranking *best, double score, size_t size)
{
    ranked entry = {.score = score, .arrival = best->offered++};
    if (best->order.count < best->limit) {
        entry.item = take_room(best, best->limit == SIZE_MAX ? size : best->item_size);
        PUSH(best->order, entry);
        if (best->limit != SIZE_MAX)
            emi_heap_fill(&worst_first, best->order.items, best->order.count, best->order.count - 1,
                          &entry);
    } else if (is_worse(&best->order.items[0], &entry)) {
        entry.item = best->order.items[0].item;
        emi_heap_fill(&worst_first, best->order.items, best->limit, 0, &entry);
    } else {
        return NULL;
    }
    return entry.item;
}

void ranking_add(ranking *best, double score, const void *item)
{
    void *room = ranking_offer(best, score, best->item_size);
    if (room)
        memcpy(room, item, best->item_size);
}

static int compare_ranked(const void *a, const void *b)
{
    return is_worse(a, b) - is_worse(b, a);
}

/* A number that falls as the score rises. */
static uint64_t key_of(const ranked *entry)
{
    uint64_t bits;
    memcpy(&bits, &entry->score, sizeof bits);
    return bits >> 63 ? bits : INT64_MAX - bits;
}

/* A radix sort, since qsort() would take a fifth of a large table's time. Ties stay in order. */
static void sort_by_score(ranking *best)
{
    enum { BITS = 11, BUCKETS = 1 << BITS };
    size_t count = best->order.count, capacity = 0;
    ranked *from = best->order.items, *to = grown(NULL, &capacity, count, sizeof *to);
    for (unsigned shift = 0; shift < 64; shift += BITS) {
        size_t starts[BUCKETS + 1] = {0};
        for (size_t i = 0; i < count; i++)
            starts[(key_of(&from[i]) >> shift) % BUCKETS + 1]++;
        for (size_t i = 1; i < BUCKETS; i++)
            starts[i] += starts[i - 1];
        for (size_t i = 0; i < count; i++)
            to[starts[(key_of(&from[i]) >> shift) % BUCKETS]++] = from[i];
        ranked *sorted = to;
        to = from;
        from = sorted;
    }
    best->order.items = from;
    best->order.capacity = count;
    free(to);
}

size_t ranking_sort(ranking *best)
{
    if (best->order.count && best->limit == SIZE_MAX)
        sort_by_score(best);
    else if (best->order.count)
        qsort(best->order.items, best->order.count, sizeof(ranked), compare_ranked);
    return best->order.count;
}

void ranking_free(ranking *best)
{
    free(best->order.items);
    for (size_t i = 0; i < best->blocks.count; i++)
        free(best->blocks.items[i]);
    free(best->blocks.items);
}

const void *ranking_next(ranking *best)
{
    if (!best->given)
        ranking_sort(best);
    if (best->given < best->order.count)
        return ranking_at(best, best->given++);
    ranking_free(best);
    return NULL;
}
