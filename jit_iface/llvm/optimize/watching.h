/* What optimised code tells the manager, so that it can be watched while it runs.
 *
 * The compiler only lists it, in the product. The list is told to the manager once the code is
 * linked, which may be in a later run that takes both from the code cache. */
#ifndef EMI_LLVM_OPTIMIZE_WATCHING_H
#define EMI_LLVM_OPTIMIZE_WATCHING_H

#include "jit_iface/llvm/ir/copy.h"

/* Adds to the list of the product that is being built that `callee` is inlined at the block that is
 * being copied. Returns the `number` of that callee's copy. */
uint32_t emi_declare_inlined(const emi_copy *copy, emi_routine *callee, double share);

/* Adds a loop's poll or a guard of the copy to the list, and calls it where the builder is. A poll
 * gives what emi_poll_loop() does. */
LLVMValueRef emi_emit_probe(const emi_copy *copy, emi_declaration probe);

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
