/* The optimising tier: a body's hot blocks, with its profile, its guards and its hot callees.
 *
 * The inlining is planned by the core, from the top down and by the counts, and LLVM only carries
 * it out. So the optimiser sees each instruction once, and none that did not run. */
#ifndef EMI_LLVM_OPTIMIZE_OPTIMIZE_H
#define EMI_LLVM_OPTIMIZE_OPTIMIZE_H

#include "jit_iface/llvm/ir/unit.h"

/* Returns the number of instructions that it added. */
uint32_t emi_emit_optimized(emi_unit *unit, em_job *job);

#endif
