/* A window is what a method's profiles counted between two reviews. Each window goes on trial
 * against the profile that the code was compiled from, and is weighted up to stand for the passes
 * that ran in optimised code meanwhile. */
#ifndef EMI_EM_WATCH_WINDOW_H
#define EMI_EM_WATCH_WINDOW_H

#include "em/watch/watcher.h"

/* Closes the method's window if it has enough bursts or has been open for long, and says so. */
bool emi_window_review_locked(emi_watch *watch, uint64_t now_ns);

#endif
