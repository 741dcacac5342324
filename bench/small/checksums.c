/* Computes a CRC by table and an Adler sum, over a buffer. */
#include "bench/small/small.h"

static uint32_t table[256];
static unsigned char bytes[1 << 15];

static uint32_t crc(const unsigned char *at, size_t count)
{
    uint32_t sum = ~0U;
    while (count--)
        sum = table[(sum ^ *at++) & 255] ^ sum >> 8;
    return ~sum;
}

static uint32_t adler(const unsigned char *at, size_t count)
{
    uint32_t low = 1, high = 0;
    for (size_t i = 0; i < count; i++) {
        low = (low + at[i]) % 65521;
        high = (high + low) % 65521;
    }
    return high << 16 | low;
}

static uint64_t one_round(uint64_t round)
{
    for (uint32_t i = 0; i < 256; i++) {
        table[i] = i;
        for (int bit = 0; bit < 8; bit++)
            table[i] = table[i] & 1 ? 0xedb88320 ^ table[i] >> 1 : table[i] >> 1;
    }
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (unsigned char)(i * round);
    uint64_t sum = 0;
    for (size_t skip = 0; skip < 4; skip++)
        sum += crc(bytes + skip, sizeof bytes - skip) + adler(bytes + skip, sizeof bytes - skip);
    return sum;
}
