/* Waiting for another thread. Unlike pthread_cond_t, this has no inner state that a signal handler
 * could find half changed, and it holds no lock at the moments when a signal or a cancellation can
 * arrive. */
#ifndef EMI_BASE_WAIT_H
#define EMI_BASE_WAIT_H

#include "base/call.h"
#include "base/lock.h"

#include <stdatomic.h>

/* Valid when zeroed, and also in a forked child. It needs no destroying. */
typedef struct emi_cond {
    _Atomic uint32_t changes, sleepers;
} emi_cond;

/* Both are safe in a signal handler, with or without the mutex, and keep errno. */
void emi_cond_signal(emi_cond *cond);
void emi_cond_broadcast(emi_cond *cond);

/* Lets go of the mutex meanwhile, and opens a window. Returns false at the deadline, which is on
 * the clock of emi_now_ns() or is UINT64_MAX, and may return early. A thread that is cancelled here
 * unwinds WITHOUT the mutex. */
bool emi_cond_wait(emi_cond *cond, emi_mutex *mutex, uint64_t deadline_ns, emi_opening opening);

#endif
