/* The names that dumps and saved profiles give to values: the host's, or else those of methods. */
#ifndef EMI_EM_CORE_VALUE_NAMES_H
#define EMI_EM_CORE_VALUE_NAMES_H

#include "em/core/manager.h"

/* As the host's `name_value` and `resolve_value`. No lock is held. */
bool emi_value_name(em_manager *manager, em_value_kind kind, uint64_t value, char *name,
                    size_t capacity);
bool emi_value_resolve(em_manager *manager, em_value_kind kind, const char *name, uint64_t *value);

#endif
