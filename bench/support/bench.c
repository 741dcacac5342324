#include "bench/support/bench.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MAX_THREADS = 64 };

typedef struct runner {
    pthread_t id;
    int index;
    atomic_int *absent;
    void (*work)(void *context, int thread);
    void *context;
    double began_ns, ended_ns;
} runner;

void bench_report(bench_row row, const char *case_format, ...)
{
    va_list arguments;
    printf("row\t%s\t", row.group);
    va_start(arguments, case_format);
    vprintf(case_format, arguments);
    va_end(arguments);
    printf("\t%s\t%.6g\t", row.unit, row.ours);
    if (row.peer_name)
        printf("%s\t%.6g\t", row.peer_name, row.peer);
    else
        printf("-\t-\t");
    if (row.goal)
        printf("%s\t%s\n", row.goal, row.met ? "met" : "missed");
    else
        printf("-\t-\n");
    fflush(stdout);
}

double bench_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void *run(void *argument)
{
    runner *self = argument;
    /* Spinning, not sleeping, makes the scheduler spread the threads before the clock starts. */
    for (--*self->absent; *self->absent > 0;) {
    }
    self->began_ns = bench_now_ns();
    self->work(self->context, self->index);
    self->ended_ns = bench_now_ns();
    return NULL;
}

double bench_on_threads(int threads, void (*work)(void *context, int thread), void *context)
{
    runner runners[MAX_THREADS];
    atomic_int absent = threads;
    for (int i = 0; i < threads; i++) {
        runners[i] = (runner){.index = i, .absent = &absent, .work = work, .context = context};
        if (pthread_create(&runners[i].id, NULL, run, &runners[i]) != 0)
            bench_check(EM_ERR_SYSTEM);
    }
    double began = 0, ended = 0;
    for (int i = 0; i < threads; i++) {
        pthread_join(runners[i].id, NULL);
        began = i == 0 || runners[i].began_ns < began ? runners[i].began_ns : began;
        ended = runners[i].ended_ns > ended ? runners[i].ended_ns : ended;
    }
    return ended - began;
}

static int compare_samples(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

double bench_median(double *samples, size_t count)
{
    qsort(samples, count, sizeof *samples, compare_samples);
    return samples[count / 2];
}

void bench_check(em_status status)
{
    if (status == EM_OK)
        return;
    fprintf(stderr, "benchmark failed: %s: %s\n", em_status_text(status), em_last_error());
    exit(1);
}
