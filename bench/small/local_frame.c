/* A frame that never returns needs to know that its locals and fresh blocks are apart. */
#define OWN_MAIN
#include "bench/small/small.h"

typedef struct state {
    int count;
    unsigned char key[4];
} state;

int main(int argc, char **argv)
{
    uint64_t rounds = rounds_asked(argc, argv);
    state local = {(int)opaque(2048), {1, 2, 3, 4}};
    unsigned char *bytes = calloc(2048, 1);
    int *step = malloc(sizeof *step);
    require(bytes && step, "allocate");
    *step = (int)opaque(3);
    for (uint64_t round = 0; round < rounds; round++) {
        for (int pass = 0; pass < 10001; pass++)
            for (int i = 0; i < local.count; i++)
                bytes[i] = (unsigned char)((bytes[i] ^ local.key[pass % 4]) + *step);
        if (!lap(bytes[round % 2048]))
            break;
    }
    free(bytes);
    free(step);
}
