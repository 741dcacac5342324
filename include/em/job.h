/* What a compiler sees of one compile.
 *
 * Unless a comment says otherwise:
 * Owner:   the manager; a job, and what it returns, last until the `compile` callback returns.
 * Threads: the one in that callback, or one at a time that it waits for.
 * Errors:  a NULL job gives NULL, 0 or false. */
#ifndef EM_JOB_H
#define EM_JOB_H

#include <em/policy.h>
#include <em/snapshot.h>

#ifdef __cplusplus
extern "C" {
#endif

EM_API em_method *em_job_method(const em_job *job);
EM_API em_jit *em_job_jit(const em_job *job);
EM_API uint32_t em_job_tier(const em_job *job);

/* The loop or side exit at which the code is to be entered, or EM_SITE_NONE for the method's own
 * entry. Only a JIT that sets `osr` is given a site. */
EM_API uint32_t em_job_site(const em_job *job);

/* Names this code among the method's, for em_method_guard_failed() and em_method_invalidate(). It
 * is not zero. */
EM_API uint32_t em_job_version(const em_job *job);

/* What the host's `worker_start` returned on this thread; NULL off libem's workers. */
EM_API void *em_job_worker(const em_job *job);

/* The method's profile, as em_jit_snapshot() gives it, taken at the first call.
 * Errors:  NULL without memory, which reads as an empty snapshot; the job has then failed. */
EM_API const em_snapshot *em_job_snapshot(em_job *job);

/* False if guards at `site` have failed too often, or the method's guards in all: the code should
 * then handle every case there. EM_SITE_NONE asks about the method. */
EM_API bool em_job_may_speculate(const em_job *job, uint32_t site);

/* True once the result is no longer wanted, so that a long compile can give up. One load.
 * Threads: any. */
EM_API bool em_job_is_cancelled(const em_job *job);

typedef enum em_failure {
    EM_FAILURE_PASSING,     /* try again, after a longer wait each time; what a bare NULL means */
    EM_FAILURE_UNSUPPORTED, /* this JIT will never compile this method, or this site */
    EM_FAILURE_NO_SPACE     /* the code cache is full: keep the job, and pause the manager */
} em_failure;

/* Says why the job failed, and returns NULL for `compile` to return. `reason` is copied, and may be
 * NULL. */
EM_API void *em_job_fail(em_job *job, em_failure failure, const char *reason);

/* ---- Batches, and compilers that drive themselves ---- */

/* Start a job on the caller's account, without waiting: `method`'s own for `tier`, queued or not;
 * or the most pressing one queued for `jit`, which may be a site's. A `compile` callback uses them
 * to add related methods to its batch, and any thread may hold several.
 * Owner:   the caller, who ends each with em_job_finish() or em_job_put_back().
 * Threads: any, and the job may be handed to another. It is cancelled if its taker then needs the
 *          code at once, since libem cannot tell whether to wait.
 * Errors:  NULL if there is none to take: the method is in that tier or higher, is being compiled
 *          for it, is backing off or is barred from it; the manager is paused or stopped; or there
 *          is no memory. */
EM_API em_job *em_job_take(em_method *method, uint32_t tier);
EM_API em_job *em_job_take_next(em_jit *jit);

/* End a job that was taken: with its code, or NULL for a failure; or as if it had not been.
 * Errors:  for the job of a `compile` callback, they only set em_last_error(). */
EM_API void em_job_finish(em_job *taken, void *code);
EM_API void em_job_put_back(em_job *taken);

#ifdef __cplusplus
}
#endif

#endif
