/* The thresholds that counters cross. */
#ifndef EMI_COLLECTORS_TRIGGER_H
#define EMI_COLLECTORS_TRIGGER_H

#include "collectors/totals.h"

/* The total at which the counter crosses, armed or not. Takes no lock. */
uint64_t emi_cell_due(const emi_cell *cell, emi_counter_role role);

/* Reports the counter's crossing if it is armed and due, and says whether it did. */
bool emi_cell_fire(const emi_cell *cell);

static inline bool emi_collector_is_probed(const em_collector *collector)
{
    return collector->trigger == EM_TRIGGER_NOTIFY || collector->trigger == EM_TRIGGER_SYNC;
}

/* Shows the scan which of the profile's counters are armed. */
void emi_profile_watch_locked(em_profile *profile);

/* Zeroes the limits of neighbouring cells in every lane. The caller has changed the epoch. */
void emi_limits_withdraw(const emi_cell *cells, size_t count);

void emi_profile_retire_locked(em_profile *profile);
void emi_counters_reset_locked(em_profile *profile);

/* Sends each checking probe of the collector through its slow path once, and has the scan look
 * again. Takes the store's lock only briefly. */
void emi_collector_recheck(em_collector *collector);

#endif
