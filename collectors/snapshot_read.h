/* Sums live profiles into a snapshot. */
#ifndef EMI_COLLECTORS_SNAPSHOT_READ_H
#define EMI_COLLECTORS_SNAPSHOT_READ_H

#include "collectors/snapshot.h"

enum { EMI_PROFILE_TYPES = EM_PROFILE_VALUE + 1 }; /* the length of an array by em_profile_type */

/* The profiles that one snapshot is of, by type. */
typedef struct emi_sources {
    em_profile *profiles[EMI_PROFILE_TYPES];
    uint64_t *totals[EMI_PROFILE_TYPES]; /* optional: by cell, in place of the counters' own */
} emi_sources;

/* The newest of each type among these collectors, or with NULL among all. */
emi_sources emi_sources_choose(const em_method *method, em_collector *const *from, size_t count);

/* A tracked snapshot with keys, measured counts and values, whose flow is yet to be solved. NULL
 * without memory. */
em_snapshot *emi_snapshot_read(emi_store *store, const emi_sources *from);
em_snapshot *emi_snapshot_read_locked(emi_store *store, const emi_sources *from);

/* Works out the other edges and the blocks from the counted edges. Takes no lock. */
em_status emi_snapshot_solve(em_snapshot *snapshot, const emi_sources *from);

#endif
