/* Time by method, tier and version. Threads say what they are running, and the scanner gives each
 * thread's gain in CPU time to whatever it finds there. */
#ifndef EMI_EM_WATCH_TIMING_H
#define EMI_EM_WATCH_TIMING_H

#include "em/watch/watcher.h"

/* Returns the time until the next sample is due. */
uint64_t emi_timing_sample_locked(emi_watcher *watcher, uint64_t now_ns);

#endif
