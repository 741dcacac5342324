#include "jit_iface/llvm/threads/fork_gate.h"

#include "base/os.h"

#include <limits.h>
#include <stdatomic.h>

/* A gate counts the threads inside, and lets in no more once it is closed. It is no pthread lock,
 * because it is used while those are taken. */
typedef _Atomic uint32_t gate;
enum { CLOSED = 1 << 30 };

static gate compiles;     /* the whole of each */
static gate shared_state; /* the same but for long calls, and then only while they hold a lock */
static _Thread_local unsigned holds, locks_in_long_call;
static _Thread_local bool in_long_call;

static void sleep_on(gate *word, uint32_t seen)
{
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    emi_futex_wait(word, seen, UINT64_MAX);
    pthread_setcancelstate(state, NULL);
}

static void enter(gate *word)
{
    for (;;) {
        uint32_t seen = *word;
        if (seen & CLOSED)
            sleep_on(word, seen);
        else if (atomic_compare_exchange_weak(word, &seen, seen + 1))
            return;
    }
}

static void leave(gate *word)
{
    if (--*word == CLOSED)
        emi_futex_wake(word, INT_MAX);
}

static void close_gate(gate *word)
{
    for (uint32_t seen = *word |= CLOSED; seen != CLOSED; seen = *word)
        sleep_on(word, seen);
}

static void open_gate(gate *word, bool in_child)
{
    if (atomic_fetch_and(word, in_child ? 0 : CLOSED - 1) & CLOSED && !in_child)
        emi_futex_wake(word, INT_MAX);
}

void emi_forks_hold(void)
{
    if (holds++)
        return;
    enter(&compiles);
    enter(&shared_state);
}

void emi_forks_release(void)
{
    if (--holds)
        return;
    leave(&shared_state);
    leave(&compiles);
}

void emi_fork_gate_close(bool long_calls)
{
    if (long_calls)
        close_gate(&compiles);
    close_gate(&shared_state);
}

void emi_fork_gate_open(bool in_child)
{
    open_gate(&shared_state, in_child);
    open_gate(&compiles, in_child);
}

/* ---- LLVM's locks ----
 *
 * They guard the first use of its statics, and its list of passes. A program that links LLVM's
 * archives shows them to us with the linker's --wrap, for all of the functions below or for none.
 */

static void before_lock(void)
{
    if (in_long_call && !locks_in_long_call++)
        enter(&shared_state);
}

static int after_unlock(int result)
{
    if (in_long_call && !--locks_in_long_call)
        leave(&shared_state);
    return result;
}

#define WRAP(result, name, ...)                              \
    __attribute__((weak)) result __real_##name(__VA_ARGS__); \
    result __wrap_##name(__VA_ARGS__);                       \
    result __wrap_##name(__VA_ARGS__)

#define WRAP_LOCK(name, pointer)    \
    WRAP(int, name, pointer lock)   \
    {                               \
        before_lock();              \
        return __real_##name(lock); \
    }

#define WRAP_UNLOCK(name, pointer)                \
    WRAP(int, name, pointer lock)                 \
    {                                             \
        return after_unlock(__real_##name(lock)); \
    }

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
WRAP_LOCK(pthread_mutex_lock, pthread_mutex_t *)
WRAP_LOCK(pthread_rwlock_rdlock, pthread_rwlock_t *)
WRAP_LOCK(pthread_rwlock_wrlock, pthread_rwlock_t *)
WRAP_UNLOCK(pthread_mutex_unlock, pthread_mutex_t *)
WRAP_UNLOCK(pthread_rwlock_unlock, pthread_rwlock_t *)

WRAP(int, pthread_once, pthread_once_t *once, void (*run)(void))
{
    before_lock();
    return after_unlock(__real_pthread_once(once, run));
}

WRAP(int, __cxa_guard_acquire, uint64_t *guard)
{
    before_lock();
    return __real___cxa_guard_acquire(guard) ? 1 : after_unlock(0);
}

WRAP(void, __cxa_guard_release, uint64_t *guard)
{
    __real___cxa_guard_release(guard);
    after_unlock(0);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

void emi_long_call_begin(void)
{
    in_long_call = __real___cxa_guard_acquire && holds == 1;
    if (in_long_call)
        leave(&shared_state);
}

void emi_long_call_end(void)
{
    if (in_long_call)
        enter(&shared_state);
    in_long_call = false;
}
