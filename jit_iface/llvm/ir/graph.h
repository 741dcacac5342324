/* A function's control flow: its reachable blocks in reverse postorder, dominators and loops. */
#ifndef EMI_LLVM_IR_GRAPH_H
#define EMI_LLVM_IR_GRAPH_H

#include "jit_iface/llvm/state/pool.h"

#include <llvm-c/Core.h>

typedef EMI_LIST(LLVMValueRef) emi_values;
typedef EMI_LIST(uint32_t) emi_numbers;

typedef struct emi_basic_block {
    LLVMBasicBlockRef ref;
    emi_numbers successors, predecessors; /* each block once, however many edges lead there */
    uint32_t first_edge;                  /* the number of the edge to its first successor */
    /* The rest is set by emi_graph_analyse(). */
    uint32_t dominator;    /* the immediate one; the entry is its own */
    uint32_t order, reach; /* it dominates the blocks whose order is in [order, order + reach) */
    uint32_t loop;         /* the header of its innermost loop, itself if it is one, or EMI_NONE */
    uint32_t outer;        /* in a header: the header of the enclosing loop, or EMI_NONE */
    uint32_t depth;        /* of loops */
} emi_basic_block;

typedef struct emi_graph {
    LLVMValueRef function;
    emi_basic_block *blocks;
    uint32_t count, edge_count;
    emi_map numbers; /* from LLVMBasicBlockRef */
} emi_graph;

void emi_graph_build(emi_graph *graph, LLVMValueRef function, emi_pool *pool, emi_pool *scratch);
void emi_graph_analyse(emi_graph *graph, emi_pool *scratch);

/* The nearest dominator of a loop's header that is not in an earlier loop. It runs at least as
 * often as the loop is entered, and seldom much more. */
uint32_t emi_block_before_loop(const emi_graph *graph, uint32_t header);

typedef enum emi_direction {
    EMI_FORWARD,
    EMI_BACKWARD,
    EMI_BACK_TO_PADS /* but not from a landing pad to what unwinds there */
} emi_direction;

/* Marks each block that can be reached in that direction from those that are `marked`. */
void emi_graph_spread(const emi_graph *graph, bool *marked, emi_direction direction,
                      emi_pool *scratch);

/* The same from one block, which is marked too. */
bool *emi_graph_reachable(const emi_graph *graph, uint32_t start, emi_direction direction,
                          emi_pool *scratch);

/* Where an operand is read: for a phi, at the end of the block that it comes from. */
LLVMBasicBlockRef emi_block_of_use(LLVMValueRef user, LLVMUseRef use);
unsigned emi_operand_number(LLVMValueRef user, LLVMUseRef use);

LLVMValueRef emi_first_after_phis(LLVMBasicBlockRef block);

static inline bool emi_is_landing_pad(LLVMBasicBlockRef block)
{
    return LLVMIsALandingPadInst(emi_first_after_phis(block));
}

static inline uint32_t emi_block_number(const emi_graph *graph, LLVMBasicBlockRef block)
{
    return emi_map_number(&graph->numbers, block);
}

static inline uint32_t emi_instruction_block(const emi_graph *graph, LLVMValueRef instruction)
{
    return emi_block_number(graph, LLVMGetInstructionParent(instruction));
}

static inline bool emi_dominates(const emi_graph *graph, uint32_t above, uint32_t below)
{
    return graph->blocks[below].order - graph->blocks[above].order < graph->blocks[above].reach;
}

#define EMI_EACH_INSTRUCTION(name, block)                          \
    for (LLVMValueRef name = LLVMGetFirstInstruction(block); name; \
         (name) = LLVMGetNextInstruction(name))

#define EMI_EACH_PHI(name, block)                                                  \
    for (LLVMValueRef name = LLVMGetFirstInstruction(block); LLVMIsAPHINode(name); \
         (name) = LLVMGetNextInstruction(name))

#endif
