/* Replays a recording on a fake clock, with a scheduler of compiles that the caller chooses.
 *
 * Code takes effect as soon as it is compiled, even in a frame that is running. What a compile
 * costs and buys does not depend on when it happens. */
#ifndef PROF_REPLAY_SIMULATOR_H
#define PROF_REPLAY_SIMULATOR_H

#include "recording.h"

typedef struct simulated_method {
    uint32_t tier;
    bool compiling;
    double work_ns;          /* done so far */
    double ns, calls, loops; /* in its present tier */
    double ran_at_ns;
} simulated_method;

typedef struct simulation {
    const recording *run;
    simulated_method *methods;
    size_t slice; /* that is being replayed */
    double now_ns, compile_ns;
    size_t compiles;
} simulation;

#define NO_METHOD SIZE_MAX

typedef struct scheduler {
    void *context;
    void (*ran)(void *context, const simulation *now, size_t method);

    /* A compiler is free. Gives a method that is to go up one tier, or NO_METHOD. */
    size_t (*pick)(void *context, const simulation *now);
    void (*compiled)(void *context, const simulation *now, size_t method); /* or NULL */
} scheduler;

/* The result has no `methods`. */
simulation simulate(const recording *run, scheduler how);

/* With a real manager, and so libem's own policy and queue, under these settings. */
simulation simulate_libem(const recording *run, const char *settings);

#endif
