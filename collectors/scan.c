/* The async trigger: one streaming pass over the counters, a group of cells at a time.
 *
 * Counts only rise, so no counter can have crossed until its group's sum has grown by the least
 * that any of them lacked at the last close look. Most groups therefore cost one vector add per
 * load. A group with nothing armed is not read at all. Nor are the lanes at rest, whose threads
 * have exited or have not run lately: each group keeps their sum until that may have changed. */
#include "base/arith.h"
#include "collectors/trigger.h"

#include <string.h>

typedef uint64_t scan_vector __attribute__((vector_size(16), may_alias));

enum {
    SCAN_VECTORS = EMI_GROUP_CELLS * sizeof(emi_cell) / sizeof(scan_vector),
    UNWATCHED_LANES = EMI_FIRST_PRIVATE_LANE + 4, /* are quicker to read than their clocks are */
    PASSES_UNTIL_REST = 2,
    PASSES_PER_FULL_READ = 256 /* in case a system's CPU clocks are too coarse to see a short run */
};

typedef struct scan_lanes {
    const emi_chunk *chunk;
    emi_lane_set all;
    uint64_t epoch;
    size_t running_count, idle_count;
    uint16_t running[EMI_LANES], idle[EMI_LANES];
} scan_lanes;

static bool has_run_lately(emi_scan_state *state, size_t lane)
{
    uint32_t cpu_ns = lane < UNWATCHED_LANES ? 0 : (uint32_t)emi_lane_cpu_ns(lane);
    if (!cpu_ns || cpu_ns != state->threads[lane].cpu_ns)
        state->threads[lane].pass = (uint32_t)state->passes;
    state->threads[lane].cpu_ns = cpu_ns;
    return (uint32_t)state->passes - state->threads[lane].pass < PASSES_UNTIL_REST;
}

/* Comes before any count is read, so that a later write shows in the next pass's clocks. */
static void find_running_lanes(emi_scan_state *state)
{
    emi_lane_set running = {0};
    emi_lanes_held(&running);
    uint64_t releases = emi_lanes_releases();
    bool resting = false;
    state->passes++;
    running.bits[0] |= 1;
    EMI_EACH_LANE (lane, &running) {
        if (!has_run_lately(state, lane)) {
            running.bits[lane / 64] &= ~emi_lane_bit(lane);
            resting = true;
        }
    }
    if (releases != state->releases || memcmp(&running, &state->running, sizeof running) != 0 ||
        (resting && state->passes % PASSES_PER_FULL_READ == 0))
        state->epoch++;
    state->releases = releases;
    state->running = running;
}

static void sort_scan_lanes(scan_lanes *lanes, emi_chunk *chunk, const emi_scan_state *state)
{
    lanes->chunk = chunk;
    lanes->epoch = state->epoch;
    lanes->running_count = lanes->idle_count = 0;
    emi_chunk_counted(chunk, EMI_READ_EXACT, &lanes->all);
    EMI_EACH_LANE (lane, &lanes->all) {
        if (emi_lane_is_in(&state->running, lane))
            lanes->running[lanes->running_count++] = (uint16_t)lane;
        else
            lanes->idle[lanes->idle_count++] = (uint16_t)lane;
    }
}

/* The sum wraps, since only differences matter. The loads race with probes by design: each aligned
 * word is read whole, and an old count only puts the crossing off until the next pass. */
__attribute__((no_sanitize("thread"))) static inline uint64_t
sum_group(const emi_cell *cells, const uint16_t *lanes, size_t lane_count)
{
    scan_vector even = {0}, odd = {0};
    for (size_t lane = 0; lane < lane_count; lane++) {
        const scan_vector *counts = (const scan_vector *)emi_in_lane(cells, lanes[lane]);
#pragma GCC unroll 16
        for (size_t i = 0; i < SCAN_VECTORS; i += 2) {
            even += counts[i];
            odd += counts[i + 1];
        }
    }
    even += odd;
    return even[0] + even[1];
}

__attribute__((noinline)) static size_t look_closely(emi_group *group, const emi_cell *cells,
                                                     const scan_lanes *lanes)
{
    /* Whoever arms a counter or lowers a count then zeroes the slack. If that comes before this
     * exchange, the fresh sums see the change; if after, the slack stays zero for the next pass. */
    uint64_t untouched = EMI_NOTHING_ARMED, slack = EMI_NOTHING_ARMED;
    atomic_exchange(&group->slack, untouched);
    group->idle_sum = sum_group(cells, lanes->idle, lanes->idle_count);
    group->sum = group->idle_sum + sum_group(cells, lanes->running, lanes->running_count);
    uint64_t totals[EMI_GROUP_CELLS];
    emi_cells_total(cells, EMI_GROUP_CELLS, &lanes->all, totals);
    size_t crossings = 0;
    for (emi_counter_role role = EMI_ROLE_ENTRY; role < EMI_ROLES; role++) {
        for (uint64_t armed = group->armed[role]; armed; armed &= armed - 1) {
            const emi_cell *cell = &cells[__builtin_ctzll(armed)];
            uint64_t lacking = emi_sub_sat(emi_cell_due(cell, role), totals[cell - cells]);
            crossings += lacking == 0 && emi_cell_fire(cell);
            slack = emi_min(slack, emi_min(lacking, EMI_NOTHING_ARMED - 1));
        }
    }
    atomic_compare_exchange_strong(&group->slack, &untouched, slack);
    return crossings;
}

static size_t scan_block(emi_cell_block *block, const scan_lanes *lanes)
{
    size_t crossings = 0;
    const emi_cell *cells = emi_block_cells(block);
    emi_group *group = block->groups, *end = group + EMI_BLOCK_GROUPS;
    for (; group < end; group++, cells += EMI_GROUP_CELLS) {
        uint64_t slack = emi_peek(&group->slack);
        if (slack == EMI_NOTHING_ARMED)
            continue;
        if (group->idle_epoch != lanes->epoch) {
            group->idle_epoch = lanes->epoch;
            group->idle_sum = sum_group(cells, lanes->idle, lanes->idle_count);
        }
        uint64_t sum = group->idle_sum + sum_group(cells, lanes->running, lanes->running_count);
        if (sum - group->sum >= slack)
            crossings += look_closely(group, cells, lanes);
    }
    return crossings;
}

size_t emi_store_scan(emi_store *store)
{
    find_running_lanes(&store->scan);
    EMI_BULK_READ;
    scan_lanes lanes;
    lanes.chunk = NULL;
    size_t crossings = 0;
    for (em_collector *collector = store->collectors; collector; collector = collector->next) {
        if (collector->trigger != EM_TRIGGER_ASYNC)
            continue;
        emi_mutex_lock(&store->lock);
        emi_cell_block *block = collector->heap.newest;
        emi_mutex_unlock(&store->lock);
        for (; block && !store->frozen; block = block->older) {
            if (!lanes.chunk || block->chunk != lanes.chunk)
                sort_scan_lanes(&lanes, block->chunk, &store->scan);
            crossings += scan_block(block, &lanes);
        }
    }
    return crossings;
}
