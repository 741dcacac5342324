/* Says why a method is in its tier. */
#ifndef EMI_EM_EXPLAIN_H
#define EMI_EM_EXPLAIN_H

#include "em/core/manager.h"

/* What a saved profile keeps of a method's run. `end` is its state before any stop or unloading. It
 * has no queue place, and its text is empty unless something blocks promotion. */
typedef struct emi_outcome {
    em_explanation end;
    uint32_t wanted_tier; /* the highest ever queued for the whole method, or 0 */
    size_t history_count;
    em_history history[EM_MAX_HISTORY];
} emi_outcome;

void emi_method_outcome(const em_method *method, emi_outcome *outcome);

/* Whether there is any sign that the method was called. */
static inline bool emi_outcome_ran(const emi_outcome *outcome)
{
    for (size_t i = 0; i < outcome->history_count; i++)
        if (outcome->history[i].entries || outcome->history[i].backedges)
            return true;
    return outcome->end.entries || outcome->end.backedges || outcome->end.deopts;
}

static inline bool emi_outcome_guard_failed(const emi_outcome *outcome)
{
    for (size_t i = 0; i < outcome->history_count; i++)
        if (outcome->history[i].kind == EM_HISTORY_INVALIDATED &&
            outcome->history[i].site != EM_SITE_NONE)
            return true;
    return false;
}

#endif
