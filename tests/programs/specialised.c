/* Divisors and lengths keep one value until code is specialised for it, and then take every other:
 * negative, extreme, zero, and equal to the first in their low bits only. */
#include "programs.h"

#include <string.h>

#define DIVIDES(name, type)                                             \
    APART static uint64_t name(uint64_t value, uint64_t by)             \
    {                                                                   \
        type left = (type)(value | 2), right = (type)by;                \
        return mix((uint64_t)(left / right), (uint64_t)(left % right)); \
    }
DIVIDES(signed_8, int8_t)
DIVIDES(unsigned_16, uint16_t)
DIVIDES(signed_32, int32_t)
DIVIDES(unsigned_32, uint32_t)
DIVIDES(signed_64, int64_t)
DIVIDES(unsigned_64, uint64_t)

static unsigned char bytes[1024];

APART static uint64_t moves(uint64_t value, size_t length, size_t nothing)
{
    memset(bytes + value % 64, (int)value, length);
    memmove(bytes + 3, bytes + value % 7, length);
    memcpy(bytes + 512, bytes + value % 5, length);
    memcpy(bytes + 600, bytes, nothing);
    return mix(value, (uint64_t)bytes[512 + value % 256] << 8 | bytes[value % 300]);
}

static volatile uint64_t divisors[] = {-3ULL, 7, -1ULL, 1ULL << 31, -7ULL, (1ULL << 63) + 5};

APART static uint64_t step(uint64_t sum, int shift, size_t length)
{
    uint64_t (*const kinds[])(uint64_t, uint64_t) = {signed_8,    unsigned_16, signed_32,
                                                     unsigned_32, signed_64,   unsigned_64};
    for (int i = 0; i < 6; i++)
        sum += kinds[i](sum, shift < 0 ? divisors[i] : (divisors[i] ^ 1ULL << shift) | 1);
    return moves(sum, length, shift < 0 ? 0 : length);
}

int main(int argc, char **argv)
{
    (void)argv;
    uint64_t sum = 1;
    for (long i = 0; until(i, HOT); i++)
        sum = step(sum, -1, (size_t)argc + 16);
    show("the same", sum);
    for (long i = 0; until(i, HOT); i++)
        sum = step(sum, (int)(i % 64), (size_t)i % 300);
    show("others", sum);
}
