/* What a linker and a C runtime would give the module: exit handlers, and a few symbols. */
#ifndef EMI_LLVM_RUNTIME_RUNTIME_H
#define EMI_LLVM_RUNTIME_RUNTIME_H

#include "jit_iface/llvm/state/module.h"

em_status emi_runtime_start(em_llvm_module *module);
void emi_runtime_stop(em_llvm_module *module);

/* What a linker or a start file would define, or NULL. */
void *emi_runtime_symbol_locked(em_llvm_module *module, const char *name);

/* Registers a function to run at exit() or when the module goes, and runs those that are left,
 * after the destructors of the caller's thread-locals. */
void emi_at_exit(em_llvm_module *module, void (*function)(void *), void *argument);
void emi_run_exit_handlers(em_llvm_module *module);
void emi_run_all_exit_handlers(em_llvm *engine); /* the newest module's first */

#endif
