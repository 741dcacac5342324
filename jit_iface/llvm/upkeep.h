/* The work that polls leave for the thread which runs tasks. */
#ifndef EMI_LLVM_UPKEEP_H
#define EMI_LLVM_UPKEEP_H

#include "jit_iface/llvm/state/module.h"

/* A routine's `upkeep` task. If it fails, frames stay in the code that they have. */
void emi_serve_upkeep(emi_task *task);

#endif
