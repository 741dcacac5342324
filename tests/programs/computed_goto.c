/* Label addresses in a static table, as differences, and kept in memory across calls. */
#include "programs.h"

enum { ADD, MULTIPLY, LOOP, HALT };
static const unsigned char program[] = {ADD, MULTIPLY, ADD, LOOP, HALT};

APART static uint64_t by_table(long turns)
{
    static void *const labels[] = {&&add, &&multiply, &&loop, &&halt};
    uint64_t value = 1;
    const unsigned char *at = program;
    goto *labels[*at++];
add:
    value += (uint64_t)turns;
    goto *labels[*at++];
multiply:
    value *= 3;
    goto *labels[*at++];
loop:
    if (--turns > 0)
        at = program;
    goto *labels[*at++];
halt:
    return value;
}

APART static uint64_t by_difference(uint64_t value)
{
    static const int offsets[] = {0, (int)(&&odd - &&even)};
    goto *(&&even + offsets[value & 1]);
even:
    return value / 2;
odd:
    return value * 3 + 1;
}

/* Direct threading: the first call, in the first tier, stores the labels that later calls use. */
APART static uint64_t threaded(void **code, uint64_t value)
{
    if (!code[0]) {
        code[0] = code[2] = &&step;
        code[1] = &&flip;
        code[3] = &&halt;
    }
    goto **code++;
step:
    value = mix(value, 7);
    goto **code++;
flip:
    value = ~value;
    goto **code++;
halt:
    return value;
}

int main(void)
{
    show("one long run", by_table(20L * HOT));
    void *code[4] = {0};
    uint64_t sum = 0;
    for (long i = 0; until(i, HOT); i++)
        sum = threaded(code, sum + by_table(i % 5) + by_difference((uint64_t)i));
    show("many short runs", sum);
}
