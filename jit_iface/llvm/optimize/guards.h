/* Value speculation: a copy of an instruction for each likely value of one operand, behind a test.
 *
 * The original follows the tests, so a miss is only slower. Where the profile promised next to no
 * misses they are counted, and if they come thick and fast the method is profiled again. */
#ifndef EMI_LLVM_OPTIMIZE_GUARDS_H
#define EMI_LLVM_OPTIMIZE_GUARDS_H

#include "jit_iface/llvm/ir/body.h"

typedef struct emi_guarded {
    LLVMValueRef instruction;
    emi_routine *target; /* or NULL for an integer */
    double share;        /* of the site's executions */
} emi_guarded;

enum { EMI_MAX_GUARDS = 3 };

/* Counts a guard's misses. Program threads race on them and on `since_ns`, which only blurs the
 * estimate. */
typedef struct emi_watch {
    emi_task report;           /* first, so that the task leads to the watch */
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

#endif
