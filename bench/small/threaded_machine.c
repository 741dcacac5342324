/* An interpreter that dispatches with computed gotos. */
#include "bench/small/small.h"

static volatile unsigned char program[] = {0, 1, 2, 0, 2, 1, 1, 3, 4};

static uint64_t one_round(uint64_t round)
{
    static const void *const labels[] = {&&add, &&shift, &&multiply, &&repeat, &&stop};
    uint64_t value = round, left = 100000;
    size_t at = 0;
    goto *labels[program[at++]];
add:
    value += left;
    goto *labels[program[at++]];
shift:
    value ^= value >> 3;
    goto *labels[program[at++]];
multiply:
    value *= 5;
    goto *labels[program[at++]];
repeat:
    at = --left ? 0 : at;
    goto *labels[program[at++]];
stop:
    return value;
}
