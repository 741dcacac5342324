#include "em/compile.h"
#include "base/error.h"
#include "em/core/queue.h"
#include "em/core/state.h"
#include "em/core/threads.h"
#include "em/notice.h"
#include "em/reclaim.h"

/* Time is measured in compiles of other jobs, so that a pause or a host that seldom polls makes
 * nothing stale. The method's gauge is still armed, and asks again if the method runs again. */
static bool compile_is_stale_locked(const em_manager *manager, const em_job *job)
{
    uint64_t stale_ns = emi_timeout_locked(manager, EMI_SET_QUEUE_STALE);
    uint64_t busy_ns =
        emi_busy_ns_locked(manager, manager->queue->running ? emi_manager_age_ns(manager) : 0);
    return stale_ns && !job->requested && emi_sub_sat(busy_ns, job->active_busy_ns) >= stale_ns;
}

em_job *emi_job_next_locked(em_manager *manager, const em_jit *jit, uint64_t most_ns)
{
    em_job *job = NULL;
    while (!manager->stats.paused && (job = emi_queue_best(manager->queue, jit, most_ns)) &&
           compile_is_stale_locked(manager, job)) {
        job->gauge->heat /= 2;
        emi_job_cancel_locked(job, "the method went quiet");
    }
    if (job)
        emi_job_begin_locked(job);
    return job;
}

static void compile_start(em_job *job)
{
    emi_job_announce(job, true);
    if (job->sabotaged)
        em_job_fail(job, EM_FAILURE_PASSING, "stress");
}

static void compile_run_unwound(void *argument)
{
    em_job *job = argument;
    em_manager *manager = job->jit->manager;
    emi_mutex_regain(&manager->lock);
    em_job_fail(job, EM_FAILURE_PASSING, "an exception or the end of its thread cut it short");
    emi_job_complete_locked(job, NULL);
    emi_unlock_unwinding(manager);
}

void emi_job_unstarted_unwound(void *argument)
{
    em_job *job = argument;
    if (!job)
        return;
    em_manager *manager = job->jit->manager;
    emi_mutex_regain(&manager->lock);
    emi_job_put_back_locked(job);
    emi_unlock_unwinding(manager);
}

static void *compile_call(em_job *job)
{
    EMI_WINDOW(EMI_OPEN_SIGNALS);
    bool timed = job->gauge && job->jit->manager->real_clock;
    uint64_t before_ns = timed ? emi_thread_cpu_ns() : 0;
    void *code = job->jit->desc.compile(job->jit->desc.context, job);
    job->cpu_ns = timed ? emi_thread_cpu_ns() - before_ns : 0;
    return code;
}

em_status emi_job_run_locked(em_job *job, void *worker)
{
    em_manager *manager = job->jit->manager;
    const em_jit_desc *jit = &job->jit->desc;
    void *code;
    job->worker = worker;
    pthread_cleanup_push(compile_run_unwound, job);
    emi_unlock(manager);
    compile_start(job);
    code = job->sabotaged || job->cancelled ? NULL : compile_call(job);
    pthread_cleanup_pop(false);

    emi_lock(manager);
    emi_job_complete_locked(job, code);
    em_status status = job->status;
    char reason[EMI_REASON_BYTES];
    memcpy(reason, job->reason, sizeof reason);
    bool demanded = job->requested || job->first;
    emi_deliver_locked(manager);
    if (status != EM_OK && demanded)
        emi_set_error("%s: %s", jit->name, reason);
    return status;
}

static em_job *compile_hand_over(em_manager *manager, em_job *job)
{
    if (job) {
        job->worker = NULL;
        job->taken = true;
        emi_taken_job_begins_locked(job);
    }
    pthread_cleanup_push(emi_job_unstarted_unwound, job);
    emi_unlock(manager);
    if (job)
        compile_start(job);
    pthread_cleanup_pop(false);
    return job;
}

static bool compile_may_take_locked(const emi_method *method, uint32_t tier, bool first)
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
    if (!compile_may_take_locked(method, tier, first))
        return compile_hand_over(manager, NULL);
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
    return compile_hand_over(manager, job);
}

em_job *em_job_take_next(em_jit *jit)
{
    EMI_CALL;
    if (!jit)
        return NULL;
    emi_lock(jit->manager);
    return compile_hand_over(jit->manager, emi_job_next_locked(jit->manager, jit, EM_FOREVER));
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
static bool compile_was_taken(const em_job *job)
{
    if (job && !job->taken)
        emi_set_error("the job of %s was not taken; it ends when its compile callback returns",
                      job->notice.method->name);
    return job && job->taken;
}

void em_job_finish(em_job *taken, void *code)
{
    EMI_CALL;
    if (!compile_was_taken(taken))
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
    if (!compile_was_taken(taken))
        return;
    em_manager *manager = taken->jit->manager;
    emi_lock(manager);
    emi_job_put_back_locked(taken);
    emi_deliver_locked(manager);
    emi_sweep_locked(manager);
    emi_unlock(manager);
}
