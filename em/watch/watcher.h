/* What the files of this folder share. The watcher is a plugin, which is attached when a host first
 * asks for a poll, a guard probe or the running word. Each file below uses only those before it,
 * and calls.c drives them all. */
#ifndef EMI_EM_WATCH_WATCHER_H
#define EMI_EM_WATCH_WATCHER_H

#include "em/core/method_table.h"
#include "em/core/plugin.h"
#include "em/core/watch.h"

#include <em/watch.h>

enum { EMI_REVIEW_NS = 25000000, EMI_LEAST_REVIEW_NS = 1000000 /* under stress */ };

typedef struct emi_watcher {
    emi_plugin plugin;
    em_manager *manager;    /* immutable */
    atomic_bool dozing;     /* nothing has run lately, so a slow path must wake the scanner */
    atomic_bool unattended; /* no thread reviews, so slow paths do */
    atomic_bool compiles;   /* and they also compile: the `sync` setting */
    uint64_t reviewed_ns, busy_ns; /* the clock at the last review, and when anything last ran */
    uint64_t reviews;
    emi_bare running; /* its counter is NULL until the host asks for it */
    emi_thread_clocks clocks;
    uint64_t sampled_ns; /* the time that samples have given to methods, in all */
} emi_watcher;

/* NULL if the method of the copy has been unloaded. */
static inline emi_watch *emi_copy_watch_locked(const emi_watched_code *code, size_t copy)
{
    if (copy == EM_COPY_ROOT)
        return code->watch;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): code always has its watch */
    em_manager *manager = emi_manager_of(code->watch->method);
    const emi_method *method = emi_method_find_locked(manager, code->copies[copy].handle);
    return method && method->ordinal == code->copies[copy].ordinal ? method->tiering->watch : NULL;
}

static inline bool emi_has_loop_passes(const emi_watch *watch)
{
    for (const emi_watched_code *code = watch->codes; code; code = code->next)
        for (const emi_poll *poll = code->probes; poll; poll = poll->next)
            if (poll->may_burst && poll->site != EM_SITE_NONE && poll->total)
                return true;
    return false;
}

static inline bool emi_is_stressed_locked(const em_manager *manager)
{
    return emi_setting_locked(manager, EMI_SET_STRESS) != 0;
}

/* ---- records.c ---- */

extern const emi_watch_calls emi_records_calls;

/* Has the method reviewed soon. It takes no lock, and is safe in a signal handler. */
void emi_watch_wake(emi_watch *watch);
void emi_watches_gather_locked(em_manager *manager); /* makes the woken active */

/* The active watches take turns: one is taken from the front, and put at the back if it stays. */
emi_watch *emi_watches_pop_locked(em_manager *manager);
void emi_watches_push_locked(em_manager *manager, emi_watch *watch);

/* Sends every probe of the code through its slow path once. */
void emi_watched_code_recheck(emi_watched_code *code);

/* Sets the switch of its entry poll, if it has one. */
void emi_watched_code_pause_locked(emi_watched_code *code, bool paused);

/* ---- drift.c ---- */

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

/* ---- bursts.c ---- */

void *emi_poll_trip(emi_bare *bare, em_lane lane);

bool emi_bursts_are_on_locked(const em_manager *manager);

/* Sets the gap between the method's bursts. A `pass_rate` of zero leaves it for the next review. */
void emi_bursts_pace_locked(emi_watch *watch, double pass_rate);

/* ---- estimate.c ---- */

/* Takes account of a window that has just closed. `window.size` is 0 if there was none. */
void emi_estimate_window_locked(emi_watch *watch, emi_sample window);

/* Adds all that has run unseen to the estimates, without waiting for more bursts. */
void emi_estimate_settle_locked(emi_watch *watch);

/* ---- window.c ---- */

/* Closes the method's window if it has enough bursts or has been open for long, and says so. */
bool emi_window_review_locked(emi_watch *watch, uint64_t now_ns);

/* ---- pauses.c ---- */

/* Whether the method's poll has been off since the last review, so that there is nothing to see. */
bool emi_is_paused_locked(const emi_watch *watch);

/* Sets the switch for the time until the next review. */
void emi_pauses_plan_locked(emi_watch *watch, uint64_t now_ns);

/* Given the calls that the entry poll has counted since it was last read, gives all that there
 * were. */
uint64_t emi_pauses_add_unseen_locked(emi_watched_code *code, uint64_t calls);

/* ---- recompile.c ---- */

/* Judges the rates of the code's guards, whose `tries` are up to date. It may invalidate the code.
 */
void emi_recompile_judge_guards_locked(emi_watched_code *code, uint64_t now_ns);

/* For valid code that has just run for `ran_ns`: asks for a replacement if that pays. */
void emi_recompile_review_locked(emi_watched_code *code, double ran_ns, uint64_t now_ns);

/* Queues a compile of the code's tier, for a site or the entry. False if there is to be none. */
bool emi_recompile_request_locked(const emi_watched_code *code, uint32_t site, const char *cause);

/* ---- review.c ---- */

void emi_review_locked(emi_watcher *watcher, uint64_t now_ns); /* may release the lock */

/* These bring the whole-run estimates up to date, for a reader. */
void emi_review_settle_locked(emi_watch *watch);
void emi_review_settle_all_locked(em_manager *manager);

/* ---- timing.c ---- */

/* Returns the time until the next sample is due. */
uint64_t emi_timing_sample_locked(emi_watcher *watcher, uint64_t now_ns);

#endif
