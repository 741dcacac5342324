/* A manager with one collector of each type, for the benchmarks of probes. */
#ifndef BENCH_SUPPORT_PROFILES_H
#define BENCH_SUPPORT_PROFILES_H

#include "bench/support/bench.h"

#include <em/em.h>

typedef struct bench_profiles {
    em_manager *manager;
    em_collector *backedge, *edge, *value;
    uintptr_t methods;
} bench_profiles;

/* A `threshold` of 0 takes the defaults. */
bench_profiles bench_profiles_create(em_trigger trigger, uint64_t threshold);

em_method *bench_method(bench_profiles *profiles);
em_profile *bench_backedge(bench_profiles *profiles, em_method *method);

/* `keys` may be NULL. */
em_profile *bench_edges(bench_profiles *profiles, em_method *method, const uint32_t *keys,
                        size_t count);
em_profile *bench_values(bench_profiles *profiles, em_method *method, const uint32_t *keys,
                         size_t count);

#endif
