/* Bare counters, which belong to no profile: no snapshot, scan or reset sees them. Their owner
 * supplies the slow path of their checking probes, and so sets their limits. */
#ifndef EMI_COLLECTORS_BARE_H
#define EMI_COLLECTORS_BARE_H

#include "collectors/collector.h"

bool emi_bare_create(emi_store *store, emi_bare *bare); /* sets `counter`; false without memory */
void emi_bare_free(emi_store *store, emi_bare *bare);

/* The bare counter at `address`, which may be anything; or NULL. */
emi_bare *emi_bare_find(emi_store *store, const void *address);

/* Sends the next probe of every lane through the slow path. */
void emi_bare_withdraw(emi_bare *bare);

/* For slow paths, and safe in a signal handler. A limit is lost if a withdrawal has come since
 * emi_bare_begin(), so whatever the slow path read in between is never acted on for long. */
typedef struct emi_bare_visit {
    uint64_t count, epoch;
    bool withdrawn; /* the probe tripped for that reason, and not because it reached a limit */
} emi_bare_visit;

emi_bare_visit emi_bare_begin(emi_bare *bare, em_lane lane);
void emi_bare_allow(emi_bare *bare, em_lane lane, emi_bare_visit visit, uint64_t more);

/* The CPU time that each thread had used when it was last sampled. It starts as zero. */
typedef struct emi_thread_clocks {
    uint64_t cpu_ns[EM_LANE_COUNT];
} emi_thread_clocks;

/* Reports the word of each other thread that has run since the last call, with the CPU time that it
 * gained. Returns the number of threads that it looked at. */
size_t emi_bare_sample(const emi_bare *bare, emi_thread_clocks *clocks,
                       void (*report)(void *context, uint64_t word, uint64_t cpu_ns),
                       void *context);

#endif
