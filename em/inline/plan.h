/* The parts of the planner: plan.c grows the tree, and judge.c decides about each call. */
#ifndef EMI_EM_INLINE_PLAN_H
#define EMI_EM_INLINE_PLAN_H

#include <em/inline.h>

/* What a job adds to the host's options. */
typedef struct emi_plan_limits {
    const em_allocator *allocator; /* unless the host gives one */
    uint64_t context_room;
    bool (*allows)(const em_job *job, const em_method *callee);
    const em_job *job;
} emi_plan_limits;

em_status emi_plan_create(em_method *root, const em_plan_options *options,
                          const emi_plan_limits *limits, em_plan **out);

/* A value that is nearly constant at a site, or NULL. A context has only one caller's events, so
 * fewer of them are believed. */
const em_value_count *emi_usual_value(const em_value_counts *site, bool in_context);

/* What `operand`, in the body that `node` inlines, is known to be: a constant or unknown. */
em_operand emi_operand_in(const em_plan_node *node, em_operand operand);

/* Fills `arguments`, by parameter of `body`, with what `node` would know of them if it were
 * inlined. Returns the work that each entry saves by that. */
double emi_bind_arguments(const em_plan_node *node, const em_body *body, em_operand *arguments);

/* The verdict on `node` that needs no body, or EM_VERDICT_INLINED if it takes one to tell. */
em_verdict emi_judge_call(const em_plan_options *options, const em_plan_node *root,
                          const em_plan_node *node);

/* The same with the callee's body, and before any budget. */
em_verdict emi_judge_body(const em_plan_options *options, const em_plan_node *root,
                          const em_plan_node *node, const em_body *body, double gain);

/* Whether other callers blur a profile that matters to this call, beyond what `arguments` settle
 * if its verdict is to inline it. */
bool emi_is_polluted(const em_plan_node *root, const em_plan_node *node, const em_body *body,
                     const em_operand *arguments);

#endif
