/* The Space-Saving table of a site that has seen more than one value, and the pool of them. Both
 * are used from signal handlers, so they take pages from the system and never wait. */
#ifndef EMI_COLLECTORS_VALUE_TABLE_H
#define EMI_COLLECTORS_VALUE_TABLE_H

#include "collectors/cells.h"

#include <em/snapshot.h>

/* Written under its site's lock; readers take none. */
typedef struct emi_value_table {
    emi_cell values[EM_MAX_VALUES];
    emi_cell counts[EM_MAX_VALUES]; /* 0 in a free row */
    emi_cell errors[EM_MAX_VALUES]; /* the part of the count that was inherited */
    emi_cell recorded;              /* the sum of all weights */
    union {
        emi_cell unsampled; /* events that no sample stands for */
        struct emi_value_table *next_free;
    };
} emi_value_table;

/* A slab's first table links to the slab before, and counts the tables that have been taken. */
typedef struct emi_table_pool {
    _Atomic(emi_value_table *) free_tables;
    _Atomic(emi_value_table *) slab; /* the newest */
} emi_table_pool;

/* An empty table; NULL if there is no memory. */
emi_value_table *emi_table_take(emi_table_pool *pool);
void emi_table_give_back(emi_table_pool *pool, emi_value_table *table);
void emi_table_pool_destroy(emi_table_pool *pool);

void emi_table_empty(emi_value_table *table);

/* Forgets a row's value. The row keeps the table's lowest count, all of it error, because the next
 * value to take it may have been evicted before with that many. */
void emi_table_vacate(emi_value_table *table, size_t row);

/* A new value takes over the row with the lowest count, and inherits that count as its error. */
static inline void emi_table_add(emi_value_table *table, uint64_t value, uint64_t weight)
{
    size_t lowest = 0;
    uint64_t least = UINT64_MAX;
    for (size_t row = 0; row < EM_MAX_VALUES; row++) {
        uint64_t count = emi_peek(&table->counts[row]);
        if (emi_peek(&table->values[row]) == value && count) {
            emi_poke(&table->counts[row], count + weight);
            return;
        }
        lowest = count < least ? row : lowest;
        least = count < least ? count : least;
    }
    emi_poke(&table->values[lowest], value);
    emi_poke(&table->counts[lowest], least + weight);
    emi_poke(&table->errors[lowest], least);
}

#endif
