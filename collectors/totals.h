/* Adding up the lanes of counters. */
#ifndef EMI_COLLECTORS_TOTALS_H
#define EMI_COLLECTORS_TOTALS_H

#include "collectors/store.h"

/* Gives the totals of `count` neighbours, at most EMI_GROUP_CELLS. They are exact under the store's
 * lock. Without it, a fold or reset can make them briefly wrong. */
void emi_cells_total(const emi_cell *cells, size_t count, const emi_lane_set *lanes,
                     uint64_t *totals);
uint64_t emi_cell_total(const emi_cell *cell, emi_precision precision);

/* Reads a profile's counters some at a time, which is quickest in rising order. */
typedef struct emi_totals {
    const em_profile *profile;
    emi_precision precision;
    const emi_chunk *chunk; /* that `lanes` is for */
    emi_lane_set lanes;
    const uint64_t *given; /* NULL unless the caller sets it: totals that were read before */
    size_t first, count;
    uint64_t window[EMI_GROUP_CELLS];
} emi_totals;

void emi_totals_begin(emi_totals *totals, const em_profile *profile, emi_precision precision);
uint64_t emi_totals_at(emi_totals *totals, size_t index);

/* A counting profile's entries, and its backedges as a snapshot gives them. */
void emi_totals_counts(emi_totals *totals, uint64_t *entries, uint64_t *backedges);

/* Runs `read` so that no fold or reset of the profile overlaps it. It takes the store's lock only
 * for a second try, so `read` must bear repeating. */
void emi_profile_read(const em_profile *profile, void (*read)(const em_profile *, void *),
                      void *context);

/* Whether the profile has counts in an overflow lane, where threads may have raced. */
bool emi_profile_overflowed(const em_profile *profile);

/* Makes the shared lane alone read as the total, for a reader that knows nothing of lanes. */
void emi_cell_fold(emi_cell *cell);

/* Makes every total read as zero. */
void emi_totals_reset_locked(em_profile *profile);

#endif
