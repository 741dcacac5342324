/* Unloads methods and modules, which reclaim.c then frees. */
#ifndef EMI_EM_UNLOAD_H
#define EMI_EM_UNLOAD_H

#include "em/core/method.h"

void emi_method_unload_locked(emi_method *method);

#endif
