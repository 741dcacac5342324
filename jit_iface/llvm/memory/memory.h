/* Where modules' code and data go: images in the low 2 GiB, so that any address reaches any other
 * with 32 bits, and code need not be position-independent.
 *
 * An image costs a few pages and a call of the dynamic loader, so most modules share the engine's.
 * A module has images of its own if it needs what only the loader gives: thread-locals, or names
 * for dlsym(). So has the first, and one with much data. */
#ifndef EMI_LLVM_MEMORY_MEMORY_H
#define EMI_LLVM_MEMORY_MEMORY_H

#include "jit_iface/llvm/memory/image.h"

typedef struct emi_memory {
    emi_image *first;   /* with the data and the exports, if they are one module's */
    emi_image *filling; /* engine->lock; the last */
} emi_memory;

/* Room in an arena. It is given back with its module, or before. */
typedef struct emi_allocation {
    struct emi_allocation *prev, *next; /* engine->lock; the module's */
    emi_image *image;
    unsigned arena;
    uint8_t *block, *start; /* the second is aligned as was asked */
    size_t granules;
    emi_routines callees; /* that may have direct calls from here */
    uint32_t functions;   /* engine->lock; of optimised code: those in it that may still run */
} emi_allocation;

static inline bool emi_shares_memory(const em_llvm_module *module)
{
    return module->memory == module->engine->memory;
}

/* Whether a module with these needs fits in the engine's images. */
bool emi_memory_can_share(const emi_image_plan *plan);

/* Reserves a module's own first image. `plan` has the data, the exports and the least room for
 * code. */
void emi_memory_reserve(em_llvm_module *module, emi_pool *pool, emi_image_plan plan);

/* Opens another image, which takes the loader's lock, unless there is room for `bytes` in each
 * arena and plenty to spare. */
em_status emi_memory_prepare(em_llvm_module *module, size_t bytes);

/* Does emi_module_lock() once there is room for `bytes` in an arena. */
void emi_module_lock_with_room(em_llvm_module *module, emi_pool *pool, unsigned arena,
                               size_t bytes);

/* Both give zeroed room. The second is for stubs, or other code that makes no frame. */
emi_allocation *emi_allocate_locked(em_llvm_module *module, unsigned arena, emi_extent extent);
uint8_t *emi_code_take_locked(em_llvm_module *module, emi_tier tier, size_t bytes,
                              size_t alignment);

void emi_deallocate_locked(em_llvm_module *module, emi_allocation *allocation);

/* Give back all that a module has, and then the engine's images. They take the loader's lock. */
void emi_memory_release(em_llvm_module *module);
void emi_memory_close(emi_memory *memory, const em_allocator *allocator);

/* Where a thread-local is, for __tls_get_addr(). */
emi_tls_index emi_tls_of(const emi_symbol *symbol);

#endif
