/* Keeping the stack as shallow as -O2 would, in every tier: calls that it turns into jumps, and
 * arrays that it puts in one place. */
#ifndef EMI_LLVM_IR_FRAMES_H
#define EMI_LLVM_IR_FRAMES_H

#include "jit_iface/llvm/ir/ir.h"

/* The call that ends `block`, if it can be a jump and may lead to more of the module's code. */
LLVMValueRef emi_tail_call_of(emi_compiler *compiler, LLVMBasicBlockRef block);

/* Whether so much of a frame may be saved, if locals with separate lifetimes share their places,
 * that it is worth keeping those lifetimes and using the optimising code generator in tier 0. */
bool emi_shares_slots(const emi_compiler *compiler, LLVMValueRef function);

#endif
