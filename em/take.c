/* Jobs that the host takes, to compile on threads of its own or in batches. */
#include "base/error.h"
#include "em/compile.h"
#include "em/core/state.h"
#include "em/core/threads.h"
#include "em/notice.h"
#include "em/reclaim.h"

static em_job *take_hand_over(em_manager *manager, em_job *job)
{
    if (job) {
        job->worker = NULL;
        job->taken = true;
        emi_taken_job_begins_locked(job);
    }
    pthread_cleanup_push(emi_job_unstarted_unwound, job);
    emi_unlock(manager);
    if (job)
        emi_job_start(job);
    pthread_cleanup_pop(false);
    return job;
}

static bool take_is_allowed_locked(const emi_method *method, uint32_t tier, bool first)
{
    const em_manager *manager = emi_manager_of(method);
    if (method->unloaded || !emi_tier_is_open_locked(method, tier))
        return false;
    if (first)
        return true;
    return (method->tier == EMI_NO_TIER || method->tier < tier) && !manager->stopped &&
           !manager->stats.paused && tier <= emi_ceiling_locked(method);
}

em_job *em_job_take(em_method *public_method, uint32_t tier)
{
    EMI_CALL;
    if (!public_method)
        return NULL;
    emi_method *method = emi_method_of(public_method);
    em_manager *manager = emi_manager_of(method);
    emi_lock(manager);
    bool first = tier == 0 && method->tier == EMI_NO_TIER;
    if (!take_is_allowed_locked(method, tier, first))
        return take_hand_over(manager, NULL);
    const emi_tiering *tiering = method->tiering;
    em_job *job = emi_job_find_locked(method, EM_SITE_NONE, tier, tier);
    bool backing_off = !first && tiering && (tiering->setbacks.failures || tiering->deopts);
    if (job && job->state != EMI_JOB_QUEUED)
        job = NULL;
    else if (!job && !backing_off)
        job = emi_job_create_locked(method, tier, NULL, first ? "the first call" : "a batch");
    if (job) {
        job->first = first;
        emi_job_begin_locked(job);
    }
    return take_hand_over(manager, job);
}

em_job *em_job_take_next(em_jit *jit)
{
    EMI_CALL;
    if (!jit)
        return NULL;
    emi_lock(jit->manager);
    return take_hand_over(jit->manager, emi_job_next_locked(jit->manager, jit, EM_FOREVER));
}

void em_jit_set_ready(em_jit *jit, bool ready)
{
    EMI_CALL;
    if (!jit)
        return;
    emi_lock(jit->manager);
    jit->unready = !ready;
    emi_workers_wake_locked(jit->manager, ready ? jit->manager->queue->all.count : 0);
    emi_cond_broadcast(&jit->manager->changed);
    emi_unlock(jit->manager);
}

/* A job that libem is running would otherwise end twice. */
static bool take_check(const em_job *job)
{
    if (job && !job->taken)
        emi_set_error("the job of %s was not taken; it ends when its compile callback returns",
                      job->notice.method->name);
    return job && job->taken;
}

void em_job_finish(em_job *taken, void *code)
{
    EMI_CALL;
    if (!take_check(taken))
        return;
    em_manager *manager = taken->jit->manager;
    emi_lock(manager);
    emi_taken_job_ends_locked(taken);
    emi_job_complete_locked(taken, code);
    emi_deliver_locked(manager);
    emi_sweep_locked(manager);
    emi_unlock(manager);
}

void em_job_put_back(em_job *taken)
{
    EMI_CALL;
    if (!take_check(taken))
        return;
    em_manager *manager = taken->jit->manager;
    emi_lock(manager);
    emi_job_put_back_locked(taken);
    emi_deliver_locked(manager);
    emi_sweep_locked(manager);
    emi_unlock(manager);
}
