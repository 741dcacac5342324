/* A function updates thread-local variables. */
#include "bench/small/small.h"

_Thread_local uint64_t calls, bytes, peak;

NOINLINE static void note(uint64_t size)
{
    calls++;
    bytes += size;
    if (size > peak)
        peak = size;
}

static uint64_t one_round(uint64_t round)
{
    for (uint64_t i = 0; i < 500000; i++)
        note((i + round) & 255);
    return calls + bytes + peak;
}
