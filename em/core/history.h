/* The record of a method's compiles, failures and invalidations. */
#ifndef EMI_EM_CORE_HISTORY_H
#define EMI_EM_CORE_HISTORY_H

#include "em/core/method.h"

void emi_history_add_locked(emi_method *method, em_history record, const char *reason);
size_t emi_history_copy_locked(const emi_method *method, em_history history[EM_MAX_HISTORY]);

#endif
