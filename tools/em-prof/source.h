/* Places in the program's source, and the text there if the file is at hand. */
#ifndef PROF_SOURCE_H
#define PROF_SOURCE_H

#include "support.h"

typedef struct source_place {
    const char *file; /* or NULL */
    uint32_t line;    /* or 0 */
} source_place;

/* Where a value site is, if its name ends in " at FILE:LINE". A bare file name is taken to be in
 * the folder of `method_file`, which may be NULL. Temporary. */
source_place place_of_site(const char *site_name, const char *method_file);

/* "name.c:12", or NULL without a line. Temporary. */
const char *place_text(source_place place);

bool source_is_at_hand(const char *file);

/* The line without its indentation, and cut if it is long; NULL if it cannot be read. Temporary. */
const char *source_line(source_place place);

/* That line in brackets after a space, or "" if it is not at hand. Temporary. */
const char *quotation_text(source_place place);

/* From now on, source_line() finds nothing. */
void sources_disable(void);

#endif
