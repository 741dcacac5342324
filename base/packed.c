#include "base/packed.h"

#include "base/alloc.h"
#include "base/arith.h"

#include <stdarg.h>
#include <stdio.h>

bool emi_pack_grow(emi_packer *out, size_t bytes)
{
    enum { SMALLEST = 256 };
    size_t needed = emi_max(out->length + bytes, SMALLEST);
    out->failed = out->failed || !EMI_RESERVE(out->allocator, out->bytes, out->capacity, needed);
    return !out->failed;
}

void emi_pack_bytes(emi_packer *out, const void *bytes, size_t count)
{
    if (count && (out->capacity - out->length >= count || emi_pack_grow(out, count))) {
        memcpy(out->bytes + out->length, bytes, count);
        out->length += count;
    }
}

void emi_pack_text(emi_packer *out, const char *text)
{
    if (text && *text)
        emi_pack_bytes(out, text, strlen(text) + 1);
    else
        emi_pack_number(out, 0);
}

void emi_pack_block(emi_packer *out, emi_span block)
{
    emi_pack_number(out, emi_span_length(block));
    emi_pack_bytes(out, block.at, emi_span_length(block));
}

size_t emi_pack_open(emi_packer *out)
{
    emi_pack_number(out, 0); /* most lengths fit this one byte */
    return out->length;
}

void emi_pack_close(emi_packer *out, size_t start)
{
    uint8_t prefix[EMI_NUMBER_BYTES];
    size_t length = out->length - start;
    size_t extra = (size_t)(emi_store_number(prefix, length) - prefix) - 1;
    if (out->failed || (extra && !emi_pack_grow(out, extra)))
        return;
    if (extra)
        memmove(out->bytes + start + extra, out->bytes + start, length);
    memcpy(out->bytes + start - 1, prefix, extra + 1);
    out->length += extra;
}

void emi_pack_format(emi_packer *out, const char *format, ...)
{
    enum { USUAL_BYTES = 128 };
    for (size_t room = USUAL_BYTES; emi_pack_grow(out, room);) {
        va_list arguments;
        va_start(arguments, format);
        size_t length =
            (size_t)vsnprintf((char *)out->bytes + out->length, room, format, arguments);
        va_end(arguments);
        if (length < room) {
            out->length += length;
            return;
        }
        room = length + 1;
    }
}

void emi_pack_name(emi_packer *out, const char *name, const char *separators)
{
    enum { ESCAPE_BYTES = 4 };
    size_t room = ESCAPE_BYTES * strlen(name) + 1;
    if (!emi_pack_grow(out, room))
        return;
    char *text = (char *)out->bytes + out->length;
    size_t length = em_text_escape(text, room, name), found = 0;
    for (size_t i = 0; i < length; i++)
        found += strchr(separators, text[i]) != NULL;
    char *to = text + length + (ESCAPE_BYTES - 1) * found;
    out->length += (size_t)(to - text);
    while (to > text + length) { /* widens in place, from the end */
        char escape[ESCAPE_BYTES + 1] = {text[--length]};
        size_t bytes = 1;
        if (strchr(separators, escape[0]))
            bytes = (size_t)snprintf(escape, sizeof escape, "\\x%02x", (unsigned char)text[length]);
        to = memcpy(to - bytes, escape, bytes);
    }
}
