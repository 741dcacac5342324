/* The observer's state, shared by the files of this folder.
 *
 * `lock` is held briefly. `reports` protects what the bundled modules have gathered, and is taken
 * before `lock`. Neither is held during a callback: observe/visits.h says what is done instead. */
#ifndef EMI_OBSERVE_STATE_H
#define EMI_OBSERVE_STATE_H

#include "base/wait.h"

#include <em/code.h>
#include <em/sampling.h>
#include <em/trace.h>

/* Zero passes everything. */
typedef struct emi_keyword_filter {
    _Atomic uint64_t level, ignored, required;
} emi_keyword_filter;

static inline bool emi_filter_passes(const emi_keyword_filter *filter, em_level level,
                                     uint64_t keywords)
{
    uint64_t most = filter->level, required = filter->required;
    return (most == 0 || level <= most) &&
           (keywords == 0 || ((keywords & ~filter->ignored) && (keywords & required) == required));
}

struct em_profiler {
    em_listener listeners[EM_EVENT_COUNT]; /* never cleared, since a reader may be on its way */
    em_profiler_desc desc;                 /* immutable while attached */
    _Atomic(em_call_filter_fn *) call_filter;
    _Atomic(em_coverage_filter_fn *) coverage_filter;
    emi_keyword_filter keywords;     /* a trace's; tells em_records_wanted() what it will take */
    _Atomic(em_observer *) observer; /* NULL while the slot is free; written under its lock */
    uint32_t bit;                    /* immutable */
};

/* The code map of codemap/ranges.h. All but `root` belongs to the writer. Zero, with an allocator,
 * is the empty map. */
typedef struct emi_ranges {
    const em_allocator *allocator;
    _Atomic(struct emi_range_node *) root;
    struct emi_range_block *spare; /* nodes ready for reuse */
    size_t spare_count;
    struct emi_range_block *fresh; /* retired since `waiting_epoch` */
    size_t fresh_count;
    struct emi_range_block *waiting; /* free once `waiting_epoch` has passed */
    uint64_t waiting_epoch;
} emi_ranges;

/* An optional part of the observer. It puts itself in `services` when it is first used, and the
 * rest reaches it only through there, so a static link leaves out the parts that a host never
 * calls. They are freed in this order. */
typedef enum emi_service_id {
    EMI_PROFILERS,
    EMI_SAMPLER,
    EMI_LOADER,
    EMI_RECORDS,
    EMI_COVERAGE,
    EMI_CODE_MAP,
    EMI_SERVICE_COUNT
} emi_service_id;

typedef struct emi_service {
    /* Lets go of a method that is about to be freed. */
    void (*forget)(em_observer *observer, em_method *method);
    /* Stops working for `owner`, or for anyone if that is NULL, and delivers what is left. */
    void (*stop)(em_observer *observer, const em_profiler *owner);
    void (*flush)(em_observer *observer);   /* delivers what is waiting */
    void (*restart)(em_observer *observer); /* in a forked child */
    void (*free)(em_observer *observer);
} emi_service;

/* Calls one of those functions, if the service is in use. */
#define emi_serve(observer, id, action, ...)                    \
    do {                                                        \
        const emi_service *emi_used = (observer)->services[id]; \
        if (emi_used)                                           \
            emi_used->action(observer, ##__VA_ARGS__);          \
    } while (0)

struct em_observer {
    /* As <em/events.h> describes; the high half has a bit for each profiler that listens. */
    _Atomic uint64_t routes[EM_EVENT_COUNT];
    em_listener everyone; /* immutable; stands for two listeners or more */
    em_profiler profilers[EM_MAX_PROFILERS];
    _Atomic uint32_t attached; /* a bit for each profiler */
    em_allocator allocator;    /* immutable */
    _Atomic(const emi_service *) services[EMI_SERVICE_COUNT];
    emi_mutex reports;
    emi_mutex lock;

    struct emi_visit *visits; /* lock; the oldest first */
    uint64_t visits_begun;    /* lock */
    emi_cond visit_ended;

    emi_ranges ranges;        /* written under lock */
    em_module *modules;       /* lock */
    uint64_t modules_removed; /* lock */

    atomic_bool coverage_filtered;  /* some profiler has set a filter */
    struct emi_coverage *coverages; /* lock */
    bool allocations_enabled;       /* lock */
    bool allocations_refused;       /* lock */

    _Atomic(struct emi_sampler *) sampler; /* set once, under lock */
    _Atomic(void (*)(em_method *, uint32_t, uint64_t, uint64_t)) sample_hook;
    _Atomic(em_walk_fn *) walk; /* set once, under lock, after its context */
    void *walk_context;

    struct emi_loadable *loadables;       /* lock */
    struct emi_record_type *record_types; /* lock; the newest first */
    atomic_bool shut_down;
    uint32_t told_of_shutdown; /* lock; a bit for each profiler */
    em_status failure;         /* lock */
    char failure_reason[400];  /* lock */
};

static inline uint32_t emi_audience(const em_observer *observer, em_event_kind kind)
{
    return (uint32_t)(observer->routes[kind] >> 32);
}

#endif
