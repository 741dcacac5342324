/* Value sites.
 *
 * In each lane a site is a countdown. Its two common words are a state and a value: while the site
 * has seen one value, they are that value and its count, and after that the state points to a
 * table.
 *
 * Most sites stay young, and see one value or two. So a private lane begins with a streak: it keeps
 * a value in its second word, and counts that value's events by letting the countdown fall below
 * zero. That takes no lock and touches no shared word. Only other values go to the common words,
 * until the site has had enough events to be sampled.
 *
 * The state's lowest bit is a lock, which is only ever tried: if it is taken, the lane carries its
 * events over to its next sample, so the total stays exact. Readers write nothing. A locked state
 * names the process in its top byte, so a lock whose thread a fork left behind counts as open.
 *
 * A lane that has long been kept from sampling, by that lock, a freeze or a lack of memory, comes
 * with a backlog. One value cannot speak for so many events, so they are kept as unsampled.
 *
 * A site's note, the second word of its cell, says what could not wait for the lock: backlog that
 * outgrew a lane, and that the site has been reset. */
#ifndef EMI_COLLECTORS_VALUE_SITE_H
#define EMI_COLLECTORS_VALUE_SITE_H

#include "collectors/store.h"

enum {
    EMI_SITE_LOCKED = 1,
    EMI_SITE_HAS_TABLE = 2,
    EMI_SITE_VALUE_DIED = 4, /* the one value's count is now of nothing known */
    EMI_SITE_COUNT_SHIFT = 3,
    EMI_SITE_PROCESS_SHIFT = 56,

    EMI_NOTE_RESET = 1, /* the common words are of an earlier generation */
    EMI_NOTE_BACKLOG_SHIFT = 1,

    /* A lane's `interval` holds its pace in the top byte, and below that a number of events. */
    EMI_PACE_SHIFT = 24,
    EMI_MOST_PENDING = (1 << EMI_PACE_SHIFT) - 1,
    EMI_PACE_STREAK = 0xff,
    EMI_STREAK_EVENTS = 128, /* after each so many, a streak is added to the common words */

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

static inline uint64_t emi_site_unlocked(uint64_t state)
{
    return state & (((uint64_t)1 << EMI_SITE_PROCESS_SHIFT) - 1 - EMI_SITE_LOCKED);
}

static inline uint64_t emi_site_locked(const emi_store *store, uint64_t state)
{
    uint64_t process = atomic_load_explicit(&store->forks, memory_order_relaxed);
    return emi_site_unlocked(state) | EMI_SITE_LOCKED | process << EMI_SITE_PROCESS_SHIFT;
}

static inline bool emi_site_try_lock(const emi_store *store, emi_cell *common, uint64_t *state)
{
    uint64_t seen = emi_peek(common), locked = emi_site_locked(store, seen);
    *state = emi_site_unlocked(seen);
    return seen != locked && atomic_compare_exchange_strong(common, &seen, locked);
}

static inline void emi_site_unlock(emi_cell *common, uint64_t state)
{
    /* Pairs with emi_site_try_lock(), and with the loads of the state in read.c. */
    atomic_store_explicit(common, state, memory_order_release);
}

static inline uint64_t emi_site_note(const emi_cell *cell)
{
    return __builtin_expect(emi_block_of(cell)->has_notes, 0) ? *emi_second_word(cell) : 0;
}

/* `state` has no lock in it. */
static inline emi_value_table *emi_site_table(uint64_t state)
{
    uint64_t flags = (1U << EMI_SITE_COUNT_SHIFT) - 1;
    return state & EMI_SITE_HAS_TABLE ? (emi_value_table *)(uintptr_t)(state & ~flags) : NULL;
}

/* Events that the lane has counted down and no sample has yet stood for. */
static inline uint64_t emi_site_pending(const em_value_site *in_lane)
{
    int64_t pending =
        (int64_t)(__atomic_load_n(&in_lane->interval, __ATOMIC_RELAXED) & EMI_MOST_PENDING) -
        __atomic_load_n(&in_lane->countdown, __ATOMIC_RELAXED);
    return pending > 0 ? (uint64_t)pending : 0;
}

/* How many of those events are known to have had the value in the lane's second word. */
static inline uint64_t emi_site_streak(const em_value_site *in_lane)
{
    int64_t countdown = __atomic_load_n(&in_lane->countdown, __ATOMIC_RELAXED);
    uint32_t pace = __atomic_load_n(&in_lane->interval, __ATOMIC_ACQUIRE) >> EMI_PACE_SHIFT;
    return pace == EMI_PACE_STREAK && countdown < 0 ? (uint64_t)-countdown : 0;
}

/* Estimates a site's counts. `top` has room for EM_MAX_VALUES. */
void emi_site_read(const em_profile *profile, size_t rank, em_value_counts *out,
                   em_value_count *top);

/* Needs the site's lock, and returns its new state. */
uint64_t emi_site_empty(emi_cell *cell, uint64_t state);

void emi_values_reset_locked(em_profile *profile);
void emi_values_free_locked(em_profile *profile);

#endif
