/* A function has one address in every tier, and a promoted call stays right as its target changes.
 */
#include "programs.h"

#include <string.h>

typedef uint64_t (*operation)(uint64_t);

static uint64_t increment(uint64_t value)
{
    return value + 1;
}

__attribute__((aligned(4096))) static uint64_t triple(uint64_t value)
{
    return value * 3;
}

/* The same code as `triple`, at an address of its own. */
static uint64_t triple_again(uint64_t value)
{
    return value * 3;
}

uint64_t alias_of_triple(uint64_t value) __attribute__((alias("triple")));
extern void absent(void) __attribute__((weak));

static volatile operation table[] = {increment, triple, triple_again, alias_of_triple};
static size_t (*volatile from_libc)(const char *) = strlen;

APART static operation address_of_self(void)
{
    return (operation)(void (*)(void))address_of_self;
}

APART static uint64_t identify(operation which)
{
    return (which == increment) + 2u * (which == triple) + 4u * (which == triple_again);
}

static int compare(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(uint64_t));
}

int main(void)
{
    operation at_first = address_of_self();
    uint64_t sum = 0, moved = 0;
    for (int phase = 0; phase < 6; phase++) {
        for (int i = 0; until(i, 2L * HOT); i++) {
            operation which = table[phase < 4 ? phase : i % 4];
            sum = mix(which(sum), identify(which) + from_libc("four"));
            moved += address_of_self() != at_first || from_libc != strlen;
        }
        show("phase", sum);
    }
    show("moved", moved);
    show("misaligned", (uintptr_t)table[1] % 4096);
    show("absent", absent == NULL);

    static uint64_t values[HOT / 10];
    for (int i = 0; until(i, HOT / 10); i++)
        values[i] = sum = mix(sum, 1);
    qsort(values, HOT / 10, sizeof *values, compare);
    show("called back", values[1234]);
}
