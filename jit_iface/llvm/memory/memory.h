/* The images that hold a module's code and data. They lie in the low 2 GiB, so that any address
 * reaches any other with 32 bits, and code need not be position-independent. */
#ifndef EMI_LLVM_MEMORY_MEMORY_H
#define EMI_LLVM_MEMORY_MEMORY_H

#include "jit_iface/llvm/memory/image.h"

typedef struct emi_memory {
    emi_image image;    /* the first, which has the data */
    emi_image *filling; /* engine->lock; the last */
} emi_memory;

/* Reserves the first image. `plan` has the data, the exports and the least room for code. */
void emi_memory_reserve(em_llvm_module *module, emi_pool *pool, emi_image_plan plan);

/* Does emi_module_lock() once the last image has room, as for emi_image_has_room(). */
void emi_module_lock_with_room(em_llvm_module *module, emi_pool *pool, emi_tier tier, size_t bytes,
                               size_t entries);

/* Zeroed room for stubs, or other code that makes no frame. */
uint8_t *emi_code_take_locked(em_llvm_module *module, emi_tier tier, size_t bytes,
                              size_t alignment);
void emi_memory_release(em_llvm_module *module);

/* Where a thread-local is, for __tls_get_addr(). */
emi_tls_index emi_tls_of(const emi_symbol *symbol);

#endif
