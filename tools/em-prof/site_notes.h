/* What is known of a value site besides its counts. */
#ifndef PROF_SITE_NOTES_H
#define PROF_SITE_NOTES_H

#include "analysis.h"

typedef struct guard_record {
    uint64_t misses, tries, expected_misses; /* `tries` is 0 if it is not known */
    uint64_t invalidations;
} guard_record;

/* False if no guard with this key is known to have been installed. */
bool guard_of(const digest *method, uint32_t key, guard_record *out);

/* "missed 3.1% of about 5,000 times", and so on. Temporary. */
const char *guard_text(guard_record guard);

/* A few temporary sentences: how its guard fared, how its values have changed, and what it saw for
 * each caller. Those with nothing to say are NULL. */
typedef struct site_notes {
    const char *texts[3];
} site_notes;

site_notes notes_of(const profile *source, const site *at);

#endif
