#ifndef EMI_OBSERVE_COVERAGE_H
#define EMI_OBSERVE_COVERAGE_H

#include <em/observer.h>

/* As em_coverage_read(), for the report: it gives each method only once. */
void emi_coverage_collect(em_observer *observer, em_method *method, em_coverage_fn *visit,
                          void *state);

#endif
