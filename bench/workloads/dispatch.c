/* Two skewed indirect calls and a branch per iteration, on THREADS threads that share the code.
 * Prints nanoseconds per iteration.  Usage: dispatch THREADS */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ITERATIONS = 20000000, TABLE = 1024, MAX_THREADS = 64 };

/* Where bench/dispatch/probes.h puts libem's probes. Other profilers place their own. */
#ifndef PROBE_ENTRY
#define PROBE_THREAD()
#define PROBE_ENTRY(n)
#define PROBE_LOOP()
#define PROBE_ARM()
#define PROBE_CALL(n, target)
#endif

#define TARGET(n)                                                   \
    __attribute__((noinline)) static uint64_t target##n(uint64_t x) \
    {                                                               \
        PROBE_ENTRY(n);                                             \
        return x * 3 + (n);                                         \
    }
TARGET(0)
TARGET(1)
TARGET(2)
TARGET(3)

uint64_t (*table[TABLE])(uint64_t);

static void *work(void *start)
{
    uint64_t x = (uintptr_t)start;
    PROBE_THREAD();
    for (long i = 0; i < ITERATIONS; i++) {
        uint64_t (*target)(uint64_t) = table[i % TABLE];
        PROBE_CALL(0, target);
        x = target(x);
        if (i & 1) {
            PROBE_ARM();
            __asm__ volatile("nop"); /* keeps the branch a branch */
        } else {
            x ^= (uint64_t)i;
        }
        target = table[(i + 7) % TABLE];
        PROBE_CALL(1, target);
        x = target(x);
        PROBE_LOOP();
    }
    return (void *)(uintptr_t)x;
}

int main(int argc, char **argv)
{
    int threads = argc == 2 ? atoi(argv[1]) : 0;
    if (threads < 1 || threads > MAX_THREADS)
        return 2;
    uint64_t (*targets[])(uint64_t) = {target0, target1, target2, target3};
    for (int i = 0; i < TABLE; i++)
        table[i] = targets[i % 8 ? 0 : 1 + i / 8 % 3];

    struct timespec begin, end;
    pthread_t ids[MAX_THREADS];
    clock_gettime(CLOCK_MONOTONIC, &begin);
    for (long t = 0; t < threads; t++)
        pthread_create(&ids[t], NULL, work, (void *)t);
    for (int t = 0; t < threads; t++)
        pthread_join(ids[t], NULL);
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%.2f\n",
           ((double)(end.tv_sec - begin.tv_sec) * 1e9 + (double)(end.tv_nsec - begin.tv_nsec)) /
               ITERATIONS);
    return 0;
}
