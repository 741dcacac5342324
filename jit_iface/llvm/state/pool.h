/* Memory for one compile, freed all at once, and a hash map in it.
 *
 * A compile allocates in hundreds of places and has nothing to undo, so a failure is not passed up
 * by hand: it jumps to the start of the compile, through this folder's frames only. */
#ifndef EMI_LLVM_STATE_POOL_H
#define EMI_LLVM_STATE_POOL_H

#include "base/error.h"

#include <setjmp.h>

typedef struct emi_pool {
    const em_allocator *allocator;
    jmp_buf *escape; /* longjmp gets the em_status */
    struct emi_pool_chunk *chunks;
    char *next, *end;
    size_t bytes; /* in all its chunks */
} emi_pool;

/* Abandons the compile, with a status and a reason as for emi_fail(). */
#define emi_abandon(pool, status, ...) longjmp(*(pool)->escape, (int)emi_fail(status, __VA_ARGS__))

/* Abandons the compile unless `status` is EM_OK, keeping the reason that came with it. */
void emi_require(const emi_pool *pool, em_status status);

void *emi_pool_take(emi_pool *pool, size_t count, size_t item_bytes); /* zeroed */
void emi_pool_clear(emi_pool *pool);
bool emi_pool_holds(const emi_pool *pool, const void *address);
__attribute__((format(printf, 2, 3))) char *emi_pool_print(emi_pool *pool, const char *format, ...);

#define emi_take(pool, type, count) ((type *)emi_pool_take(pool, count, sizeof(type)))

/* A list that grows in a pool; valid when zeroed. */
#define EMI_LIST(type)            \
    struct {                      \
        type *items;              \
        uint32_t count, capacity; \
    }

void *emi_pool_extend(emi_pool *pool, void *items, uint32_t *capacity, size_t item_bytes);

#define emi_append(pool, list, ...)                                                        \
    do {                                                                                   \
        typedef __typeof__(*(list)->items) emi_item;                                       \
        emi_item appended = __VA_ARGS__;                                                   \
        if (!(list)->items || (list)->count == (list)->capacity)                           \
            (list)->items =                                                                \
                emi_pool_extend(pool, (list)->items, &(list)->capacity, sizeof(emi_item)); \
        (list)->items[(list)->count++] = appended;                                         \
    } while (0)

/* From pointers, which are never NULL, to pointers or numbers. Cloning asks it about every operand,
 * so it is open-addressed. Valid with only `pool` set. */
typedef struct emi_map {
    emi_pool *pool;
    struct emi_map_slot *slots;
    size_t mask, count;
} emi_map;

void emi_map_reserve(emi_map *map, size_t count);
void emi_map_put(emi_map *map, const void *key, void *value);
void *emi_map_get(const emi_map *map, const void *key); /* NULL if absent */

#define EMI_NONE UINT32_MAX

static inline void emi_map_put_number(emi_map *map, const void *key, uint32_t number)
{
    emi_map_put(map, key, (void *)((uintptr_t)number + 1));
}

/* EMI_NONE if absent. */
static inline uint32_t emi_map_number(const emi_map *map, const void *key)
{
    return (uint32_t)((uintptr_t)emi_map_get(map, key) - 1);
}

#endif
