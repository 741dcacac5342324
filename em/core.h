/* The manager's records, and the calls between its files.
 *
 * One lock, manager->lock, protects every field whose comment names nothing else. It is taken
 * before the store's, and never held in a callback: a change of state posts a notice, and the
 * thread that made it delivers that on its way out (notice.c). A function named `_locked` is called
 * with the lock held. Those that may let go of it meanwhile say so.
 *
 * An exception or pthread_exit() may leave any callback. So whatever a thread claims across one has
 * a cleanup handler, named `_unwound`, which gives it back and leaves its notices to others. */
#ifndef EMI_EM_CORE_H
#define EMI_EM_CORE_H

#include "base/hash.h"
#include "base/os.h"
#include "em/plugin.h"
#include "em/settings/table.h"

enum { EMI_NO_TIER = UINT8_MAX, EMI_REASON_BYTES = 200 };

enum { EMI_MOST_TRIES = 32 }; /* of one request, if each compile is invalidated as it runs */

typedef struct emi_method emi_method;
typedef struct emi_life emi_life;

/* Immutable, as are chains once a method is registered. */
struct em_jit {
    em_jit_desc desc;
    em_manager *manager;
    char name[];
};

typedef struct emi_chain {
    em_jit *jits[EM_MAX_TIERS];
    uint32_t count;
    char *filter;
} emi_chain;

typedef struct emi_module {
    em_module base;
    em_manager *manager;      /* immutable */
    emi_method *first, *last; /* its loaded methods, which are adjacent in the table's order */
    size_t holds;             /* one until it is reclaimed, and one for each method and call */
    uint64_t mark;            /* of its unloading; 0 while it is loaded */
    struct emi_module *prev, *next;           /* among all */
    struct emi_module *prev_dead, *next_dead; /* among those that await a reclaim */
    char name[];
} emi_module;

/* All that a method costs until it first crosses. */
struct emi_method {
    em_method base;
    union {
        UT_hash_handle hh;
        struct {
            emi_method *prev, *next;
            uint64_t mark;
            _Atomic uint64_t kept; /* see emi_method_kept() */
            struct emi_tombstone *tombstone;
            bool telling; /* a thread is in the plugins' `reclaiming` */
        } dead;           /* once unloaded */
    };
    void *entry; /* written under the lock, read without it */
    emi_life *life;
    uint32_t ordinal;      /* immutable */
    _Atomic(uint8_t) tier; /* as `entry` */
    uint8_t chain;
    atomic_bool unloaded; /* as `entry` */
    bool discarded;       /* the entry of a method that has no life */
    char name[];
};

typedef enum emi_notice_kind {
    EMI_NOTICE_JOB_NEW,
    EMI_NOTICE_JOB_ENDED,
    EMI_NOTICE_INVALIDATED
} emi_notice_kind;

/* The first member of a job and of a version. */
typedef struct emi_notice {
    struct emi_notice *prev, *next; /* among all that are posted and not yet done with */
    struct emi_notice *later;       /* among those that one thread delivers */
    emi_method *method;
    emi_notice_kind kind;
    uint8_t events_raised; /* its deliverer's */
} emi_notice;

/* Code that a compile returned. */
typedef struct emi_version {
    emi_notice notice;
    struct emi_version *prev, *next; /* in the life, and then among the retired */
    em_jit *jit;
    void *code;
    uint32_t id, tier, site;
    enum { EMI_VERSION_VALID, EMI_VERSION_INVALID, EMI_VERSION_TOLD, EMI_VERSION_ORPHANED } state;
    uint64_t installed_ns;
    uint64_t misses, misses_since_ns;
    uint64_t guard_lead; /* of `guard` over the other guards that missed */
    uint32_t guard;
    uint32_t fell_from, fell_to; /* the method's tier, around the invalidation */
    uint64_t invalidated_ns, mark;
    char reason[sizeof((em_history){0}.reason)];
} emi_version;

typedef struct emi_setbacks {
    uint64_t barred; /* a bit for each tier that will never compile it */
    uint32_t failures;
} emi_setbacks;

/* The heat of one profile, or of one of its sites. */
typedef struct emi_gauge {
    struct emi_gauge *next;
    em_profile *profile; /* NULL for ticks and samples */
    uint32_t site;
    uint32_t tier; /* a site's: the least tier whose code is of use to it */
    double heat, work, rate;
    uint64_t unit; /* the threshold that those are in; for a whole method, of entries */
    double wait;   /* that it is armed with */
    uint64_t entries, backedges; /* at the last crossing */
    uint64_t crossed_ns, decayed_ns;
    int32_t ticks_from;    /* what the host's counter was last wound back to */
    emi_setbacks setbacks; /* a site's */
    bool last_word;        /* its latest crossing may not be reported again, so it cannot wait */
    bool looping;          /* one of the method's loops is hot */
    bool code_changed;     /* a site's, and the host has not yet heard */
} emi_gauge;

typedef struct emi_trap {
    uint32_t guard, count;
} emi_trap;

struct emi_life {
    emi_gauge *gauges;
    em_job *jobs; /* that have not ended */
    emi_version *versions;
    emi_trap *traps;
    size_t trap_count, trap_capacity;
    em_history *history;
    size_t history_count, history_capacity;
    emi_setbacks setbacks;
    uint64_t hot_ns;
    double jitter;
    uint32_t deopts, ceiling, last_version;
    uint8_t wanted_tier; /* the highest that a job was ever made for, sites aside */
    uint8_t cut_tier;    /* that of a job that the manager's stop cancelled, or 0 */
    uint32_t pins;       /* jobs and invalidated versions, which keep the method from being freed */
    bool lasting;        /* it holds more than the method's own record could */
    bool entry_changed;  /* and the host has not yet heard */
    bool installing;     /* a thread is in the host's `install`, */
    uint32_t installing_site; /* for this site */
};

typedef enum emi_job_state {
    EMI_JOB_NEW,
    EMI_JOB_QUEUED,
    EMI_JOB_RUNNING,
    EMI_JOB_ENDED
} emi_job_state;

typedef enum emi_rank { EMI_RANK_IDLE, EMI_RANK_HOT, EMI_RANK_URGENT } emi_rank;

struct em_job {
    emi_notice notice;
    em_job *sibling;     /* in its life */
    em_job *prev, *next; /* among the running */
    em_jit *jit;         /* immutable, as are the next three */
    uint32_t tier, site, version_id;
    emi_version *version; /* allocated beforehand, so that installing cannot fail */
    emi_gauge *gauge;     /* whose crossing asked for it, or NULL */
    emi_job_state state;
    pthread_t thread; /* that has it, unless it is queued */

    emi_rank rank;
    double priority;
    uint64_t sequence;
    size_t places[2];        /* in the queue's heaps */
    uint64_t active_busy_ns; /* emi_busy_ns_locked() at its last crossing */
    bool requested;          /* by the host, so never dropped */
    bool kept;               /* it belongs in the queue if it is put back */
    bool first;              /* the method cannot run without it */
    bool taken;              /* by the host, which ends it */
    uint8_t tries;           /* earlier jobs for the same request, which invalidations cancelled */
    bool sabotaged;          /* by stress */
    atomic_bool cancelled;

    const char *cause, *cancelled_for; /* static text */
    uint64_t entries, backedges;
    uint64_t created_ns, begun_ns, ended_ns;
    uint32_t from_tier; /* equals `tier` unless it changed the method's */
    void *refused_code;

    /* Its thread's. */
    bool announced;
    void *worker;
    em_snapshot *snapshot;
    em_failure failure;
    em_status status;
    char reason[EMI_REASON_BYTES];
};

/* On the stack of a thread that waits for another's compile. */
typedef struct emi_waiter {
    struct emi_waiter *next;
    pthread_t thread;
    const emi_method *method;
    uint32_t tier;
} emi_waiter;

/* A stretch of bulk work under the lock. It starts as zero. */
typedef struct emi_stint {
    uint64_t steps, begun_ns;
} emi_stint;

/* On the stack of a thread that goes through the loaded methods, and lets go of the lock. */
typedef struct emi_cursor {
    struct emi_cursor *next;
    em_manager *manager;
    emi_method *at;
} emi_cursor;

typedef struct emi_job_heap {
    em_job **jobs;
    size_t count, capacity;
} emi_job_heap;

typedef struct emi_queue {
    emi_job_heap all;       /* the most pressing on top */
    emi_job_heap droppable; /* those that the host did not request; the coldest on top */
} emi_queue;

typedef struct emi_thresholds {
    uint64_t entry, backedge, site;
} emi_thresholds;

typedef struct emi_collector_record {
    em_collector *collector;
    emi_thresholds own; /* zero follows the setting */
    struct emi_collector_record *next;
} emi_collector_record;

struct em_manager {
    em_host host; /* immutable, as are the next five */
    em_allocator allocator;
    em_observer *observer;
    emi_store *store;
    emi_module *own_module;
    uint64_t created_ns;
    _Atomic(emi_plugin *) plugins; /* written under the lock, read without it */

    emi_mutex lock;
    emi_cond work;    /* for workers */
    emi_cond timer;   /* for the scanner */
    emi_cond changed; /* for everyone else: a job, a scan or a thread has moved on */

    emi_settings settings;
    emi_thresholds thresholds; /* the settings', or the tiny ones of stress */
    uint64_t random, seed;
    emi_method *stress_victim;

    emi_collector_record *collectors;
    emi_chain all;                        /* every JIT */
    emi_chain *chains[EM_MAX_CHAINS + 1]; /* the first is for methods that no other accepts */
    uint32_t chain_count;

    emi_method *methods;
    emi_cursor *cursors;
    bool dense_handles; /* which changes how they are hashed */
    uint64_t registered;
    emi_module *modules;
    emi_method *dead_methods; /* that await a reclaim; in order of mark, as are the next two */
    emi_module *dead_modules;
    emi_version *retired;
    struct emi_tombstone *tombstones; /* see method_table.c */
    uint64_t entombed_mark;
    emi_method *reclaimed;   /* that the host has given up, and libem may still hold */
    emi_method *frozen_dead; /* those that only a thaw stands in the way of */
    uint64_t last_mark, safe_mark;
    size_t steerers;        /* threads in emi_steering_apply() */
    size_t walkers, freers; /* threads that keep methods from being freed, and that free them */

    emi_queue queue;
    em_job *running;
    size_t live_jobs;
    uint64_t busy_ns;       /* for which any job has been running, up to `busy_since_ns` */
    uint64_t busy_since_ns; /* when the present run of jobs began */
    emi_waiter *waiters;
    uint64_t crossings_heard; /* of those that the store has claimed */

    emi_notice *notices;
    emi_notice *unclaimed, **unclaimed_end;
    size_t wakeups; /* for workers, to be sent once the lock is free */
    bool host_wakeup, pause_changed;
    size_t pauses; /* that are yet to be resumed */
    const char *pause_reason;

    pthread_t workers[EMI_MAX_WORKERS], scanner;
    size_t worker_count, busy_workers, live_threads;
    bool short_of_threads; /* the system refused one that nobody could be told of */
    bool has_async, has_scanner, scanner_news, scanning, in_periodic;

    bool forked;     /* this process is a child; written while it has one thread */
    bool inheriting; /* a new child has jobs of threads that are gone, and starts none of its own */
    bool stopped, frozen, shut_down;
    em_stats stats;
};

static inline emi_method *emi_method_of(const em_method *method)
{
    return (emi_method *)method;
}

/* Whether it is valid code that the host means by `id`, which may be EM_VERSION_ALL. */
static inline bool emi_version_is_named(const emi_version *version, uint32_t id)
{
    return version->state == EMI_VERSION_VALID && (id ? version->id == id : version->tier > 0);
}

static inline em_manager *emi_manager_of(const emi_method *method)
{
    return ((emi_module *)method->base.module)->manager;
}

static inline const emi_chain *emi_chain_locked(const emi_method *method)
{
    return emi_manager_of(method)->chains[method->chain];
}

static inline double emi_setting_locked(const em_manager *manager, emi_setting_id id)
{
    return manager->settings.values[id].number;
}

static inline uint64_t emi_whole_setting_locked(const em_manager *manager, emi_setting_id id)
{
    return (uint64_t)emi_setting_locked(manager, id);
}

static inline bool emi_has_workers_locked(const em_manager *manager)
{
    return manager->worker_count && emi_whole_setting_locked(manager, EMI_SET_WORKERS);
}

/* The clock by which jobs go stale. It stands still while nothing is being compiled. */
static inline uint64_t emi_busy_ns_locked(const em_manager *manager, uint64_t age_ns)
{
    return manager->busy_ns + (manager->running ? emi_sub_sat(age_ns, manager->busy_since_ns) : 0);
}

static inline void emi_lock(em_manager *manager)
{
    emi_mutex_lock(&manager->lock);
}

/* notice.c. All but the first let go of the lock. */
void emi_post_locked(em_manager *manager, emi_notice *notice, emi_notice_kind kind);
bool emi_deliver_locked(em_manager *manager); /* false if there was nothing to deliver */
void emi_unlock(em_manager *manager);         /* delivers first */
bool emi_wait_locked(em_manager *manager, emi_cond *cond, uint64_t deadline_ns,
                     emi_opening opening);
void emi_give_way_locked(em_manager *manager, emi_stint *stint);
void emi_unlock_unwinding(em_manager *manager);     /* ends a handler; calls nothing back */
void emi_notices_adopt_locked(em_manager *manager); /* those of threads that a fork left behind */
void emi_job_announce(em_job *job, bool begun);     /* without the lock */

/* manager.c */
void emi_settings_apply_locked(em_manager *manager);
void emi_pause_locked(em_manager *manager, bool paused, const char *reason);

/* filter.c */
em_status emi_filter_check(const char *filter);
bool emi_filter_accepts(const char *filter, const emi_method *method);

/* chain.c. Tiers are EM_TIER_NONE where there is none. */
uint8_t emi_chain_choose_locked(const emi_method *method, uint32_t after);
uint8_t emi_chain_ground(const emi_chain *chain); /* the tier of a method that has no code */
uint32_t emi_settings_ceiling_locked(const emi_method *method);
uint32_t emi_ceiling_locked(const emi_method *method); /* that, unless it was forced */
bool emi_tier_is_open_locked(const emi_method *method, uint32_t tier);
uint32_t emi_next_tier_locked(const emi_method *method, const em_profile *profile);
uint32_t emi_site_floor_locked(const emi_method *method, const em_profile *profile);
uint32_t emi_site_tier_locked(const emi_method *method, const emi_gauge *gauge);
emi_thresholds emi_thresholds_of(const em_collector *collector);
void emi_steering_apply(em_manager *manager); /* without the lock */
void emi_chains_free(em_manager *manager);

/* method_table.c */
emi_method *emi_method_find_locked(em_manager *manager, const void *handle);
void emi_table_prefetch_locked(const em_manager *manager, const void *handle);
bool emi_table_add_locked(em_manager *manager, emi_method *method); /* false without memory */
void emi_table_remove_locked(em_manager *manager, emi_method *method);
emi_method *emi_table_find_dead_locked(em_manager *manager, const void *handle);
void emi_table_forget_dead_locked(em_manager *manager, emi_method *method);

/* methods.c */
em_status emi_method_register(em_manager *manager, const em_method_desc *desc, bool by_tick,
                              em_method **out);
void emi_sweep_locked(em_manager *manager); /* frees what is safe to; lets go of the lock */
void emi_methods_review_locked(em_manager *manager); /* lets go of the lock */
void emi_methods_discard_code(em_manager *manager);
void emi_methods_free(em_manager *manager);
emi_module *emi_module_new(em_manager *manager, const char *name, void *handle);

/* state.c */
emi_life *emi_life_locked(emi_method *method); /* made if need be; NULL without memory */
void emi_life_free(emi_method *method);
emi_version *emi_best_version(const emi_life *life, uint32_t site);
em_job *emi_job_find_locked(const emi_method *method, uint32_t site, uint32_t low, uint32_t high);
em_job *emi_job_create_locked(emi_method *method, uint32_t tier, emi_gauge *gauge,
                              const char *cause);
void emi_job_submit_locked(em_job *job);
void emi_job_enqueue_locked(em_job *job);
void emi_job_begin_locked(em_job *job);
void emi_job_complete_locked(em_job *job, void *code);
void emi_job_put_back_locked(em_job *job);
void emi_job_withdraw_locked(em_job *job);
void emi_job_cancel_locked(em_job *job, const char *reason);
void emi_job_release_locked(em_job *job);
void emi_versions_retire_locked(emi_method *method);
bool emi_invalidate_locked(emi_method *method, uint32_t id, uint32_t guard, const char *reason);
void emi_method_review_locked(emi_method *method);
void emi_method_hold_locked(emi_method *method, uint32_t ceiling);
bool emi_method_fall_through_locked(emi_method *method);
void emi_method_end_locked(emi_method *method);

/* explain.c */
void emi_history_add_locked(emi_method *method, em_history record, const char *reason);

/* heat.c */
emi_hot_callback emi_on_crossing;
emi_gauge *emi_gauge_locked(emi_method *method, em_profile *profile, uint32_t site); /* or NULL */
void emi_heat_gain_locked(emi_method *method, emi_gauge *gauge, double gain,
                          const emi_crossing *crossing, bool sync);
void emi_heat_decay_locked(const em_manager *manager, emi_gauge *gauge, uint64_t now_ns);
void emi_heat_restart_locked(emi_method *method, uint32_t site);
void emi_heat_cool_locked(emi_method *method);
void emi_heat_reprofile_locked(emi_method *method);
void emi_heat_review_locked(emi_method *method);
void emi_heat_recover_locked(emi_method *method);
uint64_t emi_heat_to_count(double heat, uint64_t threshold);
void emi_site_refresh_locked(emi_method *method, uint32_t site);

/* policy.c */
em_decision emi_policy_stress(const em_policy_input *input);

/* queue.c */
bool emi_queue_reserve(emi_queue *queue, const em_allocator *allocator, size_t count);
void emi_queue_free(emi_queue *queue, const em_allocator *allocator);
void emi_queue_push(emi_queue *queue, em_job *job);
void emi_queue_remove(emi_queue *queue, em_job *job);
void emi_queue_rerank(emi_queue *queue, em_job *job, emi_rank rank, double priority,
                      bool requested);
em_job *emi_queue_best(const emi_queue *queue, const em_jit *jit); /* NULL for any JIT */
size_t emi_queue_place(const emi_queue *queue, const em_job *job);

/* job.c. Running lets go of the lock, and leaves the job's reason in em_last_error(). */
em_job *emi_job_next_locked(em_manager *manager, const em_jit *jit);
em_status emi_job_run_locked(em_job *job, void *worker);
void emi_job_unstarted_unwound(void *argument); /* puts back a begun job, if it is not NULL */

/* threads.c */
em_status emi_threads_start_locked(em_manager *manager, uint64_t workers, bool with_scanner);
void emi_workers_wake_locked(em_manager *manager, size_t jobs);
uint64_t emi_scan_pace(double *credit_ns, uint64_t wall_ns, uint64_t cpu_ns, double budget,
                       uint64_t least_ns);
void emi_scanner_start_locked(em_manager *manager);
uint32_t emi_compilers_locked(const em_manager *manager);
bool emi_threads_wait_locked(em_manager *manager, uint64_t timeout_ns); /* lets go of the lock */
void emi_threads_join(em_manager *manager);

#endif
