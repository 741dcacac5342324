/* Jumps out of frames of every tier, and back into a frame whose loop has since moved up. */
#include "programs.h"

#include <setjmp.h>

static jmp_buf outer, inner;

APART static uint64_t descend(int depth, uint64_t value)
{
    if (depth > 0)
        return mix(descend(depth - 1, value), 1);
    if (value % 3 == 0)
        longjmp(inner, (int)(value % 7) + 1);
    return value;
}

APART static uint64_t guarded(uint64_t value)
{
    volatile uint64_t kept = value;
    if (setjmp(inner))
        return kept + 1000;
    kept += 5;
    return descend((int)(value % 4), value);
}

int main(void)
{
    volatile uint64_t sum = 0;
    volatile int returns = 0;
    (void)setjmp(outer);
    show("after a jump", sum);
    if (++returns > 3)
        return 0;
    for (uint64_t i = 0;; i++) {
        sum = mix(sum, guarded(i));
        if (!until((long)i, HOT))
            longjmp(outer, 1);
    }
}
