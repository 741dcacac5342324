/* Frees code, methods and modules, once the host has said that no thread can be using them. */
#ifndef EMI_EM_RECLAIM_H
#define EMI_EM_RECLAIM_H

#include "em/core/retired.h"

void emi_sweep_locked(em_manager *manager); /* frees what is safe to free; releases the lock */
void emi_methods_discard_code(em_manager *manager);
void emi_methods_free(em_manager *manager);

#endif
