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
    em_observer *observer;
    pthread_t thread;
    uint64_t number;
    struct emi_visit *prev, *next;
} emi_visit;

/* Lets go of the lock, and takes it again when the enclosing block is left, by an exception too. It
 * is used inside an EMI_CALL. The other arguments are the visit's first three fields, by name. */
#define EMI_VISIT(observer, ...)                                                               \
    __attribute__((cleanup(emi_visit_end_and_lock))) emi_visit emi_this_visit = {__VA_ARGS__}; \
    emi_visit_begin_and_unlock(observer, &emi_this_visit)
void emi_visit_begin_and_unlock(em_observer *observer, emi_visit *visit);
void emi_visit_end_and_lock(emi_visit *visit);

/* Waits for the visits to `thing` that other threads have begun so far, and says whether there were
 * any. It lets go of the lock meanwhile. */
bool emi_visits_wait_locked(em_observer *observer, const void *thing);

#endif
