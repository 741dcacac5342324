/* Keeps a method, a module or a range in being while a callback that did not come from its owner
 * looks at it, with no lock held. The caller finds the thing and begins a visit under
 * observer->lock. An unload first puts the thing out of reach, and then waits for the visits to
 * that one thing alone. */
#ifndef EMI_OBSERVE_VISITS_H
#define EMI_OBSERVE_VISITS_H

#include <em/events.h>

#include <pthread.h>

/* On the visitor's stack. */
typedef struct emi_visit {
    const void *subject;
    const em_method *method;       /* or NULL */
    const em_sample_event *sample; /* or NULL; the methods of its frames are kept too */
    pthread_t thread;
    uint64_t number;
    struct emi_visit *prev, *next;
} emi_visit;

/* The lock is released by the first, and held again after the second. */
void emi_visit_begin_and_unlock(em_observer *observer, emi_visit *visit);
void emi_visit_end_and_lock(em_observer *observer, emi_visit *visit);

/* Waits for the visits to `thing` that other threads have begun so far, and says whether there were
 * any. It lets go of the lock meanwhile. */
bool emi_visits_wait_locked(em_observer *observer, const void *thing);

#endif
