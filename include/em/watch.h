/* Watching optimised code, so that libem goes on learning after a promotion. docs/watching.md
 * explains it. A host may use any part of this without the others.
 *
 * Polls and guard probes are checking probes: they have the layout and the slow path of em_check(),
 * and em_emit_loop() writes them. libem reviews what they count on its scanner thread, or with no
 * workers in em_manager_poll(). */
#ifndef EM_WATCH_H
#define EM_WATCH_H

#include <em/job.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Polls ---- */

typedef enum em_poll_action {
    EM_POLL_GO_ON,
    EM_POLL_BURST, /* run the next unit of work in the tier that counts */
    EM_POLL_LEAVE  /* this code was invalidated or replaced: move the frame to that tier */
} em_poll_action;

/* Optimised code polls before each unit of work: a call, or some iterations of an outer loop. A
 * host need not tell a burst from leaving, since a loop site's probe leads back to the best code.
 * Threads: the one that owns `lane`. In a signal handler only if the manager has workers or an
 *          EM_TRIGGER_ASYNC collector, since otherwise the slow path does the review. */
EM_INLINE em_poll_action em_poll(em_counter *poll, em_lane lane)
{
    uintptr_t action;
    void *result = em_check(poll, lane);
    __builtin_memcpy(&action, &result, sizeof action);
    return EM_CAST(em_poll_action, action);
}

/* ---- What a compiler declares, inside its `compile` callback or with a job that it took.
 * Owner:   the manager; a probe stays put until its code is discarded, or if the JIT has no
 *          `discard`, until the method is reclaimed.
 * Threads: as in <em/job.h>.
 * Errors:  NULL, 0 or false for a bad argument or without memory; the job has then failed. ---- */

/* Gives the poll for the code's entry (EM_SITE_NONE), or for the loop that is loop site `site` in
 * the tier that counts. A loop bursts only once it has code of its own to come back to, and libem
 * asks for that code if frames stay in the loop for long. A loop's poll is passed once in so many
 * `iterations`, which include those of its inner loops; an entry's ignores that number. */
EM_API em_counter *em_job_poll(em_job *job, uint32_t site, uint32_t iterations);

/* Lets libem switch the entry's poll off for most of the time, while the method is busy and steady.
 * It does so by storing `off` in the aligned `word`, and later what is there now. The word may be
 * the pointer through which the code is called, or its first instruction. It must stay writable
 * until the code is replaced, invalidated or unloaded. */
EM_API bool em_job_poll_switch(em_job *job, uint64_t *word, uint64_t off);

enum { EM_COPY_ROOT = 0 }; /* the job's own method */

/* Says that the code has an inlined copy of `callee`, and returns that copy's number. It runs for
 * `share` of the executions of `block` in the flow graph of copy `caller`; with EM_SITE_NONE or no
 * graph, `share` times for each entry of `caller`. The callee is then credited with these calls,
 * and a change in its behaviour from now on recompiles this code, so call it early in a compile. */
EM_API uint32_t em_job_inlined(em_job *job, uint32_t caller, uint32_t block, em_method *callee,
                               double share);

/* Gives a guard probe, which the code passes to em_poll() at each miss. It never asks for a burst.
 * `site` is the key for em_job_may_speculate(), and `expected` is the share of the guard's
 * executions that the compiler expects to miss. Those are the executions of `block` in `copy`. With
 * EM_SITE_NONE or no graph they are the events of value site `site`, or if there is none, the
 * copy's entries and backedges. */
EM_API em_counter *em_job_guard(em_job *job, uint32_t copy, uint32_t block, uint32_t site,
                                double expected);

/* ---- Time ---- */

/* Gives the word in which each thread says what it is running, and starts sampling it.
 * Owner:   `manager`; it is the same each time.
 * Threads: any.
 * Errors:  NULL for NULL or without memory. */
EM_API em_counter *em_manager_running(em_manager *manager);

/* One store, which code makes at its entry and after each call of other such code. `what` is one
 * of the code's polls; or an address in code that em_code_register() was told of; or a method's
 * handle, which stands for its tier 0; or NULL as the thread leaves the runtime. */
EM_INLINE void em_set_running(em_counter *running, em_lane lane, const void *what)
{
    __atomic_store_n(EM_AT(const void *, running, lane), what, __ATOMIC_RELAXED);
}

/* Gives the offset, the same in every thread, from the thread pointer to a word of the thread's own
 * that is sampled in place of its running word once it is not NULL. Generated code can set it with
 * one instruction. All managers share it, so store only addresses of registered code there.
 * Owner:   the thread.
 * Threads: any.
 * Errors:  none. */
EM_API intptr_t em_running_word_offset(void);

/* Adds CPU time that the host measured itself, and the calls that it covers, or 0 if unknown.
 * Owner:   unchanged.
 * Threads: any.
 * Errors:  none; without memory the time is lost. */
EM_API void em_method_add_time(em_method *method, uint32_t tier, uint64_t ns, uint64_t calls);

/* Gives the CPU time spent in the method's own code, with what was inlined there. `tier` may be
 * EM_TIER_NONE for all, and `version` EM_VERSION_ALL; only polls tell versions apart.
 * Owner:   nothing changes hands.
 * Threads: any.
 * Errors:  0 for NULL. */
EM_API uint64_t em_method_time(em_method *method, uint32_t tier, uint32_t version);

#ifdef __cplusplus
}
#endif

#endif
