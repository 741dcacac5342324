/* Changes a manager's settings and collectors, and brings its methods into line with them. */
#ifndef EMI_EM_CONFIGURE_H
#define EMI_EM_CONFIGURE_H

#include "em/core/manager.h"

/* Applies the settings, or a thaw, to every collector and method. Call it without the lock. */
void emi_settings_spread(em_manager *manager);

#endif
