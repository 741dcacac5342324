/* Profiles: how a JIT that generates them gets addresses for its probes.
 * Collectors come from em_collector_create() in <em/manager.h>. */
#ifndef EM_PROFILE_H
#define EM_PROFILE_H

#include <em/flow.h>
#include <em/probe.h>

#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { EM_MAX_KEYS = 1 << 24 }; /* per profile; also the most blocks */

typedef enum em_profile_type {
    EM_PROFILE_ENTRY_BACKEDGE = 1,
    EM_PROFILE_EDGE = 2,
    EM_PROFILE_VALUE = 3
} em_profile_type;

typedef enum em_trigger {
    EM_TRIGGER_NOTIFY, /* a checking probe sees the crossing and queues the compile */
    EM_TRIGGER_SYNC,   /* a checking probe sees it, and compiles on that thread */
    EM_TRIGGER_ASYNC,  /* probes only count; a scan sees it */
    EM_TRIGGER_NONE    /* the collector only counts */
} em_trigger;

/* Thresholds apply to the sum over threads; zero takes the manager's setting. A value collector has
 * neither trigger nor thresholds. */
typedef struct em_collector_desc {
    size_t size;
    em_profile_type type;
    em_trigger trigger;
    const char *name; /* optional */
    uint64_t entry_threshold;
    uint64_t backedge_threshold; /* in an edge profile, for any one counted edge */
    uint64_t site_threshold;     /* for each loop or side exit that is a site of its own */
} em_collector_desc;

typedef struct em_backedge_desc {
    size_t size;
    const uint32_t *site_keys; /* loops and side exits that get their own counter and threshold */
    size_t site_count;
} em_backedge_desc;

/* A call that the host inlined before it added probes, so that no tier ever counts it. */
typedef struct em_fold {
    uint32_t block;          /* of the caller's graph */
    const em_method *callee; /* reclaimed no sooner than the caller */
} em_fold;

typedef struct em_edge_desc {
    size_t size;
    const uint32_t *keys; /* one per edge, distinct, in any order; NULL for 0, 1, 2... */
    size_t count;
    uint32_t checksum;         /* of whatever gives the keys their meaning */
    const uint32_t *site_keys; /* those of `keys` that are sites as well; always counted */
    size_t site_count;
    const em_flow_edge *edges; /* optional: the graph, parallel to `keys` */
    size_t block_count;
    const char *file;      /* optional, with a graph: the source file, */
    const uint32_t *lines; /* and each block's line in it, or 0 */
    bool lists_every_exit; /* no exception or longjmp leaves a block but by one of `edges`; this
                              lets most edges go without a counter */
    const em_fold *folds;  /* optional, with a graph; a saved profile gives each callee its block's
                              count, as calls */
    size_t fold_count;
} em_edge_desc;

typedef enum em_value_kind {
    EM_VALUE_INTEGER, /* a size, a divisor, a tag: means the same in every run */
    EM_VALUE_TARGET,  /* what a call calls; the host names it */
    EM_VALUE_OBJECT   /* a type or shape; the host names it */
} em_value_kind;

typedef struct em_value_desc {
    size_t size;
    const uint32_t *keys; /* one per site, distinct, in any order; NULL for 0, 1, 2... */
    size_t count;
    const em_value_kind *kinds; /* parallel to `keys`; NULL if all are of `kind` */
    em_value_kind kind;
} em_value_desc;

/* Each creates `method`'s profile in a collector of the matching type, with every count zero. For
 * em_backedge_create(), `desc` may be NULL. No loop or side exit has the key EM_SITE_NONE.
 * Owner:   `collector`; addresses stay put until the method is reclaimed. `desc` is copied.
 * Threads: any, but not a signal handler.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_EXISTS (a second profile, a repeated key), EM_ERR_NOT_FOUND (a
 *          site key), EM_ERR_LIMIT, EM_ERR_STATE (unloaded, frozen), EM_ERR_MEMORY. `*out` is then
 *          NULL, except that a second profile gives the first, so racing compiles can share it. */
EM_API em_status em_backedge_create(em_collector *collector, em_method *method,
                                    const em_backedge_desc *desc, em_profile **out);
EM_API em_status em_edge_create(em_collector *collector, em_method *method,
                                const em_edge_desc *desc, em_profile **out);
EM_API em_status em_value_create(em_collector *collector, em_method *method,
                                 const em_value_desc *desc, em_profile **out);

/* Finds `method`'s profile in `collector`.
 * Owner:   `collector`.
 * Threads: any; takes no lock.
 * Errors:  NULL if there is none. */
EM_API em_profile *em_profile_find(const em_collector *collector, const em_method *method);

/* These give the addresses that probes update: the entry counter of an entry-backedge or edge
 * profile; the backedge counter of the former; the counter of an edge or site; a value site.
 * Owner:   `profile`.
 * Threads: any; they take no lock.
 * Errors:  NULL for a profile of another type, an unknown key, or an edge that needs no probe
 *          because its count is derived. */
EM_API em_counter *em_profile_entry(const em_profile *profile);
EM_API em_counter *em_profile_backedge(const em_profile *profile);
EM_API em_counter *em_profile_counter(const em_profile *profile, uint32_t key);
EM_API em_value_site *em_profile_value_site(const em_profile *profile, uint32_t key);

/* Adds up one counter's lanes, saturating.
 * Owner:   nothing changes hands.
 * Threads: any, but not a signal handler.
 * Errors:  0 for NULL. */
EM_API uint64_t em_counter_total(const em_counter *counter);

/* Starts a fresh generation: counts and values read as zero, addresses stay, and thresholds can be
 * crossed again. Probes may be running; a value site then may miss, or keep, one interval of each
 * thread's events, and a probe on the shared lane may keep its old count.
 * Owner:   snapshots taken earlier are unaffected.
 * Threads: any, but not a signal handler.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_STATE (frozen). */
EM_API em_status em_profile_reset(em_profile *profile);

/* Describes a collector, with the thresholds now in force.
 * Owner:   the name is `collector`'s.
 * Threads: any.
 * Errors:  EM_ERR_ARGUMENT. */
EM_API em_status em_collector_describe(const em_collector *collector, em_collector_desc *out);

/* Writes a value profile for a person: each site that has run, with its values and their shares.
 * Owner:   the caller owns `stream`.
 * Threads: any, but not a signal handler.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_MEMORY, EM_ERR_SYSTEM (the write failed). */
EM_API em_status em_value_dump(const em_profile *profile, FILE *stream);

#ifdef __cplusplus
}
#endif

#endif
