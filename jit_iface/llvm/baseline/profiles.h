/* The profiles that code with probes counts in, and how it reaches them. */
#ifndef EMI_LLVM_BASELINE_PROFILES_H
#define EMI_LLVM_BASELINE_PROFILES_H

#include "jit_iface/llvm/ir/body.h"

/* All that is needed to make them again without the body. */
typedef struct emi_profiles {
    emi_shape shape;
    em_edge_desc edges;
    em_value_kind *kinds; /* by value site */
    uint64_t layout;      /* what emi_profiles_create() gave */
} emi_profiles;

emi_profiles *emi_profiles_describe(emi_compiler *compiler, const emi_body *body);

/* Makes those that do not exist yet. In a cached module, it hashes the counters' offsets. */
uint64_t emi_profiles_create(emi_compiler *compiler, const emi_routine *routine,
                             const emi_profiles *profiles);

/* The distance of a counter from the entry's, or UINT64_MAX if it is in another part of a large
 * profile, which has `keys` keys. */
uint64_t emi_counter_offset(const em_profile *edges, const em_counter *counter, size_t keys);

/* An anchor is an address that differs from run to run. In cached code it is a symbol. */
typedef enum emi_anchor_kind {
    EMI_AT_ENTRY,
    EMI_AT_COUNTER,
    EMI_AT_VALUE_SITE,
    EMI_AT_LOOPS
} emi_anchor_kind;

typedef struct emi_anchor {
    emi_symbol symbol;
    const emi_routine *routine;
    emi_anchor_kind kind;
    uint32_t key;
} emi_anchor;

emi_symbol *emi_anchor_create(emi_unit *unit, const emi_routine *routine, emi_anchor_kind kind,
                              uint32_t key);

#endif
