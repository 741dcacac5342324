/* No pointer can reach a static variable whose address is never taken. */
#include "bench/small/small.h"

static int width;
static unsigned char key;
static unsigned char data[4096];

NOINLINE static void mask(unsigned char *bytes)
{
    for (int i = 0; i < width; i++)
        bytes[i] = (unsigned char)((bytes[i] ^ key) + 1);
}

static uint64_t one_round(uint64_t round)
{
    width = (int)opaque(4096);
    for (int i = 0; i < 5001; i++) {
        key = (unsigned char)i;
        mask(data + opaque(0));
    }
    return data[round % 4096];
}
