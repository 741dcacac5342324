/* Formats numbers through a variadic function of its own. */
#include "bench/small/small.h"

#include <stdarg.h>

static size_t format(char *out, const char *pattern, ...)
{
    va_list values;
    va_start(values, pattern);
    size_t length = 0;
    for (; *pattern; pattern++) {
        if (*pattern != '%') {
            out[length++] = *pattern;
            continue;
        }
        for (unsigned value = va_arg(values, unsigned); value; value /= 10)
            out[length++] = (char)('0' + value % 10);
    }
    va_end(values);
    return length;
}

static uint64_t one_round(uint64_t round)
{
    char line[64];
    uint64_t sum = round;
    for (unsigned i = 1; i < 50000; i++)
        sum += (unsigned char)line[format(line, "x=% y=%", i, i * 7) - 2];
    return sum;
}
