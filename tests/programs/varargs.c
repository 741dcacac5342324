/* Variadic functions: registers and stack, va_copy, a pointer to one, and a hot loop inside one. */
#include "programs.h"

#include <stdarg.h>

typedef struct wide {
    long a, b, c;
} wide;

APART static uint64_t take(const char *kinds, va_list list)
{
    uint64_t sum = 0;
    for (; *kinds; kinds++) {
        if (*kinds == 'i')
            sum = mix(sum, (uint64_t)va_arg(list, int));
        else if (*kinds == 'd')
            sum = mix(sum, (uint64_t)(va_arg(list, double) * 8));
        else if (*kinds == 'L')
            sum = mix(sum, (uint64_t)(va_arg(list, long double) * 4));
        else
            sum = mix(sum, (uint64_t)va_arg(list, wide).c);
    }
    return sum;
}

APART static uint64_t twice(const char *kinds, ...)
{
    va_list list, copy;
    va_start(list, kinds);
    va_copy(copy, list);
    uint64_t sum = take(kinds, list) + 3 * take(kinds, copy);
    va_end(copy);
    va_end(list);
    return sum;
}

/* The list is live, and then started again, after a loop that is long enough to move up. */
APART static uint64_t long_loop(int count, ...)
{
    va_list list;
    va_start(list, count);
    uint64_t sum = (uint64_t)va_arg(list, int);
    for (long i = 0; until(i, 20L * HOT); i++)
        sum = mix(sum, (uint64_t)i);
    sum += (uint64_t)va_arg(list, double);
    va_end(list);
    va_start(list, count);
    sum += (uint64_t)va_arg(list, int);
    va_end(list);
    return sum;
}

uint64_t (*volatile indirect)(const char *, ...) = twice;

int main(void)
{
    uint64_t sum = 0;
    for (int i = 0; until(i, HOT); i++) {
        sum += twice("iiiiiiiLw", i, 2, 3, 4, 5, 6, 7, 1.5L, (wide){1, 2, i});
        sum += indirect("dddddddddi", 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.5, i * 0.25, i);
    }
    show("calls", sum);
    show("loop", long_loop(2, 17, 1e6));
}
