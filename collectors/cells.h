/* The memory behind counters and value sites.
 *
 * A cell is one word in every lane, with a second word EM_LIMIT_OFFSET further on. Cells come in
 * aligned blocks, and blocks in chunks. So a slow path needs nothing but the cell's address. */
#ifndef EMI_COLLECTORS_CELLS_H
#define EMI_COLLECTORS_CELLS_H

#include "collectors/chunk.h"

typedef _Atomic uint64_t emi_cell;

enum {
    EMI_BLOCK_CELLS = EM_LIMIT_OFFSET / sizeof(emi_cell),
    EMI_GROUP_CELLS = 64, /* one bit each in a mask */
    EMI_BLOCK_GROUPS = EMI_BLOCK_CELLS / EMI_GROUP_CELLS,
    EMI_RUN_CLASSES = 64
};

/* Which threshold a counter answers to. */
typedef enum emi_counter_role {
    EMI_ROLE_ENTRY,
    EMI_ROLE_BACKEDGE,
    EMI_ROLE_SITE,
    EMI_ROLES
} emi_counter_role;

/* Neighbouring cells of one profile. A freed run waits whole for a profile of its size class, until
 * the rest of its block is free too. */
typedef struct emi_run {
    union {
        em_profile *owner;
        struct emi_run *next_free;
    };
    uint32_t first_index; /* in the profile, of the run's first cell */
    uint16_t start;       /* immutable; in the block */
    bool in_use;
} emi_run;

#define EMI_NOTHING_ARMED UINT64_MAX

/* What the scan knows of EMI_GROUP_CELLS neighbours. */
typedef struct emi_group {
    _Atomic uint64_t armed[EMI_ROLES]; /* written under the store's lock, which zeroes `slack` */
    _Atomic uint64_t slack;            /* how much `sum` can grow with no crossing */
    uint64_t sum;                      /* the scan's; over all lanes, at the last close look */
    uint64_t idle_sum, idle_epoch;     /* the scan's; over the lanes that were then at rest */
} emi_group;

/* Written under the store's lock; slow paths and the scan read the atomic fields without it. */
typedef struct emi_cell_block {
    em_collector *collector;        /* immutable while the block is in a heap */
    emi_chunk *chunk;               /* immutable */
    struct emi_cell_block *older;   /* in its heap, or among the spares */
    struct emi_cell_block **linked; /* what points to it there */
    atomic_uint run_count;
    uint32_t cells_used, live_runs;
    atomic_bool has_common; /* until then, reading the common words would only fault pages in */
    atomic_bool has_notes;  /* the same for the notes of value sites */
    emi_run runs[EMI_BLOCK_CELLS];      /* by start; only ever appended to */
    emi_group groups[EMI_BLOCK_GROUPS]; /* only in async collectors */
} emi_cell_block;

/* The blocks of a store's chunks that no collector has. */
typedef struct emi_spares {
    emi_cell_block *first;
} emi_spares;

/* One collector's cells. */
typedef struct emi_heap {
    emi_cell_block *newest;
    emi_run *free_runs[EMI_RUN_CLASSES];
} emi_heap;

/* These need the store's lock. A run has 1 to EMI_BLOCK_CELLS cells, all zero; NULL without
 * memory. */
emi_cell *emi_cells_alloc(emi_heap *heap, emi_spares *spares, em_collector *collector,
                          em_profile *owner, size_t first_index, size_t count);

/* A block that this leaves empty goes back to `spares`, and an empty chunk to the system. Pass NULL
 * if another thread may be walking the heap. */
void emi_cells_free(emi_heap *heap, emi_spares *spares, emi_cell *cells, size_t count);

/* Gives back every block, for good: `spares` serves no new cells after this. */
void emi_heap_destroy(emi_heap *heap, emi_spares *spares);

/* The run that holds a live cell. Takes no lock. */
emi_run *emi_run_of(const emi_cell *cell);

/* Calls `visit` on each profile that begins in the block. Needs the store's lock. */
void emi_block_each_locked(const emi_cell_block *block,
                           void (*visit)(em_profile *profile, void *context), void *context);

static inline emi_cell *emi_in_lane(const emi_cell *cell, size_t lane)
{
    return (emi_cell *)((uintptr_t)cell + lane * EMI_LANE_STRIDE);
}

static inline emi_cell *emi_second_word(const emi_cell *cell)
{
    return (emi_cell *)((uintptr_t)cell + EM_LIMIT_OFFSET);
}

static inline emi_cell *emi_common(const emi_cell *cell)
{
    return (emi_cell *)((uintptr_t)cell - EMI_LANE_STRIDE);
}

static inline size_t emi_cell_position(const emi_cell *cell)
{
    return (uintptr_t)cell % EMI_BLOCK_BYTES / sizeof *cell;
}

static inline emi_cell_block *emi_block_of(const emi_cell *cell)
{
    return (emi_cell_block *)emi_common(emi_common(cell - emi_cell_position(cell)));
}

static inline emi_cell *emi_block_cells(const emi_cell_block *block)
{
    return emi_in_lane((const emi_cell *)block, 2);
}

static inline uint64_t emi_peek(const emi_cell *word)
{
    return atomic_load_explicit(word, memory_order_relaxed);
}

static inline void emi_poke(emi_cell *word, uint64_t bits)
{
    atomic_store_explicit(word, bits, memory_order_relaxed);
}

/* Zeroes a word without making an untouched page resident. */
static inline void emi_clear(emi_cell *word)
{
    if (*word)
        emi_poke(word, 0);
}

#endif
