/* Limits are withdrawn as in trigger.c, which says why none outlives a change. */
#include "collectors/bare.h"

#include "base/alloc.h"
#include "collectors/trigger.h"

bool emi_bare_create(emi_store *store, emi_bare *bare)
{
    EMI_LOCKED(&store->lock);
    if (!store->bare) {
        store->bare = emi_new(&store->allocator, em_collector, 1);
        if (store->bare)
            store->bare->store = store;
    }
    if (store->bare)
        bare->counter = (em_counter *)emi_cells_alloc(&store->bare->heap, &store->spares,
                                                      store->bare, (em_profile *)bare, 0, 1);
    return bare->counter != NULL;
}

void emi_bare_free(emi_store *store, emi_bare *bare)
{
    EMI_LOCKED(&store->lock);
    emi_cells_free(&store->bare->heap, store->walkers ? NULL : &store->spares,
                   (emi_cell *)bare->counter, 1);
}

emi_bare *emi_bare_find(emi_store *store, const void *address)
{
    emi_bare *found = NULL;
    EMI_LOCKED(&store->lock);
    for (const emi_cell_block *block = store->bare ? store->bare->heap.newest : NULL; block;
         block = block->older) {
        uintptr_t offset = (uintptr_t)address - (uintptr_t)emi_block_cells(block);
        if (offset / sizeof(emi_cell) < block->cells_used && emi_run_of(address)->in_use)
            found = (emi_bare *)emi_run_of(address)->owner;
    }
    return found;
}

void emi_bare_withdraw(emi_bare *bare)
{
    emi_block_of((emi_cell *)bare->counter)->collector->epoch++;
    emi_limits_withdraw((emi_cell *)bare->counter, 1);
}

emi_bare_visit emi_bare_begin(emi_bare *bare, em_lane lane)
{
    const emi_cell *mine = (emi_cell *)((char *)bare->counter + lane);
    return (emi_bare_visit){.count = emi_peek(mine),
                            .epoch = emi_block_of((emi_cell *)bare->counter)->collector->epoch,
                            .withdrawn = !emi_peek(emi_second_word(mine))};
}

void emi_bare_allow(emi_bare *bare, em_lane lane, emi_bare_visit visit, uint64_t more)
{
    const emi_cell_block *block = emi_block_of((emi_cell *)bare->counter);
    emi_cell *limit = emi_second_word((emi_cell *)((char *)bare->counter + lane));
    if (block->collector->store->frozen)
        return;
    emi_chunk_mark(block->chunk, (size_t)lane / EMI_LANE_STRIDE);
    *limit = emi_add_sat(visit.count, more);
    if (block->collector->epoch != visit.epoch)
        emi_poke(limit, 0);
}

size_t emi_bare_sample(const emi_bare *bare, emi_thread_clocks *clocks,
                       void (*report)(void *context, uint64_t word, uint64_t cpu_ns), void *context)
{
    emi_lane_set held;
    emi_lanes_held(&held);
    size_t threads = 0;
    EMI_EACH_LANE (lane, &held) {
        if (lane < EMI_FIRST_PRIVATE_LANE ||
            (em_lane)(lane * EMI_LANE_STRIDE) == emi_this_thread.lane)
            continue;
        uint64_t word = emi_peek(emi_in_lane((emi_cell *)bare->counter, lane));
        uint64_t *last_ns = &clocks->cpu_ns[lane - EMI_FIRST_PRIVATE_LANE];
        uint64_t now_ns = emi_lane_cpu_ns(lane);
        if (*last_ns && now_ns > *last_ns) {
            uint64_t own = emi_lane_running(lane);
            report(context, own ? own : word, now_ns - *last_ns);
        }
        *last_ns = now_ns;
        threads++;
    }
    return threads;
}
