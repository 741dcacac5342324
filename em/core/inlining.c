#include "em/core/inlining.h"

emi_inlining *emi_inlining_add_locked(const em_job *job, emi_method *callee)
{
    emi_method *caller = job->notice.method;
    emi_inlining *link = callee->tiering->inliners;
    if (link && link->caller == caller && link->version == job->version_id)
        return link;
    link = emi_new(&job->jit->manager->allocator, emi_inlining, 1);
    if (!link)
        return NULL;
    *link = (emi_inlining){
        .caller = caller, .callee = callee, .version = job->version_id, .tier = job->tier};
    DL_PREPEND(callee->tiering->inliners, link);
    LL_PREPEND2(caller->tiering->inlinees, link, sibling);
    callee->tiering->permanent = caller->tiering->permanent = true;
    return link;
}

void emi_inlinings_drop_locked(emi_method *caller, uint32_t version)
{
    for (emi_inlining **at = &caller->tiering->inlinees, *link; (link = *at);) {
        if (version != EM_VERSION_ALL && link->version != version) {
            at = &link->sibling;
            continue;
        }
        *at = link->sibling;
        DL_DELETE(link->callee->tiering->inliners, link);
        emi_free(&emi_manager_of(caller)->allocator, link);
    }
}

void emi_context_link_locked(emi_method *context, emi_method *origin, uint64_t size)
{
    emi_manager_of(context)->context_size += size;
    context->tiering->context_size = size;
    context->tiering->origin = origin;
    LL_PREPEND2(origin->tiering->contexts, context, tiering->next_context);
    origin->tiering->permanent = context->tiering->permanent = true;
}

void emi_context_unlink_locked(emi_method *context)
{
    emi_tiering *tiering = context->tiering;
    LL_DELETE2(tiering->origin->tiering->contexts, context, tiering->next_context);
    emi_manager_of(context)->context_size -= tiering->context_size;
    tiering->origin = NULL;
}
