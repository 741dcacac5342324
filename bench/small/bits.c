/* Loops that compilers know as counts of bits, and a checksum. */
#include "bench/small/small.h"

static unsigned count_ones(uint64_t word)
{
    unsigned count = 0;
    for (; word; word &= word - 1)
        count++;
    return count;
}

static uint32_t add_to_checksum(uint32_t sum, unsigned char byte)
{
    sum ^= byte;
    for (int i = 0; i < 8; i++)
        sum = sum & 1 ? sum >> 1 ^ 0xedb88320 : sum >> 1;
    return sum;
}

static uint64_t one_round(uint64_t round)
{
    uint32_t sum = 0;
    for (uint64_t i = 0; i < 200000; i++)
        sum = add_to_checksum(sum, (unsigned char)count_ones(mix(round, i)));
    return sum;
}
