/* Where the time went inside a method that takes much of it, when no fault of tiering is to blame.
 */
#ifndef PROF_HOT_SPOT_H
#define PROF_HOT_SPOT_H

#include "analysis.h"

static const double busy_site = 0.05; /* events for each block that the method ran */

typedef struct hot_spot {
    const char *what, *advice; /* temporary; `what` starts with a space, unless it is empty */
} hot_spot;

hot_spot hot_spot_of(const profile *source, const record *method);

/* Whether its blocks are so slow that the time must be in library or system calls. */
bool is_mostly_in_calls(const record *method);

#endif
