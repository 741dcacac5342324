/* Data is one object in every tier: statics, literals, tables that point at each other, and cold
 * paths that the profile has never seen. Also inline assembly and deep recursion. */
#include "programs.h"

typedef struct node {
    const struct node *next;
    const char *name;
} node;

static const node ring[] = {{&ring[1], "one"}, {&ring[2], "two"}, {&ring[0], "three"}};
static unsigned char big[64 << 20];
__attribute__((weak)) int weak_value = 11;

APART static const char *literal(void)
{
    return "the same text";
}

APART static uint64_t count_calls(void)
{
    static uint64_t calls;
    return ++calls;
}

APART static const char *name_of(uint64_t number)
{
    switch (number) {
    case 0:
        return "zero";
    case 1:
        return "one";
    case 2:
        return "two";
    case 3:
        return "three";
    case 5 * HOT - 1:
        puts("a cold path");
        return "last";
    default:
        return "many";
    }
}

APART static uint64_t opaque(uint64_t value)
{
    __asm__ volatile("nop" : "+r"(value));
    __asm__ goto("" :: ::elsewhere);
    return value;
elsewhere:
    return 0;
}

APART static uint64_t deep(uint64_t depth)
{
    return depth ? mix(deep(depth - 1), depth) : 0;
}

int main(void)
{
    const char *at_first = literal();
    const node *at = ring;
    uint64_t sum = 0;
    for (uint64_t i = 0; until((long)i, 5L * HOT); i++, at = at->next) {
        big[sizeof big - 1 - i % 4096] ^= (unsigned char)at->name[1];
        sum = mix(sum, count_calls() + (literal() == at_first) + (uint64_t)name_of(i)[1]);
        sum += opaque(i) + (uint64_t)(big[sizeof big - 1] + weak_value);
    }
    show("data", sum);
    show("deep", deep(50000));
}
