/* A copy of a body for the usual values of some arguments, behind a test at its entry. */
#ifndef EMI_LLVM_OPTIMIZE_SPECIALISE_H
#define EMI_LLVM_OPTIMIZE_SPECIALISE_H

#include "jit_iface/llvm/ir/body.h"

#include <em/inline.h>

/* Whether the plan guards an argument of `node`. */
bool emi_has_guarded_argument(const em_plan_node *node);

/* Before the blocks are copied: puts constants in place of the guarded parameters. */
void emi_specialise_begin(emi_copy *copy, const em_plan_node *node);

/* After that: adds the test. A call that fails it is passed on to `general`. */
void emi_specialise_finish(emi_copy *copy, const em_plan_node *node, emi_routine *general);

#endif
