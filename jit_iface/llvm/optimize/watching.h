/* What optimised code tells the manager, so that it can be watched while it runs.
 *
 * The compiler only lists it, in the product. The list is told to the manager once the code is
 * linked, which may be in a later run that takes both from the code cache. */
#ifndef EMI_LLVM_OPTIMIZE_WATCHING_H
#define EMI_LLVM_OPTIMIZE_WATCHING_H

#include "jit_iface/llvm/ir/copy.h"
#include "jit_iface/llvm/ir/survey.h"

/* Adds to the list of the product that is being built. Returns the number by which later entries
 * name an inlined copy; the product's own body is EM_COPY_ROOT. */
uint32_t emi_declare_inlined(emi_unit *unit, uint32_t caller, uint32_t block, emi_routine *callee,
                             double share);

/* These add to the list too, and call the probe where the builder is. The second gives what
 * emi_poll_loop() does. */
void emi_emit_miss(emi_unit *unit, emi_declaration guard);
LLVMValueRef emi_emit_loop_poll(emi_unit *unit, const emi_body *body, uint32_t loop);

/* Counts the call of the region at `root`, which has just been emitted, as a miss. */
void emi_emit_region_miss(emi_copy *copy, uint32_t inlined, const emi_body *body, uint32_t root);

/* Whether a call is of one of those probes. */
bool emi_is_probe(LLVMValueRef callee);

/* An exit stores the loop's values side by side. The SLP vectoriser would take that for a reason to
 * hold them in vectors throughout the loop, so call this just before it. */
void emi_keep_exits_scalar(emi_unit *unit);

/* Names a site of `owner` among those of all the bodies that are inlined into `root`. */
uint32_t emi_guard_key(const em_method *root, const emi_routine *owner, uint32_t site);

/* Tells the manager of the product's inlined copies, as those of `job`. A callee's drift is
 * measured from then, so it comes before the slow part of a compile. It never abandons. */
void emi_watching_tell_copies(const emi_product *product, em_job *job);

/* Makes room in each product for what only the running process knows. Call it after the passes. */
void emi_watching_prepare(emi_unit *unit);

/* Gives each product its version, once the unit is linked. */
void emi_watching_link(emi_unit *unit);

/* Tells the manager the rest of the product's list. Returns the code, which is then ready to
 * run; or NULL, and the job has failed. It never abandons. */
void *emi_watching_begin(const emi_product *product, em_job *job);

#endif
