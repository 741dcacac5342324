#include "base/crc.h"

#include <pthread.h>

enum { CRC_STRIDE = 16 };

/* Row n gives the effect of a byte that has n more after it. */
static uint32_t crc_rows[CRC_STRIDE][256];

static void crc_fill_rows(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8 * CRC_STRIDE; bit++) {
            crc = crc >> 1 ^ (crc & 1 ? 0xedb88320U : 0);
            if (bit % 8 == 7)
                crc_rows[bit / 8][byte] = crc;
        }
    }
}

uint32_t emi_crc32(uint32_t crc, const void *bytes, size_t count)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, crc_fill_rows);

    const uint8_t *at = bytes;
    crc = ~crc;
    for (; count >= CRC_STRIDE; count -= CRC_STRIDE, at += CRC_STRIDE) {
        uint32_t next = 0;
#pragma GCC unroll 16
        for (int i = CRC_STRIDE - 1; i >= 0; i--)
            next ^= crc_rows[CRC_STRIDE - 1 - i][at[i] ^ (i < 4 ? crc >> 8 * i & 0xff : 0)];
        crc = next;
    }
    for (; count; count--)
        crc = crc >> 8 ^ crc_rows[0][(*at++ ^ crc) & 0xff];
    return ~crc;
}
