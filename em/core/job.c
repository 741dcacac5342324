/* What a compiler may ask of its job. */
#include "em/core/job.h"

em_job *emi_job_find_locked(const emi_method *method, uint32_t site, uint32_t low, uint32_t high)
{
    for (em_job *job = method->tiering ? method->tiering->jobs : NULL; job; job = job->sibling)
        if (job->site == site && job->tier >= low && job->tier <= high && !job->cancelled)
            return job;
    return NULL;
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
