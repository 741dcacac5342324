/* Decides what to do about watched code that has gone out of date. */
#ifndef EMI_EM_WATCH_RECOMPILE_H
#define EMI_EM_WATCH_RECOMPILE_H

#include "em/watch/watcher.h"

/* Judges the rates of the code's guards, whose `tries` are up to date. It may invalidate the code.
 */
void emi_recompile_judge_guards_locked(emi_watched_code *code, uint64_t now_ns);

/* For valid code that has just run for `ran_ns`: asks for a replacement if that pays. */
void emi_recompile_review_locked(emi_watched_code *code, double ran_ns, uint64_t now_ns);

/* Queues a compile of the code's tier, for a site or the entry. False if there is to be none. */
bool emi_recompile_request_locked(const emi_watched_code *code, uint32_t site, const char *cause);

#endif
