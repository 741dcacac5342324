/* Arithmetic on snapshots of the same profiles. */
#ifndef EMI_COLLECTORS_SNAPSHOT_SUM_H
#define EMI_COLLECTORS_SNAPSHOT_SUM_H

#include "collectors/snapshot.h"

typedef struct emi_addend {
    const em_snapshot *snapshot; /* or NULL */
    double factor;
    bool backedges, edges, values; /* the profiles that it shares with the sum */
    bool extrapolated;             /* it stands for events that nobody saw, */
    double calls;                  /* and for so many entries, whatever its own are */
} emi_addend;

/* Adds a solved snapshot to a solved sum, or an unsolved or extrapolated one to an unsolved sum. An
 * edge that has run stays above zero. Lists that differ from the sum's are left out. A tracked
 * snapshot's values need the store's lock. */
void emi_snapshot_add(em_snapshot *sum, emi_addend more);

/* Whether `sum` has a place for every count of `more`. */
bool emi_snapshot_covers(const em_snapshot *sum, const em_snapshot *more);

/* Takes away what the same profile held earlier. */
void emi_snapshot_subtract(em_snapshot *now, const em_snapshot *then);

bool emi_snapshot_has_counts(const em_snapshot *snapshot);

#endif
