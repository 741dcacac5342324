/* em-run takes the place of a few of libc's functions, for the program and for its libraries. These
 * are the functions that they stand in front of. */
#ifndef EM_RUN_LIBC_H
#define EM_RUN_LIBC_H

#include <aio.h>
#include <mqueue.h>
#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

/* For a function that the sanitizers call as they start. With no_sanitize alone, clang still traces
 * its entry. */
#if __has_attribute(disable_sanitizer_instrumentation)
#define UNSANITIZED                                   \
    __attribute__((disable_sanitizer_instrumentation, \
                   no_sanitize("address", "thread", "undefined")))
#else
#define UNSANITIZED __attribute__((no_sanitize("address", "thread", "undefined")))
#endif

// clang-format off
#define LIBC_FUNCTIONS(X) \
    X(_exit) X(aio_fsync) X(aio_fsync64) X(aio_read) X(aio_read64) X(aio_write) X(aio_write64) \
    X(execve) X(execveat) X(execvpe) X(fexecve) X(getaddrinfo_a) X(lio_listio) X(lio_listio64) \
    X(mq_notify) X(pthread_create) X(sigaction) X(signal) X(timer_create)
// clang-format on

typedef struct libc_functions {
#define MEMBER(name) __typeof__(name) *name; // NOLINT(bugprone-macro-parentheses)
    LIBC_FUNCTIONS(MEMBER)
#undef MEMBER
} libc_functions;

/* Safe in a signal handler after the first call, which comes before there are any threads. */
const libc_functions *libc(void);

#endif
