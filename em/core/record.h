/* The recording that `em-prof tune` replays: when each method ran, in which tier, and how much. */
#ifndef EMI_EM_CORE_RECORD_H
#define EMI_EM_CORE_RECORD_H

#include "em/core/method.h"

/* A method's totals in one tier, as they stood at a sweep. */
typedef struct emi_activity {
    uint64_t at_ns, tier;
    uint64_t ns, calls, loops;
} emi_activity;

/* Notes the totals of every method that has crossed or been timed, if that is due or `now` is set.
 * Returns the time until the next sweep, or EM_FOREVER if nothing is being recorded. */
uint64_t emi_record_sweep_locked(em_manager *manager, bool now);

/* The same for one method, which has its `tiering`. Without memory, the next note covers it. */
void emi_record_note_locked(emi_method *method, uint64_t at_ns);

/* What was added between that note and the one before it for the same tier. */
emi_activity emi_record_gain(const emi_tiering *tiering, size_t index);

#endif
