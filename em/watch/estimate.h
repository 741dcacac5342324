/* Estimates what ran in optimised code, from what bursts counted.
 *
 * A window's counts are multiplied by the passes of the polls for each of its bursts. That has no
 * bias, but one burst that happens on a very long call would swamp everything, as would a frame
 * that is waiting in the tier that counts. So a window is refused if it would stand for more events
 * than the method had time for, and the sum of the latest windows stands in for it. Another such
 * sum gives the shape of the calls that ran inlined. */
#ifndef EMI_EM_WATCH_ESTIMATE_H
#define EMI_EM_WATCH_ESTIMATE_H

#include "em/watch/watcher.h"

/* Takes account of a window that has just closed. `window.size` is 0 if there was none. */
void emi_estimate_window_locked(emi_watch *watch, emi_sample window);

/* Adds all that has run unseen to the estimates, without waiting for more bursts. */
void emi_estimate_settle_locked(emi_watch *watch);

#endif
