/* The sampler's signal handler, and the ring in which it leaves stacks. A signal belongs to the
 * whole process, so there is one capture at a time. */
#ifndef EMI_OBSERVE_SAMPLING_CAPTURE_H
#define EMI_OBSERVE_SAMPLING_CAPTURE_H

#include <em/sampling.h>

#include <signal.h>
#include <stdatomic.h>

typedef struct emi_capturer {
    em_observer *observer;             /* immutable */
    struct emi_capture_memory *memory; /* with the ring; set once, before any signal */
    _Atomic uint64_t head;             /* words reserved by handlers */
    _Atomic uint64_t tail;             /* words taken; written under observer->lock */
    _Atomic uint64_t recorded, dropped;
    int signal; /* 0 while no handler is installed */
    struct sigaction previous;
} emi_capturer;

typedef struct emi_stack {
    em_sample_event sample;
    em_frame frames[EM_MAX_FRAMES];
    const void *link; /* the caller, if the innermost function turns out to have no frame */
} emi_stack;

em_status emi_capture_start(emi_capturer *capture, int signal);

/* Returns once no handler is running. The timers are deleted already. */
void emi_capture_stop(emi_capturer *capture);

/* Takes the oldest stack that was reserved before `head` had the value `end`. */
bool emi_capture_take(emi_capturer *capture, uint64_t end, emi_stack *stack);

/* In a forked child: forgets the parent's stacks and its running handlers. */
void emi_capture_reset(emi_capturer *capture);

void emi_capture_free(emi_capturer *capture);

#endif
