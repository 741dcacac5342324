/* The planner's judgement of one call: whether to inline it, specialise it or profile it apart. */
#ifndef EMI_EM_INLINE_JUDGE_H
#define EMI_EM_INLINE_JUDGE_H

#include <em/inline.h>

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
