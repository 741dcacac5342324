/* Packed data: LEB128 numbers, terminated text and length-prefixed blocks. Errors are sticky, so
 * that callers check once, at the end. */
#ifndef EMI_BASE_PACKED_H
#define EMI_BASE_PACKED_H

#include <em/base.h>

#include <endian.h>
#include <string.h>

enum { EMI_NUMBER_BYTES = 10 }; /* at most */

/* Bytes that are read from the front. `at` is NULL once a read has failed. */
typedef struct emi_span {
    const uint8_t *at, *end;
} emi_span;

/* Starts as {.allocator = ...}. The owner frees `bytes`. */
typedef struct emi_packer {
    const em_allocator *allocator;
    uint8_t *bytes;
    size_t length, capacity;
    bool failed; /* for lack of memory */
} emi_packer;

/* Makes room for `bytes` more. */
bool emi_pack_grow(emi_packer *out, size_t bytes);

void emi_pack_bytes(emi_packer *out, const void *bytes, size_t count);
void emi_pack_text(emi_packer *out, const char *text); /* NULL is packed as "" */
void emi_pack_block(emi_packer *out, emi_span block);

/* Text for reports, with no terminator. */
__attribute__((format(printf, 2, 3))) void emi_pack_format(emi_packer *out, const char *format,
                                                           ...);

/* As em_text_escape(), which also escapes each of the format's own `separators`. */
void emi_pack_name(emi_packer *out, const char *name, const char *separators);

/* What is packed between these two becomes a block. The first returns the second's `start`. */
size_t emi_pack_open(emi_packer *out);
void emi_pack_close(emi_packer *out, size_t start);

/* Needs EMI_NUMBER_BYTES of room, and returns the end. */
static inline uint8_t *emi_store_number(uint8_t *at, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *at++ = (uint8_t)(number | 0x80);
    *at++ = (uint8_t)number;
    return at;
}

/* Gives the end of what is packed, with room for `bytes` more, or NULL. The caller sets `length`.
 */
static inline uint8_t *emi_pack_room(emi_packer *out, size_t bytes)
{
    bool room = (out->bytes && out->capacity - out->length >= bytes) || emi_pack_grow(out, bytes);
    return room ? out->bytes + out->length : NULL;
}

static inline void emi_pack_number(emi_packer *out, uint64_t number)
{
    if (out->capacity - out->length >= EMI_NUMBER_BYTES || emi_pack_grow(out, EMI_NUMBER_BYTES))
        out->length = (size_t)(emi_store_number(out->bytes + out->length, number) - out->bytes);
}

static inline emi_span emi_packed(const emi_packer *out)
{
    return out->bytes ? (emi_span){out->bytes, out->bytes + out->length} : (emi_span){0};
}

static inline size_t emi_span_length(emi_span span)
{
    return (uintptr_t)span.end - (uintptr_t)span.at;
}

static inline bool emi_span_equal(emi_span a, emi_span b)
{
    return a.at && b.at && emi_span_length(a) == emi_span_length(b) &&
           memcmp(a.at, b.at, emi_span_length(a)) == 0;
}

/* Whether everything was read, and nothing failed. */
static inline bool emi_span_done(emi_span span)
{
    return span.at && span.at == span.end;
}

static inline void emi_span_require(emi_span *in, bool condition)
{
    if (__builtin_expect(!condition, 0))
        *in = (emi_span){0};
}

/* After a failure, these give 0, "" or a failed span. */

static inline uint64_t emi_unpack_number(emi_span *in)
{
    if (__builtin_expect(in->at != in->end && *in->at < 0x80, 1))
        return *in->at++;
    if (emi_span_length(*in) >= 2 && in->at[1] - 1U < 0x7f) { /* two bytes, not padded */
        in->at += 2;
        return (in->at[-2] & 0x7fU) | (uint64_t)in->at[-1] << 7;
    }
    uint64_t number = 0;
    for (unsigned shift = 0; in->at != in->end; shift += 7) {
        uint8_t byte = *in->at++;
        if (byte == 0 || (shift == 63 && byte > 1)) /* padded, or too wide */
            break;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
    *in = (emi_span){0};
    return 0;
}

static inline uint32_t emi_unpack_at_most(emi_span *in, uint32_t most)
{
    uint64_t number = emi_unpack_number(in);
    if (__builtin_expect(number <= most, 1))
        return (uint32_t)number;
    *in = (emi_span){0};
    return 0;
}

static inline uint32_t emi_unpack_32(emi_span *in)
{
    return emi_unpack_at_most(in, UINT32_MAX);
}

/* The length of a list. Items take a byte or more, so it is safe to allocate for. */
static inline size_t emi_unpack_length(emi_span *in)
{
    uint64_t length = emi_unpack_number(in);
    emi_span_require(in, length <= emi_span_length(*in));
    return in->at ? (size_t)length : 0;
}

/* The first zero byte, or the end. Most text is so short that a call of memchr() would cost more.
 */
static inline const uint8_t *emi_span_find_zero(emi_span span)
{
    for (uint64_t word; emi_span_length(span) >= sizeof word; span.at += sizeof word) {
        memcpy(&word, span.at, sizeof word);
        word = le64toh(word);
        uint64_t zeros = (word - 0x0101010101010101) & ~word & 0x8080808080808080;
        if (zeros)
            return span.at + __builtin_ctzll(zeros) / 8;
    }
    while (span.at != span.end && *span.at)
        span.at++;
    return span.at;
}

static inline const char *emi_unpack_text(emi_span *in)
{
    const uint8_t *text = in->at, *end = emi_span_find_zero(*in);
    if (!text || end == in->end) {
        *in = (emi_span){0};
        return "";
    }
    in->at = end + 1;
    return (const char *)text;
}

static inline emi_span emi_unpack_block(emi_span *in)
{
    size_t length = emi_unpack_length(in);
    if (!in->at)
        return *in;
    in->at += length;
    return (emi_span){in->at - length, in->at};
}

#endif
