/* Decides whether a method's behaviour has changed.
 *
 * One window that differs from the basis only starts a trial. The trial gathers the windows after
 * it, and the change is real if their sum still differs by more than chance allows. That sum is
 * what the method is then compiled from. Each change doubles the next trial, so phases that
 * alternate soon fall within one trial, and the method settles on code for their mixture. */
#ifndef EMI_EM_WATCH_DRIFT_H
#define EMI_EM_WATCH_DRIFT_H

#include "em/watch/watcher.h"

uint64_t emi_drift_trial_ns_locked(const emi_watch *watch);

/* The share of the recent profile to keep when a window of so many samples is added to it. */
double emi_drift_memory(const emi_watch *watch, uint64_t samples);

void emi_drift_observe_locked(emi_watch *watch, const em_snapshot *window, uint64_t samples,
                              uint64_t now_ns);

/* Asks the host to name the value of a change that is `unnamed`. Releases the lock. */
void emi_drift_name_locked(emi_watch *watch);

/* Halves the doublings and the false alarms for each period of decay in which the method was calm.
 */
void emi_drift_forget_locked(emi_watch *watch, uint64_t now_ns);

/* Starts a trial, unless one is under way. `guard` is one that misses too often, or EM_SITE_NONE.
 */
void emi_drift_suspect_locked(emi_watch *watch, uint32_t guard, uint64_t now_ns);

/* New code is being compiled from `profile`, which this takes over. */
void emi_drift_rebase_locked(emi_watch *watch, em_snapshot *profile);

/* Whether it is on trial, and neither so often nor for so long that haste would be wasted. */
static inline bool emi_drift_is_urgent(const emi_drift *drift)
{
    enum { MOST_FALSE_ALARMS = 2, LONGEST_NS = 1000000000 };
    return drift->on_trial && drift->half_ns < LONGEST_NS &&
           drift->level + drift->false_alarms <= MOST_FALSE_ALARMS;
}

#endif
