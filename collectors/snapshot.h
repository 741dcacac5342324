/* The inside of a snapshot, for the code that builds one: from live profiles, or from saved ones.
 */
#ifndef EMI_COLLECTORS_SNAPSHOT_H
#define EMI_COLLECTORS_SNAPSHOT_H

#include "base/method.h"

#include <em/snapshot.h>

typedef struct emi_snapshot_sizes {
    size_t edges, blocks, sites, value_sites;
    size_t values; /* over all value sites */
    size_t file;   /* bytes, with the terminator; 0 for none */
} emi_snapshot_sizes;

/* One allocation. Written only by its builder, and by the value visitor once it is tracked. */
struct em_snapshot {
    const em_allocator *allocator;
    emi_store *store;         /* NULL unless tracked */
    em_snapshot *prev, *next; /* store->lock */
    emi_snapshot_sizes sizes;
    uint64_t entries, backedges;
    uint64_t entries_without_edges; /* those of `entries` that the edge profile did not see */
    uint32_t checksum;
    bool has_edges; /* there is an edge profile, even if it has no keys */
    bool approximate, estimated;
    em_edge_count *edges;
    em_block_count *blocks;
    em_site_count *sites;
    em_value_counts *value_sites;
    em_value_count *values; /* room for the value sites' `top` */
    char *file;
};

/* Zeroed, with its arrays in place; NULL without memory. `allocator` must outlive it. */
em_snapshot *emi_snapshot_new(const em_allocator *allocator, emi_snapshot_sizes sizes);

/* Puts a finished snapshot in reach of the store's value visitor. */
void emi_snapshot_track(em_snapshot *snapshot, emi_store *store);
void emi_snapshot_track_locked(em_snapshot *snapshot, emi_store *store);

/* Copies all but the value sites. The sizes differ at most in `values`. */
void emi_snapshot_copy_counts(em_snapshot *copy, const em_snapshot *snapshot);

/* A tracked copy of a tracked snapshot; NULL without memory. */
em_snapshot *emi_snapshot_copy(const em_snapshot *snapshot);
em_snapshot *emi_snapshot_copy_locked(const em_snapshot *snapshot);
void emi_snapshot_release_locked(em_snapshot *snapshot);

/* Gives each edge EM_COUNT_ESTIMATED if the snapshot is `estimated`. */
void emi_snapshot_flag_edges(em_snapshot *snapshot);

/* Adds one to `count` values, of which the most frequent are first and ties are by value. */
static inline void emi_values_insert(em_value_count *values, size_t count, em_value_count more)
{
    em_value_count *at = values + count;
    for (; at > values &&
           (at[-1].count != more.count ? at[-1].count < more.count : at[-1].value > more.value);
         at--)
        *at = at[-1];
    *at = more;
}

#endif
