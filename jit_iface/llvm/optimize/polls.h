/* Polls in the loops of optimised code, at which a running frame can leave it.
 *
 * A frame counts its loops' iterations down in a register, and calls emi_poll_loop() after each
 * couple of thousand. That costs a subtraction and a branch, and the loop gains an exit. So a loop
 * that LLVM might vectorise never has one, and nor does a small one that soon ends. */
#ifndef EMI_LLVM_OPTIMIZE_POLLS_H
#define EMI_LLVM_OPTIMIZE_POLLS_H

#include "jit_iface/llvm/ir/copy.h"

/* Adds polls to the finished copy of a unit's last product, once its calls have been chosen for
 * inlining. `counts` are by block. */
void emi_poll_loops(emi_copy *copy, const double *counts);

#endif
