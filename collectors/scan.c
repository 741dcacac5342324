/* The async trigger: one streaming pass over the counters, a group of cells at a time.
 *
 * Counts only rise, so no counter can have crossed until its group's sum has grown by the least
 * that any of them lacked at the last close look. Most groups therefore cost one vector add per
 * load. A group with nothing armed is not read at all, and nor are the lanes that no thread holds.
 */
#include "base/arith.h"
#include "collectors/trigger.h"

typedef uint64_t scan_vector __attribute__((vector_size(16), may_alias));

enum { SCAN_VECTORS = EMI_GROUP_CELLS * sizeof(emi_cell) / sizeof(scan_vector) };

typedef struct scan_lanes {
    uint64_t epoch;
    size_t held_count, idle_count;
    size_t held[EM_LANE_COUNT + 1], idle[EM_LANE_COUNT];
} scan_lanes;

static void sort_scan_lanes(scan_lanes *lanes)
{
    lanes->epoch = emi_lanes_epoch();
    lanes->held_count = lanes->idle_count = 0;
    for (size_t lane = 0, used = emi_lanes_used(); lane < used; lane++) {
        if (emi_lane_is_held(lane))
            lanes->held[lanes->held_count++] = lane;
        else
            lanes->idle[lanes->idle_count++] = lane;
    }
}

/* The sum wraps, since only differences matter. The loads race with probes by design: each aligned
 * word is read whole, and an old count only puts the crossing off until the next pass. */
__attribute__((no_sanitize("thread"))) static inline uint64_t
sum_group(const emi_cell *cells, const size_t *lanes, size_t lane_count)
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
    group->sum = group->idle_sum + sum_group(cells, lanes->held, lanes->held_count);
    size_t crossings = 0;
    for (emi_role role = EMI_ROLE_ENTRY; role < EMI_ROLES; role++) {
        for (uint64_t armed = group->armed[role]; armed; armed &= armed - 1) {
            const emi_cell *cell = &cells[__builtin_ctzll(armed)];
            uint64_t lacking = emi_cell_lacking(cell, role);
            crossings += lacking == 0 && emi_cell_fire(cell);
            slack = emi_min(slack, emi_min(lacking, EMI_NOTHING_ARMED - 1));
        }
    }
    atomic_compare_exchange_strong(&group->slack, &untouched, slack);
    return crossings;
}

static size_t scan_block(emi_block *block, const scan_lanes *lanes)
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
        uint64_t sum = group->idle_sum + sum_group(cells, lanes->held, lanes->held_count);
        if (sum - group->sum >= slack)
            crossings += look_closely(group, cells, lanes);
    }
    return crossings;
}

size_t emi_store_scan(emi_store *store)
{
    scan_lanes lanes;
    sort_scan_lanes(&lanes);
    size_t crossings = 0;
    for (em_collector *collector = store->collectors; collector; collector = collector->next) {
        emi_block *block = collector->trigger == EM_TRIGGER_ASYNC ? collector->heap.newest : NULL;
        for (; block && !store->frozen; block = block->older)
            crossings += scan_block(block, &lanes);
    }
    return crossings;
}
