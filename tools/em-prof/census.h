/* A profile's totals, as the summary and the report give them. */
#ifndef PROF_CENSUS_H
#define PROF_CENSUS_H

#include "analysis.h"

typedef struct tier_totals {
    uint64_t methods; /* that ended in it */
    double work;      /* of those methods */
    uint64_t time_ns; /* of any method, in its code */
    uint64_t compiles, failures, deopts, longest_wait_ns;
} tier_totals;

typedef struct compile_period {
    uint64_t start_ns, end_ns;
    uint32_t tier;
} compile_period;

/* Starts zeroed, but for `sites`. */
typedef struct census {
    ranking sites;
    uint64_t classes[SITE_UNKNOWN + 1];
    tier_totals tiers[EM_MAX_TIERS];
    VECTOR(compile_period) compiles;
    size_t sorted_compiles;
    uint64_t entries, work, time_ns, waiting_ns;
    uint64_t ran, promoted, waiting, cut_histories; /* methods */
    precision precision; /* of the sums: estimated if any method's counts are */
    bool approximate;
} census;

method_visitor census_visit;

/* The time in which a compile for one of these tiers was under way. Each method of a batch is given
 * the batch's whole time, so a plain sum would mislead. */
uint64_t census_busy_ns(census *all, uint32_t lowest_tier, uint32_t highest_tier);

typedef struct compile_totals {
    uint64_t compiles, failures, deopts;
    uint64_t compile_ns; /* in which at least one was under way */
    bool whole; /* the manager's own; otherwise the histories', which lack most of tier 0 */
} compile_totals;

/* `all` has seen every method that passed the filter of `source`. */
compile_totals census_compiles(census *all, const profile *source);

void census_free(census *all);

#endif
