/* A program's own memset and memcpy, whose loops must not become calls of themselves. */
#include "programs.h"

void *memset(void *to, int byte, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        ((char *)to)[i] = (char)byte;
    return to;
}

void *memcpy(void *restrict to, const void *restrict from, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        ((char *)to)[i] = ((const char *)from)[i];
    return to;
}

static void *(*volatile fill)(void *, int, size_t) = memset;
static void *(*volatile copy)(void *, const void *, size_t) = memcpy;
static unsigned char first[64], second[64];

int main(void)
{
    uint64_t sum = 0;
    for (long i = 0; until(i, HOT); i++) {
        fill(first, (int)i, (size_t)i % sizeof first);
        copy(second, first, (size_t)i % sizeof second);
        sum = mix(sum, second[i % 7]);
    }
    show("sum", sum);
}
