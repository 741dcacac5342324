#include "collectors/cells.h"

#include "base/arith.h"
#include "base/error.h"
#include "base/os.h"

#include <assert.h>

/* One spare block leaves room to align the chunk. */
enum { CHUNK_BYTES = (EMI_INDEX_LANE + 1) * EMI_LANE_STRIDE + EMI_BLOCK_BYTES };

static_assert(sizeof(emi_block) <= EMI_BLOCK_BYTES, "a block's index fits its lane");
static_assert(EMI_BLOCK_CELLS % EMI_GROUP_CELLS == 0, "a block is whole groups");

/* Rounds `*count` up to its class: exact to 32 cells, then four classes to each doubling. */
static size_t run_class(size_t *count)
{
    if (*count <= 32)
        return *count;
    size_t shift = (size_t)(61 - __builtin_clzll(*count - 1));
    size_t quarters = ((*count - 1) >> shift) + 1;
    *count = emi_min(quarters << shift, EMI_BLOCK_CELLS);
    return 16 + 4 * shift + quarters;
}

static emi_block *add_block(emi_heap *heap, emi_chunks *chunks, em_collector *collector)
{
    char *mapping = NULL;
    if (chunks->next == chunks->end) {
        mapping = emi_pages_map(CHUNK_BYTES);
        if (!mapping) {
            emi_set_error("out of address space for counters");
            return NULL;
        }
        chunks->next = mapping + -(uintptr_t)mapping % EMI_BLOCK_BYTES;
        chunks->end = chunks->next + EMI_LANE_STRIDE;
    }
    emi_block *block = emi_block_of((emi_cell *)chunks->next);
    chunks->next += EMI_BLOCK_BYTES;
    block->collector = collector;
    block->mapping = mapping;
    block->older = heap->newest;
    heap->newest = block;
    return block;
}

static emi_block *block_of_run(const emi_run *run)
{
    return (emi_block *)((uintptr_t)run - (uintptr_t)run % EMI_BLOCK_BYTES);
}

emi_cell *emi_cells_alloc(emi_heap *heap, emi_chunks *chunks, em_collector *collector,
                          em_profile *owner, size_t first_index, size_t count)
{
    emi_run **free_runs = &heap->free_runs[run_class(&count)], *run = *free_runs;
    if (run) {
        *free_runs = run->next_free;
    } else {
        emi_block *block = heap->newest;
        if (!block || block->cells_used + count > EMI_BLOCK_CELLS)
            block = add_block(heap, chunks, collector);
        if (!block)
            return NULL;
        unsigned runs = atomic_load_explicit(&block->run_count, memory_order_relaxed);
        run = &block->runs[runs];
        run->start = (uint16_t)block->cells_used;
        block->cells_used += (uint32_t)count;
        /* Pairs with the load in emi_run_of(). */
        atomic_store_explicit(&block->run_count, runs + 1, memory_order_release);
    }
    run->owner = owner;
    run->first_index = (uint32_t)first_index;
    run->in_use = true;
    return emi_block_cells(block_of_run(run)) + run->start;
}

static void clear_cells(emi_cell *cells, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        emi_clear(&cells[i]);
        emi_clear(emi_second_word(&cells[i]));
    }
}

void emi_cells_free(emi_heap *heap, emi_cell *cells, size_t count)
{
    for (size_t lane = emi_lanes_used(); lane-- > 0;)
        clear_cells(emi_in_lane(cells, lane), count);
    if (emi_block_of(cells)->has_ledger)
        clear_cells(emi_ledger(cells), count);
    emi_run **free_runs = &heap->free_runs[run_class(&count)], *run = emi_run_of(cells);
    run->in_use = false;
    run->next_free = *free_runs;
    *free_runs = run;
}

/* The list is threaded through the mappings' first words, which nothing needs any more. */
void *emi_heap_mappings(const emi_heap *heap, void *mappings)
{
    for (emi_block *block = heap->newest; block; block = block->older) {
        if (block->mapping) {
            *(void **)block->mapping = mappings;
            mappings = block->mapping;
        }
    }
    return mappings;
}

void emi_mappings_unmap(void *mappings)
{
    while (mappings) {
        void *next = *(void **)mappings;
        emi_pages_unmap(mappings, CHUNK_BYTES);
        mappings = next;
    }
}

emi_run *emi_run_of(const emi_cell *cell)
{
    emi_block *block = emi_block_of(cell);
    size_t position = emi_cell_position(cell);
    emi_run *run = block->runs;
    for (size_t left = block->run_count; left > 1; left -= left / 2)
        run += run[left / 2].start <= position ? left / 2 : 0;
    return run;
}
