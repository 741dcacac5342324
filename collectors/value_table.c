/* Why the pool needs no lock: a table joins the free list by a compare-and-swap, and leaves it only
 * when a thread takes the whole list. So no thread follows a link that another may be changing. */
#include "collectors/value_table.h"

#include "base/arith.h"
#include "base/os.h"

enum { SLAB_BYTES = 256 * 1024, SLAB_TABLES = SLAB_BYTES / sizeof(emi_value_table) };

void emi_table_give_back(emi_table_pool *pool, emi_value_table *table)
{
    emi_value_table *first = pool->free_tables;
    do
        table->next_free = first;
    while (!atomic_compare_exchange_weak(&pool->free_tables, &first, table));
}

static emi_value_table *take_free_table(emi_table_pool *pool)
{
    emi_value_table *table = pool->free_tables ? atomic_exchange(&pool->free_tables, NULL) : NULL;
    if (!table)
        return NULL;
    emi_value_table *late = atomic_exchange(&pool->free_tables, table->next_free);
    for (emi_value_table *next; late; late = next) {
        next = late->next_free;
        emi_table_give_back(pool, late);
    }
    emi_table_empty(table);
    return table;
}

emi_value_table *emi_table_take(emi_table_pool *pool)
{
    emi_value_table *table = take_free_table(pool);
    while (!table) {
        emi_value_table *slab = pool->slab;
        uint64_t place = slab ? ++slab->recorded : SLAB_TABLES;
        if (place < SLAB_TABLES)
            return &slab[place];
        emi_value_table *fresh = emi_pages_map(SLAB_BYTES);
        if (!fresh)
            return NULL;
        fresh->next_free = slab;
        if (!atomic_compare_exchange_strong(&pool->slab, &slab, fresh))
            emi_pages_unmap(fresh, SLAB_BYTES);
    }
    return table;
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
