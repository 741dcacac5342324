/* A data race and then a use of freed memory, for the sanitizers to report. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

static int *volatile shared;
static atomic_bool written; /* relaxed, so it orders nothing */

static void *write_shared(void *unused)
{
    *shared = 1;
    atomic_store_explicit(&written, 1, memory_order_relaxed);
    return unused;
}

int main(void)
{
    pthread_t thread;
    shared = malloc(sizeof *shared);
    pthread_create(&thread, NULL, write_shared, NULL);
    while (!atomic_load_explicit(&written, memory_order_relaxed))
        continue;
    *shared = 2;
    pthread_join(thread, NULL);
    free(shared);
    return *shared; // NOLINT(clang-analyzer-unix.Malloc)
}
