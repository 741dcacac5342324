/* Where the time went inside a method that takes much of it, when no fault of tiering is to blame.
 */
#ifndef PROF_HOT_SPOT_H
#define PROF_HOT_SPOT_H

#include "analysis.h"

typedef struct suspect {
    const em_saved_method *record;
    const digest *totals;
    double share;
    const char *opening; /* "f takes 40% of the time" */
} suspect;

static const double busy_site = 0.05; /* events for each block that the method ran */

typedef struct hot_spot {
    const char *what, *advice; /* temporary */
} hot_spot;

hot_spot hot_spot_of(const profile *source, const suspect *at);

/* Whether its blocks are so slow that the time must be in library or system calls. */
bool is_mostly_in_calls(const suspect *at);

#endif
