/* Recursion that needs little or no stack at -O2, and starts in tier 0. Built at -O0, it stays
 * shallow. native: optimised
 * no sanitizer: instrumented functions make no tail calls */
#include "programs.h"

#ifdef __OPTIMIZE__
static volatile long depth = 20000000, levels = 2000;
#else
static volatile long depth = 2000, levels = 20;
#endif

APART static long total(long n)
{
    return n ? n + total(n - 1) : 0;
}

APART static long many(long n, long a, long b, long c, long d, long e, long f, long g)
{
    return n ? many(n - 1, b, c, d, e, f, g, a + 1) : a + b + c + d + e + f + g;
}

APART static long odd(long n, long steps);

APART static long even(long n, long steps)
{
    if (n == 0)
        return steps;
    return odd(n - 1, steps + 1);
}

static long odd(long n, long steps)
{
    return n ? even(n - 1, steps + 1) : -steps;
}

static long visits;
static void (*volatile next)(long);

APART static void visit(long n)
{
    if (n) {
        visits++;
        next(n - 1);
    }
}

/* The second path is cold when this is optimised. */
static long (*volatile again)(long, long, long);
static volatile long noise;

APART static long either(long n, long late, long steps)
{
    if (n == 0)
        return steps;
    if (!late)
        return again(n - 1, late, steps + 1);
    noise = (long)mix(mix(mix(mix((uint64_t)n, 1), 2), 3), 4);
    noise += noise * 3 + noise * 5 + noise * 7 + noise * 9;
    return again(n - 1, noise | 1, steps + 1);
}

APART static void touch(char *bytes)
{
    __asm__ volatile("" : : "r"(bytes) : "memory");
}

/* Optimised, these 64 arrays share one place. */
#define ONE(n)              \
    if (left % 64 == (n)) { \
        char bytes[2048];   \
        touch(bytes);       \
    }
#define FOUR(n) ONE(n) ONE((n) + 1) ONE((n) + 2) ONE((n) + 3)
#define SIXTEEN(n) FOUR(n) FOUR((n) + 4) FOUR((n) + 8) FOUR((n) + 12)

APART static long descend(long left)
{
    SIXTEEN(0) SIXTEEN(16) SIXTEEN(32) SIXTEEN(48) long below = left ? descend(left - 1) : 0;
    noise = below;
    return below + 1;
}

int main(void)
{
    long n = depth;
    next = visit;
    again = either;
    show("total", total(n) == n * (n + 1) / 2);
    show("many", many(n, 0, 0, 0, 0, 0, 0, 0) == n);
    show("mutual", even(n, 0) == n);
    visit(n);
    show("indirect", visits == n);
    for (long i = 0; until(i, HOT); i++)
        either(3, 0, 0);
    show("cold", either(n, 1, 0) == n);
    show("arrays", descend(levels) == levels + 1);
}
