/* Thread-locals: initial values, alignment, addresses, and use from a key's destructor. */
#include "programs.h"

#include <pthread.h>

static int anchor = 42;
static _Thread_local uint64_t counter = 5;
static _Thread_local int *pointer = &anchor;
_Thread_local _Alignas(64) char zeroed[1000];
static pthread_key_t key;

APART static uint64_t bump(uint64_t by)
{
    zeroed[by % 1000]++;
    return counter += by + (uint64_t)*pointer;
}

static void at_thread_exit(void *result)
{
    *(uint64_t *)result += counter;
}

static void *work(void *result)
{
    uint64_t *address = &counter, seed = *(uint64_t *)result;
    for (uint64_t i = 0; until((long)i, HOT); i++)
        bump(i * seed);
    *(uint64_t *)result =
        *address + (address == &counter) + (uintptr_t)zeroed % 64 + (uint8_t)zeroed[0];
    pthread_setspecific(key, result);
    return NULL;
}

int main(void)
{
    pthread_key_create(&key, at_thread_exit);
    bump(1);
    /* The second wave must not inherit the values of the first. */
    for (int wave = 0; wave < 2; wave++) {
        pthread_t threads[3];
        uint64_t results[3] = {1, 2, 3};
        for (int i = 0; i < 3; i++)
            pthread_create(&threads[i], NULL, work, &results[i]);
        for (int i = 0; i < 3; i++) {
            pthread_join(threads[i], NULL);
            show("thread", results[i]);
        }
    }
    show("main", counter);
}
