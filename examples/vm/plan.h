/* Asks libem what to inline. */
#ifndef PLAN_H
#define PLAN_H

#include "vm.h"

/* What libem was told of one function, which must last as long as the plan. */
typedef struct description {
    struct description *next;
    const em_method *method;
    em_snapshot *profile;
    uint32_t call_at[MAX_LENGTH]; /* for the `pc` of a call, its index in `calls` */
    em_call calls[];
} description;

typedef struct inlining {
    em_plan *plan;
    description *descriptions;
} inlining;

/* Gives the root of the plan, or NULL on failure. Either way, the caller ends with plan_free(). */
const em_plan_node *plan_inlining(em_job *job, inlining *out);
const description *plan_description(const inlining *made, const em_method *method);
void plan_free(inlining *made);

#endif
