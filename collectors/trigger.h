/* Counters' totals, and the thresholds that they cross. */
#ifndef EMI_COLLECTORS_TRIGGER_H
#define EMI_COLLECTORS_TRIGGER_H

#include "collectors/store.h"

/* Exact under the store's lock. Without it, a fold or reset can make it briefly wrong. */
uint64_t emi_cell_total(const emi_cell *cell);

/* Makes the shared lane alone read as the total, for a reader that knows nothing of lanes. */
void emi_cell_fold(emi_cell *cell);

/* How far the counter is below its threshold, armed or not. Takes no lock. */
uint64_t emi_cell_lacking(const emi_cell *cell, emi_role role);

/* Reports the counter's crossing if it is armed and due, and says whether it did. */
bool emi_cell_fire(const emi_cell *cell);

/* The same for whichever of a counting profile's counters is due, its sites apart. */
void emi_profile_fire(const em_profile *profile);

static inline bool emi_collector_is_probed(const em_collector *collector)
{
    return collector->trigger == EM_TRIGGER_NOTIFY || collector->trigger == EM_TRIGGER_SYNC;
}

void emi_profile_counts_locked(const em_profile *profile, uint64_t *entries, uint64_t *backedges);

/* Shows the scan which of the profile's counters are armed. */
void emi_profile_watch_locked(em_profile *profile);

void emi_profile_retire_locked(em_profile *profile);
void emi_counters_reset_locked(em_profile *profile);

/* Sends each checking probe of the collector through its slow path once. */
void emi_collector_recheck_locked(em_collector *collector);

#endif
