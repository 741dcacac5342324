/* The slow paths of polls and guard probes, and how often polls ask for a burst. */
#ifndef EMI_EM_WATCH_BURSTS_H
#define EMI_EM_WATCH_BURSTS_H

#include "em/watch/watcher.h"

void *emi_poll_trip(emi_bare *bare, em_lane lane);

bool emi_bursts_are_on_locked(const em_manager *manager);

/* The bursts a second that the budget allows a method whose polls are passed at `pass_rate`. */
double emi_burst_rate_locked(const emi_watch *watch, double pass_rate);

/* Sets the gap between the method's bursts. A `pass_rate` of zero leaves it for the next review. */
void emi_bursts_pace_locked(emi_watch *watch, double pass_rate);

#endif
