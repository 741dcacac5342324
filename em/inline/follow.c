/* Plans and jobs: what a compile may inline, the record of what it did, and contexts. */
#include "base/error.h"
#include "em/core/inlining.h"
#include "em/core/state.h"
#include "em/inline/plan.h"
#include "em/notice.h"
#include "em/registry.h"
#include "em/unload.h"

static bool follow_is_barred_locked(const em_job *job, const emi_method *callee)
{
    return callee->unloaded || (callee->tiering && callee->tiering->ceiling < job->tier);
}

static emi_method *follow_origin_locked(const emi_method *method)
{
    return method->tiering ? method->tiering->origin : NULL;
}

static bool follow_allows(const em_job *job, const em_method *public_callee)
{
    const emi_method *callee = emi_method_of(public_callee);
    EMI_LOCKED(&job->jit->manager->lock);
    return !follow_is_barred_locked(job, callee);
}

static uint64_t follow_context_room_locked(const em_manager *manager)
{
    return emi_sub_sat(emi_whole_setting_locked(manager, EMI_SET_CONTEXT_BUDGET),
                       manager->context_size);
}

/* A callee that changed after the job began may have been read before it changed. */
static em_status follow_link_locked(em_job *job, emi_method *callee, bool is_copy, double share)
{
    if (callee == job->notice.method || job->cancelled)
        return EM_OK;
    if (emi_manager_of(callee) != job->jit->manager)
        return emi_fail(EM_ERR_ARGUMENT, "%s has another manager", callee->name);
    if (follow_is_barred_locked(job, callee) ||
        (callee->tiering && callee->tiering->changed_at > job->changes_before)) {
        emi_invalidate_locked(job->notice.method, job->version_id, EM_SITE_NONE, "");
        return EM_OK;
    }
    emi_inlining *link = emi_tiering_locked(callee) ? emi_inlining_add_locked(job, callee) : NULL;
    if (!link) {
        em_job_fail(job, EM_FAILURE_PASSING, "no memory to record what it inlined");
        return job->status = EM_ERR_MEMORY;
    }
    link->is_copy |= is_copy;
    link->share += share;
    return EM_OK;
}

static em_status follow_link(em_job *job, em_method *callee, bool is_copy)
{
    EMI_CALL;
    if (!job || !callee)
        return emi_fail_null();
    emi_lock(job->jit->manager);
    em_status status = follow_link_locked(job, emi_method_of(callee), is_copy, 0);
    emi_unlock(job->jit->manager);
    return status;
}

em_status em_job_inline(em_job *job, em_method *callee)
{
    return follow_link(job, callee, true);
}

em_status em_job_depend(em_job *job, em_method *callee)
{
    return follow_link(job, callee, false);
}

/* A call of a context stands for one of its origin, so the code depends on that too. */
static em_status follow_node_locked(em_job *job, const em_plan_node *node)
{
    emi_method *method = emi_method_of(node->method);
    if (!method)
        return EM_OK;
    emi_method *origin = follow_origin_locked(method);
    em_status status = origin ? follow_link_locked(job, origin, node->body, 0) : EM_OK;
    if (status == EM_OK && (node->body || node->verdict == EM_VERDICT_SPLIT))
        status = follow_link_locked(job, method, node->body, node->scale);
    return status;
}

/* Calls that never ran are left out, and so is the end of a huge plan. */
static emi_packer follow_pack(const em_allocator *allocator, const em_plan_node *node)
{
    enum { MOST_BYTES = 16 << 10 };
    emi_packer out = {.allocator = allocator};
    while ((node = em_plan_next(node)) && emi_span_length(emi_packed(&out)) < MOST_BYTES) {
        if (node->verdict == EM_VERDICT_NEVER_RAN)
            continue;
        const uint64_t numbers[] = {
            node->depth,      node->call->key,
            node->call->line, node->count < 0x1p63 ? (uint64_t)node->count : INT64_MAX,
            node->code_size,  node->target.kind == EM_OPERAND_GUARDED,
            node->verdict};
        for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
            emi_pack_number(&out, numbers[i]);
        emi_pack_text(&out, em_method_name(node->method));
    }
    return out;
}

static em_status follow_plan(em_job *job, const em_plan_node *node)
{
    em_status status = EM_OK;
    emi_packer rows = follow_pack(&job->jit->manager->allocator, node);
    emi_lock(job->jit->manager);
    emi_packer *last = &job->notice.method->tiering->plan;
    if (!rows.failed && (job->site == EM_SITE_NONE || !last->bytes)) {
        emi_packer older = *last;
        *last = rows;
        rows = older;
    }
    for (; node && status == EM_OK; node = em_plan_next(node))
        status = follow_node_locked(job, node);
    emi_cool_absorbed_locked(job->notice.method, job->version_id);
    emi_unlock(job->jit->manager);
    emi_free(&job->jit->manager->allocator, rows.bytes);
    return status;
}

em_status em_job_plan(em_job *job, const em_plan_options *options, em_plan **out)
{
    EMI_CALL;
    if (!job)
        return em_plan_create(NULL, options, out);
    em_manager *manager = job->jit->manager;
    emi_lock(manager);
    emi_plan_limits limits = {&manager->allocator, follow_context_room_locked(manager),
                              follow_allows, follow_plan, job};
    emi_mutex_unlock(&manager->lock);
    return emi_plan_create(em_job_method(job), options, &limits, out);
}

/* ---- Contexts ---- */

static em_status follow_check_split_locked(const emi_method *origin, uint64_t size)
{
    em_manager *manager = emi_manager_of(origin);
    if (follow_origin_locked(origin))
        return emi_fail(EM_ERR_ARGUMENT, "%s is a context itself", origin->name);
    if (size > follow_context_room_locked(manager))
        return emi_fail(EM_ERR_LIMIT, "a context of %s would pass context.budget", origin->name);
    return EM_OK;
}

static em_status follow_register(em_method *origin, const em_method *caller, uint32_t key,
                                 void *handle, em_method **out)
{
    em_manager *manager = emi_manager_of(emi_method_of(origin));
    size_t name_bytes = strlen(origin->name) + strlen(caller->name) + sizeof "@:4294967295";
    char *name = emi_alloc(&manager->allocator, name_bytes, 1);
    if (!name)
        return EM_ERR_MEMORY;
    snprintf(name, name_bytes, "%s@%s:%u", origin->name, caller->name, key);
    em_method_desc desc = {sizeof desc,
                           handle,
                           name,
                           origin->module,
                           em_method_size(origin),
                           em_method_checksum(origin)};
    em_status status = emi_method_register(manager, &desc, false, out);
    emi_free(&manager->allocator, name);
    return status;
}

/* The lock was released, so another context may have taken the room. */
static em_status follow_adopt_locked(emi_method *context, emi_method *origin, uint64_t size)
{
    em_status status = context->unloaded || origin->unloaded
                           ? emi_fail(EM_ERR_STATE, "%s has been unloaded", origin->name)
                           : follow_check_split_locked(origin, size);
    if (status == EM_OK && (!emi_tiering_locked(origin) || !emi_tiering_locked(context)))
        status = EM_ERR_MEMORY;
    if (status == EM_OK)
        emi_context_link_locked(context, origin, size);
    else if (!context->unloaded)
        emi_method_unload_locked(context);
    return status;
}

em_status em_method_split(em_method *method, const em_method *caller, uint32_t key, void *handle,
                          em_method **out)
{
    EMI_CALL;
    if (out)
        *out = NULL;
    if (!method || !caller || !out)
        return emi_fail_null();
    emi_method *origin = emi_method_of(method);
    em_manager *manager = emi_manager_of(origin);
    uint64_t size = emi_max(em_method_size(method), 1);
    emi_lock(manager);
    em_status status = follow_check_split_locked(origin, size);
    emi_unlock(manager);
    EMI_TRY(status);
    status = follow_register(method, caller, key, handle, out);
    emi_lock(manager);
    if (status == EM_OK)
        status = follow_adopt_locked(emi_method_of(*out), origin, size);
    if (status != EM_OK)
        *out = NULL;
    emi_unlock(manager);
    return status;
}
