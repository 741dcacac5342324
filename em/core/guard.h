/* Which guards of a method have failed, and so where its next code may speculate. */
#ifndef EMI_EM_CORE_GUARD_H
#define EMI_EM_CORE_GUARD_H

#include "em/core/method.h"

/* Whether a guard that was `expected` to miss a share of its tries has missed clearly more. */
bool emi_guard_is_over_rate_locked(const em_manager *manager, double misses, double tries,
                                   double expected);

/* Adds misses whose tries nothing counts to `tally`, and returns whether it has too many. */
bool emi_guard_tally_locked(emi_version *version, emi_misses *tally, uint64_t misses,
                            double expected);

/* The same for those that the host reports. If there are too many, `version->guard` is the cause.
 */
bool emi_guard_report_locked(emi_version *version, uint32_t guard, uint64_t misses);

/* Halves the count of each of the method's guards so many times, and adds one to that of `guard`.
 */
void emi_guard_blame_locked(emi_method *method, uint32_t guard, uint64_t halvings);

/* Counts the invalidations of earlier runs against a guard, unless it has some of its own. */
void emi_guard_restore_locked(emi_method *method, uint32_t guard, uint32_t count);

#endif
