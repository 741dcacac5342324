/* Statistical sampling. Enabling it asks for one thread and one signal; the handler only copies
 * addresses, and subscribers of EM_EVENT_SAMPLE hear of them later, on an ordinary stack. */
#ifndef EM_SAMPLING_H
#define EM_SAMPLING_H

#include <em/observer.h>

#ifdef __cplusplus
extern "C" {
#endif

#define EM_MAX_SAMPLE_HZ 10000
#define EM_MAX_FRAMES 128

typedef enum em_sample_clock {
    EM_SAMPLE_OFF,
    EM_SAMPLE_CPU, /* each thread's own CPU time */
    EM_SAMPLE_WALL /* every thread, running or not; blocking calls may end with EINTR */
} em_sample_clock;

typedef struct em_sampling {
    size_t size;
    em_sample_clock clock;
    uint32_t hz;
    uint32_t heat; /* each period spent in a method heats it by this much, towards its next tier */
    int signal;    /* 0 for SIGPROF; read only when sampling is first enabled */
} em_sampling;

/* Every signal that is handled counts in exactly one of these. */
typedef struct em_sampling_stats {
    size_t size;
    uint64_t recorded; /* delivered, or about to be */
    uint64_t dropped;  /* found the buffer full, or 256 other handlers at work */
} em_sampling_stats;

/* Enables sampling or changes it. The first profiler to call this owns the settings until it is
 * detached, and one observer in a process can sample at a time.
 * Owner:   `settings` is copied.
 * Threads: any, but not a signal handler.
 * Errors:  EM_ERR_BUSY if another has the settings or the signal; EM_ERR_ARGUMENT, EM_ERR_STATE,
 *          EM_ERR_MEMORY, EM_ERR_SYSTEM. */
EM_API em_status em_sampling_set(em_profiler *profiler, const em_sampling *settings);

/* Fills `out`, if it is not NULL, and says whether this profiler may change the settings.
 * Owner:   the caller.
 * Threads: any, but not a signal handler.
 * Errors:  false. */
EM_API bool em_sampling_get(em_profiler *profiler, em_sampling *out);

/* Delivers the samples that are waiting, on this thread, and fills `out` if it is not NULL.
 * Owner:   the caller.
 * Threads: any, but not a signal handler. Outside a callback, it also waits for the samples that
 *          other threads are delivering.
 * Errors:  EM_ERR_ARGUMENT. */
EM_API em_status em_sampling_flush(em_observer *observer, em_sampling_stats *out);

/* Says whether sampling is enabled, so that a JIT knows to keep frame pointers.
 * Owner:   unchanged.
 * Threads: any.
 * Errors:  none. */
EM_API bool em_sampling_enabled(em_observer *observer);

/* Runs in the signal handler, on the sampled thread. Fills `frames`, innermost first, each with an
 * `address` or with a `method` and `tier`, and returns how many; 0 falls back on frame pointers. */
typedef size_t em_walk_fn(void *context, const void *ucontext, em_frame *frames, size_t capacity);

/* Sets the host's stack walker, which is how interpreted methods come to be in samples.
 * Owner:   the host; `context` must last as long as the observer.
 * Threads: any, but not a signal handler.
 * Errors:  EM_ERR_ARGUMENT; EM_ERR_EXISTS if there is a walker. */
EM_API em_status em_sampling_set_walker(em_observer *observer, em_walk_fn *walk, void *context);

#ifdef __cplusplus
}
#endif

#endif
