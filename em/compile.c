#include "em/compile.h"
#include "base/error.h"
#include "base/os.h"
#include "em/core/queue.h"
#include "em/core/state.h"
#include "em/notice.h"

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

void emi_job_start(em_job *job)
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
    emi_job_start(job);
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
