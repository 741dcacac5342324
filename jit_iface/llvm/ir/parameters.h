/* What a body does with its parameters, and so what it would gain if one were a constant. */
#ifndef EMI_LLVM_IR_PARAMETERS_H
#define EMI_LLVM_IR_PARAMETERS_H

#include "jit_iface/llvm/ir/ir.h"

/* The number of the parameter that `value` is, but for a change of width; or EMI_NONE. */
uint32_t emi_parameter_of(LLVMValueRef value);

/* Whether `value` is read from what a parameter points to, at a fixed place. */
bool emi_is_read_through_parameter(LLVMValueRef value);

/* The instructions that a constant would save, with each block run `counts[block]` times. Without
 * counts, it is 0 unless the parameter is a callback, divisor, stride, length or mode in a loop. */
double emi_gain_of(const emi_graph *graph, LLVMValueRef parameter, const double *counts);

#endif
