/* Says whose code runs each of two callbacks, which two calls pass to one helper. */
#include "settle.h"

#include <stdio.h>

static void *places[2];

__attribute__((noinline)) static void note_place(int which)
{
    places[which] = __builtin_return_address(0);
}

static int first(int x)
{
    note_place(0);
    return x + 1;
}

static int second(int x)
{
    note_place(1);
    return x ^ 5;
}

static int (*volatile chosen[])(int) = {first, second};

__attribute__((noinline)) static int repeat(int x, int (*change)(int))
{
    for (int i = 0; i < 10; i++)
        x = change(x);
    return x;
}

__attribute__((noinline)) static int both(int x)
{
    return repeat(repeat(x, chosen[0]), chosen[1]);
}

int main(void)
{
    int x = 0;
    for (int lap = 0; lap < 4; lap++) {
        for (int i = 0; i < 100000; i++)
            x = both(x);
        settle();
    }
    hold_bursts(true);
    both(x);
    printf("%s", name_code(places[0]));
    printf(" %s\n", name_code(places[1]));
}
