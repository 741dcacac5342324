/* One call whose loop goes on until it has seen what it waits for. Its call target changes several
 * times, and each time the frame should move into new code, and the code that it left be freed. */
#include "settle.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH = 1 << 10, CHANGES = 2 };
static const long most_steps = 1L << 34;

static const void *place, *depth;

__attribute__((noinline)) static void note_place(void)
{
    place = __builtin_return_address(0);
    depth = __builtin_frame_address(0);
}

static uint64_t add(uint64_t value, long step)
{
    if (step % BATCH == 0)
        note_place();
    return value + 3;
}

static uint64_t subtract(uint64_t value, long step)
{
    if (step % BATCH == 0)
        note_place();
    return value - 1;
}

static uint64_t (*volatile target)(uint64_t, long) = add;

/* The target runs in main's code only where that has inlined it. */
__attribute__((noinline)) static void look(uint64_t sum)
{
    static const void *first_depth, *left_behind, *latest;
    static uint64_t expected;
    static int changes, freed, bursts;
    expected += target == add ? 3 * BATCH : -BATCH;
    const char *name = name_code(place);
    if (strcmp(name, "main/1") != 0) {
        bursts += latest != NULL;
        return;
    }
    first_depth = first_depth ? first_depth : depth;
    latest = place;
    /* The freed room may have gone to other code already. */
    if (left_behind && strcmp(name_code(left_behind), "main/1") != 0) {
        left_behind = NULL;
        freed++;
    }
    if (left_behind || bursts <= 2 * changes)
        return;
    if (changes++ < CHANGES) {
        target = target == add ? subtract : add;
        left_behind = latest;
        latest = NULL;
        return;
    }
    printf("freed %d, %s, %s\n", freed, sum == expected ? "right" : "wrong",
           labs((const char *)depth - (const char *)first_depth) < 256 ? "level" : "deeper");
    exit(0);
}

int main(void)
{
    uint64_t sum = 0;
    for (long step = 1; step < most_steps; step++) {
        sum = target(sum, step);
        if (step % BATCH == 0)
            look(sum);
    }
    return 1;
}
