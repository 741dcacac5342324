/* A method's inlining plan, as it was saved. */
#ifndef PROF_PLAN_H
#define PROF_PLAN_H

#include "analysis.h"
#include "sheet.h"

#include <em/inline.h>

typedef struct planned_call {
    uint64_t depth; /* from 1 */
    uint32_t key, line;
    uint64_t count, size;
    bool guarded;
    em_verdict verdict;
    const char *callee; /* empty if it is not known */
} planned_call;

/* Reads a row of EM_SECTION_PLAN. */
planned_call planned_call_of(const em_rows *rows);

/* The record of the method that `caller` calls by that name. False if there is none. */
bool callee_of(const digest *caller, const char *name, digest *out);

/* " at FILE:LINE" and the source text, or "" if the place is not known. Temporary. */
const char *call_place_text(const digest *method, const planned_call *call);

/* The busiest calls, and those that lead to them. */
void show_plan(sheet *page, const digest *method, size_t top);
void encode_plan(encoder *json, const digest *method);

#endif
