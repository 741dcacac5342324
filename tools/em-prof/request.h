/* The command line, as the commands see it. */
#ifndef PROF_REQUEST_H
#define PROF_REQUEST_H

#include "analysis.h"
#include "sheet.h"

typedef struct request {
    em_saved_input *inputs;
    size_t input_count;
    size_t first_new; /* the inputs before --versus, or 0 */
    filter filter;
    size_t top; /* SIZE_MAX for all */
    bool json;
    const char *sort, *format, *kind, *output; /* each may be NULL */
} request;

/* Finds `word` in `choices`, which reads like "a, b, c", or fails with a message that lists them.
 * Letter case does not matter. NULL picks the first. */
size_t choose(const char *what, const char *word, const char *choices);

/* The inputs' file names, for a heading. Temporary. */
const char *inputs_text(const request *asked);

/* A count that text marks unless it is exact. */
cell counted(precision how, uint64_t count);

/* A zero is blank in a table, and 0 in JSON. */
cell count_if_any(const request *asked, uint64_t count);
cell time_if_any(const request *asked, uint64_t ns);

/* Says that a table has no rows, or that --top has left some out. */
void note_rest(sheet *page, size_t shown, size_t all, const char *things);

#endif
