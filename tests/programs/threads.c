/* Threads that make the first call of a function together, leave by pthread_exit, and outnumber
 * the lanes. */
#include "programs.h"

#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 100 };
static pthread_barrier_t start;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_ullong atomic_total;
static uint64_t locked_total;

APART static void add(uint64_t value)
{
    atomic_total += value;
    pthread_mutex_lock(&lock);
    locked_total += mix(0, value);
    pthread_mutex_unlock(&lock);
}

APART static void leave(void *result)
{
    pthread_exit(result);
}

static void *work(void *number)
{
    pthread_barrier_wait(&start);
    for (uint64_t i = 0; i < HOT / 50; i++)
        add(churn((uintptr_t)number + i, 10));
    if ((uintptr_t)number % 2)
        leave(number);
    return number;
}

int main(void)
{
    pthread_t threads[THREADS];
    pthread_barrier_init(&start, NULL, THREADS);
    for (uintptr_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, (void *)i);
    uint64_t results = 0;
    for (int i = 0; i < THREADS; i++) {
        void *result;
        pthread_join(threads[i], &result);
        results = mix(results, (uintptr_t)result);
    }
    show("results", results);
    show("atomic", atomic_total);
    show("locked", locked_total);
}
