/* Running a job, and what its compiler may ask of it. */
#include "base/error.h"
#include "em/core.h"

#include <stdio.h>

/* Time is measured in compiles of other jobs, so that a pause or a host that seldom polls makes
 * nothing stale. The method's gauge is still armed, and asks again if it comes back to life. */
static bool job_is_stale_locked(const em_manager *manager, const em_job *job)
{
    uint64_t stale_ns = emi_whole_setting_locked(manager, EMI_SET_QUEUE_STALE);
    uint64_t busy_ns =
        emi_busy_ns_locked(manager, manager->running ? emi_manager_age_ns(manager) : 0);
    return stale_ns && !job->requested && emi_sub_sat(busy_ns, job->active_busy_ns) >= stale_ns;
}

/* Begins the most pressing job. */
em_job *emi_job_next_locked(em_manager *manager, const em_jit *jit)
{
    em_job *job = NULL;
    while (!manager->stats.paused && (job = emi_queue_best(&manager->queue, jit)) &&
           job_is_stale_locked(manager, job)) {
        job->gauge->heat /= 2;
        emi_job_cancel_locked(job, "the method went quiet");
    }
    if (job)
        emi_job_begin_locked(job);
    return job;
}

static void job_start(em_job *job)
{
    emi_job_announce(job, true);
    if (job->sabotaged)
        em_job_fail(job, EM_FAILURE_PASSING, "stress");
}

static void job_run_unwound(void *argument)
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

static void *job_compile(em_job *job)
{
    EMI_WINDOW(EMI_OPEN_SIGNALS);
    return job->jit->desc.compile(job->jit->desc.context, job);
}

/* The job has been begun. */
em_status emi_job_run_locked(em_job *job, void *worker)
{
    em_manager *manager = job->jit->manager;
    const em_jit_desc *jit = &job->jit->desc;
    void *code;
    job->worker = worker;
    pthread_cleanup_push(job_run_unwound, job);
    emi_unlock(manager);
    job_start(job);
    code = job->sabotaged || job->cancelled ? NULL : job_compile(job);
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

static em_job *job_hand_over(em_manager *manager, em_job *job)
{
    if (job) {
        job->worker = NULL;
        job->taken = true;
    }
    pthread_cleanup_push(emi_job_unstarted_unwound, job);
    emi_unlock(manager);
    if (job)
        job_start(job);
    pthread_cleanup_pop(false);
    return job;
}

static bool job_may_take_locked(const emi_method *method, uint32_t tier, bool first)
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
    if (!job_may_take_locked(method, tier, first))
        return job_hand_over(manager, NULL);
    const emi_life *life = method->life;
    em_job *job = emi_job_find_locked(method, EM_SITE_NONE, tier, tier);
    bool backing_off = !first && life && (life->setbacks.failures || life->deopts);
    if (job && job->state != EMI_JOB_QUEUED)
        job = NULL;
    else if (!job && !backing_off)
        job = emi_job_create_locked(method, tier, NULL, first ? "the first call" : "a batch");
    if (job) {
        job->first = first;
        emi_job_begin_locked(job);
    }
    return job_hand_over(manager, job);
}

em_job *em_job_take_next(em_jit *jit)
{
    EMI_CALL;
    if (!jit)
        return NULL;
    emi_lock(jit->manager);
    return job_hand_over(jit->manager, emi_job_next_locked(jit->manager, jit));
}

/* A job that libem is running would otherwise end twice. */
static bool job_was_taken(const em_job *job)
{
    if (job && !job->taken)
        emi_set_error("the job of %s was not taken; it ends when its compile callback returns",
                      job->notice.method->name);
    return job && job->taken;
}

void em_job_finish(em_job *taken, void *code)
{
    EMI_CALL;
    if (!job_was_taken(taken))
        return;
    em_manager *manager = taken->jit->manager;
    emi_lock(manager);
    emi_job_complete_locked(taken, code);
    emi_deliver_locked(manager);
    emi_sweep_locked(manager);
    emi_unlock(manager);
}

void em_job_put_back(em_job *taken)
{
    EMI_CALL;
    if (!job_was_taken(taken))
        return;
    em_manager *manager = taken->jit->manager;
    emi_lock(manager);
    emi_job_put_back_locked(taken);
    emi_deliver_locked(manager);
    emi_sweep_locked(manager);
    emi_unlock(manager);
}

em_method *em_job_method(const em_job *job)
{
    return job ? &job->notice.method->base : NULL;
}

em_jit *em_job_jit(const em_job *job)
{
    return job ? job->jit : NULL;
}

uint32_t em_job_tier(const em_job *job)
{
    return job ? job->tier : 0;
}

uint32_t em_job_site(const em_job *job)
{
    return job ? job->site : 0;
}

uint32_t em_job_version(const em_job *job)
{
    return job ? job->version_id : 0;
}

void *em_job_worker(const em_job *job)
{
    return job ? job->worker : NULL;
}

bool em_job_is_cancelled(const em_job *job)
{
    return job && atomic_load_explicit(&job->cancelled, memory_order_relaxed);
}

const em_snapshot *em_job_snapshot(em_job *job)
{
    if (!job)
        return NULL;
    if (!job->snapshot && em_jit_snapshot(job->jit, em_job_method(job), &job->snapshot) != EM_OK) {
        em_job_fail(job, EM_FAILURE_PASSING, "no memory for its snapshot");
        job->status = EM_ERR_MEMORY;
    }
    return job->snapshot;
}

bool em_job_may_speculate(const em_job *job, uint32_t site)
{
    EMI_CALL;
    if (!job)
        return false;
    em_manager *manager = job->jit->manager;
    emi_lock(manager);
    const emi_life *life = job->notice.method->life;
    bool allowed = life->deopts < emi_whole_setting_locked(manager, EMI_SET_DEOPT_LIMIT);
    for (size_t i = 0; i < life->trap_count; i++)
        if (life->traps[i].guard == site &&
            life->traps[i].count >= emi_whole_setting_locked(manager, EMI_SET_DEOPT_SITE_LIMIT))
            allowed = false;
    emi_unlock(manager);
    return allowed;
}

void *em_job_fail(em_job *job, em_failure failure, const char *reason)
{
    static const struct {
        em_status status;
        const char *reason;
    } kinds[] = {
        [EM_FAILURE_PASSING] = {EM_ERR_COMPILE, "the compiler returned no code"},
        [EM_FAILURE_UNSUPPORTED] = {EM_ERR_UNSUPPORTED, "the compiler does not support it"},
        [EM_FAILURE_NO_SPACE] = {EM_ERR_LIMIT, "there is no space for its code"},
    };
    if (!job)
        return NULL;
    job->failure = (unsigned)failure <= EM_FAILURE_NO_SPACE ? failure : EM_FAILURE_PASSING;
    job->status = kinds[job->failure].status;
    em_text_escape(job->reason, sizeof job->reason, reason ? reason : kinds[job->failure].reason);
    return NULL;
}
