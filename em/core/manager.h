/* What every part of a manager shares. Each part keeps its own fields behind one of the pointers.
 * A field of either is written by one file, which may lend others a function for it. The exceptions
 * are lifecycle.c and fork.c, which set them all up, in a new manager and in a forked child.
 *
 * One lock, manager->lock, protects every field in em/ whose comment names nothing else. It is
 * taken before the store's, and is never held in a callback. A function named `_locked` is called
 * with it held, and says so if it may release it meanwhile.
 *
 * An exception or pthread_exit() may leave any callback. So whatever a thread claims across one has
 * a cleanup handler, named `_unwound`, which gives it back and leaves its notices to others. */
#ifndef EMI_EM_CORE_MANAGER_H
#define EMI_EM_CORE_MANAGER_H

#include "base/arith.h"
#include "base/wait.h"
#include "collectors/collector.h"
#include "em/core/outbox.h"
#include "em/settings/table.h"

#include <em/manager.h>

typedef struct emi_thresholds {
    uint64_t entry, backedge, site;
} emi_thresholds;

struct em_manager {
    em_host host; /* immutable, as is the rest of this group; `allocator` and `now_ns` are set */
    em_allocator allocator;
    em_observer *observer;
    emi_store *store;
    uint64_t created_ns;
    bool real_clock; /* the host gave none */
    struct emi_chains *chains;
    struct emi_method_table *table;
    struct emi_retired *retired;
    struct emi_queue *queue;
    struct emi_threads *threads;

    emi_mutex lock;
    emi_cond changed; /* a job, a scan or a thread has moved on */
    emi_outbox outbox;
    em_stats stats;  /* each is kept by the file that does the thing counted */
    uint64_t random; /* anyone may draw from it */

    /* lifecycle.c */
    _Atomic(struct emi_plugin *) plugins; /* written under the lock, read without it */
    bool stopped, frozen, shut_down;

    /* configure.c */
    emi_settings settings;
    emi_thresholds thresholds; /* the settings', or the tiny ones of stress */
    uint64_t seed;
    size_t configuring; /* threads in emi_settings_spread() */

    /* core/state.c */
    emi_method *stress_victim;
    uint64_t changes; /* of methods, that made their inlined copies stale */

    /* watch/records.c */
    struct emi_watch *active_watches;          /* of the watched methods that have run lately */
    _Atomic(struct emi_watch *) woken_watches; /* that slow paths have added since, with no lock */

    bool forked;          /* fork.c; this process is a child; written while it has one thread */
    bool samples_threads; /* watch/calls.c; for time, so the observer's samples would count twice */
    uint64_t crossings_heard; /* heat.c; of those that the store has claimed */
    uint64_t context_size;    /* core/inlining.c; of the loaded contexts, in all */
    uint64_t recorded_ns;     /* core/record.c; the time of its latest sweep */
};

/* The time base of histories. */
static inline uint64_t emi_manager_age_ns(const em_manager *manager)
{
    return emi_sub_sat(manager->host.now_ns(manager->host.context), manager->created_ns);
}

static inline double emi_setting_locked(const em_manager *manager, emi_setting_id id)
{
    return manager->settings.values[id].number;
}

static inline uint64_t emi_whole_setting_locked(const em_manager *manager, emi_setting_id id)
{
    return (uint64_t)emi_setting_locked(manager, id);
}

static inline bool emi_is_sync_locked(const em_manager *manager)
{
    return emi_setting_locked(manager, EMI_SET_SYNC) != 0 ||
           emi_setting_locked(manager, EMI_SET_REPEATABLE) != 0;
}

/* A duration after which something fades or is dropped; 0 for never, as in a repeatable run. */
static inline uint64_t emi_timeout_locked(const em_manager *manager, emi_setting_id id)
{
    return emi_setting_locked(manager, EMI_SET_REPEATABLE) != 0
               ? 0
               : emi_whole_setting_locked(manager, id);
}

static inline bool emi_stress_strikes_locked(em_manager *manager, uint64_t one_in)
{
    return emi_setting_locked(manager, EMI_SET_STRESS) != 0 &&
           emi_random_below(&manager->random, one_in) == 0;
}

static inline void emi_lock(em_manager *manager)
{
    emi_mutex_lock(&manager->lock);
}

static inline em_manager *emi_collector_manager(const em_collector *collector)
{
    return emi_store_hooks_of(emi_collector_store(collector))->manager;
}

#endif
