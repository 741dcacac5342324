#include "observe/sparse.h"

#include "base/os.h"

static char *map_level_once(_Atomic(char *) *level, size_t bytes)
{
    char *theirs = *level;
    if (theirs)
        return theirs;
    char *ours = emi_pages_map(bytes);
    if (!ours || atomic_compare_exchange_strong(level, &theirs, ours))
        return ours;
    emi_pages_unmap(ours, bytes);
    return theirs;
}

bool emi_sparse_grow(emi_sparse *array, uint32_t index, size_t item_bytes)
{
    unsigned last = emi_sparse_level(index);
    if (last >= EMI_SPARSE_LEVELS)
        return false;
    for (unsigned level = 0; level <= last; level++)
        if (!map_level_once(&array->levels[level], item_bytes * EMI_SPARSE_FIRST << level))
            return false;
    uint32_t used = array->used;
    while (used <= index && !atomic_compare_exchange_weak(&array->used, &used, index + 1))
        continue;
    return true;
}

void emi_sparse_free(emi_sparse *array, size_t item_bytes)
{
    array->used = 0;
    for (unsigned level = 0; level < EMI_SPARSE_LEVELS; level++)
        emi_pages_unmap(atomic_exchange(&array->levels[level], NULL),
                        item_bytes * EMI_SPARSE_FIRST << level);
}

/* A key tries a few slots of each level in turn, and takes the first that is empty. Slots are never
 * emptied, so threads that race to add one key meet at the same slot. */
enum { KEYED_LEVEL_BITS = 2, KEYED_TRIES = 8 };

static size_t keyed_level_bytes(unsigned level)
{
    return sizeof(emi_keyed_slot) *
           (KEYED_TRIES + (1ULL << (EMI_KEYED_FIRST_BITS + KEYED_LEVEL_BITS * level)));
}

_Atomic uint64_t *emi_keyed_search(emi_keyed *table, uint64_t key, bool add)
{
    uint64_t hash = emi_keyed_hash(key);
    for (unsigned level = 0; level < EMI_KEYED_LEVELS; level++) {
        char *slots = table->levels[level];
        if (!slots && add)
            slots = map_level_once(&table->levels[level], keyed_level_bytes(level));
        if (!slots)
            break;
        emi_keyed_slot *slot = (emi_keyed_slot *)slots +
                               (hash >> (64 - EMI_KEYED_FIRST_BITS - KEYED_LEVEL_BITS * level));
        for (const emi_keyed_slot *end = slot + KEYED_TRIES; slot < end; slot++) {
            uint64_t found = slot->key;
            if (found == 0 && !add)
                return NULL;
            if ((found == 0 && atomic_compare_exchange_strong(&slot->key, &found, key)) ||
                found == key)
                return &slot->word;
        }
        hash = (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9U;
    }
    return NULL;
}

void emi_keyed_free(emi_keyed *table)
{
    for (unsigned level = 0; level < EMI_KEYED_LEVELS; level++)
        emi_pages_unmap(atomic_exchange(&table->levels[level], NULL), keyed_level_bytes(level));
}
