/* Tells the host, its JITs and the observer what the state machine did, with no lock held.
 *
 * A thread posts notices while it holds the lock, and claims them all before it releases it, so a
 * call returns only after its own effects have been announced. A notice keeps its method from being
 * freed. Each `_locked` function here but the last may release the lock meanwhile. */
#ifndef EMI_EM_NOTICE_H
#define EMI_EM_NOTICE_H

#include "em/core/job.h"

/* A stretch of bulk work under the lock. It starts as zero. */
typedef struct emi_stint {
    uint64_t steps, begun_ns;
} emi_stint;

/* Clears a flag if a callback is cut short, until the matching pthread_cleanup_pop(false). */
#define EMI_CLEAR_IF_UNWOUND(manager, flag)   \
    emi_flag emi_this_flag = {manager, flag}; \
    pthread_cleanup_push(emi_flag_unwound, &emi_this_flag)

typedef struct emi_flag {
    em_manager *manager;
    bool *set;
} emi_flag;

void emi_flag_unwound(void *argument);

bool emi_deliver_locked(em_manager *manager);   /* false if there was nothing to deliver */
void emi_unlock(em_manager *manager);           /* delivers first */
void emi_unlock_unwinding(em_manager *manager); /* ends a cleanup handler; calls nothing back */
bool emi_wait_locked(em_manager *manager, emi_cond *cond, uint64_t deadline_ns,
                     emi_opening opening);
void emi_give_way_locked(em_manager *manager, emi_stint *stint);
void emi_job_announce(em_job *job, bool begun); /* without the lock */

#endif
