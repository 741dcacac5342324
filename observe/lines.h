/* Copies of source places, with their file names packed behind them in one block. */
#ifndef EMI_OBSERVE_LINES_H
#define EMI_OBSERVE_LINES_H

#include <em/code.h>

#include <string.h>

/* Neighbours mostly name the same file, and then share one copy. */
typedef struct emi_line_packer {
    char *text; /* NULL to measure only */
    size_t bytes;
    const char *last_file; /* the caller's */
    size_t last_offset;
} emi_line_packer;

static inline const char *emi_pack_text(emi_line_packer *packer, const char *text)
{
    if (!packer->last_file || strcmp(text, packer->last_file) != 0) {
        size_t bytes = strlen(text) + 1;
        if (packer->text)
            memcpy(packer->text + packer->bytes, text, bytes);
        packer->last_file = text;
        packer->last_offset = packer->bytes;
        packer->bytes += bytes;
    }
    return packer->text ? packer->text + packer->last_offset : NULL;
}

/* The copy's file is never NULL. */
static inline em_line emi_pack_line(emi_line_packer *packer, em_line line)
{
    line.file = emi_pack_text(packer, line.file ? line.file : "");
    return line;
}

#endif
