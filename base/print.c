#include "base/print.h"

#include <stdarg.h>
#include <stdio.h>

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
