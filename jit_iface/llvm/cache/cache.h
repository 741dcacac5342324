/* The code cache: a file of cached units for each module identity and saved profile.
 *
 * Profiles travel between machines and people, so they hold no code. These files are executed, so
 * they stay in a folder that only their user can reach. A file is a digest of its key and the rest;
 * its generation, which counts the saves that have handed its code on; and the pack. */
#ifndef EMI_LLVM_CACHE_CACHE_H
#define EMI_LLVM_CACHE_CACHE_H

#include "jit_iface/llvm/state/module.h"

/* Installs what the cache has for the module, which is linked and has not run yet. */
void emi_cache_restore(em_llvm_module *module);
void emi_cache_release(em_llvm_module *module);

#endif
