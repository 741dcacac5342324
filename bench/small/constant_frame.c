/* A frame that never returns computed constants before its loop. */
#define OWN_MAIN
#include "bench/small/small.h"

static unsigned modulus(unsigned digits)
{
    unsigned power = 1;
    while (digits--)
        power *= 10;
    return power;
}

int main(int argc, char **argv)
{
    uint64_t rounds = rounds_asked(argc, argv);
    unsigned divisor = modulus(3), sum = 0;
    for (uint64_t round = 0; round < rounds; round++) {
        for (unsigned i = 0; i < 1000000; i++)
            sum += (i ^ (unsigned)round) % divisor;
        if (!lap(sum))
            break;
    }
}
