/* Tiering neither raises a floating-point flag nor sets off a trap that the program has enabled. */
#include "programs.h"

#include <fenv.h>

APART static uint64_t remainder_of(uint64_t value, uint64_t divisor)
{
    return value * value % divisor;
}

static uint64_t run(uint64_t sum)
{
    for (long i = 0; until(i, HOT); i++)
        sum += remainder_of((uint64_t)i, 7 + (sum & 3));
    return sum;
}

static uint64_t run_again(uint64_t sum)
{
    for (long i = 0; until(i, HOT); i++)
        sum ^= remainder_of(sum + (uint64_t)i, 1009);
    return sum;
}

int main(void)
{
    feclearexcept(FE_ALL_EXCEPT);
    uint64_t sum = run(0);
    show("flags", (uint64_t)fetestexcept(FE_ALL_EXCEPT));
    feenableexcept(FE_ALL_EXCEPT);
    sum = run_again(sum);
    fedisableexcept(FE_ALL_EXCEPT);
    show("sum", sum);
}
