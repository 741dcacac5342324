/* Follows links that are scattered over memory. The fix lays them out in order. */
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 1 << 24, STEPS = 8000000 };

#ifdef FIXED
enum { FACTOR = 1, OFFSET = 1 };
#else
enum { FACTOR = 1664525, OFFSET = 1013904223 };
#endif

__attribute__((noinline)) static void link_up(unsigned *next)
{
    for (unsigned i = 0; i < COUNT; i++)
        next[i] = (i * FACTOR + OFFSET) % COUNT;
}

__attribute__((noinline)) static unsigned walk(const unsigned *next)
{
    unsigned at = 0;
    for (unsigned step = 0; step < STEPS; step++)
        at = next[at];
    return at;
}

int main(void)
{
    unsigned *next = malloc(COUNT * sizeof *next);
    if (!next)
        return 1;
    link_up(next);
    printf("%u\n", walk(next));
    free(next);
}
