/* What the observer offers to its optional parts. */
#ifndef EMI_OBSERVE_OBSERVER_H
#define EMI_OBSERVE_OBSERVER_H

#include "observe/state.h"
#include "observe/visits.h"

/* Raises to those of `audience` that still listen. */
void emi_observer_raise_to(em_observer *observer, uint32_t audience, const em_event *event);

void emi_observer_fail(em_observer *observer, em_status status, const char *reason);

/* Ids of modules and code. Taken under lock, they tell what came before a subscription. */
uint64_t emi_observer_next_id(void);

/* As em_coverage_read(), for the report: it gives each method only once. */
void emi_coverage_collect(em_observer *observer, em_method *method, em_coverage_fn *visit,
                          void *state);

#endif
