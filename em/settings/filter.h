/* Filters, which choose methods by name, module, size or ordinal. */
#ifndef EMI_EM_SETTINGS_FILTER_H
#define EMI_EM_SETTINGS_FILTER_H

#include "base/method.h"

em_status emi_filter_check(const char *filter);
bool emi_filter_accepts(const char *filter, const em_method *method, uint32_t ordinal);

#endif
