/* Every way of passing a value survives first calls, tier changes and guarded promotion. */
#include "programs.h"

#include <complex.h>

typedef float floats __attribute__((vector_size(16)));
typedef struct small {
    float x;
    int y;
} small;
typedef struct large {
    uint64_t cells[9];
} large;

APART static large by_value(large copy, small extra, signed char narrow, _Bool flag)
{
    copy.cells[extra.y % 9] += (uint64_t)extra.x + (uint64_t)narrow + flag;
    return copy;
}

APART static double many(long a, long b, long c, long d, long e, long f, long g, double h, double i,
                         double j, double k, double l, double m, double n, double o, double p)
{
    return (double)(a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g) + h + 2 * i + 3 * j + 4 * k +
           5 * l + 6 * m + 7 * n + 8 * o + 9 * p;
}

/* The division and the complex product call the compiler's runtime library. */
APART static unsigned __int128 exotic(unsigned __int128 wide, long double extended, floats vector,
                                      double complex z)
{
    return wide / ((unsigned __int128)extended + 3) + (uint64_t)(vector * vector)[3] +
           (uint64_t)cimag(z * z);
}

static uint64_t is_odd(uint64_t left, uint64_t sum);

/* Without real tail calls, these overflow the stack. */
APART static uint64_t is_even(uint64_t left, uint64_t sum)
{
    if (left == 0)
        return sum;
    __attribute__((musttail)) return is_odd(left - 1, sum + 1);
}

static uint64_t (*volatile next)(uint64_t, uint64_t) = is_even;

APART static uint64_t is_odd(uint64_t left, uint64_t sum)
{
    __attribute__((musttail)) return next(left - 1, mix(sum, left));
}

static large (*volatile indirect)(large, small, signed char, _Bool) = by_value;

int main(void)
{
    large value = {{0}};
    uint64_t sum = 0;
    for (int i = 0; until(i, HOT); i++) {
        large changed = indirect(value, (small){2.5f, i}, (signed char)i, i & 1);
        sum = mix(sum, value.cells[i % 9] ^ changed.cells[i % 9]);
        value = by_value(changed, (small){1, i + 1}, -1, 0);
        sum += (uint64_t)many(i, 1, 2, 3, 4, 5, i, 0.5, 1, 2, 3, 4, 5, 6, i, i);
        sum += (uint64_t)exotic((unsigned __int128)sum << 40, i, (floats){1, 2, 3, 4}, i + 2.0 * I);
    }
    show("values", sum);
    show("tail calls", is_even(20 * (uint64_t)HOT, 0));
}
