/* What a body's instruction set may change, which is its speed and nothing else: neither how it
 * passes values to other functions, nor how it rounds from one tier to the next. */
#ifndef EMI_LLVM_IR_TARGET_H
#define EMI_LLVM_IR_TARGET_H

#include "jit_iface/llvm/ir/ir.h"

const char *emi_features_of(LLVMValueRef function);

/* Code that was built for any x86-64 gets this machine's instructions, unless they would change how
 * it is called or how it calls. */
void emi_choose_features(const emi_compiler *compiler, LLVMValueRef function);

/* Fuses each multiplication and addition that may be fused, or keeps the two apart for good. */
void emi_settle_contraction(emi_compiler *compiler, LLVMValueRef function);

#endif
