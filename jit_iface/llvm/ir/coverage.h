#ifndef EMI_LLVM_IR_COVERAGE_H
#define EMI_LLVM_IR_COVERAGE_H

#include "jit_iface/llvm/ir/ir.h"

/* Gives the coverage counters of a source function's first `counted` blocks, if any are wanted. */
uint64_t *emi_coverage_counters(emi_compiler *compiler, const emi_routine *routine,
                                const emi_graph *source, uint32_t *counted);

#endif
