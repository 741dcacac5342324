/* Counts by key, from which modules make their reports. */
#ifndef EMI_OBSERVE_MODULES_TALLY_H
#define EMI_OBSERVE_MODULES_TALLY_H

#include "base/hash.h"

typedef struct emi_tally {
    uint64_t count;
    uint64_t notes[2]; /* the user's */
    UT_hash_handle hh;
    char key[]; /* aligned for words, with a zero byte after it */
} emi_tally;

/* Finds the entry, or adds it with a count of zero; NULL if there is no memory. */
emi_tally *emi_tally_get(const em_allocator *allocator, emi_tally **table, const void *key,
                         size_t bytes);
void emi_tally_sort(emi_tally **table, int (*compare)(const emi_tally *, const emi_tally *));
void emi_tally_free(const em_allocator *allocator, emi_tally **table);

#endif
