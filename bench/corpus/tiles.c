/* Two threads compress, expand and hash tiles with QOI and xxHash (libqoi-dev, libxxhash-dev). */
#include "bench/corpus/driver.h"

#ifndef __clang_analyzer__ /* the libraries are not ours to analyse */
#define QOI_IMPLEMENTATION
#define XXH_INLINE_ALL
#endif
#include <qoi.h>
#include <xxhash.h>

#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 2, TILES = 96, SIDE = 96, BYTES = SIDE * SIDE * 3 };

typedef struct batch {
    uint64_t seed;
    atomic_uint next;
    _Atomic uint64_t sum;
} batch;

static uint64_t one_tile(uint64_t seed)
{
    unsigned char pixels[BYTES];
    paint(pixels, SIDE, SIDE, seed);
    qoi_desc format = {.width = SIDE, .height = SIDE, .channels = 3};
    int length = 0;
    void *packed = qoi_encode(pixels, &format, &length);
    void *expanded = qoi_decode(packed, length, &format, 3);
    require(expanded && XXH3_64bits(expanded, BYTES) == XXH3_64bits(pixels, BYTES),
            "expand a tile");
    uint64_t sum = XXH64(packed, (size_t)length, seed) + XXH32(expanded, BYTES, 0);
    free(packed);
    free(expanded);
    return sum;
}

static void *work(void *context)
{
    batch *tiles = context;
    for (unsigned tile; (tile = tiles->next++) < TILES;)
        tiles->sum += one_tile(tiles->seed + tile);
    return NULL;
}

static uint64_t one_round(uint64_t number)
{
    batch tiles = {.seed = number * TILES};
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        require(pthread_create(&threads[i], NULL, work, &tiles) == 0, "start a thread");
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return tiles.sum;
}

int main(int argc, char **argv)
{
    /* Lazy lli can crash when two threads make the first call of a function together. */
    work(&(batch){.next = TILES - 1});
    return run_rounds(argc, argv, one_round);
}
