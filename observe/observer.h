/* The observer's state, shared by the files of this folder.
 *
 * `lock` is held briefly. `reports` protects what the bundled modules have gathered, and is taken
 * before `lock`. Neither is held during a callback: observe/visits.h says what is done instead. */
#ifndef EMI_OBSERVE_OBSERVER_H
#define EMI_OBSERVE_OBSERVER_H

#include "base/wait.h"
#include "observe/codemap/ranges.h"
#include "observe/hooks.h"
#include "observe/visits.h"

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

struct em_observer {
    /* As <em/events.h> describes; the high half has a bit for each profiler that listens. */
    _Atomic uint64_t routes[EM_EVENT_COUNT];
    em_listener everyone; /* immutable; stands for two listeners or more */
    em_profiler profilers[EM_MAX_PROFILERS];
    _Atomic uint32_t attached; /* a bit for each profiler */
    em_allocator allocator;    /* immutable */
    emi_mutex reports;
    emi_mutex lock;

    emi_visit *visits;     /* lock; the oldest first */
    uint64_t visits_begun; /* lock */
    emi_cond visit_ended;

    emi_ranges ranges;        /* written under lock */
    em_module *modules;       /* lock */
    uint64_t modules_removed; /* lock */

    atomic_bool coverage_filtered;  /* some profiler has set a filter */
    struct emi_coverage *coverages; /* lock */
    bool allocations_enabled;       /* lock */
    bool allocations_refused;       /* lock */

    _Atomic(struct emi_sampler *) sampler; /* set once, under lock */
    _Atomic(emi_heat_fn *) heat;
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

/* Clears every callback. Some may still be running. */
void emi_profiler_clear(em_profiler *profiler);

/* Raises to those of `audience` that still listen. */
void emi_observer_raise_to(em_observer *observer, uint32_t audience, const em_event *event);

void emi_observer_fail(em_observer *observer, em_status status, const char *reason);

/* Ids of modules and code. Taken under lock, they tell what came before a subscription. */
uint64_t emi_observer_next_id(void);

void emi_code_forget(em_observer *observer, em_method *method);
void emi_coverage_forget(em_observer *observer, em_method *method);

/* As em_coverage_read(), for the report: it gives each method only once. */
void emi_coverage_collect(em_observer *observer, em_method *method, em_coverage_fn *visit,
                          void *state);

void emi_coverage_restart(em_observer *observer); /* in a forked child */
void emi_coverage_free(em_observer *observer);
void emi_loader_free(em_observer *observer);
void emi_record_types_free(em_observer *observer);

#endif
