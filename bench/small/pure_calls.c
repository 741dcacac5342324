/* A call that only reads can leave its loop, even if it is not inlined. */
#include "bench/small/small.h"

static char text[512];

NOINLINE static size_t length_of(const char *string)
{
    size_t length = 0;
    while (string[length])
        length++;
    return length;
}

NOINLINE static uint64_t count_vowels(const char *string)
{
    uint64_t count = 0;
    for (size_t i = 0; i < length_of(string); i++)
        count += string[i] == 'a' || string[i] == 'e';
    return count;
}

static uint64_t one_round(uint64_t round)
{
    uint64_t sum = 0;
    for (unsigned i = 0; i < 1000; i++) {
        text[i % 500] = (char)('a' + mix(round, i) % 26);
        sum += count_vowels(text + opaque(0));
    }
    return sum;
}
