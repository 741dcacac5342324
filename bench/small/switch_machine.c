/* An interpreter that dispatches with a switch. */
#include "bench/small/small.h"

static volatile unsigned char program[] = {0, 1, 2, 0, 2, 1, 1, 3, 4};

static uint64_t one_round(uint64_t round)
{
    uint64_t value = round, left = 100000;
    for (size_t at = 0;;) {
        switch (program[at++]) {
        case 0:
            value += left;
            break;
        case 1:
            value ^= value >> 3;
            break;
        case 2:
            value *= 5;
            break;
        case 3:
            at = --left ? 0 : at;
            break;
        default:
            return value;
        }
    }
}
