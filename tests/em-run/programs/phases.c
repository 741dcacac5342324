/* Says whose code runs each arm of a branch that changes sides once it has been optimised. */
#include "settle.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { CALLS = 1000000, MOST_TRIES = 2000 };

static void *place;
static volatile uint64_t sum;

__attribute__((noinline)) static void note_place(void)
{
    place = __builtin_return_address(0);
}

__attribute__((noinline)) static void step(int phase)
{
    if (phase == 0) {
        note_place();
    } else {
        sum = sum * 3 + (sum >> 7);
        note_place();
        sum = sum * 5 + (sum >> 9);
        sum = sum * 7 + (sum >> 11);
    }
    sum += 1;
}

static const char *heat(int phase)
{
    for (long i = 0; i < CALLS; i++)
        step(phase);
    settle();
    hold_bursts(true);
    step(phase);
    hold_bursts(false);
    return name_code(place);
}

int main(int argc, char **argv)
{
    printf("%s", heat(0));
    if (argc > 1 && strcmp(argv[1], "unchanging") == 0)
        return 0;
    hold_bursts(true);
    step(1);
    hold_bursts(false);
    printf(" %s", strstr(name_code(place), "step.cold.") ? "region" : name_code(place));
    for (int tries = MOST_TRIES; tries-- && strcmp(heat(1), "step/1") != 0;)
        continue;
    printf(" %s\n", name_code(place));
}
