/* Blends and clamps pixels, which are small structs that are passed by value. */
#include "bench/small/small.h"

typedef struct pixel {
    unsigned char red, green, blue, alpha;
} pixel;

enum { COUNT = 1 << 13 };
static pixel front[COUNT], back[COUNT];

static unsigned char clamp(int value)
{
    if (value < 0)
        return 0;
    if (value > 255)
        return 255;
    return (unsigned char)value;
}

static pixel blend(pixel over, pixel under)
{
    int rest = 255 - over.alpha;
    return (pixel){clamp((over.red * over.alpha + under.red * rest) / 200 - 30),
                   clamp((over.green * over.alpha + under.green * rest) / 200 - 30),
                   clamp((over.blue * over.alpha + under.blue * rest) / 200 - 30), 255};
}

static uint64_t one_round(uint64_t round)
{
    for (size_t i = 0; i < COUNT; i++) {
        uint64_t bits = mix(mix(round, i), i);
        front[i] = (pixel){(unsigned char)bits, (unsigned char)(bits >> 8),
                           (unsigned char)(bits >> 16), (unsigned char)(bits >> 24)};
    }
    for (int pass = 0; pass < 40; pass++)
        for (size_t i = 0; i < COUNT; i++)
            back[i] = blend(front[i], back[i]);
    return back[round % COUNT].green;
}
