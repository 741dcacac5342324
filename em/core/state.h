/* The state machine. Every change of a method's tier, code, jobs or setbacks is made in
 * state.c, under the lock, and nothing there calls the host.
 *
 *     job       NEW --> QUEUED <--> RUNNING --> ENDED, and to ENDED from the first two if cancelled
 *     version   VALID --> INVALID --> TOLD --> retired --> discarded
 *     method    its tier and entry are those of its best valid version, or else the interpreter's
 *
 * A method has at most one job that is not cancelled for each tier and site. A running job is only
 * flagged when it is cancelled, and the thread that runs it ends it, so each job ends once. */
#ifndef EMI_EM_CORE_STATE_H
#define EMI_EM_CORE_STATE_H

#include "em/core/job.h"
#include "em/core/tiering.h"

em_job *emi_job_create_locked(emi_method *method, uint32_t tier, emi_gauge *gauge,
                              const char *cause);
void emi_job_submit_locked(em_job *job);
void emi_job_enqueue_locked(em_job *job);
void emi_job_begin_locked(em_job *job);
void emi_job_complete_locked(em_job *job, void *code);
void emi_job_put_back_locked(em_job *job);
void emi_job_cancel_locked(em_job *job, const char *reason);
void emi_job_release_locked(em_job *job);

bool emi_invalidate_locked(emi_method *method, uint32_t id, uint32_t guard, const char *reason);

/* Gives up the code, of tier `low` or above, that inlined the method, which has its `tiering`.
 * That is no fault of the callers', so they do not back off. */
void emi_invalidate_copies_locked(emi_method *method, uint32_t low, const char *what_happened);

/* Cools the callees of which that version, or its compile, takes over much of the use. */
void emi_cool_absorbed_locked(const emi_method *caller, uint32_t version);

void emi_versions_retire_locked(emi_method *method, emi_version *told);

void emi_version_free_locked(emi_version *version);

void emi_method_begin_locked(emi_method *method);
void emi_method_blame_locked(emi_method *method, uint32_t guard, uint64_t survived_ns);
void emi_method_cool_locked(emi_method *method);
void emi_method_review_locked(emi_method *method);
void emi_method_hold_locked(emi_method *method, uint32_t ceiling);
bool emi_method_fall_through_locked(emi_method *method);
void emi_method_end_locked(emi_method *method);

#endif
