/* Variable-length arrays and alloca, live across hot loops and made inside them. */
#include "programs.h"

#include <alloca.h>
#include <string.h>

/* Inlined into a loop without restoring the stack, this would overflow it. */
static uint64_t scratch_sum(size_t bytes)
{
    unsigned char *volatile memory = alloca(bytes);
    memset(memory, (int)bytes, bytes);
    return memory[bytes - 1];
}

APART static uint64_t matrix(int rows, int columns)
{
    uint64_t cells[rows][columns], sum = 0;
    memset(cells, 0, sizeof cells);
    for (int i = 0; until(i, 10L * HOT); i++)
        cells[i % rows][i % columns] += (uint64_t)i;
    for (int i = 0; i < rows * columns; i++)
        sum = mix(sum, cells[i / columns][i % columns]);
    return sum;
}

int main(int argc, char **argv)
{
    (void)argv;
    uint64_t sum = 0;
    _Alignas(128) volatile char aligned[3] = {1, 2, 3};
    for (int i = 0; until(i, 2L * HOT); i++) {
        volatile uint64_t row[argc + i % 300];
        row[i % 300] = sum;
        sum = mix(row[i % 300], sizeof row + scratch_sum(200 + (size_t)i % 50));
        sum += (uintptr_t)aligned % 128 + (uint64_t)aligned[i % 3];
    }
    show("in a loop", sum);
    show("across a loop", matrix(argc + 6, argc + 10));
}
