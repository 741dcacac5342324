/* The record of which versions of code hold copies of which methods, and of contexts. */
#ifndef EMI_EM_CORE_INLINING_H
#define EMI_EM_CORE_INLINING_H

#include "em/core/job.h"

/* It lasts while the caller's version is being compiled or is valid. Both have their `tiering`. */
typedef struct emi_inlining {
    emi_method *caller, *callee;
    uint32_t version, tier;           /* the caller's */
    double share;                     /* of the callee's entries, that this version takes over */
    bool is_copy;                     /* otherwise the code calls it, and relies on what it does */
    struct emi_inlining *prev, *next; /* among the callee's, newest first */
    struct emi_inlining *sibling;     /* among the caller's */
} emi_inlining;

/* Whether installed code runs a copy of the callee. */
static inline bool emi_inlining_runs_copy(const emi_inlining *link)
{
    return link->is_copy && emi_version_named(link->caller->tiering, link->version);
}

/* Records that the job depends on `callee`, which has its `tiering`. NULL without memory. */
emi_inlining *emi_inlining_add_locked(const em_job *job, emi_method *callee);

/* Forgets what one version of `caller` inlined, or with EM_VERSION_ALL what each did. */
void emi_inlinings_drop_locked(emi_method *caller, uint32_t version);

/* Makes `context` one of those that were split from `origin`. Both have their `tiering`. */
void emi_context_link_locked(emi_method *context, emi_method *origin, uint64_t size);
void emi_context_unlink_locked(emi_method *context);

#endif
