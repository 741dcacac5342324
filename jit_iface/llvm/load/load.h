/* Loading: symbols, stubs and data. No function is read until it is called. */
#ifndef EMI_LLVM_LOAD_LOAD_H
#define EMI_LLVM_LOAD_LOAD_H

#include "jit_iface/llvm/state/module.h"

/* Makes module->bitcode runnable, and runs its constructors. After a failure the module can only be
 * unloaded; after EM_ERR_BUSY, another can be made to try again. */
em_status emi_load(em_llvm_module *module);

#endif
