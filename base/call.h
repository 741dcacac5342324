/* What keeps a public call whole, however its thread is disturbed. Every entry point that takes a
 * lock, allocates, does I/O or calls the host begins with `EMI_CALL;`. Probes and the delivery of
 * events do not, until they reach a slow path that does one of those things.
 *
 * Cancellation is held off until the call returns, so nothing in it is a cancellation point.
 *
 * An exception or pthread_exit() out of a callback unwinds the call, which lets go of the locks
 * that it took. Code that has claimed anything else, such as a running job or a "busy" flag, gives
 * it back in a pthread_cleanup_push() handler, which libem's -fexceptions runs in both cases.
 *
 * exit() from a signal handler would find the interrupted call's work half done. So while anything
 * is to be written at exit, the signals that ask a process to end wait until the call returns. That
 * costs two system calls, which other hosts are spared. For them and for other signals, a call that
 * an exit handler may make first asks emi_check_uninterrupted(), and fails rather than hang.
 *
 * A call that may last long opens a window, in which the host's signals arrive as usual. */
#ifndef EMI_BASE_CALL_H
#define EMI_BASE_CALL_H

#include <em/base.h>

/* These last until the end of the enclosing block, and nest. Both keep errno. */
#define EMI_CALL \
    __attribute__((cleanup(emi_call_end), unused)) emi_call emi_this_call = emi_call_begin()
#define EMI_WINDOW(opening)                                                       \
    __attribute__((cleanup(emi_window_end), unused)) emi_window emi_this_window = \
        emi_window_begin(opening)

/* EMI_CALL for a hot function that reaches no callback and no cancellation point. */
#define EMI_BRIEF_CALL \
    __attribute__((cleanup(emi_call_end), unused)) emi_call emi_this_call = emi_brief_call_begin()

/* Makes a call of the host's, in which its signals arrive as usual unless a lock is held. */
#define EMI_CALL_HOST(...)                  \
    do {                                    \
        EMI_WINDOW(emi_opening_for_host()); \
        __VA_ARGS__;                        \
    } while (0)

typedef enum emi_opening {
    EMI_OPEN_NOTHING,
    EMI_OPEN_SIGNALS,
    EMI_OPEN_ALL /* cancellation too: no lock is held, and every claim has its cleanup handler */
} emi_opening;

/* Counts what will be written at exit or shutdown: an autosave, a trace, a profiler's report. */
void emi_exit_writer_add(void);
void emi_exit_writer_remove(void);

/* EM_ERR_BUSY if this thread holds a lock of libem's. At the start of a public call, that means
 * that a signal handler has interrupted another. */
em_status emi_check_uninterrupted(void);

/* The rest is for the macros. */

typedef struct emi_call {
    unsigned locks_before;
    bool outermost;
} emi_call;

typedef struct emi_window {
    emi_opening opening;
    int cancel_state;
} emi_window;

emi_call emi_call_begin(void);
emi_call emi_brief_call_begin(void);
void emi_call_end(const emi_call *call);
emi_opening emi_opening_for_host(void);
emi_window emi_window_begin(emi_opening opening);
void emi_window_end(const emi_window *window);

#endif
