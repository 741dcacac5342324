/* Looks each order's customer up by a scan. The fix halves the sorted range instead. */
#include <stdio.h>

enum { CUSTOMERS = 40000, ORDERS = 150000 };

static unsigned ids[CUSTOMERS];

__attribute__((noinline)) static unsigned find_customer(unsigned id)
{
    unsigned place = 0;
#ifdef FIXED
    for (unsigned span = 1 << 15; span; span /= 2)
        if (place + span < CUSTOMERS && ids[place + span] <= id)
            place += span;
#else
    while (ids[place] != id)
        place++;
#endif
    return place;
}

int main(void)
{
    unsigned total = 0;
    for (unsigned i = 0; i < CUSTOMERS; i++)
        ids[i] = 7 * i + 3;
    for (unsigned order = 0; order < ORDERS; order++)
        total += find_customer(ids[order * 7919 % CUSTOMERS]);
    printf("%u\n", total);
}
