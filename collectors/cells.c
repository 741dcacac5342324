#include "collectors/cells.h"

#include "base/arith.h"
#include "base/error.h"

#include <assert.h>
#include <string.h>

static_assert(sizeof(emi_cell_block) <= EMI_BLOCK_BYTES, "a block's index fits its lane");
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

static void link_block(emi_cell_block **list, emi_cell_block *block)
{
    block->older = *list;
    block->linked = list;
    if (block->older)
        block->older->linked = &block->older;
    *list = block;
}

static void unlink_block(emi_cell_block *block)
{
    *block->linked = block->older;
    if (block->older)
        block->older->linked = block->linked;
}

static emi_cell_block *chunk_block(const emi_chunk *chunk, size_t place)
{
    return emi_block_of((emi_cell *)(chunk->cells + place * EMI_BLOCK_BYTES));
}

static emi_cell_block *add_block(emi_heap *heap, emi_spares *spares, em_collector *collector)
{
    emi_chunk *chunk = spares->first ? NULL : emi_chunk_map();
    for (size_t place = EMI_CHUNK_BLOCKS; chunk && place-- > 0;) {
        chunk_block(chunk, place)->chunk = chunk;
        link_block(&spares->first, chunk_block(chunk, place));
    }
    emi_cell_block *block = spares->first;
    if (!block) {
        emi_set_error("out of address space for counters");
        return NULL;
    }
    unlink_block(block);
    block->chunk->blocks_taken++;
    block->collector = collector;
    link_block(&heap->newest, block);
    return block;
}

/* Returns false if the block's chunk has gone with it. */
static bool give_back_block(emi_spares *spares, emi_cell_block *block)
{
    emi_chunk *chunk = block->chunk;
    unlink_block(block);
    link_block(&spares->first, block);
    if (--chunk->blocks_taken > 0)
        return true;
    for (size_t place = 0; place < EMI_CHUNK_BLOCKS; place++)
        unlink_block(chunk_block(chunk, place));
    emi_chunk_unmap(chunk);
    return false;
}

static emi_cell_block *block_of_run(const emi_run *run)
{
    return (emi_cell_block *)((uintptr_t)run - (uintptr_t)run % EMI_BLOCK_BYTES);
}

/* A free run's common says what points to it. */
static emi_cell *free_run_link(const emi_run *run)
{
    return emi_common(emi_block_cells(block_of_run(run)) + run->start);
}

static void link_free_run(emi_run **list, emi_run *run)
{
    run->next_free = *list;
    emi_poke(free_run_link(run), (uintptr_t)list);
    if (run->next_free)
        emi_poke(free_run_link(run->next_free), (uintptr_t)&run->next_free);
    *list = run;
}

static void unlink_free_run(emi_run *run)
{
    uintptr_t linked = emi_peek(free_run_link(run));
    *(emi_run **)linked = run->next_free;
    if (run->next_free)
        emi_poke(free_run_link(run->next_free), linked);
    emi_poke(free_run_link(run), 0);
}

emi_cell *emi_cells_alloc(emi_heap *heap, emi_spares *spares, em_collector *collector,
                          em_profile *owner, size_t first_index, size_t count)
{
    emi_run *run = heap->free_runs[run_class(&count)];
    if (run) {
        unlink_free_run(run);
    } else {
        emi_cell_block *block = heap->newest;
        if (!block || block->cells_used + count > EMI_BLOCK_CELLS)
            block = add_block(heap, spares, collector);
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
    block_of_run(run)->live_runs++;
    return emi_block_cells(block_of_run(run)) + run->start;
}

static void clear_cells(emi_cell *cells, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        emi_clear(&cells[i]);
        emi_clear(emi_second_word(&cells[i]));
    }
}

/* The newest block stays in its heap, so that one method that comes and goes maps nothing. */
static void recycle_block(emi_heap *heap, emi_spares *spares, emi_cell_block *block)
{
    for (size_t i = 0; i < block->run_count; i++)
        unlink_free_run(&block->runs[i]);
    block->run_count = block->cells_used = 0;
    if (block == heap->newest || !give_back_block(spares, block))
        return;
    block->has_common = block->has_notes = false;
    memset(block->groups, 0, sizeof block->groups);
    emi_chunk_discard(block->chunk, (char *)emi_block_cells(block));
}

void emi_cells_free(emi_heap *heap, emi_spares *spares, emi_cell *cells, size_t count)
{
    emi_cell_block *block = emi_block_of(cells);
    emi_lane_set lanes;
    emi_chunk_counted(block->chunk, EMI_READ_FRESH, &lanes);
    EMI_EACH_LANE (lane, &lanes)
        clear_cells(emi_in_lane(cells, lane), count);
    if (block->has_common)
        clear_cells(emi_common(cells), count);
    emi_run *run = emi_run_of(cells);
    run->in_use = false;
    link_free_run(&heap->free_runs[run_class(&count)], run);
    if (--block->live_runs == 0 && spares)
        recycle_block(heap, spares, block);
}

void emi_heap_destroy(emi_heap *heap, emi_spares *spares)
{
    while (heap->newest)
        give_back_block(spares, heap->newest);
}

emi_run *emi_run_of(const emi_cell *cell)
{
    emi_cell_block *block = emi_block_of(cell);
    size_t position = emi_cell_position(cell);
    emi_run *run = block->runs;
    for (size_t left = block->run_count; left > 1; left -= left / 2)
        run += run[left / 2].start <= position ? left / 2 : 0;
    return run;
}

void emi_block_each_locked(const emi_cell_block *block,
                           void (*visit)(em_profile *profile, void *context), void *context)
{
    for (const emi_run *run = block->runs, *end = run + block->run_count; run < end; run++)
        if (run->in_use && run->first_index == 0)
            visit(run->owner, context);
}
