/* Which guards of a method have failed, and so where its next code may speculate. */
#ifndef EMI_EM_CORE_GUARD_H
#define EMI_EM_CORE_GUARD_H

#include "em/core/method.h"

/* Halves the count of each of the method's guards so many times, and adds one to that of `guard`.
 */
void emi_guard_blame_locked(emi_method *method, uint32_t guard, uint64_t halvings);

/* Counts the invalidations of earlier runs against a guard, unless it has some of its own. */
void emi_guard_restore_locked(emi_method *method, uint32_t guard, uint32_t count);

#endif
