/* From a crossing, a tick or a sample to a job: adds to a gauge's heat, asks the policy, and arms
 * the counter for the next question.
 *
 * A gauge stays armed while its job waits, at a quarter more heat each time. That keeps the queue
 * in order of heat, and shows which jobs have gone stale, without anyone polling their counters. */
#ifndef EMI_EM_HEAT_H
#define EMI_EM_HEAT_H

#include "em/core/gauge.h"

emi_hot_callback emi_on_crossing;

/* `crossing` is NULL for ticks and samples. With `sync`, it compiles, and so releases the lock. */
void emi_heat_gain_locked(emi_method *method, emi_gauge *gauge, double gain,
                          const emi_crossing *crossing, bool sync);

/* Reports the profile's crossing, if it is due, for code that may never report it again. */
void emi_profile_report(const em_profile *profile);

#endif
