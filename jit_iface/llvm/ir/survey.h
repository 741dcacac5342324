/* Reading a body: its sizes, value sites and loops, and what keeps a block in its own frame. */
#ifndef EMI_LLVM_IR_SURVEY_H
#define EMI_LLVM_IR_SURVEY_H

#include "jit_iface/llvm/ir/ir.h"

/* A loop at which tier 0 can hand its frame over to optimised code. */
typedef struct emi_loop {
    uint32_t header;
    emi_values live; /* after the header's phis; what is passed to that code */
    bool movable;    /* that code can be left again, as it keeps nothing in its own frame */
} emi_loop;

/* An operand whose values are profiled. Parameters come after all the others. */
typedef struct emi_site {
    LLVMValueRef instruction; /* or NULL for the parameter whose number is `operand` */
    unsigned operand;
    em_value_kind kind;
} emi_site;

static inline LLVMValueRef emi_site_operand(const emi_site *site)
{
    return LLVMGetOperand(site->instruction, site->operand);
}

typedef struct emi_block_facts {
    uint32_t size; /* in instructions that are likely to become code */
    uint32_t loop; /* the index of the emi_loop that it heads, or EMI_NONE */
    bool pinned;   /* it cannot move to a region */
} emi_block_facts;

/* A value that comes to a phi, and the `order` of the block that it comes from. */
typedef struct emi_arrival {
    uint32_t order; /* first, as the key for sorting */
    LLVMValueRef value;
} emi_arrival;

typedef struct emi_arrivals {
    emi_arrival *items;
    uint32_t count;
} emi_arrivals;

typedef struct emi_body {
    emi_routine *routine;
    emi_graph graph;
    emi_block_facts *facts; /* by block */
    uint32_t *by_order;     /* the blocks in preorder of the dominator tree */
    EMI_LIST(emi_loop) loops;
    EMI_LIST(emi_site) sites;
    emi_map site_numbers; /* from instruction or parameter */
    emi_map arrivals;     /* from phi, sorted */
    uint32_t size, checksum;
    uint32_t marks;       /* of the entries of inlined bodies */
    uint64_t local_bytes; /* an array whose length varies counts as one element */
    bool has_locals;      /* in memory, its own or as arguments */
    bool leaves_at_calls; /* one may throw, longjmp or exit, in a block that has successors */
    bool has_copied_arguments, asks_for_frame, calls_setjmp;
    bool inlinable, makes_tail_calls;
    bool shares_slots; /* see emi_shares_slots() */
} emi_body;

/* Fills in everything about `function`, in the compiler's lasting pool. */
void emi_survey(emi_compiler *compiler, emi_body *body, LLVMValueRef function);

/* What comes to `phi` from the blocks whose order is in [low, high), in logarithmic time. */
emi_arrivals emi_arrivals_between(const emi_body *body, LLVMValueRef phi, uint32_t low,
                                  uint32_t high);

/* The routine whose inlined entry `instruction` marks, or NULL. */
emi_routine *emi_marked_entry(const emi_compiler *compiler, LLVMValueRef instruction);

/* The key of a loop's counter follows those of the edges. */
static inline uint32_t emi_loop_key(const emi_body *body, uint32_t loop)
{
    return body->graph.edge_count + loop;
}

#endif
