/* Says whose code runs a small inline function, before and after it is hot. */
#include "settle.h"

#include <stdio.h>

enum { CALLS = 100000 };

static void *place;

__attribute__((noinline)) static void note_place(void)
{
    place = __builtin_return_address(0);
}

static inline long trivial(long value)
{
    note_place();
    return value / 4 + value % 8;
}

__attribute__((noinline)) static long outer(long value)
{
    return trivial(-value) - value;
}

int main(void)
{
    long sum = outer(0);
    printf("%s", name_code(place));
    for (long i = 0; i < CALLS; i++)
        sum += outer(i);
    settle();
    hold_bursts(true);
    sum += outer(0);
    printf(" %s %ld\n", name_code(place), sum);
}
