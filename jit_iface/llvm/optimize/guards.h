/* Value speculation: a copy of an instruction for each likely value of one operand, behind a test.
 *
 * The original follows the tests, so a miss is only slower. Where the profile promised next to no
 * misses they are counted, and the manager judges their rate. */
#ifndef EMI_LLVM_OPTIMIZE_GUARDS_H
#define EMI_LLVM_OPTIMIZE_GUARDS_H

#include "jit_iface/llvm/ir/body.h"

typedef struct emi_guarded {
    LLVMValueRef instruction;
    emi_routine *target; /* or NULL for an integer */
    double share;        /* of the site's executions */
} emi_guarded;

enum { EMI_MAX_GUARDS = 3 };

/* Copies a site's instruction once for each value that is worth a guard, and once for the rest.
 * Returns the number of guards; with none it has copied nothing. */
size_t emi_emit_guards(emi_copy *copy, em_job *job, uint32_t number, const em_value_counts *counts,
                       emi_guarded guarded[EMI_MAX_GUARDS]);

#endif
