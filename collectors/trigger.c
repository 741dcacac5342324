/* A counter's second common word holds the total at which it is due, if that is not the
 * collector's threshold.
 *
 * Why a crossing is seen in time: the slow path adds up every lane, and then lets its own lane run
 * on for only a share of the threshold, so that the first 64 threads together cannot add a second
 * threshold unseen, nor all the others a third. A lane that has never tripped has limit zero.
 *
 * Why it is reported once: an alarm goes from armed to silent under the store's lock.
 *
 * Why no limit outlives a change: the changer bumps the epoch and then zeroes the limits, and the
 * slow path marks its lane, stores its limit and then rereads the epoch, all sequentially
 * consistent. One of the two must see the other. */
#include "collectors/trigger.h"

#include "base/arith.h"
#include "base/call.h"
#include "base/unseen.h"

#include <em/policy.h>

typedef struct counter_view {
    em_profile *profile;
    emi_counter_role role;
    emi_loop_site *site;
    _Atomic uint8_t *alarm;
} counter_view;

static counter_view view_by_index(em_profile *profile, size_t index)
{
    if (index == 0 || index > emi_profile_site_count(profile))
        return (counter_view){profile, index ? EMI_ROLE_BACKEDGE : EMI_ROLE_ENTRY, NULL,
                              &profile->alarm};
    emi_loop_site *site = &profile->layout->sites[index - 1];
    return (counter_view){profile, EMI_ROLE_SITE, site, &site->alarm};
}

static counter_view view_by_address(const emi_cell *cell)
{
    const emi_run *run = emi_run_of(cell);
    return view_by_index(run->owner, run->first_index + emi_cell_position(cell) - run->start);
}

uint64_t emi_cell_due(const emi_cell *cell, emi_counter_role role)
{
    const emi_cell_block *block = emi_block_of(cell);
    uint64_t own = block->has_common ? emi_peek(emi_second_word(emi_common(cell))) : 0;
    return own ? own : block->collector->thresholds[role];
}

typedef struct profile_counts {
    uint64_t entries, backedges;
} profile_counts;

static void read_profile_counts(const em_profile *profile, void *out)
{
    emi_totals totals;
    emi_totals_begin(&totals, profile, EMI_READ_EXACT);
    profile_counts *counts = out;
    emi_totals_counts(&totals, &counts->entries, &counts->backedges);
}

void emi_profile_counts(const em_profile *profile, uint64_t *entries, uint64_t *backedges)
{
    profile_counts counts = {0};
    if (profile->type != EM_PROFILE_VALUE)
        emi_profile_read(profile, read_profile_counts, &counts);
    *entries = counts.entries;
    *backedges = counts.backedges;
}

static void watch_counter_locked(em_profile *profile, size_t index)
{
    counter_view view = view_by_index(profile, index);
    const emi_cell *cell = emi_profile_cell(profile, index);
    size_t position = emi_cell_position(cell);
    emi_group *group = &emi_block_of(cell)->groups[position / EMI_GROUP_CELLS];
    emi_cell *mask = &group->armed[view.role];
    uint64_t bit = (uint64_t)1 << position % EMI_GROUP_CELLS;
    emi_poke(mask, *view.alarm == EMI_ARMED ? emi_peek(mask) | bit : emi_peek(mask) & ~bit);
    group->slack = 0;
}

static bool is_scanned_now(const em_collector *collector)
{
    return collector->trigger == EM_TRIGGER_ASYNC && !collector->store->frozen;
}

void emi_profile_watch_locked(em_profile *profile)
{
    if (is_scanned_now(profile->collector))
        for (size_t i = emi_profile_cell_count(profile); i-- > 0;)
            watch_counter_locked(profile, i);
}

void emi_limits_withdraw(const emi_cell *cells, size_t count)
{
    emi_lane_set lanes;
    emi_chunk_marked(emi_block_of(cells)->chunk, &lanes);
    EMI_EACH_LANE (lane, &lanes)
        for (size_t i = 0; i < count; i++)
            emi_clear(emi_second_word(emi_in_lane(&cells[i], lane)));
}

/* Makes probes and the scan notice a change to the cells from `first` up to `end`. While the store
 * is frozen that waits for the thaw, which rechecks everything. */
static void recheck_counters_locked(em_profile *profile, size_t first, size_t end)
{
    if (profile->collector->store->frozen)
        return;
    profile->collector->epoch++;
    for (size_t i = first, count; i < end; i += count) {
        count = emi_min(end - i, EMI_BLOCK_CELLS - i % EMI_BLOCK_CELLS);
        emi_limits_withdraw(emi_profile_cell(profile, i), count);
    }
    for (size_t i = first; i < end && is_scanned_now(profile->collector); i++)
        watch_counter_locked(profile, i);
}

static void watch_profile_locked(em_profile *profile, void *unused)
{
    (void)unused;
    emi_profile_watch_locked(profile);
}

void emi_collector_recheck(em_collector *collector)
{
    emi_store *store = collector->store;
    if (collector->trigger == EM_TRIGGER_NONE)
        return;
    emi_mutex_lock(&store->lock);
    store->walkers++;
    collector->epoch++;
    for (emi_cell_block *block = collector->heap.newest; block && !store->frozen;
         block = block->older) {
        size_t count = block->cells_used;
        if (is_scanned_now(collector))
            emi_block_each_locked(block, watch_profile_locked, NULL);
        emi_mutex_unlock(&store->lock);
        emi_limits_withdraw(emi_block_cells(block), count);
        emi_mutex_lock(&store->lock);
    }
    store->walkers--;
    emi_mutex_unlock(&store->lock);
}

static void set_alarm_locked(_Atomic uint8_t *alarm, emi_alarm state)
{
    if (*alarm != EMI_RETIRED)
        *alarm = (uint8_t)state;
}

static bool claim_crossing_locked(const emi_cell *cell, emi_crossing *crossing)
{
    em_collector *collector = emi_block_of(cell)->collector;
    if (collector->store->frozen || !emi_run_of(cell)->in_use)
        return false;
    counter_view view = view_by_address(cell);
    if (*view.alarm != EMI_ARMED)
        return false;
    uint64_t total = emi_cell_total(cell, EMI_READ_EXACT);
    if (total < emi_cell_due(cell, view.role))
        return false;
    *view.alarm = EMI_SILENT;
    collector->store->crossings++;
    if (!view.site)
        emi_profile_watch_locked(view.profile);
    else if (is_scanned_now(collector))
        watch_counter_locked(view.profile, 1 + (size_t)(view.site - view.profile->layout->sites));
    *crossing = (emi_crossing){
        .profile = view.profile,
        .method = view.profile->method,
        .collector = collector,
        .trigger = collector->trigger,
        .at_site = view.site != NULL,
        .site_key = view.site ? view.site->key : 0,
        .site_count = view.site ? total : 0,
        .entries =
            view.site ? emi_cell_total(emi_profile_cell(view.profile, 0), EMI_READ_EXACT) : 0,
    };
    return true;
}

bool emi_cell_fire(const emi_cell *cell)
{
    EMI_CALL;
    em_collector *collector = emi_block_of(cell)->collector;
    EMI_UNSEEN;
    emi_crossing crossing;
    emi_mutex_lock(&collector->store->lock);
    bool crossed = claim_crossing_locked(cell, &crossing);
    emi_mutex_unlock(&collector->store->lock);
    if (crossed && !crossing.at_site)
        emi_profile_counts(crossing.profile, &crossing.entries, &crossing.backedges);
    if (crossed)
        collector->hot(collector->context, &crossing);
    return crossed;
}

void emi_profile_fire(const em_profile *profile)
{
    emi_totals totals;
    emi_totals_begin(&totals, profile, EMI_READ_RECENT);
    size_t count = emi_profile_cell_count(profile), sites = emi_profile_site_count(profile);
    for (size_t i = 0; i < count && profile->alarm == EMI_ARMED; i += i ? 1 : 1 + sites) {
        const emi_cell *cell = emi_profile_cell(profile, i);
        uint64_t due = emi_cell_due(cell, i ? EMI_ROLE_BACKEDGE : EMI_ROLE_ENTRY);
        if (emi_totals_at(&totals, i) >= due && emi_cell_fire(cell))
            return;
    }
}

/* How far one lane may count before it looks again; 0 if the counter is due. */
static uint64_t lane_allowance(const emi_cell *cell, counter_view view, size_t lane)
{
    const em_collector *collector = view.profile->collector;
    if (!emi_collector_is_probed(collector) || *view.alarm != EMI_ARMED)
        return UINT64_MAX;
    uint64_t due = emi_cell_due(cell, view.role);
    uint64_t left = emi_sub_sat(due, emi_cell_total(cell, EMI_READ_RECENT));
    uint64_t span = emi_max(left, emi_min(due, collector->thresholds[view.role]));
    bool early = lane == 0 || lane - EMI_FIRST_PRIVATE_LANE < EMI_LEAST_PRIVATE_LANES;
    uint64_t share = early ? span / (EMI_LEAST_PRIVATE_LANES + 1) : span / EM_LANE_COUNT;
    return emi_min(left, emi_max(1, share));
}

static void *site_code(counter_view view)
{
    return view.role == EMI_ROLE_SITE ? view.site->code : NULL;
}

void *em_counter_trip(em_counter *counter, em_lane lane)
{
    emi_cell *cell = (emi_cell *)counter, *mine = (emi_cell *)((char *)counter + lane);
    if (!emi_block_of(cell)->collector->type) {
        emi_bare *bare = (emi_bare *)emi_run_of(cell)->owner;
        return bare->trip(bare, lane);
    }
    counter_view view = view_by_address(cell);
    em_collector *collector = view.profile->collector;
    uint64_t epoch = collector->epoch;
    void *code = site_code(view);
    if (code || collector->store->frozen)
        return code;
    emi_chunk_mark(emi_block_of(cell)->chunk, (size_t)lane / EMI_LANE_STRIDE);
    if (emi_collector_is_probed(collector))
        emi_lane_leave_overflow();
    uint64_t allowance = lane_allowance(cell, view, (size_t)lane / EMI_LANE_STRIDE);
    if (allowance == 0) {
        /* The limit stays behind the count, so the next hit comes back to see the outcome. */
        emi_cell_fire(cell);
        return site_code(view);
    }
    *emi_second_word(mine) = emi_add_sat(emi_peek(mine), allowance);
    if (collector->epoch != epoch)
        emi_poke(emi_second_word(mine), 0);
    return NULL;
}

static void set_due_locked(emi_cell *cell, uint64_t total, uint64_t more)
{
    emi_cell_block *block = emi_block_of(cell);
    if (block->collector->store->frozen)
        return;
    uint64_t due = emi_add_sat(total, emi_max(more, 1));
    emi_poke(emi_second_word(emi_common(cell)), due);
    block->has_common = true;
}

void emi_profile_arm(em_profile *profile, uint64_t more_entries, uint64_t more_backedges)
{
    if (profile->type == EM_PROFILE_VALUE)
        return;
    EMI_LOCKED(&profile->collector->store->lock);
    size_t count = emi_profile_cell_count(profile);
    emi_totals totals;
    emi_totals_begin(&totals, profile, EMI_READ_RECENT);
    set_due_locked(emi_profile_cell(profile, 0), emi_totals_at(&totals, 0), more_entries);
    for (size_t i = 1 + emi_profile_site_count(profile); i < count; i++)
        set_due_locked(emi_profile_cell(profile, i), emi_totals_at(&totals, i), more_backedges);
    set_alarm_locked(&profile->alarm, EMI_ARMED);
    recheck_counters_locked(profile, 0, count);
}

void emi_profile_disarm(em_profile *profile)
{
    EMI_LOCKED(&profile->collector->store->lock);
    set_alarm_locked(&profile->alarm, EMI_SILENT);
    emi_profile_watch_locked(profile);
}

bool emi_profile_due(const em_profile *profile, uint64_t *entries, uint64_t *backedges)
{
    *entries = *backedges = 0;
    if (profile->collector->trigger == EM_TRIGGER_NONE || profile->alarm != EMI_ARMED)
        return false;
    *entries = emi_cell_due(emi_profile_cell(profile, 0), EMI_ROLE_ENTRY);
    *backedges = profile->collector->thresholds[EMI_ROLE_BACKEDGE];
    size_t first = 1 + emi_profile_site_count(profile);
    for (size_t i = first; i < emi_profile_cell_count(profile); i++)
        *backedges = emi_max(i == first ? 0 : *backedges,
                             emi_cell_due(emi_profile_cell(profile, i), EMI_ROLE_BACKEDGE));
    return true;
}

/* The index of the site's cell, or 0 if the key is not a site's. */
static size_t site_cell_index(const em_profile *profile, uint32_t key)
{
    size_t rank = emi_profile_rank(profile, key);
    size_t index = rank < emi_profile_key_count(profile) ? emi_profile_key_cell(profile, rank) : 0;
    return index <= emi_profile_site_count(profile) ? index : 0;
}

bool emi_profile_can_cross(const em_profile *profile, uint32_t key)
{
    return profile->collector->trigger != EM_TRIGGER_NONE &&
           (key == EM_SITE_NONE || site_cell_index(profile, key));
}

void emi_site_arm(em_profile *profile, uint32_t key, uint64_t more)
{
    size_t index = site_cell_index(profile, key);
    if (!index)
        return;
    EMI_LOCKED(&profile->collector->store->lock);
    emi_cell *cell = emi_profile_cell(profile, index);
    set_due_locked(cell, emi_cell_total(cell, EMI_READ_RECENT), more);
    set_alarm_locked(&profile->layout->sites[index - 1].alarm, EMI_ARMED);
    recheck_counters_locked(profile, index, index + 1);
}

void emi_profile_wake(em_profile *profile, bool whole)
{
    if (whole && profile->alarm == EMI_SILENT)
        emi_profile_arm(profile, 1, 1);
    for (size_t i = 0; i < emi_profile_site_count(profile); i++) {
        const emi_loop_site *site = &profile->layout->sites[i];
        if (site->alarm == EMI_SILENT && !site->code)
            emi_site_arm(profile, site->key, 1);
    }
}

void emi_site_publish(em_profile *profile, uint32_t key, void *code)
{
    size_t index = site_cell_index(profile, key);
    if (!index)
        return;
    EMI_LOCKED(&profile->collector->store->lock);
    if (profile->alarm != EMI_RETIRED)
        profile->layout->sites[index - 1].code = code;
    recheck_counters_locked(profile, index, index + 1);
}

void emi_profile_retire_locked(em_profile *profile)
{
    profile->alarm = EMI_RETIRED;
    for (size_t i = 0; i < emi_profile_site_count(profile); i++) {
        profile->layout->sites[i].alarm = EMI_RETIRED;
        profile->layout->sites[i].code = NULL;
    }
    emi_profile_watch_locked(profile);
}

void emi_counters_reset_locked(em_profile *profile)
{
    emi_totals_reset_locked(profile);
    size_t count = emi_profile_cell_count(profile);
    for (size_t i = 0; i < count; i++) {
        emi_cell *cell = emi_profile_cell(profile, i);
        if (emi_block_of(cell)->has_common)
            emi_clear(emi_second_word(emi_common(cell)));
        set_alarm_locked(view_by_index(profile, i).alarm, EMI_ARMED);
    }
    recheck_counters_locked(profile, 0, count);
}
