/* Clocks and threads. */
#ifndef EMI_BASE_OS_H
#define EMI_BASE_OS_H

#include "base/pages.h"

#include <pthread.h>
#include <signal.h>

uint64_t emi_now_ns(void);                /* CLOCK_MONOTONIC */
uint64_t emi_thread_cpu_ns(void);         /* CPU time of the calling thread */
uint64_t emi_cpu_ns_of(pthread_t thread); /* 0 if it has ended */
uint64_t emi_process_cpu_ns(void);

/* A thread's CPU clock, or 0 if there is none. Unlike the thread, it may be used after that ends.
 */
int emi_cpu_clock_of(pthread_t thread);
uint64_t emi_cpu_clock_ns(int clock);

/* Sleeps until the process has used a little more CPU time. Nothing else can wake it. */
void emi_await_cpu_use(void);

/* Starts a named thread that takes none of the host's signals or floating-point modes. Faults stay
 * open: the host's compiler may run here, and a blocked fault would end the process without
 * reaching the host's handler. */
em_status emi_thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                           void *argument);

/* The kernel's number for the calling thread, and whether such a thread has ended. Both are safe in
 * a signal handler. */
int emi_thread_id(void);
bool emi_thread_has_ended(int id);

/* Makes every thread of the process execute a memory barrier. */
em_status emi_fence_all_threads(void);

em_status emi_set_gs_base(uintptr_t base); /* of the calling thread */

/* Sleeps while `*word` is `seen`, and may return early. Returns false at the deadline, which is on
 * the clock of emi_now_ns() or is UINT64_MAX. It is a cancellation point. Both functions are safe
 * in a signal handler, and keep errno. */
bool emi_futex_wait(_Atomic uint32_t *word, uint32_t seen, uint64_t deadline_ns);
void emi_futex_wake(_Atomic uint32_t *word, int threads);

/* Holds a lock that a signal handler may take, until the end of the enclosing block. Signals and
 * cancellation wait meanwhile, and errno is kept. The word starts as zero and holds its owner's
 * process id, so a forked child takes it over from a thread that did not come along. */
#define EMI_SIGNAL_SAFE_LOCK(word) \
    __attribute__((cleanup(emi_hold_end), unused)) emi_hold emi_this_hold = emi_hold_begin(word)

typedef struct emi_hold {
    _Atomic uint32_t *word;
    sigset_t blocked; /* before, as are the next two */
    int cancel_state, error;
} emi_hold;

emi_hold emi_hold_begin(_Atomic uint32_t *word);
void emi_hold_end(const emi_hold *hold);

#endif
