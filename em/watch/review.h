/* The periodic look at the methods whose probes have run. */
#ifndef EMI_EM_WATCH_REVIEW_H
#define EMI_EM_WATCH_REVIEW_H

#include "em/watch/watcher.h"

void emi_review_locked(emi_watcher *watcher, uint64_t now_ns); /* may release the lock */

/* These bring the whole-run estimates up to date, for a reader. */
void emi_review_settle_locked(emi_watch *watch);
void emi_review_settle_all_locked(em_manager *manager);

#endif
