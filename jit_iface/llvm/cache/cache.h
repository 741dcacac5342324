/* The code cache: a file of units for each module's identity.
 *
 * A program's code follows its saved profile, so the file of a first module that has no handle is
 * named for that too. Any other module is found by its content alone, and is filed as it goes.
 *
 * Profiles travel between machines and people, so they hold no code. These files are executed, so
 * they stay in a folder that only their user can reach. A file is a digest of its key and the rest;
 * its generation, which counts the saves that have handed its code on; and the pack. */
#ifndef EMI_LLVM_CACHE_CACHE_H
#define EMI_LLVM_CACHE_CACHE_H

#include "jit_iface/llvm/state/module.h"

/* Installs what the cache has for the module, which is linked and has not run yet. Returns
 * whether it had anything. */
bool emi_cache_restore(em_llvm_module *module);

/* Files a module that goes by its content, if it has new optimised code. It may fail silently. */
void emi_cache_file(em_llvm_module *module);
void emi_cache_file_all(em_llvm *engine);
void emi_cache_release(em_llvm_module *module);

#endif
