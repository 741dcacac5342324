/* A counter's common word holds an offset, which is taken off the sum of its threads' lanes. So
 * neither a reset nor a fold ever writes a count that another thread owns.
 *
 * Why a reader needs no lock: a fold or reset makes the collector's `adjustments` odd, changes
 * offsets and shared counts, and makes it even again. Those steps and the reader's loads of the
 * same words are sequentially consistent, so a reader that finds one even number before and after
 * saw none. */
#include "collectors/totals.h"

#include "base/call.h"

enum { LARGE_PROFILE_CELLS = 1024 };

static void sum_thread_lanes(const emi_cell *cells, size_t count, const emi_lane_set *lanes,
                             uint64_t *sums)
{
    for (size_t i = 0; i < count; i++)
        sums[i] = 0;
    EMI_EACH_LANE (lane, lanes)
        for (size_t i = 0; lane > 0 && i < count; i++)
            sums[i] = emi_add_sat(sums[i], emi_peek(emi_in_lane(&cells[i], lane)));
}

static uint64_t cell_offset(const emi_cell *cell)
{
    return emi_block_of(cell)->has_common ? *emi_common(cell) : 0;
}

void emi_cells_total(const emi_cell *cells, size_t count, const emi_lane_set *lanes,
                     uint64_t *totals)
{
    sum_thread_lanes(cells, count, lanes, totals);
    for (size_t i = 0; i < count; i++)
        totals[i] = emi_add_sat(cells[i], emi_sub_sat(totals[i], cell_offset(&cells[i])));
}

uint64_t emi_cell_total(const emi_cell *cell, emi_precision precision)
{
    uint64_t total;
    emi_lane_set lanes;
    emi_chunk_counted(emi_block_of(cell)->chunk, precision, &lanes);
    emi_cells_total(cell, 1, &lanes, &total);
    return total;
}

uint64_t em_counter_total(const em_counter *counter)
{
    EMI_CALL;
    if (!counter)
        return 0;
    emi_store *store = emi_block_of((const emi_cell *)counter)->collector->store;
    EMI_LOCKED(&store->lock);
    return emi_cell_total((const emi_cell *)counter, EMI_READ_EXACT);
}

void emi_totals_begin(emi_totals *totals, const em_profile *profile, emi_precision precision)
{
    totals->profile = profile;
    totals->precision = precision;
    totals->chunk = NULL;
    totals->given = NULL;
    totals->first = totals->count = 0;
}

/* Returns the window's first cell. */
static emi_cell *move_window(emi_totals *totals, size_t index)
{
    totals->first = index - index % EMI_GROUP_CELLS;
    totals->count =
        emi_min(emi_profile_cell_count(totals->profile) - totals->first, EMI_GROUP_CELLS);
    emi_cell *cells = emi_profile_cell(totals->profile, totals->first);
    emi_chunk *chunk = emi_block_of(cells)->chunk;
    if (!totals->chunk || chunk != totals->chunk)
        emi_chunk_counted(chunk, totals->precision, &totals->lanes);
    totals->chunk = chunk;
    return cells;
}

uint64_t emi_totals_at(emi_totals *totals, size_t index)
{
    if (totals->given)
        return totals->given[index];
    if (index - totals->first >= totals->count) {
        const emi_cell *cells = move_window(totals, index);
        emi_cells_total(cells, totals->count, &totals->lanes, totals->window);
    }
    return totals->window[index - totals->first];
}

void emi_totals_counts(emi_totals *totals, uint64_t *entries, uint64_t *backedges)
{
    *entries = emi_totals_at(totals, 0);
    *backedges = 0;
    for (size_t i = 1, count = emi_profile_cell_count(totals->profile); i < count; i++) {
        uint64_t total = emi_totals_at(totals, i);
        *backedges = totals->profile->type == EM_PROFILE_EDGE ? emi_max(*backedges, total)
                                                              : emi_add_sat(*backedges, total);
    }
}

void emi_profile_read(const em_profile *profile, void (*read)(const em_profile *, void *),
                      void *context)
{
    EMI_BULK_READ_IF(emi_profile_cell_count(profile) > LARGE_PROFILE_CELLS);
    em_collector *collector = profile->collector;
    uint64_t adjustments = collector->adjustments;
    read(profile, context);
    if (adjustments % 2 == 0 && collector->adjustments == adjustments)
        return;
    EMI_LOCKED(&collector->store->lock);
    read(profile, context);
}

bool emi_profile_overflowed(const em_profile *profile)
{
    emi_lane_set lanes;
    emi_lanes_held(&lanes);
    lanes.words = 1;
    lanes.bits[0] &= EMI_OVERFLOW_LANES;
    EMI_EACH_LANE (lane, &lanes)
        for (size_t i = 0; profile && i < emi_profile_cell_count(profile); i++)
            if (emi_peek(emi_in_lane(emi_profile_cell(profile, i), lane)))
                return true;
    return false;
}

static void set_offset_locked(emi_cell *cell, uint64_t offset)
{
    if (offset == cell_offset(cell))
        return;
    emi_block_of(cell)->has_common = true;
    *emi_common(cell) = offset;
}

void emi_cell_fold(emi_cell *cell)
{
    EMI_CALL;
    em_collector *collector = emi_block_of(cell)->collector;
    uint64_t sum;
    emi_lane_set lanes;
    EMI_LOCKED(&collector->store->lock);
    emi_chunk_counted(emi_block_of(cell)->chunk, EMI_READ_EXACT, &lanes);
    sum_thread_lanes(cell, 1, &lanes, &sum);
    uint64_t fresh = emi_sub_sat(sum, cell_offset(cell)), shared = emi_peek(cell);
    if (fresh) {
        collector->adjustments++;
        set_offset_locked(cell, sum);
        while (!atomic_compare_exchange_weak(cell, &shared, emi_add_sat(shared, fresh))) {
        }
        collector->adjustments++;
    }
}

/* The shared and overflow lanes have no one owner, so they are simply zeroed. */
void emi_totals_reset_locked(em_profile *profile)
{
    emi_totals totals;
    emi_totals_begin(&totals, profile, EMI_READ_FRESH);
    profile->collector->adjustments++;
    for (size_t first = 0; first < emi_profile_cell_count(profile); first += EMI_GROUP_CELLS) {
        emi_cell *cells = move_window(&totals, first);
        for (size_t lane = 0; lane < EMI_FIRST_PRIVATE_LANE; lane++)
            for (size_t i = 0; emi_lane_is_in(&totals.lanes, lane) && i < totals.count; i++)
                if (emi_peek(emi_in_lane(&cells[i], lane)))
                    *emi_in_lane(&cells[i], lane) = 0;
        sum_thread_lanes(cells, totals.count, &totals.lanes, totals.window);
        for (size_t i = 0; i < totals.count; i++)
            set_offset_locked(&cells[i], totals.window[i]);
    }
    profile->collector->adjustments++;
}
