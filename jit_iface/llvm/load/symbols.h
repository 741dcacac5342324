/* A module's symbols, and the linker's rules that bind them to other modules'.
 *
 * Loads run side by side. Each binds its names, holding on to the modules that define them, and
 * publishes its own definitions only at the end, all at once. */
#ifndef EMI_LLVM_LOAD_SYMBOLS_H
#define EMI_LLVM_LOAD_SYMBOLS_H

#include "jit_iface/llvm/ir/compiler.h"

/* Makes the symbols, and binds the definitions that give way to another module's. */
void emi_symbols_create(emi_source *source);

/* Finds the rest. It takes the loader's lock and calls the host, on the caller's thread. */
em_status emi_symbols_import(em_llvm_module *module);

/* Abandons the load if the module uses a symbol that is still undefined. */
void emi_symbols_check(emi_source *source);

/* Marks the module as loaded. EM_ERR_BUSY means that another load has published one of its names
 * meanwhile, and it has to start again. */
em_status emi_symbols_publish(em_llvm_module *module);
void emi_symbols_withdraw_locked(em_llvm_module *module);

/* Puts the module's redefinitions in force, and takes them out. */
void emi_redefinitions_apply(em_llvm_module *module);
void emi_redefinitions_withdraw_locked(em_llvm_module *module);

#endif
