/* Calls eight kinds of shape in a random order. The fix keeps like shapes together. */
#include <stdio.h>

enum { SHAPES = 1 << 18, FRAMES = 400, KINDS = 8 };

#define KIND(name, factor)              \
    static unsigned name(unsigned size) \
    {                                   \
        return size * (factor) + 1;     \
    }
KIND(square, 3)
KIND(circle, 5)
KIND(wedge, 7)
KIND(star, 9)
KIND(ring, 11)
KIND(arrow, 13)
KIND(cross, 15)
KIND(heart, 17)

static unsigned (*const kinds[KINDS])(unsigned) = {square, circle, wedge, star,
                                                   ring,   arrow,  cross, heart};
static unsigned (*shapes[SHAPES])(unsigned);

__attribute__((noinline)) static unsigned draw_frame(unsigned size)
{
    unsigned area = 0;
    for (unsigned i = 0; i < SHAPES; i++)
        area += shapes[i](size);
    return area;
}

int main(void)
{
    unsigned total = 0;
    for (unsigned i = 0; i < SHAPES; i++)
        shapes[i] = kinds[i / (SHAPES / KINDS)];
#ifndef FIXED
    for (unsigned i = 1, random = 1; i < SHAPES; i++) {
        random = random * 1664525 + 1013904223;
        unsigned (*held)(unsigned) = shapes[i], other = (random >> 8) % (i + 1);
        shapes[i] = shapes[other];
        shapes[other] = held;
    }
#endif
    for (unsigned frame = 0; frame < FRAMES; frame++)
        total += draw_frame(frame);
    printf("%u\n", total);
}
