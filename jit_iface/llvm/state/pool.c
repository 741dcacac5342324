#include "jit_iface/llvm/state/pool.h"

#include "base/alloc.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Chunks grow with their pool, since each of thousands of small modules has one. */
enum { LEAST_CHUNK_BYTES = 2 << 10, MOST_CHUNK_BYTES = 32 << 10, FIRST_CAPACITY = 4 };

struct emi_pool_chunk {
    struct emi_pool_chunk *next;
    size_t bytes;
    max_align_t room[];
};

struct emi_map_slot {
    const void *key;
    void *value;
};

void emi_require(const emi_pool *pool, em_status status)
{
    if (status != EM_OK)
        longjmp(*pool->escape, (int)status);
}

static char *add_chunk(emi_pool *pool, size_t bytes)
{
    struct emi_pool_chunk *chunk = emi_alloc(pool->allocator, 1, sizeof *chunk + bytes);
    if (!chunk)
        longjmp(*pool->escape, EM_ERR_MEMORY);
    chunk->next = pool->chunks;
    chunk->bytes = bytes;
    pool->chunks = chunk;
    pool->bytes += bytes;
    return (char *)chunk->room;
}

void *emi_pool_take(emi_pool *pool, size_t count, size_t item_bytes)
{
    size_t bytes = (count * item_bytes + alignof(max_align_t) - 1) & -alignof(max_align_t);
    if (!pool->next || bytes > (size_t)(pool->end - pool->next)) {
        size_t chunk_bytes = pool->bytes < LEAST_CHUNK_BYTES  ? LEAST_CHUNK_BYTES
                             : pool->bytes < MOST_CHUNK_BYTES ? pool->bytes
                                                              : MOST_CHUNK_BYTES;
        if (bytes > chunk_bytes / 4)
            return add_chunk(pool, bytes);
        pool->next = add_chunk(pool, chunk_bytes);
        pool->end = pool->next + chunk_bytes;
    }
    pool->next += bytes;
    return pool->next - bytes;
}

void emi_pool_clear(emi_pool *pool)
{
    while (pool->chunks) {
        struct emi_pool_chunk *chunk = pool->chunks;
        pool->chunks = chunk->next;
        emi_free(pool->allocator, chunk);
    }
    pool->next = pool->end = NULL;
    pool->bytes = 0;
}

bool emi_pool_holds(const emi_pool *pool, const void *address)
{
    const struct emi_pool_chunk *chunk = pool->chunks;
    while (chunk && (uintptr_t)address - (uintptr_t)chunk->room >= chunk->bytes)
        chunk = chunk->next;
    return chunk;
}

char *emi_pool_print(emi_pool *pool, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t bytes = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = emi_take(pool, char, bytes);
    va_start(arguments, format);
    vsnprintf(text, bytes, format, arguments);
    va_end(arguments);
    return text;
}

void *emi_pool_extend(emi_pool *pool, void *items, uint32_t *capacity, size_t item_bytes)
{
    size_t old_bytes = *capacity * item_bytes;
    *capacity = items ? *capacity * 2 : FIRST_CAPACITY;
    void *room = emi_pool_take(pool, *capacity, item_bytes);
    return items ? memcpy(room, items, old_bytes) : room;
}

static struct emi_map_slot *slot_of(const emi_map *map, const void *key)
{
    size_t at = (uintptr_t)key * 0x9e3779b97f4a7c15U >> 32;
    while (map->slots[at & map->mask].key && map->slots[at & map->mask].key != key)
        at++;
    return &map->slots[at & map->mask];
}

void emi_map_reserve(emi_map *map, size_t count)
{
    if (count * 2 < map->mask)
        return;
    emi_map old = *map;
    size_t capacity = 32;
    while (capacity <= count * 2 + 1)
        capacity *= 2;
    map->slots = emi_take(map->pool, struct emi_map_slot, capacity);
    map->mask = capacity - 1;
    for (size_t i = 0; old.slots && i <= old.mask; i++)
        if (old.slots[i].key)
            *slot_of(map, old.slots[i].key) = old.slots[i];
}

void emi_map_put(emi_map *map, const void *key, void *value)
{
    emi_map_reserve(map, map->count + 1);
    struct emi_map_slot *slot = slot_of(map, key);
    map->count += !slot->key;
    *slot = (struct emi_map_slot){key, value};
}

void *emi_map_get(const emi_map *map, const void *key)
{
    return map->slots ? slot_of(map, key)->value : NULL;
}
