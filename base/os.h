/* Clocks, pages and threads. */
#ifndef EMI_BASE_OS_H
#define EMI_BASE_OS_H

#include <em/base.h>

#include <pthread.h>

uint64_t emi_now_ns(void);        /* CLOCK_MONOTONIC */
uint64_t emi_thread_cpu_ns(void); /* CPU time of the calling thread */

/* Zeroed pages, resident only once written and never huge; NULL on failure. Both functions are safe
 * in a signal handler, and keep errno. */
void *emi_pages_map(size_t bytes);
void emi_pages_unmap(void *pages, size_t bytes);

/* Starts a named thread that takes none of the host's signals. Faults stay open: the host's
 * compiler may run here, and a blocked fault would end the process without reaching the host's
 * handler. */
em_status emi_thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                           void *argument);

/* Sleeps while `*word` is `seen`, and may return early. Returns false at the deadline, which is on
 * the clock of emi_now_ns() or is UINT64_MAX. It is a cancellation point. Both functions are safe
 * in a signal handler, and keep errno. */
bool emi_futex_wait(_Atomic uint32_t *word, uint32_t seen, uint64_t deadline_ns);
void emi_futex_wake(_Atomic uint32_t *word, int threads);

#endif
