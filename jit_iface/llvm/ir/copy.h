/* The cloner, for bodies, both tiers, inlined callees, loop entries and regions alike.
 *
 * Its user walks the original's blocks in order and copies each instruction, adding what it likes
 * in between. Phis are filled last, from the edges that the copy really has, so blocks and edges
 * can be split or left out freely on the way. */
#ifndef EMI_LLVM_IR_COPY_H
#define EMI_LLVM_IR_COPY_H

#include "jit_iface/llvm/ir/survey.h"
#include "jit_iface/llvm/ir/unit.h"

typedef struct emi_copy {
    emi_compiler *compiler;
    emi_unit *unit; /* NULL in a body, which shares the source's globals */
    const emi_graph *graph;
    LLVMValueRef function;
    emi_map values;             /* from the original's */
    emi_map origins;            /* from each new block to the one whose values its edges carry */
    LLVMBasicBlockRef *targets; /* by block: where its incoming edges lead, or NULL if left out */
    uint32_t block;             /* that is being copied */
    bool keeps_lifetimes;

    /* The rest is only for a copy in a unit; see osr.h. */
    const emi_body *body;
    const emi_loop *start; /* of a loop entry, or NULL */
    uint32_t number;       /* among the product's inlined copies, or 0 for its own body */
    struct emi_osr *osr;
} emi_copy;

/* Makes an empty block for each one that is `wanted`; NULL wants all. */
void emi_copy_begin(emi_copy *copy, emi_compiler *compiler, emi_unit *unit, const emi_graph *graph,
                    LLVMValueRef function, const bool *wanted);

/* Starts on a block: copies its phis and landing pad, and returns the first other instruction. */
LLVMValueRef emi_copy_enter(emi_copy *copy, uint32_t block);

LLVMValueRef emi_copy_value(emi_copy *copy, LLVMValueRef value);
LLVMValueRef emi_copy_instruction(emi_copy *copy, LLVMValueRef instruction); /* NULL if dropped */

/* Adds a block, after the builder's or at the end, as a further part of the one being copied. */
LLVMBasicBlockRef emi_copy_split(emi_copy *copy);
LLVMBasicBlockRef emi_copy_aside(emi_copy *copy);

/* Adds a block whose user gives the phis their values for its edges. */
LLVMBasicBlockRef emi_copy_foreign(emi_copy *copy);

void emi_copy_move_to(emi_copy *copy, LLVMBasicBlockRef block);
void emi_copy_finish(emi_copy *copy);

/* Copies every block as it is, and finishes. */
void emi_copy_blocks(emi_copy *copy);

/* Gives the copy the original's attributes and personality, and in a definition its parameters. */
void emi_copy_header(emi_copy *copy, emi_attribute_use use);

#endif
