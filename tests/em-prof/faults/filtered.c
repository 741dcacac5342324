/* The program is sound. It is run with a setting that keeps `checksum` from being optimised, and
 * the fix is to drop that setting. */
#include <stdio.h>

enum { WORDS = 4096, PACKETS = 300000 };

static unsigned packet[WORDS];

__attribute__((noinline)) static unsigned checksum(void)
{
    unsigned sum = 0;
    for (unsigned i = 0; i < WORDS; i++)
        sum += packet[i] ^ i;
    return sum;
}

int main(void)
{
    unsigned total = 0;
    for (unsigned i = 0; i < PACKETS; i++) {
        packet[i % WORDS] = i;
        total += checksum();
    }
    printf("%u\n", total);
}
