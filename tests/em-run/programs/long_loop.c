/* Says which tier runs the start and the end of a loop that main enters once. */
#include "settle.h"

#include <stdio.h>

enum { STEPS = 400000 };

__attribute__((noinline)) static void *here(void)
{
    return __builtin_return_address(0);
}

int main(void)
{
    void *places[2];
    long sum = 0;
    for (long i = 0; i < STEPS; i++) {
        places[i > 0] = here();
        sum += i;
        if (i == STEPS / 2)
            settle();
    }
    printf("%s", name_code(places[0]));
    printf(" %s %ld\n", name_code(places[1]), sum);
}
