#include "base/wait.h"

#include "base/os.h"

#include <limits.h>

static void cond_wake(emi_cond *cond, int threads)
{
    /* A waiter counts itself before it reads `changes`, so either it sees this or we see it. */
    cond->changes++;
    if (cond->sleepers)
        emi_futex_wake(&cond->changes, threads);
}

void emi_cond_signal(emi_cond *cond)
{
    cond_wake(cond, 1);
}

void emi_cond_broadcast(emi_cond *cond)
{
    cond_wake(cond, INT_MAX);
}

static bool cond_sleep(emi_cond *cond, uint32_t seen, uint64_t deadline_ns, emi_opening opening)
{
    EMI_WINDOW(opening);
    return emi_futex_wait(&cond->changes, seen, deadline_ns);
}

/* A waiter that is cancelled stays counted, which costs only a needless system call. */
bool emi_cond_wait(emi_cond *cond, emi_mutex *mutex, uint64_t deadline_ns, emi_opening opening)
{
    cond->sleepers++;
    uint32_t seen = cond->changes;
    emi_mutex_unlock(mutex);
    bool in_time = cond_sleep(cond, seen, deadline_ns, opening);
    emi_mutex_lock(mutex);
    cond->sleepers--;
    return in_time;
}
