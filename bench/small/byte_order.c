/* Mixes a block with words that are put together from bytes, as portable codecs do. */
#include "bench/small/small.h"

static unsigned char bytes[1 << 14];

static uint32_t read_word(const unsigned char *at)
{
    return at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16 | (uint32_t)at[3] << 24;
}

static uint32_t rotate(uint32_t word, unsigned by)
{
    return by ? word << by | word >> (32 - by) : word;
}

static void stir(uint32_t state[4], const unsigned char *block)
{
    for (unsigned i = 0; i < 16; i++) {
        uint32_t word = read_word(block + 4 * (size_t)i);
        state[i % 4] = rotate(state[i % 4] + word, word & 31) ^ state[(i + 1) % 4];
    }
}

static uint64_t one_round(uint64_t round)
{
    uint32_t state[4] = {1, 2, 3, (uint32_t)round};
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (unsigned char)(i * 7 + round);
    for (int pass = 0; pass < 200; pass++)
        for (size_t at = 0; at < sizeof bytes; at += 64)
            stir(state, bytes + at);
    return state[0];
}
