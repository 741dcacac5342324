/* Why a method ended in its tier. */
#ifndef PROF_VERDICT_H
#define PROF_VERDICT_H

#include "analysis.h"

/* A few sentences. Temporary. */
const char *verdict_of(const em_saved_method *method);
const char *state_text(em_method_state state);

#endif
