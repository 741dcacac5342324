/* The two JITs: which jobs each takes into a unit, and first calls. */
#ifndef EMI_LLVM_TIERS_H
#define EMI_LLVM_TIERS_H

#include "jit_iface/llvm/state/module.h"

/* The JITs' callbacks, whose context is the engine. */
void *emi_compile_baseline(void *context, em_job *job);
void *emi_compile_optimized(void *context, em_job *job);

/* The module that this thread is compiling, or NULL. */
const em_llvm_module *emi_compiled_module(void);

/* Runs a routine's `first_call`. */
void emi_serve_first_call(emi_task *task);

/* Compiles a batch of routines that are likely to be called soon. False if there are none, or if
 * the optimiser has the spare cores. */
bool emi_compile_likely(em_llvm *engine);

#endif
