/* Finding in the process what no module defines. */
#ifndef EMI_LLVM_MEMORY_LIBRARIES_H
#define EMI_LLVM_MEMORY_LIBRARIES_H

#include "jit_iface/llvm/state/module.h"

#include <link.h>

typedef struct emi_library {
    void *handle;
    const struct link_map *map;
} emi_library;

typedef struct emi_libraries {
    EMI_LIST(emi_library) list; /* the host's, and then those of the C runtime */
    uint32_t added;             /* how many are the host's */
} emi_libraries;

/* These two take the dynamic loader's lock, so they are for the thread that asked for the load. The
 * second finds a symbol that its module does not define, or leaves it without an address. */
em_status emi_add_runtime_libraries(em_llvm *engine);
em_status emi_symbol_import(emi_symbol *symbol);

/* Finds a symbol in the libraries that the host has added, taking the loader's lock; or NULL. */
void *emi_find_in_added(const em_llvm *engine, const char *name);

/* Finds what only generated code names, such as memcpy, or gives NULL. The caller of the code may
 * hold the loader's lock, so that is taken only if no library of the engine has the symbol. */
void *emi_find_late(const em_llvm *engine, const char *name);

#endif
