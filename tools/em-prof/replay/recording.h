/* A recorded run, as the work that it did, whichever tier did it. Work is measured in the
 * nanoseconds that tier 0 would take. */
#ifndef PROF_REPLAY_RECORDING_H
#define PROF_REPLAY_RECORDING_H

#include "tools/em-prof/support.h"

#include <em/saved.h>

enum { REPLAY_TIERS = 4 };

typedef struct recorded_jit {
    bool interprets;
    uint64_t prior_compile_ns; /* these two are what the host declared */
    double prior_speedup;
    double speed; /* of its code, as a multiple of tier 0's */
} recorded_jit;

typedef struct recorded_method {
    size_t index; /* in the saved profile */
    uint32_t size;
    double work_ns, calls, loops;    /* in the whole run */
    double compile_ns[REPLAY_TIERS]; /* measured if it was compiled, and otherwise expected */

    /* What happened in the recorded run. */
    double paid_ns, saved_ns;  /* by its compiles, and by their code */
    double waited_ns, lost_ns; /* in the queue, and by running slowly meanwhile */
} recorded_method;

typedef struct recorded_step {
    size_t method;
    double work_ns;
} recorded_step;

/* A stretch of the run, whose steps are taken to be evenly mixed. */
typedef struct recorded_slice {
    size_t first, end; /* steps */
    double other_ns;   /* that no tier changes */
} recorded_slice;

typedef struct recording {
    recorded_jit jits[REPLAY_TIERS];
    uint32_t tiers;
    uint32_t spare_cores; /* with none, a compile stops the program */
    char *settings;       /* of the policy, that the host set */
    double duration_ns;
    bool timed; /* or else the work of code that does not count is missing */
    VECTOR(recorded_method) methods;
    VECTOR(recorded_step) steps;
    VECTOR(recorded_slice) slices;
} recording;

/* Fails unless the profile has exactly one recording. */
recording recording_read(const em_saved *saved);
void recording_free(recording *run);

#endif
