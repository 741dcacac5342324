#include "base/call.h"

#include "base/error.h"
#include "base/lock.h"

#include <signal.h>
#include <stdatomic.h>

/* Not the signals with which runtimes stop their threads: a collector would wait for a callback
 * that is waiting for the collector. */
static const int ending_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGALRM, SIGTERM};
enum { ENDING_SIGNALS = sizeof ending_signals / sizeof *ending_signals };

static atomic_uint exit_writers;

/* What the outermost call took from the host. A handler that runs in between puts back what it
 * changes, so `inside` is set first and cleared last, after the other fields have been read. */
static _Thread_local volatile struct {
    bool inside;
    uint8_t deferred; /* a bit for each of ending_signals that the host had not blocked itself */
    int cancel_state;
} this_thread_call;

void emi_exit_writer_add(void)
{
    exit_writers++;
}

void emi_exit_writer_remove(void)
{
    exit_writers--;
}

em_status emi_check_uninterrupted(void)
{
    if (emi_mutexes_held())
        return emi_fail(EM_ERR_BUSY, "a signal handler has interrupted another call of libem");
    return EM_OK;
}

/* Returns those of the chosen ending signals that were not blocked before. */
static uint8_t mask_ending_signals(int how, unsigned chosen)
{
    sigset_t signals, before;
    sigemptyset(&signals);
    for (unsigned i = 0; i < ENDING_SIGNALS; i++)
        if (chosen >> i & 1)
            sigaddset(&signals, ending_signals[i]);
    pthread_sigmask(how, &signals, &before);
    for (unsigned i = 0; i < ENDING_SIGNALS; i++)
        if (sigismember(&before, ending_signals[i]))
            chosen &= ~(1U << i);
    return (uint8_t)chosen;
}

static void call_enter(int cancel_state)
{
    bool defers = atomic_load_explicit(&exit_writers, memory_order_relaxed);
    uint8_t deferred = defers ? mask_ending_signals(SIG_BLOCK, (1U << ENDING_SIGNALS) - 1) : 0;
    this_thread_call.inside = true;
    this_thread_call.deferred = deferred;
    this_thread_call.cancel_state = cancel_state;
}

/* Returns the host's state of cancellation. */
static int call_leave(void)
{
    int cancel_state = this_thread_call.cancel_state;
    uint8_t deferred = this_thread_call.deferred;
    this_thread_call.inside = false;
    if (deferred)
        mask_ending_signals(SIG_UNBLOCK, deferred);
    return cancel_state;
}

static int hold_off_cancellation(void)
{
    int before;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
    return before;
}

emi_call emi_call_begin(void)
{
    emi_call call = {emi_mutexes_held(), !this_thread_call.inside};
    if (call.outermost)
        call_enter(hold_off_cancellation());
    return call;
}

emi_call emi_brief_call_begin(void)
{
    return atomic_load_explicit(&exit_writers, memory_order_relaxed)
               ? emi_call_begin()
               : (emi_call){emi_mutexes_held(), false};
}

void emi_call_end(const emi_call *call)
{
    emi_mutexes_unlock_down_to(call->locks_before);
    if (call->outermost)
        pthread_setcancelstate(call_leave(), NULL);
}

emi_opening emi_opening_for_host(void)
{
    return this_thread_call.deferred && !emi_mutexes_held() ? EMI_OPEN_SIGNALS : EMI_OPEN_NOTHING;
}

emi_window emi_window_begin(emi_opening opening)
{
    if (!this_thread_call.inside || opening == EMI_OPEN_NOTHING)
        return (emi_window){EMI_OPEN_NOTHING, 0};
    emi_window window = {opening, call_leave()};
    if (opening == EMI_OPEN_ALL)
        pthread_setcancelstate(window.cancel_state, NULL);
    return window;
}

void emi_window_end(const emi_window *window)
{
    if (window->opening != EMI_OPEN_NOTHING)
        call_enter(window->opening == EMI_OPEN_ALL ? hold_off_cancellation()
                                                   : window->cancel_state);
}
