/* Telling LLVM that a call only reads memory, so that it can be moved or shared without inlining.
 */
#ifndef EMI_LLVM_OPTIMIZE_EFFECTS_H
#define EMI_LLVM_OPTIMIZE_EFFECTS_H

#include "jit_iface/llvm/ir/body.h"

/* Returns whether it has said so of `call`, which then depends on this body of its callee. */
bool emi_describe_effects(emi_compiler *compiler, LLVMValueRef call, const emi_body *callee);

#endif
