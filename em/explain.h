/* Says why a method is in its tier. */
#ifndef EMI_EM_EXPLAIN_H
#define EMI_EM_EXPLAIN_H

#include "em/core/manager.h"

/* What a saved profile keeps of a method's run. `end` is its state before any stop or unloading. It
 * has no queue place, and its text is empty unless something blocks promotion. */
typedef struct emi_outcome {
    em_explanation end;
    uint32_t wanted_tier; /* the highest ever queued for the whole method, or 0 */
    bool ran;             /* there is some sign that it was called */
    bool guard_failed;    /* and was blamed for that */
    bool drifted;         /* its behaviour changed from what its code was compiled for */
    bool only_sampled;    /* it was compiled before it was hot, and its counts come from bursts */
    size_t history_count;
    em_history history[EM_MAX_HISTORY];
} emi_outcome;

void emi_method_outcome(const em_method *method, emi_outcome *outcome);

#endif
