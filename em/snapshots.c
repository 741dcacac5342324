/* What compilers and garbage collectors read of a manager's profiles. */
#include "base/error.h"
#include "collectors/windows.h"
#include "em/core/job.h"

em_status em_jit_snapshot(const em_jit *jit, const em_method *method, em_snapshot **out)
{
    EMI_CALL;
    if (out)
        *out = NULL;
    if (!jit || !method || !out)
        return emi_fail_null();
    if (emi_manager_of(emi_method_of(method)) != jit->manager)
        return emi_fail(EM_ERR_ARGUMENT, "the JIT and the method have different managers");
    em_collector *const *uses = jit->desc.uses;
    return emi_snapshot_take_recent(method, uses[0] || uses[1] || uses[2] ? uses : NULL,
                                    EM_JIT_COLLECTORS, true, out);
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

em_status em_manager_visit_values(em_manager *manager,
                                  bool (*visit)(void *context, em_value_kind kind, uint64_t *value),
                                  void *context)
{
    EMI_CALL;
    if (!manager || !visit)
        return emi_fail_null();
    emi_store_visit_values(manager->store, visit, context);
    return EM_OK;
}
