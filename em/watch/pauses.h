/* Switching off the entry poll of a busy method, for most of the time that it stays steady. */
#ifndef EMI_EM_WATCH_PAUSES_H
#define EMI_EM_WATCH_PAUSES_H

#include "em/watch/watcher.h"

/* Whether the method's poll has been off since the last review, so that there is nothing to see. */
bool emi_is_paused_locked(const emi_watch *watch);

/* Sets the switch for the time until the next review. */
void emi_pauses_plan_locked(emi_watch *watch, uint64_t now_ns);

/* Given the calls that the entry poll has counted since it was last read, gives all that there
 * were. */
uint64_t emi_pauses_add_unseen_locked(emi_watched_code *code, uint64_t calls);

#endif
