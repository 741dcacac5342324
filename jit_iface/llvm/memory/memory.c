#include "jit_iface/llvm/memory/memory.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "jit_iface/llvm/memory/libraries.h"

#include <utlist.h>

/* Tier 0's code is a few times the size of its bitcode. What a unit leaves spare is for the stubs
 * that are made while the next is built. */
enum { CODE_PER_BITCODE = 16, USUAL_CODE_BYTES = 512 << 10, MOST_CODE_BYTES = 32 << 20 };
enum { SPARE_BYTES = 128 << 10, MOST_SHARED_DATA = 1 << 20 };

bool emi_memory_can_share(const emi_image_plan *plan)
{
    return !plan->tls.bytes && plan->data.bytes + plan->data.alignment <= MOST_SHARED_DATA;
}

/* A module's later images are linked with its first, so that their dlsym() finds its exports. */
static em_status reserve(const em_llvm_module *module, emi_image_plan plan, emi_image **out)
{
    const em_allocator *allocator = &module->engine->allocator;
    const emi_libraries *libraries = module->engine->libraries;
    const char **needed = emi_new(allocator, const char *, libraries->list.count + 1);
    *out = needed ? emi_new(allocator, emi_image, 1) : NULL;
    em_status status = EM_ERR_MEMORY;
    if (*out) {
        for (; plan.needed_count < libraries->list.count; plan.needed_count++)
            needed[plan.needed_count] = libraries->list.items[plan.needed_count].map->l_name;
        if (module->memory->first)
            needed[plan.needed_count++] = module->memory->first->path;
        plan.needed = needed;
        plan.least_code_bytes += 2 * (size_t)SPARE_BYTES;
        plan.code_bytes = plan.least_code_bytes + emi_min(plan.code_bytes, MOST_CODE_BYTES);
        status = emi_image_reserve(*out, &plan);
    }
    emi_free(allocator, (void *)needed);
    return status;
}

void emi_memory_reserve(em_llvm_module *module, emi_pool *pool, emi_image_plan plan)
{
    emi_module_lock(module, pool);
    emi_memory *memory = emi_take(&module->pool, emi_memory, 1);
    emi_engine_unlock(module->engine);
    module->memory = memory;
    plan.code_bytes =
        (module->is_first ? USUAL_CODE_BYTES : 0) + CODE_PER_BITCODE * module->bitcode_bytes;
    em_status status = reserve(module, plan, &memory->filling);
    module->image = memory->first = memory->filling;
    emi_require(pool, status);
}

static size_t arena_bytes(const emi_image *image)
{
    return image ? (size_t)(image->arenas[0].end - image->arenas[0].start) : 0;
}

static bool has_room_locked(const em_llvm_module *module, unsigned arena, size_t bytes)
{
    const emi_image *image = module->memory->filling;
    return image && emi_image_has_room(image, arena, bytes + SPARE_BYTES);
}

/* Lets go of the lock meanwhile: a thread that holds the loader's may be waiting for a compile. */
static em_status add_image_locked(em_llvm_module *module, const emi_pool *borrower, size_t bytes)
{
    em_llvm *engine = module->engine;
    emi_memory *memory = module->memory;
    emi_image_plan plan = {.code_bytes = memory->filling ? 2 * arena_bytes(memory->filling)
                                                         : USUAL_CODE_BYTES,
                           .least_code_bytes = bytes,
                           .shares_data = emi_shares_memory(module)};
    emi_engine_unlock(engine);
    emi_image *image;
    em_status status = reserve(module, plan, &image);
    if (status == EM_OK)
        status = emi_image_open(image, false, &engine->allocator);
    if (status != EM_OK)
        emi_memory_close(&(emi_memory){.filling = image}, &engine->allocator);
    emi_module_lock(module, borrower);
    if (status == EM_OK) {
        image->previous = memory->filling;
        memory->filling = image;
    }
    return status;
}

/* Opening an image needs the loader's lock, which the thread that waits for tier 0 may hold. So
 * those for whom nobody waits open the next while tier 0 still has a quarter left. */
static bool runs_low_locked(const em_llvm_module *module)
{
    const emi_image *image = module->memory->filling;
    return !image || !emi_image_has_room(image, EMI_BASELINE, arena_bytes(image) / 4);
}

em_status emi_memory_prepare(em_llvm_module *module, size_t bytes)
{
    const emi_pool nobody = {0};
    emi_module_lock(module, &nobody);
    bool needed = !has_room_locked(module, EMI_BASELINE, bytes) ||
                  !has_room_locked(module, EMI_DATA_ARENA, bytes);
    em_status status =
        needed || runs_low_locked(module) ? add_image_locked(module, &nobody, bytes) : EM_OK;
    module->image = module->memory->filling;
    emi_engine_unlock(module->engine);
    return needed ? status : EM_OK;
}

void emi_module_lock_with_room(em_llvm_module *module, emi_pool *pool, unsigned arena, size_t bytes)
{
    emi_module_lock(module, pool);
    if (arena == EMI_OPTIMIZED && runs_low_locked(module))
        add_image_locked(module, pool, 0);
    while (!has_room_locked(module, arena, bytes))
        emi_require(pool, add_image_locked(module, pool, bytes));
}

emi_allocation *emi_allocate_locked(em_llvm_module *module, unsigned arena, emi_extent extent)
{
    size_t alignment = emi_max(extent.alignment, EMI_GRANULE_BYTES);
    emi_allocation *made = emi_take(&module->pool, emi_allocation, 1);
    made->arena = arena;
    made->granules = (emi_max(extent.bytes, 1) + alignment - 1) / EMI_GRANULE_BYTES;
    /* An older image comes first if it has holes, so that a steady load stops growing. */
    for (emi_image *old = module->memory->filling->previous; old && !made->block;
         old = old->previous) {
        made->image = old;
        if (old->arenas[arena].hole_count >= made->granules)
            made->block = emi_image_take(old, arena, made->granules);
    }
    if (!made->block) {
        made->image = module->memory->filling;
        made->block = emi_image_take(made->image, arena, made->granules);
    }
    if (!made->block)
        emi_abandon(&module->pool, EM_ERR_LIMIT, "one compile needs too many stubs");
    made->start = made->block + (-(uintptr_t)made->block & (alignment - 1));
    DL_APPEND(module->allocations, made);
    return made;
}

uint8_t *emi_code_take_locked(em_llvm_module *module, emi_tier tier, size_t bytes, size_t alignment)
{
    return emi_allocate_locked(module, tier, (emi_extent){bytes, alignment})->start;
}

void emi_deallocate_locked(em_llvm_module *module, emi_allocation *allocation)
{
    DL_DELETE(module->allocations, allocation);
    emi_image_give_back(allocation->image, allocation->arena, allocation->block,
                        allocation->granules);
}

void emi_memory_close(emi_memory *memory, const em_allocator *allocator)
{
    for (emi_image *image; (image = memory->filling);) {
        memory->filling = image->previous;
        emi_image_close(image);
        emi_free(allocator, image);
    }
}

void emi_memory_release(em_llvm_module *module)
{
    if (!emi_shares_memory(module)) {
        emi_memory_close(module->memory, &module->engine->allocator);
        return;
    }
    emi_engine_lock(module->engine, NULL);
    while (module->allocations)
        emi_deallocate_locked(module, module->allocations);
    emi_engine_unlock(module->engine);
}

emi_tls_index emi_tls_of(const emi_symbol *symbol)
{
    symbol = emi_definition_of(symbol);
    emi_tls_index index = symbol->tls;
    if (!index.module)
        index.module = symbol->module->image->tls_index->module;
    return index;
}
