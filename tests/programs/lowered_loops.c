/* What the optimising tier rewrites by hand gives the same answers, at the edges too. */
#include "programs.h"

#include <errno.h>
#include <math.h>
#include <string.h>

APART static uint64_t remainders(uint32_t x, uint32_t guarded)
{
    return mix(mix(x % 3, x % 7), mix(x % 65521, x % 0x80000001U)) + x % UINT32_MAX + x % guarded +
           (uint64_t)(x / 10) * (x % 10) + x % 1024;
}

/* The root of a negative number sets errno, and no other does. */
APART static uint64_t roots(double x)
{
    errno = 0;
    double wide = sqrt(x);
    int after_wide = errno;
    errno = 0;
    float narrow = sqrtf((float)x);
    return (uint64_t)(after_wide + 2 * errno) +
           (isnan(wide) && isnan(narrow) ? 0 : (uint64_t)(1000 * (wide + narrow)));
}

APART static int keyword(const char *word)
{
    return memcmp(word, "while", 5) == 0 ? 2 : memcmp(word, "whi\377", 4) < 0;
}

typedef struct triple {
    uint64_t first, second, third;
} triple;

static void stir(triple *state, uint64_t by)
{
    *state = (triple){state->second + by, mix(state->third, by), state->first};
}

static triple *volatile remembered;

/* A frame that moves takes a copy of a local with it only if nothing else points there. */
APART static uint64_t moving_locals(long steps)
{
    triple alone = {1, 2, 3}, pointed_to = {4, 5, 6}, in_part = {7, 8, 9}, chosen = {0};
    uint64_t *part = &in_part.third;
    triple *turn = &chosen;
    remembered = &pointed_to;
    for (long i = 0; until(i, steps); i++) {
        stir(&alone, (uint64_t)i);
        stir(&pointed_to, remembered->first);
        stir(&in_part, ++*part);
        stir(turn, chosen.first);
        turn = i % 3 ? &chosen : remembered;
    }
    remembered = NULL;
    return mix(mix(alone.first, pointed_to.first), mix(in_part.first, chosen.first));
}

int main(void)
{
    static const char *const words[] = {"while", "whilf", "whi\377.", "aaaaa", "zzzzz"};
    static volatile uint32_t divisor = 1021;
    uint64_t sum = 0;
    for (long i = 0; until(i, HOT); i++) {
        uint32_t near = (uint32_t)(i % 70000);
        sum += remainders(near, divisor) + remainders(~near, divisor) +
               remainders(0x7fffff00U + near, divisor) + remainders((uint32_t)sum, divisor);
        sum = mix(sum, roots((double)(i % 100 - 3)) + (uint64_t)keyword(words[i % 5]));
    }
    show("rewritten", sum);
    for (int call = 0; call < 4; call++)
        show("locals", moving_locals(HOT));
}
