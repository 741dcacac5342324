#include "jit_iface/llvm/memory/memory.h"

#include "jit_iface/llvm/memory/libraries.h"

/* Tier 0's code is a few times the size of its bitcode. What a unit leaves spare is for the stubs
 * that are made while the next is built. */
enum { CODE_PER_BITCODE = 16, USUAL_CODE_BYTES = 512 << 10, MOST_CODE_BYTES = 32 << 20 };
enum { SPARE_BYTES = 64 << 10, SPARE_ENTRIES = 16 };

/* Later images are linked with the first, so that their code's dlsym() finds its exports. */
static em_status reserve(const em_llvm_module *module, emi_pool *pool, emi_image *image,
                         emi_image_plan plan)
{
    const emi_libraries *libraries = module->engine->libraries;
    const char **needed = emi_take(pool, const char *, libraries->list.count + 1);
    for (; plan.needed_count < libraries->list.count; plan.needed_count++)
        needed[plan.needed_count] = libraries->list.items[plan.needed_count].map->l_name;
    if (image != &module->memory->image)
        needed[plan.needed_count++] = module->memory->image.path;
    plan.needed = needed;
    plan.least_code_bytes += 2 * (size_t)SPARE_BYTES;
    plan.code_bytes = plan.least_code_bytes +
                      (plan.code_bytes < MOST_CODE_BYTES ? plan.code_bytes : MOST_CODE_BYTES);
    return emi_image_reserve(image, &plan);
}

void emi_memory_reserve(em_llvm_module *module, emi_pool *pool, emi_image_plan plan)
{
    plan.code_bytes = USUAL_CODE_BYTES + CODE_PER_BITCODE * module->bitcode_bytes;
    emi_require(pool, reserve(module, pool, &module->memory->image, plan));
    module->memory->filling = &module->memory->image;
}

static size_t arena_bytes(const emi_image *image)
{
    return (size_t)(image->arenas[0].end - image->arenas[0].start);
}

/* Lets go of the lock meanwhile: a thread that holds the loader's may be waiting for a compile. */
static em_status add_image_locked(em_llvm_module *module, emi_pool *pool, size_t least_code_bytes)
{
    emi_image *image = emi_take(&module->pool, emi_image, 1);
    emi_image_plan plan = {.code_bytes = 2 * arena_bytes(module->memory->filling),
                           .least_code_bytes = least_code_bytes};
    emi_engine_unlock(module->engine);
    em_status status = reserve(module, pool, image, plan);
    if (status == EM_OK)
        status = emi_image_open(image, false, module->pool.allocator);
    if (status != EM_OK)
        emi_image_close(image);
    emi_module_lock(module, pool);
    if (status == EM_OK) {
        image->previous = module->memory->filling;
        module->memory->filling = image;
    }
    return status;
}

/* Opening an image needs the loader's lock, which the thread that waits for tier 0 may hold. So the
 * optimiser, for which nobody waits, opens the next while tier 0 still has a quarter left. */
void emi_module_lock_with_room(em_llvm_module *module, emi_pool *pool, emi_tier tier, size_t bytes,
                               size_t entries)
{
    emi_module_lock(module, pool);
    if (tier == EMI_OPTIMIZED && !emi_image_has_room(module->memory->filling, EMI_BASELINE,
                                                     arena_bytes(module->memory->filling) / 4,
                                                     module->memory->filling->capacity / 4))
        add_image_locked(module, pool, 0);
    while (!emi_image_has_room(module->memory->filling, tier, bytes + SPARE_BYTES,
                               entries + SPARE_ENTRIES))
        emi_require(pool, add_image_locked(module, pool, bytes + entries * EMI_CODE_PER_ENTRY));
}

uint8_t *emi_code_take_locked(em_llvm_module *module, emi_tier tier, size_t bytes, size_t alignment)
{
    if (!emi_image_has_room(module->memory->filling, tier, bytes + alignment, 1))
        emi_abandon(&module->pool, EM_ERR_LIMIT, "one compile needs too many stubs");
    uint8_t *start = emi_image_take(module->memory->filling, tier, bytes, alignment);
    emi_image_mark_frame(module->memory->filling, tier, start, EMI_FRAME_OF_STUB);
    return start;
}

void emi_memory_release(em_llvm_module *module)
{
    for (emi_image *image = module->memory->filling; image; image = image->previous)
        emi_image_close(image);
}

emi_tls_index emi_tls_of(const emi_symbol *symbol)
{
    emi_tls_index index = symbol->tls;
    if (!index.module)
        index.module = symbol->module->memory->image.tls_index->module;
    return index;
}
