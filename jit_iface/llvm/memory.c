/* The engine's lasting memory. Code and data lie in the low 2 GiB, so that any of it reaches any
 * other with 32 bits, and code need not be position-independent. */
#include "jit_iface/llvm/engine.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

enum { CODE_CHUNK_BYTES = 2 << 20 };

void emi_engine_lock(em_llvm *engine, const emi_pool *borrower)
{
    pthread_mutex_lock(&engine->lock);
    __atomic_store_n(&engine->pool.escape, borrower ? borrower->escape : NULL, __ATOMIC_RELAXED);
}

void emi_engine_unlock(em_llvm *engine)
{
    __atomic_store_n(&engine->pool.escape, NULL, __ATOMIC_RELAXED);
    pthread_mutex_unlock(&engine->lock);
}

/* Only this thread ever stores `escape` there, and only while it holds the lock. */
void emi_engine_recover(em_llvm *engine, jmp_buf *escape)
{
    if (__atomic_load_n(&engine->pool.escape, __ATOMIC_RELAXED) == escape)
        emi_engine_unlock(engine);
}

static uint8_t *align_up(const uint8_t *address, size_t alignment)
{
    return (uint8_t *)(((uintptr_t)address + alignment - 1) & -alignment);
}

uint8_t *emi_data_take_locked(em_llvm *engine, size_t bytes, size_t alignment, bool executable)
{
    emi_append(&engine->pool, &engine->mappings, {0});
    bytes += alignment;
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE | (executable ? PROT_EXEC : 0),
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
    if (start == MAP_FAILED && errno == ENOMEM)
        emi_abandon(&engine->pool, EM_ERR_LIMIT,
                    "no room for %zu more bytes: code and static data are limited to 1 GiB", bytes);
    if (start == MAP_FAILED)
        emi_abandon(&engine->pool, EM_ERR_SYSTEM, "cannot map code: %s", strerror(errno));
    engine->mappings.items[engine->mappings.count - 1] = (emi_mapping){start, bytes};
    return align_up(start, alignment);
}

/* Each tier has its own pages, which keeps the hot code dense. */
uint8_t *emi_code_take_locked(em_llvm *engine, emi_tier tier, size_t bytes, size_t alignment)
{
    emi_arena *arena = &engine->arenas[tier];
    uint8_t *start = align_up(arena->next, alignment);
    if (!start || (uintptr_t)start + bytes > (uintptr_t)arena->end) {
        size_t room = bytes > CODE_CHUNK_BYTES ? bytes : CODE_CHUNK_BYTES;
        start = emi_data_take_locked(engine, room, alignment, true);
        arena->end = start + room;
    }
    arena->next = start + bytes;
    return start;
}

void __deregister_frame(void *table);

void emi_memory_release(em_llvm *engine)
{
    for (uint32_t i = engine->unwind_tables.count; i--;)
        __deregister_frame(engine->unwind_tables.items[i]);
    for (uint32_t i = 0; i < engine->mappings.count; i++)
        if (engine->mappings.items[i].start)
            munmap(engine->mappings.items[i].start, engine->mappings.items[i].bytes);
    emi_pool_clear(&engine->pool);
}
