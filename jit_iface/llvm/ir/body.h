/* Bodies: the IR that both tiers start from, and what they need to know of it. */
#ifndef EMI_LLVM_IR_BODY_H
#define EMI_LLVM_IR_BODY_H

#include "jit_iface/llvm/ir/copy.h"

const emi_body *emi_body_of(emi_compiler *compiler, emi_routine *routine);

/* What a routine has to know of its body for code with probes to run. */
typedef struct emi_shape {
    uint32_t checksum, size, edge_count, loop_count, site_count;
    bool makes_tail_calls;
    const char **site_names;
} emi_shape;

/* Making a body does both of these. The code cache does the second without one. */
emi_shape emi_shape_of(emi_compiler *compiler, const emi_body *body);
void emi_share_shape(emi_pool *pool, emi_routine *routine, const emi_shape *shape);

/* Whether LLVM can inline anything at `call`, and whether it can inline `callee` into `caller`. */
bool emi_can_inline_at(LLVMValueRef call);
bool emi_can_inline_into(const emi_body *callee, LLVMValueRef caller);

/* Whether it is harmless as well: `callee` has the same instruction set, and a modest frame. */
bool emi_suits_caller(const emi_body *callee, LLVMValueRef caller);

/* Adds a function that the always-inline pass will inline and delete. */
LLVMValueRef emi_add_inlinee(emi_compiler *compiler, LLVMModuleRef module, const emi_body *body);

#endif
