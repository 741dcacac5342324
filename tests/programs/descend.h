/* A recursion whose frames are four times larger unless they are optimised. */
#ifndef TESTS_PROGRAMS_DESCEND_H
#define TESTS_PROGRAMS_DESCEND_H

#include "programs.h"

APART static void touch(char *bytes)
{
    __asm__ volatile("" : : "r"(bytes) : "memory");
}

/* Optimised, the arrays share one place. */
#define BLOCK(n)            \
    if (depth % 4 == (n)) { \
        char bytes[1024];   \
        touch(bytes);       \
    }

APART static uint64_t descend(uint64_t depth)
{
    BLOCK(0) BLOCK(1) BLOCK(2) BLOCK(3) return depth ? mix(descend(depth - 1), depth) : 0;
}

#endif
