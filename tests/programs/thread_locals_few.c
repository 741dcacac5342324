/* Thread-locals that are few enough for a fixed place by the thread pointer, and the linker's
 * names for the ends of the code and the data. */
#include "programs.h"

#include <pthread.h>

extern char etext[], edata[], end[];

static int anchor = 42, zeroed;
static _Thread_local int *pointer = &anchor;
_Thread_local _Alignas(32) uint64_t total;

APART static void add(uint64_t value)
{
    total += value + (uint64_t)*pointer;
}

static void *work(void *step)
{
    for (long i = 0; until(i, HOT); i++)
        add((uintptr_t)step);
    show("total", total + (uintptr_t)&total % 32);
    return NULL;
}

int main(void)
{
    work((void *)1);
    pthread_t thread;
    pthread_create(&thread, NULL, work, (void *)2);
    pthread_join(thread, NULL);
    show("main's", total);

    volatile uintptr_t order[] = {(uintptr_t)add,   (uintptr_t)etext,   (uintptr_t)&anchor,
                                  (uintptr_t)edata, (uintptr_t)&zeroed, (uintptr_t)end};
    for (size_t i = 1; i < sizeof order / sizeof *order; i++)
        show("in order", order[i - 1] <= order[i]);
}
