/* Asking the core's planner what to inline, by describing each body that it wants. */
#ifndef EMI_LLVM_OPTIMIZE_DESCRIBE_H
#define EMI_LLVM_OPTIMIZE_DESCRIBE_H

#include "jit_iface/llvm/optimize/outline.h"

#include <em/inline.h>

typedef struct emi_planner {
    emi_compiler *compiler;
    em_job *job;
    emi_outline *root;
    emi_map outlines; /* from routine; as callees */
    emi_map calls;    /* from em_call to instruction */
} emi_planner;

/* Plans the job, and tells the core what it inlines. The plan lasts for the compile. */
const em_plan_node *emi_plan(emi_planner *planner);

/* The outline of the body of `node`, or NULL if the planner did not ask for it. */
const emi_outline *emi_outline_of(const emi_planner *planner, const em_plan_node *node);

#endif
