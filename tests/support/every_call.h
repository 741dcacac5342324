/* A host that makes every public call of the core, from any number of threads, in a seeded order.
 * Each of its callbacks first calls `on_callback`, which is a test's chance to disturb the call in
 * progress. A call that fails aborts the process. */
#ifndef TESTS_SUPPORT_EVERY_CALL_H
#define TESTS_SUPPORT_EVERY_CALL_H

#include <em/em.h>

/* `may_unwind` is false for the callbacks that run under a lock of libem's. */
typedef void callback_hook(bool may_unwind);

/* Makes the process's one manager, which saves itself to "exit.emprof" in the current folder. */
void every_call_begin(const char *settings, callback_hook *on_callback);

/* A step is a few related calls. */
extern const size_t every_call_steps;
void every_call_step(size_t step);

/* Runs the probes that a signal handler may. */
void every_call_probe(void);

/* Checks that the manager can still compile, save and be destroyed. */
void every_call_end(void);

#endif
