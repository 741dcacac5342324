/* The few things in a profile that matter most, each with what to do about it. */
#ifndef PROF_FINDINGS_H
#define PROF_FINDINGS_H

#include "census.h"

/* Besides the methods that have a history or await a compile, only so many of the hottest can be in
 * a finding. */
enum { MOST_SUSPECTS = 20 };

enum { MOST_FINDINGS = 4 };

typedef struct finding {
    const char *kind; /* one word, for programs */
    double share;     /* of the time, or without time of the work, that is at stake */
    digest method;    /* that it is mostly about; zeroed if none */
    const char *what, *advice;
} finding;

typedef struct findings {
    size_t count;
    finding items[MOST_FINDINGS]; /* the weightiest first */
} findings;

findings findings_of(const profile *source, census *all);

/* The advice of the finding at `place`, for a reader who has read those before it. */
const char *advice_in_turn(const findings *found, size_t place);

#endif
