/* Keeps the highest-scoring items of a stream, in memory bounded by how many are wanted. */
#ifndef PROF_RANKING_H
#define PROF_RANKING_H

#include "support.h"

typedef struct ranked {
    double score;
    size_t arrival; /* breaks ties: the earlier wins */
    void *item;
} ranked;

typedef struct ranking {
    size_t item_size;
    size_t limit;
    size_t offered, given;
    VECTOR(ranked) order;           /* a heap with the worst first, once full and until sorted */
    VECTOR(char *) blocks;          /* of items, each twice as large as the one before */
    size_t block_bytes, block_used; /* of the last */
} ranking;

#define RANKING(type, most) ((ranking){.item_size = sizeof(type), .limit = (most)})

/* Copies the item, if it makes the cut. */
void ranking_add(ranking *best, double score, const void *item);

/* For an item that is costly to make: returns room for its first `size` bytes, or NULL. */
void *ranking_offer(ranking *best, double score, size_t size);

/* False if an item with this score would not make the cut. */
static inline bool ranking_may_take(const ranking *best, double score)
{
    return best->order.count < best->limit || score > best->order.items[0].score;
}

/* Ends the offers, and gives the next best item. After the last, frees them all and gives NULL. */
const void *ranking_next(ranking *best);

/* For any other order of reading: ends the offers, and returns how many items were kept. */
size_t ranking_sort(ranking *best);

static inline const void *ranking_at(const ranking *best, size_t place)
{
    return best->order.items[place].item;
}

void ranking_free(ranking *best);

#endif
