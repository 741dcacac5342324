/* Why a method ended in its tier. */
#ifndef PROF_VERDICT_H
#define PROF_VERDICT_H

#include "analysis.h"

/* A few sentences. Temporary. */
const char *verdict_of(const record *method);
extern const char *const state_names[]; /* by em_method_state */

/* "was recompiled twice, last because ...", or NULL. Temporary. */
const char *recompiles_text(const record *method, size_t *count);

const char *times_text(uint64_t count);     /* "twice". Temporary */
const char *precision_words(precision how); /* to go before a count: "about " */

/* "about 1,200 times". An estimate keeps two digits, since more would claim too much. Temporary. */
const char *roughly_times(precision how, uint64_t count);

#endif
