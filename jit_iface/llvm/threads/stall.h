/* Telling a first call that takes long from one that can never end, because its own thread
 * holds a lock that the compile needs. It is safe in a signal handler. */
#ifndef EMI_LLVM_THREADS_STALL_H
#define EMI_LLVM_THREADS_STALL_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

enum { EMI_STALL_CHECK_NS = 250000000 };

/* Starts zeroed. */
typedef struct emi_stall {
    uint64_t cpu_ns; /* of the threads that were stuck at the last check */
    unsigned checks; /* since that changed */
} emi_stall;

/* Call at each EMI_STALL_CHECK_NS of a wait for the two threads that compile first calls, which may
 * be the same. Gives NULL, or why the wait will never end. */
const char *emi_stall_check(emi_stall *stall, pthread_t server, pthread_t predictor);

#endif
