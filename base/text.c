/* Makes users' text harmless on one line. */
#include <em/base.h>

#include <string.h>

/* The length of the printable UTF-8 character at `at`, or 0 if there is none. */
static size_t printable_length(const unsigned char *at)
{
    static const uint32_t least[] = {0, 0, 0xa0, 0x800, 0x10000}; /* 0xa0: past the C1 controls */
    if (*at < 0x80)
        return *at >= 0x20 && *at != 0x7f;
    if (*at < 0xc2 || *at > 0xf4)
        return 0;
    size_t length = 2U + (*at >= 0xe0) + (*at >= 0xf0);
    uint32_t code = *at & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    bool breaks_or_reorders =
        (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return code < least[length] || code > 0x10ffff || surrogate || breaks_or_reorders ? 0 : length;
}

size_t em_text_escape(char *buffer, size_t capacity, const char *text)
{
    static const char hex[] = "0123456789abcdef";
    size_t needed = 0, written = 0;
    for (const unsigned char *at = (const unsigned char *)(text ? text : ""); *at;) {
        size_t length = printable_length(at);
        const char escape[] = {'\\', 'x', hex[*at >> 4], hex[*at & 15]};
        size_t piece = length ? length : sizeof escape;
        if (needed + piece < capacity) {
            memcpy(buffer + needed, length ? (const char *)at : escape, piece);
            written = needed + piece;
        }
        needed += piece;
        at += length ? length : 1;
    }
    if (capacity)
        buffer[written] = '\0';
    return needed;
}
