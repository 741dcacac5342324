/* Value sites.
 *
 * In each lane a site is a countdown. Its ledger holds a state word and a value: while the site has
 * seen one value, they are that value and its count, and after that the state points to a table.
 *
 * The state's lowest bit is a lock, which the slow path only ever tries: if it is taken, the lane
 * carries its events over to its next sample, so the total stays exact. Readers write nothing.
 *
 * A lane that has long been kept from sampling, by that lock, a freeze or a lack of memory, comes
 * with a backlog. One value cannot speak for so many events, so they are kept as unsampled. */
#ifndef EMI_COLLECTORS_VALUE_H
#define EMI_COLLECTORS_VALUE_H

#include "collectors/store.h"

enum {
    EMI_SITE_HAS_TABLE = 2,
    EMI_SITE_VALUE_DIED = 4, /* the one value's count is now of nothing known */
    EMI_SITE_COUNT_SHIFT = 3,

    /* Past the events that are all recorded, the mean interval between samples is a fixed part of
     * the total so far, which keeps the relative error of a share steady, up to a longest mean that
     * still notices a change of phase. */
    EMI_EXACT_EVENTS = 1024,
    EMI_EVENTS_PER_INTERVAL = 640,
    EMI_LONGEST_MEAN_INTERVAL = 2048,

    /* A site that has seen one value takes this much backlog as that value, to do without a table.
     */
    EMI_SMALL_BACKLOG = 64
};

static inline emi_value_table *emi_site_table(uint64_t state)
{
    uint64_t flags = (1U << EMI_SITE_COUNT_SHIFT) - 1;
    return state & EMI_SITE_HAS_TABLE ? (emi_value_table *)(uintptr_t)(state & ~flags) : NULL;
}

/* Events that the lane has counted down and no sample has yet stood for. */
static inline uint64_t emi_site_pending(const em_value_site *in_lane)
{
    int64_t pending = (int64_t)__atomic_load_n(&in_lane->interval, __ATOMIC_RELAXED) -
                      __atomic_load_n(&in_lane->countdown, __ATOMIC_RELAXED);
    return pending > 0 ? (uint64_t)pending : 0;
}

/* Estimates a site's counts. `top` has room for EM_MAX_VALUES. */
void emi_site_read(const em_profile *profile, size_t rank, em_value_counts *out,
                   em_value_count *top);

void emi_values_reset_locked(em_profile *profile);
void emi_values_free_locked(em_profile *profile);
void emi_values_after_fork_locked(emi_store *store);

#endif
