/* Calls two functions a known number of times, nearly all of them in optimised code. */
#include "settle.h"

#include <stdint.h>

static volatile uint64_t sum;

__attribute__((noinline)) static void often(uint64_t value)
{
    sum += value;
}

__attribute__((noinline)) static void seldom(void)
{
    for (int i = 0; i < 1000; i++)
        sum = sum * 3 / (i | 1) + 1;
}

int main(void)
{
    for (uint64_t i = 0; i < 40000000; i++) {
        often(i);
        if (i % 1000 == 0)
            seldom();
        if (i == 2000000)
            settle();
    }
}
