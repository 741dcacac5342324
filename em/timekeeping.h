/* Time that the host or the observer's sampler reports. */
#ifndef EMI_EM_TIMEKEEPING_H
#define EMI_EM_TIMEKEEPING_H

#include "observe/hooks.h"

emi_sample_fn emi_on_sample;

#endif
