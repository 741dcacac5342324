#include "observe/modules/tally.h"

emi_tally *emi_tally_get(const em_allocator *allocator, emi_tally **table, const void *key,
                         size_t bytes)
{
    emi_tally *entry;
    HASH_FIND(hh, *table, key, bytes, entry);
    if (entry)
        return entry;
    entry = emi_alloc(allocator, 1, sizeof *entry + bytes + 1);
    if (!entry)
        return NULL;
    memcpy(entry->key, key, bytes);
    HASH_ADD_KEYPTR(hh, *table, entry->key, bytes, entry);
    if (emi_hash_added(entry))
        return entry;
    emi_free(allocator, entry);
    return NULL;
}

void emi_tally_sort(emi_tally **table, int (*compare)(const emi_tally *, const emi_tally *))
{
    HASH_SORT(*table, compare);
}

void emi_tally_free(const em_allocator *allocator, emi_tally **table)
{
    emi_tally *entry = *table;
    HASH_CLEAR(hh, *table);
    for (emi_tally *next; entry; entry = next) {
        next = entry->hh.next;
        emi_free(allocator, entry);
    }
}
