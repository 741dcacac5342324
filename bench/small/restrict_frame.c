/* A frame that never returns needs its `restrict` parameters. */
#define OWN_MAIN
#include "bench/small/small.h"

NOINLINE static void blend(unsigned char *restrict out, const unsigned char *restrict in,
                           const int *restrict count, uint64_t rounds)
{
    for (uint64_t round = 0; round < rounds; round++) {
        for (int pass = 0; pass < 10001; pass++)
            for (int i = 0; i < *count; i++)
                out[i] = (unsigned char)(out[i] + (in[i] ^ pass));
        if (!lap(out[3]))
            break;
    }
}

int main(int argc, char **argv)
{
    static unsigned char out[2048], in[2048] = {1, 2, 3, 4};
    static int count = 2048;
    blend(out + opaque(0), in + opaque(0), &count + opaque(0), rounds_asked(argc, argv));
}
