/* The code by which a frame leaves at the head of a loop; watch/versions.h says how it goes on. */
#ifndef EMI_LLVM_IR_TRANSFER_H
#define EMI_LLVM_IR_TRANSFER_H

#include "jit_iface/llvm/ir/copy.h"
#include "jit_iface/llvm/ir/survey.h"

/* What the exits of one function share. Set the first three fields. */
typedef struct emi_exits {
    emi_copy *copy;
    const emi_body *body;
    bool in_loop_entry;
    LLVMValueRef buffer;
    LLVMBasicBlockRef onward; /* where an exit goes once it has filled the buffer */
} emi_exits;

/* Ends the builder's block by leaving for `destination`. `values` are those of loop->live. */
void emi_emit_exit(emi_exits *exits, const emi_loop *loop, const LLVMValueRef *values,
                   LLVMValueRef destination);

/* A loop entry takes the buffer, and returns what its function does. */
LLVMTypeRef emi_loop_entry_type(emi_compiler *compiler, const emi_body *body);

#endif
