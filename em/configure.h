/* Changes a manager's settings, and brings its collectors and methods into line with them. */
#ifndef EMI_EM_CONFIGURE_H
#define EMI_EM_CONFIGURE_H

#include "em/core/manager.h"

/* A collector's thresholds, given those that the host has set for it. */
emi_thresholds emi_thresholds_now_locked(const em_manager *manager, emi_thresholds own);

/* Cuts `text` up, and frees it. `path` is NULL, or the file to name in an error. */
em_status emi_settings_apply(em_manager *manager, char *text, const char *path);

/* Applies the settings, or a thaw, to every collector and method. Call it without the lock. */
void emi_settings_spread(em_manager *manager);

#endif
