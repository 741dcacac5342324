/* CRC-32, as in zlib and PNG. */
#ifndef EMI_BASE_CRC_H
#define EMI_BASE_CRC_H

#include <em/base.h>

/* Continues `crc`, which starts at 0. */
uint32_t emi_crc32(uint32_t crc, const void *bytes, size_t count);

#endif
