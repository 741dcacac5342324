#include "collectors/value_table.h"

#include "base/arith.h"
#include "base/os.h"

#include <sched.h>

enum { SLAB_BYTES = 256 * 1024, SLAB_TABLES = SLAB_BYTES / sizeof(emi_value_table) };

/* These locks are held for nanoseconds. One that stays held this long was left behind by a signal
 * handler that jumped out of a slow path, and is taken over. */
#define ABANDONED_LOCK_NS 5000000000U

uint64_t emi_spin_lock(emi_cell *word)
{
    uint64_t bits, deadline_ns = 0;
    while (!emi_spin_try(word, &bits)) {
        if (!deadline_ns)
            deadline_ns = emi_now_ns() + ABANDONED_LOCK_NS;
        if (emi_now_ns() > deadline_ns)
            return *word & ~(uint64_t)EMI_LOCKED;
        sched_yield();
    }
    return bits;
}

static emi_value_table *take_table_locked(emi_table_pool *pool)
{
    emi_value_table *table = pool->free_tables;
    if (table) {
        pool->free_tables = table->next_free;
        emi_table_empty(table);
        return table;
    }
    if (!pool->slab || pool->slab_used == SLAB_TABLES) {
        emi_value_table *slab = emi_pages_map(SLAB_BYTES);
        if (!slab)
            return NULL;
        slab->next_free = pool->slab;
        pool->slab = slab;
        pool->slab_used = 1;
    }
    return &pool->slab[pool->slab_used++];
}

emi_value_table *emi_table_take(emi_table_pool *pool)
{
    uint64_t bits;
    if (!emi_spin_try(&pool->lock, &bits))
        return NULL;
    emi_value_table *table = take_table_locked(pool);
    atomic_store_explicit(&pool->lock, 0, memory_order_release);
    return table;
}

void emi_table_give_back(emi_table_pool *pool, emi_value_table *table)
{
    emi_spin_lock(&pool->lock);
    table->next_free = pool->free_tables;
    pool->free_tables = table;
    atomic_store_explicit(&pool->lock, 0, memory_order_release);
}

void emi_table_pool_destroy(emi_table_pool *pool)
{
    for (emi_value_table *slab = pool->slab, *older; slab; slab = older) {
        older = slab->next_free;
        emi_pages_unmap(slab, SLAB_BYTES);
    }
}

void emi_table_empty(emi_value_table *table)
{
    for (size_t row = 0; row < EM_MAX_VALUES; row++)
        emi_poke(&table->counts[row], 0);
    emi_poke(&table->unsampled, 0);
    emi_poke(&table->recorded, 0);
}

void emi_table_vacate(emi_value_table *table, size_t row)
{
    uint64_t least = UINT64_MAX;
    for (size_t each = 0; each < EM_MAX_VALUES; each++)
        least = emi_min(least, emi_peek(&table->counts[each]));
    emi_poke(&table->values[row], UINT64_MAX); /* not an address that a live row can move to */
    emi_poke(&table->counts[row], least);
    emi_poke(&table->errors[row], least);
}
