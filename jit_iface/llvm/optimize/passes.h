/* What LLVM is asked to do with a unit of the optimising tier. */
#ifndef EMI_LLVM_OPTIMIZE_PASSES_H
#define EMI_LLVM_OPTIMIZE_PASSES_H

#include "jit_iface/llvm/ir/unit.h"

void emi_optimize(emi_unit *unit);

#endif
