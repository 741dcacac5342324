/* Bodies: the IR that both tiers start from, and what they need to know of it. */
#ifndef EMI_LLVM_IR_BODY_H
#define EMI_LLVM_IR_BODY_H

#include "jit_iface/llvm/ir/copy.h"

/* A loop at which tier 0 can hand its frame over to optimised code. */
typedef struct emi_loop {
    uint32_t header;
    emi_values live; /* after the header's phis; the arguments of that code */
} emi_loop;

/* An operand whose values are profiled. */
typedef struct emi_site {
    LLVMValueRef instruction;
    unsigned operand;
    em_value_kind kind;
} emi_site;

typedef struct emi_block_facts {
    uint32_t size;    /* in instructions that are likely to become code */
    uint32_t loop;    /* the index of the emi_loop that it heads, or EMI_NONE */
    bool pinned;      /* it cannot move to a region */
    bool needs_frame; /* nor to a loop entry */
    bool tests_selector;
} emi_block_facts;

/* A value that comes to a phi, and the `order` of the block that it comes from. */
typedef struct emi_arrival {
    uint32_t order;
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
    emi_map site_numbers; /* from instruction */
    emi_map arrivals;     /* from phi, sorted */
    uint32_t size, checksum;
    uint32_t marks;       /* of the entries of inlined bodies */
    uint64_t local_bytes; /* an array whose length varies counts as one element */
    bool has_locals;      /* in memory, its own or as arguments */
    bool leaves_at_calls; /* one may throw, longjmp or exit, in a block that has successors */
    bool inlinable, makes_tail_calls;
    bool shares_slots; /* see emi_shares_slots() */
} emi_body;

/* ---- body.c ---- */

const emi_body *emi_body_of(emi_compiler *compiler, emi_routine *routine);

/* Whether LLVM can inline `callee` at `call`. */
bool emi_can_inline(LLVMValueRef call, const emi_body *callee);

/* Whether it is harmless as well: `callee` has the same instruction set, and a modest frame. */
bool emi_suits_caller(const emi_body *callee, LLVMValueRef caller);

/* Adds a function that the always-inline pass will inline and delete. */
LLVMValueRef emi_add_inlinee(emi_compiler *compiler, LLVMModuleRef module, const emi_body *body);

static inline void emi_set_callee(LLVMValueRef call, LLVMValueRef callee)
{
    LLVMSetOperand(call, (unsigned)LLVMGetNumOperands(call) - 1, callee);
}

/* The routine whose inlined entry `instruction` marks, or NULL. */
emi_routine *emi_marked_entry(const emi_compiler *compiler, LLVMValueRef instruction);

/* The key of a loop's counter follows those of the edges. */
static inline uint32_t emi_loop_key(const emi_body *body, uint32_t loop)
{
    return body->graph.edge_count + loop;
}

/* ---- target.c ---- */

const char *emi_features_of(LLVMValueRef function);

/* Code that was built for any x86-64 gets this machine's instructions, unless they would change how
 * it is called or how it calls. */
void emi_choose_features(const emi_compiler *compiler, LLVMValueRef function);

/* Fuses each multiplication and addition that may be fused, or keeps the two apart for good. */
void emi_settle_contraction(emi_compiler *compiler, LLVMValueRef function);

/* ---- frames.c ---- */

/* Makes those of `calls` that are of `routine` call its copy, so that LLVM sees the recursion.
 * Returns whether there are any. */
bool emi_aim_recursion(emi_compiler *compiler, const emi_routine *routine, LLVMValueRef function,
                       const emi_values *calls);

/* The call that ends `block`, if it can be a jump and may lead to more of the module's code. */
LLVMValueRef emi_tail_call_of(const emi_compiler *compiler, LLVMBasicBlockRef block);

/* ---- trivial.c ---- */

bool emi_must_be_inlined(const emi_compiler *compiler, const emi_routine *routine);

/* The routine's body if it belongs inside that of `caller`, or else NULL. */
const emi_body *emi_trivial_body(emi_compiler *compiler, emi_routine *routine, LLVMValueRef caller);

/* ---- foresight.c ---- */

/* The callees without code that may run, given the `chance` that the body does. */
emi_guesses emi_guess_callees(emi_compiler *compiler, const emi_body *body, float chance);

/* Keep a guess, and take the best. Its routine is NULL if there is none. */
void emi_guess_push(emi_compiler *compiler, emi_guess guess);
emi_guess emi_guess_pop(em_llvm *engine);

/* ---- survey.c ---- */

/* Fills in everything about `function`, in the compiler's lasting pool. */
void emi_survey(emi_compiler *compiler, emi_body *body, LLVMValueRef function);

/* What comes to `phi` from the blocks whose order is in [low, high), in logarithmic time. */
emi_arrivals emi_arrivals_between(const emi_body *body, LLVMValueRef phi, uint32_t low,
                                  uint32_t high);

/* ---- region.c ---- */

typedef struct emi_region {
    const emi_body *body;
    uint32_t root, size;
    emi_values inputs;
    emi_numbers exits;  /* the blocks that it leaves to; EMI_NONE for a return */
    uint32_t outputs;   /* over all exits */
    uint32_t out_bytes; /* for any one exit */
} emi_region;

void emi_region_survey(emi_compiler *compiler, emi_region *region, const emi_body *body,
                       uint32_t root);

/* Finds or makes the routine of the region at `root`. It reads no body. */
emi_routine *emi_region_routine(emi_compiler *compiler, emi_routine *parent, uint32_t root);

/* Builds the function of a region's routine. */
LLVMValueRef emi_region_extract(emi_compiler *compiler, LLVMModuleRef module, emi_routine *routine);

/* Ends the copy of the root, which has its phis, with a call of the region and a jump to where it
 * leaves. Every other block has been copied. `out` has room for `out_bytes`. */
void emi_region_call(emi_copy *copy, const emi_region *region, LLVMValueRef out);

/* Hears that a region is hot. If it is called often, gives up the code that left it out. */
void emi_region_review(emi_routine *region);

/* ---- loop_entry.c ---- */

typedef struct emi_loop_entry {
    emi_copy *copy;
    const emi_loop *loop;
    emi_map arguments;      /* from live value */
    emi_values flags;       /* phis, in the enclosing headers */
    LLVMBasicBlockRef from; /* the block that leads to the next header on the way in */
    uint32_t next;          /* that header */
} emi_loop_entry;

/* Make a copy start at a loop: before its blocks, after each emi_copy_enter(), after each block's
 * instructions, and at the end. */
void emi_loop_entry_begin(emi_loop_entry *entry, emi_copy *copy, const emi_loop *loop);
void emi_loop_entry_pass(emi_loop_entry *entry);
void emi_loop_entry_leave(emi_loop_entry *entry);
void emi_loop_entry_finish(emi_loop_entry *entry);

/* ---- baseline.c, optimize.c and passes.c ---- */

void emi_emit_baseline(emi_unit *unit, const emi_body *body);

/* Returns the number of instructions that it added. */
uint32_t emi_emit_optimized(emi_unit *unit, em_job *job);
void emi_optimize(emi_unit *unit);

/* ---- guards.c ---- */

typedef struct emi_guarded {
    LLVMValueRef instruction;
    emi_routine *target; /* or NULL for an integer */
    double share;        /* of the site's executions */
} emi_guarded;

enum { EMI_MAX_GUARDS = 3 };

/* Counts a guard's misses. Program threads race on them and on `since_ns`, which only blurs the
 * estimate. */
typedef struct emi_watch {
    emi_errand report;         /* first, so that the errand leads to the watch */
    emi_symbol symbol;         /* what the code calls on a miss */
    emi_routine *root, *owner; /* whose code it is, and whose site, which may have been inlined */
    uint32_t site;
    uint32_t version; /* of that code; set before it runs */
    _Atomic uint32_t misses;
    _Atomic uint64_t since_ns;
    atomic_bool reported;
} emi_watch;

emi_watch *emi_watch_create(emi_compiler *compiler, emi_routine *root, emi_routine *owner,
                            uint32_t site);

/* Copies a site's instruction once for each value that is worth a guard, and once for the rest.
 * Returns the number of guards; with none it has copied nothing. */
size_t emi_emit_guards(emi_copy *copy, em_job *job, const emi_body *body, uint32_t number,
                       const em_value_counts *counts, emi_guarded guarded[EMI_MAX_GUARDS]);

void emi_set_weights(emi_compiler *compiler, LLVMValueRef branch, const uint32_t *weights,
                     unsigned count);

#endif
