/* Says whose code the target of an indirect call runs in, as it grows hot and then changes. */
#include "settle.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { CALLS = 100000, MOST_TRIES = 20000 };

static void *place;
static uint64_t sum, expected;

__attribute__((noinline)) static void note_place(void)
{
    place = __builtin_return_address(0);
}

static uint64_t add(uint64_t value)
{
    note_place();
    return value + 3;
}

static uint64_t flip(uint64_t value)
{
    note_place();
    return ~value * 5;
}

static uint64_t (*volatile target)(uint64_t) = add;

__attribute__((noinline)) static void apply(void)
{
    sum = target(sum) ^ 1;
}

static const char *call(long times)
{
    while (times--) {
        apply();
        expected = (target == add ? expected + 3 : ~expected * 5) ^ 1;
    }
    return name_code(place);
}

static const char *heat(void)
{
    call(CALLS);
    settle();
    hold_bursts(true);
    const char *name = call(1);
    hold_bursts(false);
    return name;
}

int main(int argc, char **argv)
{
    printf("%s", call(1));
    printf(" %s", heat());
    if (argc > 1 && strcmp(argv[1], "unchanging") == 0)
        return 0;
    target = flip;
    printf(" %s", call(1));
    /* The change has to last for a while before it is believed. */
    for (int tries = argc > 1 ? 2 : MOST_TRIES; tries-- && strcmp(heat(), "apply/1") != 0;)
        continue;
    hold_bursts(true);
    printf(" %s %s\n", call(1), sum == expected ? "right" : "wrong");
}
