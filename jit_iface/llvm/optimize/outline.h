/* What the profile says of one body: how often each block runs, and which are left out as cold. */
#ifndef EMI_LLVM_OPTIMIZE_OUTLINE_H
#define EMI_LLVM_OPTIMIZE_OUTLINE_H

#include "jit_iface/llvm/ir/body.h"
#include "jit_iface/llvm/ir/region.h"

typedef struct emi_outline {
    const emi_body *body;
    const emi_loop *start; /* where it is entered, or NULL */
    const em_snapshot *snapshot;
    const em_edge_count *edges; /* or NULL without a profile */
    double *counts;             /* by block */
    double busiest;
    bool *copied;         /* by block */
    emi_region **regions; /* by block: the region that it is the root of, or NULL */
    uint32_t size;        /* of what is copied */
    uint32_t out_bytes;
    emi_map call_numbers; /* from instruction, among the calls that are described to the planner */
} emi_outline;

/* `site` is the key of the loop that it is entered at, or EM_SITE_NONE. It lasts for the compile.
 */
emi_outline *emi_outline_make(emi_compiler *compiler, emi_routine *routine,
                              const em_snapshot *snapshot, uint32_t site);

#endif
