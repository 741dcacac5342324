/* LTTng-UST's side of bench/events.sh. Takes a number of threads, and prints nanoseconds for each
 * event. */
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "bench/events/lttng_provider.h"
#include "bench/events/timing.h"

#include <stdio.h>

static void raise_allocations(void *context, int thread)
{
    (void)context, (void)thread;
    for (uint64_t i = 0; i < TRACED_EVENTS; i++)
        lttng_ust_tracepoint(embench, allocation, i, 1, 24, 0x1000);
}

int main(int argc, char **argv)
{
    if (argc != 2 || !lttng_ust_tracepoint_enabled(embench, allocation)) {
        fprintf(stderr, "%s: wrong arguments, or no session is tracing it\n", argv[0]);
        return 1;
    }
    printf("%.2f\n",
           least_ns((int)strtol(argv[1], NULL, 10), raise_allocations) / (double)TRACED_EVENTS);
}
