/* The records of modules, methods and versions of code. Only state.c changes their state. */
#ifndef EMI_EM_CORE_METHOD_H
#define EMI_EM_CORE_METHOD_H

#include "base/hash.h"
#include "base/packed.h"
#include "em/core/manager.h"

enum { EMI_NO_TIER = UINT8_MAX };

typedef struct emi_module {
    em_module base;
    em_manager *manager; /* immutable */
    emi_method *methods; /* those that are loaded */
    size_t holds;        /* one until it is reclaimed, and one for each method and call */
    uint64_t mark;       /* of its unloading; 0 while it is loaded */
    struct emi_module *prev, *next;           /* among all */
    struct emi_module *prev_dead, *next_dead; /* among those that await a reclaim */
    char name[];
} emi_module;

/* This is all that a method costs until a counter of it first crosses a threshold. */
struct emi_method {
    em_method base;
    emi_method *prev, *next; /* in its module, and once unloaded in a list of emi_retired */
    union {
        UT_hash_handle hh;
        struct {
            uint64_t mark;
            _Atomic uint64_t saved_as; /* the autosave's number for its record, or 0 */
            struct emi_indexed *tombstone;
            bool telling; /* a thread is in the plugins' `reclaiming` */
        } dead;           /* once unloaded */
    };
    void *entry; /* written under the lock, read without it */
    struct emi_tiering *tiering;
    uint32_t ordinal;      /* immutable */
    _Atomic(uint8_t) tier; /* as `entry` */
    uint8_t chain;
    atomic_bool unloaded; /* as `entry` */
    bool discarded;       /* its JIT has been given `entry` back; used only without `tiering` */
    char name[];
};

/* Of guards whose tries nothing counts, since they were last found to be within their rate. */
typedef struct emi_misses {
    uint64_t count, since_ns; /* 0 for since the code was installed */
} emi_misses;

/* Code that a compile returned. */
typedef struct emi_version {
    emi_notice notice;
    struct emi_version *prev, *next; /* in its method, and then in emi_retired */
    em_jit *jit;
    void *code;
    uint32_t id, tier, site;
    enum { EMI_VERSION_VALID, EMI_VERSION_INVALID, EMI_VERSION_TOLD, EMI_VERSION_ORPHANED } state;
    uint64_t installed_ns;
    struct emi_watched_code *watched; /* or NULL */
    bool replaced;                    /* by newer code of its tier, and not invalidated */
    double calls_per_ns;              /* in the tier below, when it was asked for; or 0 */
    emi_misses reported;              /* by em_method_guard_failed() */
    uint64_t guard_lead;              /* of `guard` over the other guards that missed */
    uint32_t guard;
    uint32_t fell_from, fell_to; /* the method's tier, around the invalidation */
    uint64_t invalidated_ns, mark;
    char reason[sizeof((em_history){0}.reason)];
} emi_version;

typedef struct emi_setbacks {
    uint64_t barred; /* a bit for each tier that will never compile it */
    uint32_t failures;
} emi_setbacks;

typedef struct emi_trap {
    uint32_t guard, count;
} emi_trap;

/* The rest of a method's state, which is allocated when it is first needed. A method without it has
 * no code but its first, which is version 1. */
typedef struct emi_tiering {
    em_job *jobs; /* that have not ended */
    emi_version *versions;
    emi_setbacks setbacks;
    uint64_t hot_ns;
    double jitter;
    uint32_t deopts, ceiling, last_version;
    uint8_t wanted_tier; /* the highest that a job for the whole method was ever made for */
    uint8_t cut_tier;    /* that of a job that the manager's stop cancelled, or 0 */
    uint32_t pins;       /* jobs and invalidated versions, which keep the method from being freed */
    bool permanent;      /* unless set, this record is freed with its last job, to save memory */

    struct emi_gauge *gauges; /* gauge.c */

    em_history *history; /* history.c */
    size_t history_count, history_capacity;

    struct emi_watch *watch; /* watch/; or NULL */

    struct emi_time *times; /* time.c */
    size_t time_count, time_capacity;

    double call_ns; /* estimate.c; what a call took in `call_tier`, or 0 */
    uint32_t call_tier;

    struct emi_activity *activity; /* record.c */
    size_t activity_count, activity_capacity;

    emi_trap *traps; /* guard.c */
    size_t trap_count, trap_capacity;
    bool guard_failed; /* in this run */

    struct emi_inlining *inliners, *inlinees; /* inlining.c: its copies, and those in its code */
    uint64_t changed_at;  /* manager->changes, when its copies last went stale */
    emi_packer plan;      /* the last that it followed: the columns of EM_SECTION_PLAN */
    emi_method *contexts; /* the loaded ones that were split from it */
    emi_method *origin, *next_context; /* in a context, while it is loaded; */
    uint64_t context_size;             /* and what it takes of the budget */

    bool entry_changed;       /* notice.c has yet to tell the host */
    bool installing;          /* a thread is in the host's `install`, */
    uint32_t installing_site; /* for this site */
} emi_tiering;

static inline emi_method *emi_method_of(const em_method *method)
{
    return (emi_method *)method;
}

static inline em_manager *emi_manager_of(const emi_method *method)
{
    return ((emi_module *)method->base.module)->manager;
}

/* Whether it is valid code that the host means by `id`, which may be EM_VERSION_ALL. */
static inline bool emi_version_is_named(const emi_version *version, uint32_t id)
{
    return version->state == EMI_VERSION_VALID && (id ? version->id == id : version->tier > 0);
}

/* The first such version, or NULL. */
static inline emi_version *emi_version_named(const emi_tiering *tiering, uint32_t id)
{
    emi_version *version = tiering ? tiering->versions : NULL;
    while (version && !emi_version_is_named(version, id))
        version = version->next;
    return version;
}

/* The valid code of the highest tier for a site, or with EM_SITE_NONE for the entry; or NULL. */
static inline emi_version *emi_best_version(const emi_tiering *tiering, uint32_t site)
{
    emi_version *best = NULL;
    for (emi_version *version = tiering ? tiering->versions : NULL; version;
         version = version->next)
        if (version->state == EMI_VERSION_VALID && version->site == site &&
            (!best || version->tier >= best->tier))
            best = version;
    return best;
}

#endif
