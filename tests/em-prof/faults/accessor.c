/* Reads each pixel through a function that may not be inlined. The fix allows it. */
#include <stdio.h>

enum { PIXELS = 4096, PASSES = 150000 };

static unsigned image[PIXELS];

#ifndef FIXED
__attribute__((noinline))
#endif
static unsigned
pixel_at(unsigned place)
{
    return image[place];
}

__attribute__((noinline)) static unsigned brightness(void)
{
    unsigned sum = 0;
    for (unsigned i = 0; i < PIXELS; i++)
        sum += pixel_at(i);
    return sum;
}

int main(void)
{
    unsigned total = 0;
    for (unsigned pass = 0; pass < PASSES; pass++) {
        image[pass % PIXELS] = pass;
        total += brightness();
    }
    printf("%u\n", total);
}
