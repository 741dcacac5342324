#include "request.h"

#include <string.h>

size_t choose(const char *what, const char *word, const char *choices)
{
    size_t index = 0;
    for (const char *at = choices; word; index++) {
        size_t length = strcspn(at, ",");
        if (strlen(word) == length && strncasecmp(word, at, length) == 0)
            break;
        if (!at[length])
            fail_usage("%s is one of %s, not '%s'", what, choices, word);
        at += length + strlen(", ");
    }
    return index;
}

const char *inputs_text(const request *asked)
{
    const char *first = asked->inputs[0].path;
    return asked->input_count == 1 ? first
                                   : formatted("%s and %zu more", first, asked->input_count - 1);
}

cell counted(precision how, uint64_t count)
{
    return (cell){.kind = how == COUNTS_EXACT || !count ? CELL_COUNT
                          : how == COUNTS_ESTIMATED     ? CELL_ABOUT
                                                        : CELL_AT_LEAST,
                  .count = count};
}

cell count_if_any(const request *asked, uint64_t count)
{
    return count || asked->json ? COUNT(count) : NONE;
}

cell time_if_any(const request *asked, uint64_t ns)
{
    return ns || asked->json ? TIME(ns) : NONE;
}

void note_rest(sheet *page, size_t shown, size_t all, const char *things)
{
    if (!all)
        sheet_note(page, TONE_PLAIN, formatted("No %s.", things));
    else if (shown < all)
        sheet_note(page, TONE_DIM,
                   formatted("%s of %s %s; --top 0 shows all.", count_text(shown), count_text(all),
                             things));
}
