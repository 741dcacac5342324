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

/* As em_coverage_read(), and says whether it met any counters. A report asks to `collect`, and is
 * then given each method only once. */
bool emi_coverage_visit(em_observer *observer, em_method *method, bool collect,
                        em_coverage_fn *visit, void *state);

#endif
