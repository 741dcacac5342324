/* Registers, finds and visits methods and modules. */
#ifndef EMI_EM_REGISTRY_H
#define EMI_EM_REGISTRY_H

#include "em/core/method.h"

emi_module *emi_module_new(em_manager *manager, const char *name, void *handle);
em_status emi_method_register(em_manager *manager, const em_method_desc *desc, bool by_tick,
                              em_method **out);

/* As em_method_each(). The unloaded are those not yet freed, so some have had `reclaiming`. */
em_status emi_method_each(em_manager *manager, bool with_unloaded,
                          bool (*visit)(void *context, em_method *method), void *context);

void emi_methods_review_locked(em_manager *manager); /* releases the lock */

#endif
