/* Disjoint address ranges in a B+ tree, with one writer at a time and readers that never wait. */
#ifndef EMI_OBSERVE_CODEMAP_RANGES_H
#define EMI_OBSERVE_CODEMAP_RANGES_H

#include "observe/state.h"

/* The head of every block that readers may still see after it has left the tree. */
typedef struct emi_range_block {
    struct emi_range_block *next;
    bool is_node;
} emi_range_block;

/* One block, with the name and lines after it. */
typedef struct emi_range {
    emi_range_block retired;
    atomic_bool dead; /* unregistered; still in the tree only if there was no memory to erase it */
    em_code code;     /* immutable */
    struct emi_range *prev, *next; /* observer->lock; of its method */
} emi_range;

/* The map owns `range` on success. */
em_status emi_ranges_insert(emi_ranges *ranges, emi_range *range);

/* The range outlasts every section that begins before the map is next changed. */
void emi_ranges_remove(emi_ranges *ranges, emi_range *range);

void emi_ranges_free(emi_ranges *ranges);

/* These two are for the writer, or inside emi_read_begin(). The walk is in order of address, and
 * meets once each range that is live throughout. */
emi_range *emi_ranges_find(emi_ranges *ranges, uintptr_t address);
void emi_ranges_walk(emi_ranges *ranges, void (*visit)(void *context, emi_range *range),
                     void *context);

#endif
