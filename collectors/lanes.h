/* Which thread has which lane. One assignment serves the whole process, since a thread has only one
 * register or GS base to hold its offset; nothing is set up until a thread first asks. */
#ifndef EMI_COLLECTORS_LANES_H
#define EMI_COLLECTORS_LANES_H

#include <em/probe.h>

/* Lane 0 is the shared one, and 1 to EM_LANE_COUNT belong to threads. */
enum { EMI_LANE_STRIDE = 256 * 1024 };

extern _Thread_local em_lane emi_lane_word __attribute__((tls_model("initial-exec")));

/* One more than the highest lane ever claimed: the lanes from here on are all zero. */
size_t emi_lanes_used(void);

/* Whether a thread may be writing `lane`. The epoch changes after any answer does. */
bool emi_lane_is_held(size_t lane);
uint64_t emi_lanes_epoch(void);

bool emi_lanes_overflowed(void);

/* In a forked child: frees the lanes of the threads that did not come along. */
void emi_lanes_after_fork(void);

#endif
