#include "base/lock.h"

/* A signal handler may read `count`, so that rises before a lock is taken and falls after. */
static _Thread_local struct {
    emi_mutex *newest;
    volatile unsigned count;
} this_thread_locks;

void emi_mutex_init(emi_mutex *mutex)
{
    pthread_mutex_init(&mutex->system, NULL);
}

void emi_mutex_lock(emi_mutex *mutex)
{
    this_thread_locks.count++;
    pthread_mutex_lock(&mutex->system);
    mutex->outer = this_thread_locks.newest;
    this_thread_locks.newest = mutex;
}

void emi_mutex_unlock(emi_mutex *mutex)
{
    emi_mutex **link = &this_thread_locks.newest;
    while (*link != mutex)
        link = &(*link)->outer;
    *link = mutex->outer;
    pthread_mutex_unlock(&mutex->system);
    this_thread_locks.count--;
}

void emi_mutex_regain(emi_mutex *mutex)
{
    const emi_mutex *held = this_thread_locks.newest;
    while (held && held != mutex)
        held = held->outer;
    if (!held)
        emi_mutex_lock(mutex);
    while (this_thread_locks.newest != mutex)
        emi_mutex_unlock(this_thread_locks.newest);
}

unsigned emi_mutexes_held(void)
{
    return this_thread_locks.count;
}

void emi_mutexes_unlock_down_to(unsigned count)
{
    while (this_thread_locks.count > count)
        emi_mutex_unlock(this_thread_locks.newest);
}
