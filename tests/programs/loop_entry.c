/* Loops that are entered once, with state of every kind live when they move up: escaped locals,
 * floating point, nesting, several exits, recursion and a second way in. */
#include "programs.h"

#include <string.h>

static uint64_t *escaped;

APART static void poke(uint64_t value)
{
    *escaped += value;
}

APART static uint64_t irreducible(uint64_t sum, long left)
{
    if (sum & 1)
        goto middle;
    for (;;) {
        sum = mix(sum, 1);
    middle:
        sum += (uint64_t)left;
        if (--left == 0)
            return sum;
    }
}

APART static uint64_t recursive(int depth)
{
    uint64_t sum = (uint64_t)depth;
    for (long i = 0; until(i, HOT); i++)
        sum = mix(sum, i == HOT / 2 && depth > 0 ? recursive(depth - 1) : 1);
    return sum;
}

/* The divisor and the size keep one value for long enough to be specialised, then change. */
APART static uint64_t operands(uint64_t sum, uint64_t divisor, size_t bytes)
{
    char from[64] = "the quick brown fox jumps over the lazy dog", to[64] = {0};
    for (long i = 0; until(i, 3L * HOT); i++) {
        if (i == 5L * HOT / 2)
            divisor += 3, bytes += 9;
        memcpy(to, from + i % 8, bytes);
        sum = mix(sum, sum / divisor + sum % divisor + (uint64_t)to[i % 32]);
    }
    return sum;
}

int main(int argc, char **argv)
{
    (void)argv;
    uint64_t local = 1, a = 1, b = 2;
    double real = 0.5;
    long double extended = 1;
    escaped = &local;
    for (int outer = 0; until(outer, 40); outer++) {
        for (int inner = 0; inner < HOT / 2; inner++) {
            uint64_t swap = a;
            a = b;
            b = mix(swap, local);
            real += inner % 4;
            extended += 0.25L;
            poke(a & 3);
            if (outer == 37 && inner == 99)
                goto out;
            if (inner > HOT / 4 && b % 50000 == 0)
                break;
        }
    }
    puts("not reached");
out:
    printf("%.1f %.2Lf %d\n", real, extended, escaped == &local);
    show("nested", a ^ b ^ local);
    show("irreducible", irreducible((uint64_t)argc, 10L * HOT) ^ irreducible(local, 10L * HOT));
    show("recursive", recursive(10));
    show("operands", operands(a, (uint64_t)argc + 6, (size_t)argc + 7));
}
