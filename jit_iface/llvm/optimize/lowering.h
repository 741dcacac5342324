/* The last changes to optimised IR, which steer LLVM's code generator. */
#ifndef EMI_LLVM_OPTIMIZE_LOWERING_H
#define EMI_LLVM_OPTIMIZE_LOWERING_H

#include "jit_iface/llvm/ir/unit.h"

void emi_lower(emi_compiler *compiler, LLVMValueRef function);

#endif
