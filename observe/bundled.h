/* The profiler modules that come with libem. */
#ifndef EMI_OBSERVE_BUNDLED_H
#define EMI_OBSERVE_BUNDLED_H

#include <em/observer.h>

#define EMI_BUNDLED_MODULES(X)

#define EMI_BUNDLED_DECLARE(name) \
    em_status emi_##name##_load(em_observer *observer, const char *args);
EMI_BUNDLED_MODULES(EMI_BUNDLED_DECLARE)
#undef EMI_BUNDLED_DECLARE

#endif
