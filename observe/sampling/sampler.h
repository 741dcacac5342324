/* What the rest of the observer asks of the sampler. Each does nothing if nobody has sampled. */
#ifndef EMI_OBSERVE_SAMPLING_SAMPLER_H
#define EMI_OBSERVE_SAMPLING_SAMPLER_H

#include <em/sampling.h>

/* Resolves and delivers the samples that are waiting. Other threads may be delivering some too. */
void emi_sampler_drain(em_observer *observer);

/* Stops sampling if `owner` has the settings, or is NULL, and delivers what is left. */
void emi_sampler_stop(em_observer *observer, const em_profiler *owner);

/* In the child, which has neither the timers nor the thread. */
void emi_sampler_restart(em_observer *observer);

void emi_sampler_free(em_observer *observer);

#endif
