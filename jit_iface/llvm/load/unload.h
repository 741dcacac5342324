/* Taking a module out of its engine. */
#ifndef EMI_LLVM_LOAD_UNLOAD_H
#define EMI_LLVM_LOAD_UNLOAD_H

#include "jit_iface/llvm/state/module.h"

/* Runs its destructors, if it was loaded, and retires it. It fails, changing nothing, if another
 * module needs it. */
em_status emi_unload(em_llvm_module *module);

/* Frees the retired modules that no thread can reach. It may take the loader's lock. */
void emi_free_unreachable(em_llvm *engine);

/* Frees every module of an engine whose threads and manager are gone. */
void emi_free_modules(em_llvm *engine);

#endif
