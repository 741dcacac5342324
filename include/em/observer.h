/* The observer, the profilers that subscribe to it, and the questions that a JIT asks them. */
#ifndef EM_OBSERVER_H
#define EM_OBSERVER_H

#include <em/events.h>

#ifdef __cplusplus
extern "C" {
#endif

#define EM_MAX_PROFILERS 32

typedef struct em_profiler em_profiler;

/* ---- The observer. A manager has one, and makes the calls of this section itself. ---- */

/* Creates an observer for use without a manager.
 * Owner:   the caller. `allocator` is copied; NULL chooses malloc.
 * Threads: any.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_MEMORY; `*out` is then NULL. */
EM_API em_status em_observer_create(const em_allocator *allocator, em_observer **out);

/* Stops sampling and raises EM_EVENT_SHUTDOWN, at which modules write their files. A later call
 * waits until they have, and returns the status again.
 * Owner:   nothing is freed, so other threads may go on raising events.
 * Threads: any. In a callback, as when a signal handler calls exit(), sampling goes on.
 * Errors:  the first failure that any profiler has reported, such as a full disk; EM_ERR_BUSY if
 *          a signal handler has interrupted libem while it held a lock. */
EM_API em_status em_observer_shutdown(em_observer *observer);

/* Shuts down if need be, releases every profiler and frees the observer. NULL is allowed.
 * Owner:   ends the caller's.
 * Threads: no other thread may be using it.
 * Errors:  none; where a shutdown would give EM_ERR_BUSY, it does nothing. */
EM_API void em_observer_destroy(em_observer *observer);

/* Call with EM_FORK_PREPARE before fork(), and with the parent's or the child's phase after it. The
 * child then writes files of its own, which hold nothing that its parent counted.
 * Owner:   unchanged.
 * Threads: the one that forks, outside any callback.
 * Errors:  none; a profiler that cannot carry on raises EM_EVENT_ERROR. */
EM_API void em_observer_fork(em_observer *observer, em_fork_phase phase);

/* ---- Profilers ---- */

/* Loads the profiler module that "name" or "name:args" describes, unless it is loaded already. The
 * name is a bundled module's, one given to em_observer_link(), the NAME of a libem-module-NAME.so
 * on the library path, or a path with a slash in it.
 * Owner:   `observer`.
 * Threads: any, but not a callback.
 * Errors:  EM_ERR_NOT_FOUND; EM_ERR_MISMATCH if it was built for another version; the module's. */
EM_API em_status em_observer_load(em_observer *observer, const char *description);

enum { EM_CALLS_ENTER = 1, EM_CALLS_LEAVE = 2 };

typedef struct em_profiler_desc {
    size_t size;
    void *state;                  /* the first argument of every callback */
    void (*release)(void *state); /* optional; after the last callback */
    bool allocations;             /* opts in to EM_EVENT_ALLOCATION */
} em_profiler_desc;

/* Adds a profiler, with no callbacks yet.
 * Owner:   `observer`, until the profiler is detached. `release` is not called on failure.
 * Threads: any.
 * Errors:  EM_ERR_ARGUMENT; EM_ERR_LIMIT; EM_ERR_STATE after shutdown, or if it wants allocations
 *          and a JIT has already been told that nobody does. */
EM_API em_status em_profiler_attach(em_observer *observer, const em_profiler_desc *desc,
                                    em_profiler **out);

/* Removes a profiler, waits until none of its callbacks is running, and calls its `release`.
 * Owner:   the handle is dead afterwards.
 * Threads: any, but not a callback.
 * Errors:  EM_ERR_ARGUMENT; EM_ERR_STATE in a callback; EM_ERR_SYSTEM without membarrier(2). */
EM_API em_status em_profiler_detach(em_profiler *profiler);

/* Sets the callback for one kind; NULL clears it, though another thread may still be inside it. A
 * new subscriber to MODULE_LOAD or CODE_LOAD first hears of what is already loaded, so that it
 * hears of each once.
 * Owner:   unchanged.
 * Threads: any; signal handlers too, except for those two kinds.
 * Errors:  EM_ERR_ARGUMENT; EM_ERR_STATE for ALLOCATION if the profiler did not opt in. */
EM_API em_status em_profiler_subscribe(em_profiler *profiler, em_event_kind kind,
                                       em_event_fn *callback);

/* Calls `visit` with a MODULE_LOAD for each live module, then a CODE_LOAD for each live range.
 * Owner:   unchanged. Another thread that unloads what `visit` was given waits until it returns.
 * Threads: any, but not a signal handler.
 * Errors:  EM_ERR_ARGUMENT. */
EM_API em_status em_observer_enumerate(em_observer *observer, em_event_fn *visit, void *state);

/* Reports that a profiler cannot do its work: raises EM_EVENT_ERROR, and keeps the first such
 * failure for em_observer_shutdown().
 * Owner:   `reason` is copied.
 * Threads: any, but not a signal handler.
 * Errors:  none. */
EM_API void em_profiler_fail(em_profiler *profiler, em_status status, const char *reason);

/* ---- Filters: what a JIT asks before it instruments ---- */

typedef unsigned em_call_filter_fn(void *state, em_method *method); /* gives EM_CALLS_* */
typedef bool em_coverage_filter_fn(void *state, em_method *method);

/* Set a filter, or clear it with NULL. It affects only methods compiled afterwards.
 * Owner:   unchanged.
 * Threads: any, signal handlers included.
 * Errors:  EM_ERR_ARGUMENT. */
EM_API em_status em_profiler_filter_calls(em_profiler *profiler, em_call_filter_fn *filter);
EM_API em_status em_profiler_filter_coverage(em_profiler *profiler, em_coverage_filter_fn *filter);

/* Asks every profiler which of em_method_enter() and em_method_leave() the method should call.
 * Owner:   unchanged.
 * Threads: any.
 * Errors:  none; gives the union of their EM_CALLS_* answers. */
EM_API unsigned em_calls_wanted(em_observer *observer, em_method *method);

/* Says whether any profiler wants coverage of the method. Every filter is asked once, and the
 * answer is kept.
 * Owner:   unchanged.
 * Threads: any, but not a signal handler.
 * Errors:  false, with EM_EVENT_ERROR, if there is no memory. */
EM_API bool em_coverage_wanted(em_observer *observer, em_method *method);

/* Says whether allocation paths should raise EM_EVENT_ALLOCATION. An answer of no is final.
 * Owner:   unchanged.
 * Threads: any.
 * Errors:  none. */
EM_API bool em_allocations_wanted(em_observer *observer);

/* ---- Coverage ---- */

typedef struct em_coverage_point {
    em_line place;    /* `offset` is in the host's bytecode */
    uint32_t counter; /* an index; the points of one block can share it */
} em_coverage_point;

/* Gives the method's coverage counters, one more than the highest index in `points`. Code adds to
 * them, atomically if counts are to be exact under threads. Another call with the same points, for
 * another tier, gives the same counters.
 * Owner:   `observer`; they stay put until the method is reclaimed. `points` is copied.
 * Threads: any, but not a signal handler.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_LIMIT, EM_ERR_MEMORY; EM_ERR_MISMATCH for other points. */
EM_API em_status em_coverage_create(em_observer *observer, em_method *method,
                                    const em_coverage_point *points, size_t count,
                                    uint64_t **counters);

typedef void em_coverage_fn(void *state, em_method *method, const em_line *place, uint64_t count);

/* Calls `visit` for each point of `method`, or of every method if that is NULL.
 * Owner:   unchanged. `visit` must not reclaim a method.
 * Threads: any, but not a signal handler.
 * Errors:  EM_ERR_ARGUMENT; EM_ERR_NOT_FOUND if the method has no counters. */
EM_API em_status em_coverage_read(em_observer *observer, em_method *method, em_coverage_fn *visit,
                                  void *state);

#ifdef __cplusplus
}
#endif

#endif
