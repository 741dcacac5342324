/* The engine's lasting memory: its pool and its images. Those lie in the low 2 GiB, so that any
 * address reaches any other with 32 bits, and code need not be position-independent. */
#include "jit_iface/llvm/engine.h"

/* Tier 0's code is a few times the size of its bitcode. What a unit leaves spare is for the stubs
 * that are made while the next is built. */
enum { CODE_PER_BITCODE = 16, USUAL_CODE_BYTES = 512 << 10, MOST_CODE_BYTES = 32 << 20 };
enum { SPARE_BYTES = 64 << 10, SPARE_ENTRIES = 16 };

void emi_engine_lock(em_llvm *engine, const emi_pool *borrower)
{
    emi_mutex_lock(&engine->lock);
    __atomic_store_n(&engine->pool.escape, borrower ? borrower->escape : NULL, __ATOMIC_RELAXED);
}

void emi_engine_unlock(em_llvm *engine)
{
    __atomic_store_n(&engine->pool.escape, NULL, __ATOMIC_RELAXED);
    emi_mutex_unlock(&engine->lock);
}

/* Only this thread ever stores `escape` there, and only while it holds the lock. */
void emi_engine_recover(em_llvm *engine, jmp_buf *escape)
{
    if (__atomic_load_n(&engine->pool.escape, __ATOMIC_RELAXED) == escape)
        emi_engine_unlock(engine);
}

/* Later images are linked with the first, so that their code's dlsym() finds its exports. */
static em_status reserve(const em_llvm *engine, emi_pool *pool, emi_image *image,
                         emi_image_plan plan)
{
    const char **needed = emi_take(pool, const char *, engine->libraries.count + 1);
    for (; plan.needed_count < engine->libraries.count; plan.needed_count++)
        needed[plan.needed_count] = engine->libraries.items[plan.needed_count].map->l_name;
    if (image != &engine->image)
        needed[plan.needed_count++] = engine->image.path;
    plan.needed = needed;
    plan.least_code_bytes += 2 * (size_t)SPARE_BYTES;
    plan.code_bytes = plan.least_code_bytes +
                      (plan.code_bytes < MOST_CODE_BYTES ? plan.code_bytes : MOST_CODE_BYTES);
    return emi_image_reserve(image, &plan);
}

void emi_memory_reserve(em_llvm *engine, emi_pool *pool, emi_image_plan plan)
{
    plan.code_bytes = USUAL_CODE_BYTES + CODE_PER_BITCODE * engine->bitcode_bytes;
    emi_require(pool, reserve(engine, pool, &engine->image, plan));
    engine->filling = &engine->image;
}

static size_t arena_bytes(const emi_image *image)
{
    return (size_t)(image->arenas[0].end - image->arenas[0].start);
}

/* Lets go of the lock meanwhile: a thread that holds the loader's may be waiting for a compile. */
static em_status add_image_locked(em_llvm *engine, emi_pool *pool, size_t least_code_bytes)
{
    emi_image *image = emi_take(&engine->pool, emi_image, 1);
    emi_image_plan plan = {.code_bytes = 2 * arena_bytes(engine->filling),
                           .least_code_bytes = least_code_bytes};
    emi_engine_unlock(engine);
    em_status status = reserve(engine, pool, image, plan);
    if (status == EM_OK)
        status = emi_image_open(image, false, &engine->allocator);
    if (status != EM_OK)
        emi_image_close(image);
    emi_engine_lock(engine, pool);
    if (status == EM_OK) {
        image->previous = engine->filling;
        engine->filling = image;
    }
    return status;
}

/* Opening an image needs the loader's lock, which the thread that waits for tier 0 may hold. So the
 * optimiser, for which nobody waits, opens the next while tier 0 still has a quarter left. */
void emi_engine_lock_with_room(em_llvm *engine, emi_pool *pool, emi_tier tier, size_t bytes,
                               size_t entries)
{
    emi_engine_lock(engine, pool);
    if (tier == EMI_OPTIMIZED &&
        !emi_image_has_room(engine->filling, EMI_BASELINE, arena_bytes(engine->filling) / 4,
                            engine->filling->capacity / 4))
        add_image_locked(engine, pool, 0);
    while (!emi_image_has_room(engine->filling, tier, bytes + SPARE_BYTES, entries + SPARE_ENTRIES))
        emi_require(pool, add_image_locked(engine, pool, bytes + entries * EMI_CODE_PER_ENTRY));
}

uint8_t *emi_code_take_locked(em_llvm *engine, emi_tier tier, size_t bytes, size_t alignment)
{
    if (!emi_image_has_room(engine->filling, tier, bytes + alignment, 1))
        emi_abandon(&engine->pool, EM_ERR_LIMIT, "one compile needs too many stubs");
    uint8_t *start = emi_image_take(engine->filling, tier, bytes, alignment);
    emi_image_mark_frame(engine->filling, tier, start, EMI_FRAME_OF_STUB);
    return start;
}

void emi_memory_release(em_llvm *engine)
{
    for (emi_image *image = engine->filling; image; image = image->previous)
        emi_image_close(image);
    emi_pool_clear(&engine->pool);
}
