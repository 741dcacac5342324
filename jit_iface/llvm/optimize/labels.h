/* Tables of labels, for computed gotos.
 *
 * A label's address is a number, and a goto is a switch on it, so a jump through a table of labels
 * takes two loads where native code takes one. But labels are numbered in the order of first
 * mention, so a table usually holds consecutive numbers, and an addition can stand for the first
 * load. */
#ifndef EMI_LLVM_OPTIMIZE_LABELS_H
#define EMI_LLVM_OPTIMIZE_LABELS_H

#include "jit_iface/llvm/ir/copy.h"

/* If `instruction` reads such a table, copies it as that addition and returns true. */
bool emi_compute_label(emi_copy *copy, LLVMValueRef instruction);

#endif
