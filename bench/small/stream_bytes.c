/* Measures words with the C library's getc_unlocked, floor and abs, which -O2 inlines. */
#include "bench/small/small.h"

#include <math.h>

static char text[1 << 18];

static uint64_t one_round(uint64_t round)
{
    for (size_t i = 0; i < sizeof text; i++)
        text[i] = (i + round) % 7 ? 'a' : ' ';
    FILE *stream = fmemopen(text, sizeof text, "r");
    require(stream, "open the text");
    double sum = 0;
    for (int each, length = 0; (each = getc_unlocked(stream)) != EOF;) {
        length = each == ' ' ? 0 : length + 1;
        sum += floor(length * 0.7) + abs(length - 3);
    }
    fclose(stream);
    return (uint64_t)sum;
}
