/* Functions that must be inlined into each other. The tiers meet them in different orders. */
#include "programs.h"

static inline __attribute__((always_inline)) uint64_t odd(uint64_t n);

static inline __attribute__((always_inline)) uint64_t even(uint64_t n)
{
    if (n > HOT) {
        show("cold", n);
        return mix(mix(n, 1), mix(n, 2));
    }
    return n ? odd(n - 1) + 2 : 5;
}

static inline __attribute__((always_inline)) uint64_t odd(uint64_t n)
{
    return n ? even(n - 1) * 3 : 7;
}

static uint64_t (*volatile const entries[])(uint64_t) = {odd, even};

int main(void)
{
    uint64_t sum = entries[0](3);
    for (long i = 0; until(i, HOT); i++)
        sum += entries[1]((uint64_t)i & 1);
    show("sum", sum + entries[1](HOT + 1));
}
