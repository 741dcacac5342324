/* Copies of source places, with their file names packed behind them in one block. */
#ifndef EMI_OBSERVE_LINES_H
#define EMI_OBSERVE_LINES_H

#include <em/code.h>

#include <string.h>

/* Neighbours mostly name the same file, and then share one copy. */
typedef struct emi_line_keeper {
    char *text; /* NULL to measure only */
    size_t bytes;
    const char *last_file; /* the caller's */
    size_t last_offset;
} emi_line_keeper;

static inline const char *emi_keep_text(emi_line_keeper *keeper, const char *text)
{
    if (!keeper->last_file || strcmp(text, keeper->last_file) != 0) {
        size_t bytes = strlen(text) + 1;
        if (keeper->text)
            memcpy(keeper->text + keeper->bytes, text, bytes);
        keeper->last_file = text;
        keeper->last_offset = keeper->bytes;
        keeper->bytes += bytes;
    }
    return keeper->text ? keeper->text + keeper->last_offset : NULL;
}

/* The copy's file is never NULL. */
static inline em_line emi_keep_line(emi_line_keeper *keeper, em_line line)
{
    line.file = emi_keep_text(keeper, line.file ? line.file : "");
    return line;
}

#endif
