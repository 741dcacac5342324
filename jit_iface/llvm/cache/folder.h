/* The code cache's folder: who may use it, what its files are called, and how many stay. */
#ifndef EMI_LLVM_CACHE_FOLDER_H
#define EMI_LLVM_CACHE_FOLDER_H

#include "jit_iface/llvm/cache/identity.h"

#include <limits.h>

enum { EMI_CACHE_PATH_BYTES = PATH_MAX + 64 };

/* Makes `wanted`, or for NULL the user's default, and refuses one that others can reach. */
em_status emi_cache_folder_open(const char *wanted, char folder[PATH_MAX]);

void emi_cache_folder_name(const char *folder, const emi_digest *identity, const emi_digest *key,
                           char path[EMI_CACHE_PATH_BYTES]);

/* Removes the least recently used files, in all and of the identity that `written` has. */
void emi_cache_folder_trim(const em_allocator *allocator, const char *folder, const char *written);

#endif
