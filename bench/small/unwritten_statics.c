/* Static variables that nothing writes are as good as constants. */
#include "bench/small/small.h"

static int width = 4096;
static unsigned char key = 0x5a;
static unsigned char data[4096];

NOINLINE static void mask(unsigned char *bytes)
{
    for (int i = 0; i < width; i++)
        bytes[i] = (unsigned char)((bytes[i] ^ key) + 1);
}

static uint64_t one_round(uint64_t round)
{
    for (int i = 0; i < 5001; i++)
        mask(data + opaque(0));
    return data[round % 4096];
}
