/* The VM describes its calls, and libem decides which targets to guard and inline at each. */
#include "plan.h"

#include <stdlib.h>

/* A call with the wrong number of arguments is left to vm_call(), which reports it. */
static em_method *method_of(void *context, const em_call *call, uint64_t target)
{
    (void)context;
    const function *f = (function *)as_object(target, FUNCTION);
    return f && f->parameters == call->argument_count ? f->method : NULL;
}

static bool describe(em_job *job, em_method *method, inlining *made)
{
    static const em_operand unknown[MAX_SLOTS];
    const function *f = function_for(method);
    description *d = calloc(1, sizeof *d + f->length * sizeof(em_call));
    if (!d)
        return false;
    d->method = method;
    d->next = made->descriptions;
    made->descriptions = d;
    if (em_jit_snapshot(em_job_jit(job), method, &d->profile) != EM_OK)
        return false;

    em_body body = {.size = sizeof body,
                    .code_size = f->length,
                    .entries = (double)em_snapshot_entries(d->profile),
                    .calls = d->calls};
    for (uint32_t pc = 0; pc < f->length; pc++) {
        if (f->code[pc].op != OP_CALL)
            continue;
        const em_value_counts *targets = em_snapshot_value(d->profile, pc);
        d->call_at[pc] = body.call_count;
        d->calls[body.call_count++] = (em_call){.key = pc,
                                                .count = targets ? (double)targets->total : 0,
                                                .targets = targets,
                                                .arguments = unknown,
                                                .argument_count = f->code[pc].b};
    }
    return em_plan_describe(made->plan, &body) == EM_OK;
}

const em_plan_node *plan_inlining(em_job *job, inlining *out)
{
    em_plan_options options = {
        .size = sizeof options, .most_depth = MAX_INLINE_DEPTH, .method_of = method_of};
    *out = (inlining){0};
    if (em_job_plan(job, &options, &out->plan) != EM_OK)
        return NULL;
    for (em_method *wanted; (wanted = em_plan_wanted(out->plan));)
        if (!describe(job, wanted, out))
            return NULL;
    return em_plan_root(out->plan);
}

const description *plan_description(const inlining *made, const em_method *method)
{
    const description *d = made->descriptions;
    while (d->method != method)
        d = d->next;
    return d;
}

void plan_free(inlining *made)
{
    em_plan_destroy(made->plan);
    for (description *next; made->descriptions; made->descriptions = next) {
        next = made->descriptions->next;
        em_snapshot_release(made->descriptions->profile);
        free(made->descriptions);
    }
}
