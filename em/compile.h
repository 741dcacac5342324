/* Hands jobs to compilers, and takes their results. */
#ifndef EMI_EM_COMPILE_H
#define EMI_EM_COMPILE_H

#include "em/core/job.h"

/* Begins the most pressing job, of any JIT if `jit` is NULL. */
em_job *emi_job_next_locked(em_manager *manager, const em_jit *jit, uint64_t most_ns);

void emi_job_start(em_job *job); /* announces a begun job; without the lock */

/* Runs a begun job. Releases the lock, and leaves the job's reason in em_last_error(). */
em_status emi_job_run_locked(em_job *job, void *worker);

void emi_job_unstarted_unwound(void *argument); /* puts back a begun job, if it is not NULL */

#endif
