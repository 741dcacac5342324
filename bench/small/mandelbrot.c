/* A short floating-point loop with an unpredictable end. */
#include "bench/small/small.h"

static unsigned escape(double x, double y)
{
    double a = 0, b = 0;
    unsigned steps = 0;
    for (; steps < 64 && a * a + b * b < 4; steps++) {
        double next = a * a - b * b + x;
        b = 2 * a * b + y;
        a = next;
    }
    return steps;
}

static uint64_t one_round(uint64_t round)
{
    uint64_t sum = round;
    double step = 2.0 / (double)opaque(128);
    for (int y = 0; y < 128; y++)
        for (int x = 0; x < 192; x++)
            sum += escape(x * step - 2, y * step - 1);
    return sum;
}
