/* The calls of methods that a host folded into their callers, worked out from the callers' blocks.
 */
#ifndef EMI_EM_PERSIST_FOLDS_H
#define EMI_EM_PERSIST_FOLDS_H

#include "em/persist/fork.h"

typedef struct emi_folded_calls {
    const em_method *callee; /* only compared, since it may have been freed */
    uint64_t calls;
    bool estimated;
} emi_folded_calls;

/* The caller frees `items` with the manager's allocator. */
typedef struct emi_folds {
    emi_folded_calls *items;
    size_t count, capacity;
} emi_folds;

em_status emi_folds_gather(em_manager *manager, const emi_inheritance *inheritance, emi_folds *out);
emi_folded_calls emi_folds_of(const emi_folds *folds, const em_method *callee);

#endif
