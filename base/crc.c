#include "base/crc.h"

#include <pthread.h>
#include <string.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

enum { CRC_STRIDE = 16, CRC_FOLD = 64 };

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

static uint32_t crc_by_rows(uint32_t crc, const uint8_t *at, size_t count)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, crc_fill_rows);

    for (; count >= CRC_STRIDE; count -= CRC_STRIDE, at += CRC_STRIDE) {
        uint32_t next = 0;
#pragma GCC unroll 16
        for (int i = CRC_STRIDE - 1; i >= 0; i--)
            next ^= crc_rows[CRC_STRIDE - 1 - i][at[i] ^ (i < 4 ? crc >> 8 * i & 0xff : 0)];
        crc = next;
    }
    for (; count; count--)
        crc = crc >> 8 ^ crc_rows[0][(*at++ ^ crc) & 0xff];
    return crc;
}

#ifdef __x86_64__
/* Carry-less multiplication moves a block 512 bits along without changing the remainder, so all
 * the blocks fold into the last. The factors are x^(512+32) and x^(512-32) modulo the polynomial,
 * reflected. `count` is a multiple of CRC_FOLD, and not 0. */
__attribute__((target("pclmul"))) static uint32_t crc_by_folding(uint32_t crc, const uint8_t *at,
                                                                 size_t count)
{
    const __m128i factors = _mm_set_epi64x(0x1c6e41596, 0x154442bd4);
    __m128i block[4], next[4];
    memcpy(block, at, CRC_FOLD);
    block[0] ^= _mm_cvtsi32_si128((int)crc);
    for (size_t done = CRC_FOLD; done < count; done += CRC_FOLD) {
        memcpy(next, at + done, CRC_FOLD);
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++)
            block[i] = _mm_clmulepi64_si128(block[i], factors, 0x00) ^
                       _mm_clmulepi64_si128(block[i], factors, 0x11) ^ next[i];
    }
    return crc_by_rows(0, memcpy(next, block, CRC_FOLD), CRC_FOLD);
}
#endif

uint32_t emi_crc32(uint32_t crc, const void *bytes, size_t count)
{
    const uint8_t *at = bytes;
    crc = ~crc;
#ifdef __x86_64__
    if (count >= CRC_FOLD && __builtin_cpu_supports("pclmul")) {
        crc = crc_by_folding(crc, at, count - count % CRC_FOLD);
        at += count - count % CRC_FOLD;
        count %= CRC_FOLD;
    }
#endif
    return ~crc_by_rows(crc, at, count);
}
