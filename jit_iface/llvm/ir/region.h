/* Regions: cold code that the optimiser is spared.
 *
 * A region is a whole subtree of the dominator tree, so what it defines is seen outside only by the
 * phis at its exits. It becomes a routine that takes its inputs as arguments, writes those phis'
 * values to a buffer and returns the number of its exit. Like any routine it is compiled when it is
 * first called and optimised if it gets hot, so a wrong guess costs a call and no deoptimisation.
 * Each such call counts as the miss of a guard, so the manager can have the caller compiled again.
 */
#ifndef EMI_LLVM_IR_REGION_H
#define EMI_LLVM_IR_REGION_H

#include "jit_iface/llvm/ir/copy.h"

typedef struct emi_region {
    const emi_body *body;
    uint32_t root, size;
    const uint32_t *blocks; /* the root first */
    uint32_t block_count;
    emi_values inputs;
    emi_numbers exits;  /* the blocks that it leaves to; EMI_NONE for a return */
    uint32_t outputs;   /* over all exits */
    uint32_t out_bytes; /* for any one exit */
} emi_region;

void emi_region_survey(emi_compiler *compiler, emi_region *region, const emi_body *body,
                       uint32_t root);

static inline bool emi_region_holds(const emi_region *region, uint32_t block)
{
    return block != EMI_NONE && emi_dominates(&region->body->graph, region->root, block);
}

/* Finds or makes the routine of the region at `root`. It reads no body. */
emi_routine *emi_region_routine(emi_compiler *compiler, emi_routine *parent, uint32_t root);

/* The number of the body's regions that have ever been called. */
uint32_t emi_regions_reached(const emi_body *body);

/* Builds the function of the region at `root`. */
LLVMValueRef emi_region_extract(emi_compiler *compiler, LLVMModuleRef module,
                                const emi_body *parent, uint32_t root);

/* Ends the copy of the root, which has its phis, with a call of the region and a jump to where it
 * leaves. Every other block has been copied. `out` has room for `out_bytes`. Returns the call. */
LLVMValueRef emi_region_call(emi_copy *copy, const emi_region *region, LLVMValueRef out);

#endif
