/* Does its work under setjmp, and sometimes leaves by longjmp. */
#include "bench/small/small.h"

#include <setjmp.h>

static jmp_buf escape;
static unsigned data[256];

static unsigned checked(unsigned value, unsigned limit)
{
    if (value > limit)
        longjmp(escape, 1);
    return value * 3;
}

static unsigned attempt(unsigned limit)
{
    if (setjmp(escape))
        return 1;
    unsigned sum = 0;
    for (unsigned i = 0; i < 256; i++)
        sum += checked(data[i], limit);
    return sum;
}

static uint64_t one_round(uint64_t round)
{
    uint64_t sum = 0;
    for (unsigned i = 0; i < 256; i++)
        data[i] = i + (unsigned)(round & 1);
    for (unsigned i = 0; i < 8000; i++)
        sum += attempt(200 + i % 1000);
    return sum;
}
