/* What em-prof concludes from a saved profile. Every command draws on these, so they agree. */
#ifndef PROF_ANALYSIS_H
#define PROF_ANALYSIS_H

#include "ranking.h"
#include "records.h"
#include "source.h"
#include "symbol.h"

#include <em/manager.h>
#include <em/saved.h>
#include <em/sections.h>

/* Methods */

extern const char *const precision_names[]; /* by precision, for JSON */

/* What is kept of each method once its record is closed. The text is the saved profile's. */
typedef struct digest {
    const em_saved *saved;
    size_t index; /* of the record */
    const char *module, *name;
    const char *file; /* or NULL */
    uint64_t entries, backedges;
    uint64_t work; /* blocks run; without a graph, entries and backedges */
    uint64_t time_ns, samples;
    uint64_t waiting_ns; /* at most so much of its time was in worse code, awaiting a compile */
    uint64_t compile_ns;
    uint32_t size, tier;
    uint32_t compiles, failures, deopts;
    precision precision;
    bool hot, inlined;
    bool history_cut; /* or may have been */
    bool waiting;     /* for a compile, when it was saved */
    bool homonym;     /* see profile_mark_homonyms() */
} digest;

/* A method whose record is open, with those lists of its snapshot that were wanted. */
typedef struct record {
    digest totals;
    em_saved_method *raw;
    const em_block_count *blocks;
    const em_edge_count *edges; /* whatever their checksum */
    const em_site_count *loops;
    const em_value_counts *sites;
    size_t block_count, edge_count, loop_count, site_count;
} record;

/* Both work on any thread, and the caller closes `raw`. */
void record_open(record *out, const em_saved *saved, size_t index, unsigned wanted);
record record_of(const digest *method, unsigned wanted);

/* FOR_ROWS(rows, &totals, EM_SECTION_TIME) use(rows.row[1].number); */
#define FOR_ROWS(rows, method, section) \
    for (em_rows rows = rows_of(method, section); em_rows_next(&(rows));)

em_rows rows_of(const digest *method, const char *section);

static inline bool has_run(const digest *method)
{
    return method->work || method->time_ns;
}

/* Where the loop or side exit `key` is: the line that its edge leads to. Its line may be 0. */
source_place place_of_loop(const record *method, uint32_t key);

/* The line of the first block that has one, or 0. */
uint32_t first_line_of(const record *method);

typedef enum event_kind { EVENT_COMPILED, EVENT_LOOP, EVENT_FAILED, EVENT_DEOPTIMISED } event_kind;

event_kind event_kind_of(const em_history *event);
const char *event_text(const em_history *event);

/* The latest of this kind, or NULL. */
const em_history *last_event(const em_saved_method *method, em_history_kind kind);

/* Whether this event of `method` replaced valid code of the same tier, as after a drift. */
bool is_recompile(const em_saved_method *method, const em_history *event);

/* The event's reason, with the line of an edge or the site of a guard that it names. Temporary. */
const char *reason_text(const record *method, const em_history *event);

/* Value sites */

typedef enum site_class { SITE_UNUSED, SITE_MONO, SITE_POLY, SITE_MEGA, SITE_UNKNOWN } site_class;

typedef struct site_value {
    uint64_t value, count, low, high;
    const char *symbol; /* NULL for an integer */
} site_value;

/* A copy that outlives the method's record. */
typedef struct site {
    size_t method_index; /* of the record */
    const char *module, *method;
    const char *name, *file; /* its own, and its method's; either may be NULL */
    uint32_t key;
    em_value_kind kind;
    site_class class;
    precision precision;
    bool optimised; /* its method has been, alone or inlined */
    bool inlined;
    uint64_t total, unknown;
    uint64_t gain;      /* events that the guards catch, less a quarter for each guard that fails */
    uint64_t saving_ns; /* a guess at the time that they save */
    size_t guards, count;
    site_value top[EM_MAX_VALUES]; /* only `count` are set, and a ranking may hold no more */
} site;

/* A site that is named "argument ..." sees a value that is only passed on. The second is for one
 * that is a target or an object. */
bool is_argument(const record *method, const em_value_counts *counts);
bool is_passed_pointer(const record *method, const em_value_counts *counts);

site_class site_class_of(const em_value_counts *counts);
site site_of(const record *method, const em_value_counts *counts);
void site_fill(site *out, const record *method,
               const em_value_counts *counts);        /* the same, in place */
extern const char *const site_class_names[];          /* by site_class */
extern const char *const site_kind_names[];           /* by em_value_kind */
const char *site_text(const site *at);                /* its key and name. Temporary */
const char *value_text(const site *at, size_t place); /* temporary */

/* The count at `other` of the value that is at `place` in `at`. */
uint64_t count_elsewhere(const site *at, size_t place, const site *other);

/* Offers each site that has run, scored by its saving. */
void offer_sites(ranking *sites, const record *method);

/* Profiles */

/* Of all its runs. An older profile has only the longest, which then stands for each. */
uint64_t total_duration_ns(const em_saved *saved);

typedef struct filter {
    const char *name, *module; /* NULL matches all */
    bool prefer_exact;         /* if some method has just this name, keep no other */
    bool may_pass_none;

    /* If not 0, a method that has no history and awaits no compile may be dropped, unless it is
     * among so many of the hottest. It is still visited and counted. */
    size_t hottest;
} filter;

typedef struct profile {
    em_saved *saved;
    VECTOR(digest) methods;  /* those that pass the filter, in the file's order */
    VECTOR(digest) contexts; /* every HELPER@CALLER:KEY, in order of name */
    size_t passed;           /* how many passed it, even if they were dropped */
    double work, time_ns;    /* of every method, filtered or not */
    bool many_modules;
} profile;

typedef void method_visitor(void *context, const record *method);

typedef struct visitor {
    method_visitor *visit; /* or NULL */
    void *context;
    unsigned wanted; /* what it reads, as for open_method() */
} visitor;

#define NO_VISITOR ((visitor){0})

/* Takes over `saved`, and shows the visitor each method that passes the filter, in order. Unless
 * told otherwise, fails if a filter passes none. */
profile profile_scan(em_saved *saved, filter wanted, visitor visitor);
void profile_filter(profile *source, filter wanted);
void profile_free(profile *source);

/* The method's share of the time, or if the profile has none, of the work. */
static inline double share_in(const profile *source, const digest *method)
{
    return source->time_ns > 0 ? (double)method->time_ns / source->time_ns
                               : share_of((double)method->work, source->work);
}

/* Opens the record of `source->methods.items[place]`, and shows progress. */
record profile_open(const profile *source, size_t place);

/* Moves the `top` highest-scoring methods to the front, in order, and drops the rest. */
void profile_rank(profile *source, double (*score)(const digest *), size_t top);
double by_setbacks(const digest *method);
double by_work(const digest *method);
double by_time(const digest *method); /* and without time, by work */

/* For formats that know only a name: marks each method whose name is in several modules. */
void profile_mark_homonyms(profile *source);

/* "module;name" for a homonym, "(unnamed)" for no name. Raw, and temporary. */
const char *unique_name(const digest *method);

#endif
