/* The async trigger: one streaming pass over the counters, a group of cells at a time.
 *
 * A group with nothing armed is not read at all. Nor are lanes that no thread holds: they cannot
 * change, so the most that they add to any of the group's cells is remembered instead. The pass is
 * only a filter, which errs towards looking; trigger.c decides. */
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

static uint64_t most_in_idle_lanes(const emi_cell *cells, const scan_lanes *lanes)
{
    uint64_t most = 0;
    for (size_t i = 0; lanes->idle_count && i < EMI_GROUP_CELLS; i++) {
        uint64_t sum = 0;
        for (size_t lane = 0; lane < lanes->idle_count; lane++)
            sum = emi_add_sat(sum, emi_peek(emi_in_lane(&cells[i], lanes->idle[lane])));
        most = emi_max(most, sum);
    }
    return most;
}

static const scan_vector *lane_vectors(const emi_cell *cells, size_t lane)
{
    return (const scan_vector *)emi_in_lane(cells, lane);
}

/* Returns a bit for each cell whose held lanes add up to `floor`, which is below 2^63.
 *
 * The vector loads race with probes by design. Each aligned word is read whole, and an old count
 * only puts the crossing off until the next pass. */
__attribute__((no_sanitize("thread"))) static uint64_t
cells_reaching(const emi_cell *cells, const scan_lanes *lanes, uint64_t floor)
{
    scan_vector room[SCAN_VECTORS], any = {0}, start = {floor - 1, floor - 1};
    const scan_vector *shared = lane_vectors(cells, 0);
    /* With no thread's lane to pair it with, the shared lane is paired with zeros. */
    static const scan_vector zeros[SCAN_VECTORS];
    const scan_vector *counts = lanes->held_count > 1 ? lane_vectors(cells, lanes->held[1]) : zeros;
#pragma GCC unroll 32
    for (size_t i = 0; i < SCAN_VECTORS; i++)
        any |= room[i] = start - shared[i] - counts[i];
    for (size_t lane = 2; lane < lanes->held_count; lane++) {
        counts = lane_vectors(cells, lanes->held[lane]);
#pragma GCC unroll 32
        for (size_t i = 0; i < SCAN_VECTORS; i++)
            any |= room[i] -= counts[i];
    }
    if (!((any[0] | any[1]) >> 63))
        return 0;
    scan_vector bits = {0};
#pragma GCC unroll 32
    for (size_t i = 0; i < SCAN_VECTORS; i++)
        bits |= room[i] >> 63 << 2 * i;
    return bits[0] | bits[1] << 1;
}

static size_t scan_block(emi_block *block, const scan_lanes *lanes, uint64_t floor)
{
    size_t crossings = 0;
    uint64_t lowest_due = block->lowest_due;
    floor = emi_min(lowest_due ? emi_min(floor, lowest_due) : floor, INT64_MAX);
    for (size_t group = 0; group < EMI_BLOCK_GROUPS; group++) {
        const emi_cell *cells = emi_block_cells(block) + group * EMI_GROUP_CELLS;
        const emi_cell *watched = block->watched[group];
        if (!(emi_peek(&watched[0]) | emi_peek(&watched[1]) | emi_peek(&watched[2])))
            continue;
        if (block->idle_epoch[group] != lanes->epoch) {
            block->idle_epoch[group] = lanes->epoch;
            block->idle_most[group] = most_in_idle_lanes(cells, lanes);
        }
        uint64_t high = cells_reaching(cells, lanes, emi_sub_sat(floor, block->idle_most[group]));
        for (emi_role role = EMI_ROLE_ENTRY; high && role < EMI_ROLES; role++) {
            for (uint64_t left = high & emi_peek(&watched[role]); left; left &= left - 1) {
                const emi_cell *cell = &cells[__builtin_ctzll(left)];
                crossings += emi_cell_is_due(cell, role) && emi_cell_fire(cell);
            }
        }
    }
    return crossings;
}

size_t emi_store_scan(emi_store *store)
{
    scan_lanes lanes;
    sort_scan_lanes(&lanes);
    size_t crossings = 0;
    for (em_collector *collector = store->collectors; collector; collector = collector->next) {
        if (collector->trigger != EM_TRIGGER_ASYNC)
            continue;
        uint64_t floor = UINT64_MAX;
        for (emi_role role = EMI_ROLE_ENTRY; role < EMI_ROLES; role++)
            floor = emi_min(floor, collector->thresholds[role]);
        for (emi_block *block = collector->heap.newest; block && !store->frozen;
             block = block->older)
            crossings += scan_block(block, &lanes, floor);
    }
    return crossings;
}
