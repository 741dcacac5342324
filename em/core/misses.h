/* Judges whether a guard misses too often. */
#ifndef EMI_EM_CORE_MISSES_H
#define EMI_EM_CORE_MISSES_H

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

#endif
