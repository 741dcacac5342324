/* Lets a workload report its progress, from which come warm-up curves and steady-state speeds.
 *
 *   LAPS=FILE        after each round, write a line to FILE: the time of day and the checksum
 *   LAPS_SECONDS=S   also stop early, S seconds after the first round ended */
#ifndef BENCH_WORKLOADS_LAPS_H
#define BENCH_WORKLOADS_LAPS_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

/* Ends a round, and says whether to go on. */
static inline bool lap(uint64_t checksum)
{
    static FILE *file;
    static double deadline;
    const char *path = getenv("LAPS");
    if (!path)
        return true;

    struct timeval time;
    gettimeofday(&time, NULL);
    double now = (double)time.tv_sec + (double)time.tv_usec / 1e6;
    if (!file) {
        const char *seconds = getenv("LAPS_SECONDS");
        deadline = seconds && *seconds ? now + strtod(seconds, NULL) : 0;
        file = fopen(path, "w");
        if (!file) {
            perror(path);
            exit(1);
        }
    }
    fprintf(file, "%.6f %llu\n", now, (unsigned long long)checksum);
    fflush(file);
    return deadline == 0 || now < deadline;
}

#endif
