/* Two containers that only grow, for code that may run in a signal handler or with the world
 * stopped: they take no lock, and their memory is pages, not the heap. Zero is empty, and items
 * never move. */
#ifndef EMI_OBSERVE_SPARSE_H
#define EMI_OBSERVE_SPARSE_H

#include <em/base.h>

#include <stdatomic.h>

enum { EMI_SPARSE_FIRST = 64, EMI_SPARSE_LEVELS = 22 };

/* An array of zeroed items. Every call on one array gives the same `item_bytes`. */
typedef struct emi_sparse {
    _Atomic uint32_t used;                     /* every item below this index exists */
    _Atomic(char *) levels[EMI_SPARSE_LEVELS]; /* level n holds EMI_SPARSE_FIRST << n items */
} emi_sparse;

__attribute__((cold)) bool emi_sparse_grow(emi_sparse *array, uint32_t index, size_t item_bytes);
void emi_sparse_free(emi_sparse *array, size_t item_bytes);

static inline unsigned emi_sparse_level(uint32_t index)
{
    return 31 - (unsigned)__builtin_clz(index / EMI_SPARSE_FIRST + 1);
}

/* `index` is below `used`. */
static inline void *emi_sparse_peek(emi_sparse *array, uint32_t index, size_t item_bytes)
{
    unsigned level = emi_sparse_level(index);
    size_t first = ((size_t)EMI_SPARSE_FIRST << level) - EMI_SPARSE_FIRST;
    return array->levels[level] + (index - first) * item_bytes;
}

/* NULL if there is no page for it. */
static inline void *emi_sparse_make(emi_sparse *array, uint32_t index, size_t item_bytes)
{
    if (index >= array->used && !emi_sparse_grow(array, index, item_bytes))
        return NULL;
    return emi_sparse_peek(array, index, item_bytes);
}

enum { EMI_KEYED_LEVELS = 9, EMI_KEYED_FIRST_BITS = 12 };

typedef struct emi_keyed_slot {
    _Atomic uint64_t key, word;
} emi_keyed_slot;

/* A word for each key other than 0. uthash cannot serve here, since the tracer and the call
 * profiler add keys from many threads at once and from signal handlers. */
typedef struct emi_keyed {
    _Atomic(char *) levels[EMI_KEYED_LEVELS];
} emi_keyed;

_Atomic uint64_t *emi_keyed_search(emi_keyed *table, uint64_t key, bool add);
void emi_keyed_free(emi_keyed *table);

static inline uint64_t emi_keyed_hash(uint64_t key)
{
    return key * 0x9e3779b97f4a7c15U;
}

/* The word starts as zero. NULL if there is no page for it, or it is absent and not to be added. */
static inline _Atomic uint64_t *emi_keyed_word(emi_keyed *table, uint64_t key, bool add)
{
    emi_keyed_slot *slots = (emi_keyed_slot *)table->levels[0];
    size_t first = emi_keyed_hash(key) >> (64 - EMI_KEYED_FIRST_BITS);
    if (__builtin_expect(slots && slots[first].key == key, 1))
        return &slots[first].word;
    return emi_keyed_search(table, key, add);
}

#endif
