/* What the corpus's drivers share. Each runs as `PROGRAM ROUNDS` and prints one checksum. */
#ifndef BENCH_CORPUS_DRIVER_H
#define BENCH_CORPUS_DRIVER_H

#include "bench/workloads/laps.h"

#include <string.h>

#ifdef __cplusplus
/* Puts std::string in the bitcode: lli cannot link its members that exist only to be inlined. */
#undef _GLIBCXX_EXTERN_TEMPLATE
#define _GLIBCXX_EXTERN_TEMPLATE (-1)
#endif

static inline uint64_t mix(uint64_t sum, uint64_t value)
{
    sum = (sum ^ value) * 0x9e3779b97f4a7c15u;
    return sum ^ sum >> 29;
}

/* Reads one byte in 61, so that the time goes to the program and not to its checksum. */
static inline uint64_t mix_bytes(uint64_t sum, const void *bytes, size_t length)
{
    for (size_t i = 0; i < length; i += 61)
        sum = mix(sum, ((const unsigned char *)bytes)[i]);
    return mix(sum, length);
}

static inline void require(bool condition, const char *what)
{
    if (condition)
        return;
    fprintf(stderr, "failed to %s\n", what);
    exit(1);
}

/* An RGB picture with gradients, edges and some noise, different for each seed. */
static inline void paint(unsigned char *pixels, int width, int height, uint64_t seed)
{
    for (int y = 0; y < height; y++) {
        for (int x = 0; x < width; x++, pixels += 3) {
            seed = mix(seed, 1);
            int noise = (x / 32 + y / 32) % 3 ? 0 : (int)(seed % 16);
            pixels[0] = (unsigned char)(x + noise);
            pixels[1] = (unsigned char)(y * 2 + noise);
            pixels[2] = (unsigned char)((x * x + y * y) / 900 % 2 * 200);
        }
    }
}

static inline uint64_t rounds_asked(int argc, char **argv)
{
    require(argc == 2, "find the number of rounds");
    return strtoull(argv[1], NULL, 10);
}

static inline int run_rounds(int argc, char **argv, uint64_t (*one_round)(uint64_t number))
{
    uint64_t rounds = rounds_asked(argc, argv), checksum = 0;
    for (uint64_t i = 0; i < rounds; i++) {
        checksum = mix(checksum, one_round(i));
        if (!lap(checksum))
            break;
    }
    printf("%llu\n", (unsigned long long)checksum);
    return 0;
}

#endif
