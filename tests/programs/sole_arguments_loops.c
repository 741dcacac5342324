/* Static functions whose calls pass one constant, or only seem to until late in the run. */
#include "programs.h"

typedef struct large {
    uint64_t parts[5];
} large;

static const uint64_t first[] = {3, 5}, second[] = {7, 11};
static large original = {{1, 2, 3, 4, 5}};

#define KERNEL(name)                                               \
    APART static uint64_t name(const uint64_t *table, uint64_t by) \
    {                                                              \
        uint64_t sum = 0;                                          \
        for (long i = 0; until(i, HOT); i++)                       \
            sum = mix(sum, table[i & 1] + (uint64_t)i / by);       \
        return sum;                                                \
    }

KERNEL(always_alike)
KERNEL(late_caller)
KERNEL(through_pointer)

APART static uint64_t with_copy(large copy)
{
    for (long i = 0; until(i, HOT); i++)
        copy.parts[i % 5] += copy.parts[(i + 1) % 5];
    return copy.parts[0];
}

APART static void call_late(void)
{
    uint64_t (*volatile pointer)(const uint64_t *, uint64_t) = through_pointer;
    show("late", late_caller(second, 7));
    show("late", late_caller(first, 9));
    show("pointer", pointer(second, 9));
}

int main(void)
{
    for (int turn = 0; turn < 3; turn++) {
        show("alike", always_alike(first, 7));
        show("early", late_caller(first, 7));
        show("direct", through_pointer(first, 7));
        show("copy", with_copy(original));
    }
    void (*volatile late)(void) = call_late;
    late();
}
