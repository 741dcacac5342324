/* A counter's ledger holds a debt, which is taken off the sum of its lanes, and the total at which
 * it is due if that is not the collector's threshold. So neither a reset nor a fold ever writes a
 * count that another thread owns.
 *
 * Why a crossing is seen in time: the slow path adds up every lane, and then lets its own lane run
 * on for only a share of the threshold, so that all the lanes together cannot add a second
 * threshold unseen. A lane that has never tripped has limit zero.
 *
 * Why it is reported once: an alarm goes from armed to silent under the store's lock.
 *
 * Why no limit outlives a change: the changer bumps the epoch and then zeroes the limits, and the
 * slow path stores its limit and then rereads the epoch, all sequentially consistent. One of the
 * two must see the other. */
#include "collectors/trigger.h"

#include "base/arith.h"
#include "base/call.h"

#include <errno.h>

typedef struct counter_view {
    em_profile *profile;
    emi_role role;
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

static uint64_t sum_private_lanes(const emi_cell *cell)
{
    uint64_t sum = 0;
    for (size_t lane = emi_lanes_used(); --lane > 0;)
        sum = emi_add_sat(sum, emi_peek(emi_in_lane(cell, lane)));
    return sum;
}

uint64_t emi_cell_total(const emi_cell *cell)
{
    uint64_t debt = emi_block_of(cell)->has_ledger ? emi_peek(emi_ledger(cell)) : 0;
    return emi_add_sat(emi_peek(cell), emi_sub_sat(sum_private_lanes(cell), debt));
}

uint64_t em_counter_total(const em_counter *counter)
{
    EMI_CALL;
    if (!counter)
        return 0;
    emi_store *store = emi_block_of((const emi_cell *)counter)->collector->store;
    emi_mutex_lock(&store->lock);
    uint64_t total = emi_cell_total((const emi_cell *)counter);
    emi_mutex_unlock(&store->lock);
    return total;
}

/* Writes off what the private lanes hold, and returns how much of it was new. */
static uint64_t write_off_lanes_locked(emi_cell *cell)
{
    emi_block *block = emi_block_of(cell);
    uint64_t sum = sum_private_lanes(cell);
    uint64_t fresh = emi_sub_sat(sum, block->has_ledger ? emi_peek(emi_ledger(cell)) : 0);
    if (fresh) {
        block->has_ledger = true;
        emi_poke(emi_ledger(cell), sum);
    }
    return fresh;
}

void emi_cell_fold(emi_cell *cell)
{
    EMI_CALL;
    emi_store *store = emi_block_of(cell)->collector->store;
    emi_mutex_lock(&store->lock);
    uint64_t fresh = write_off_lanes_locked(cell), shared = emi_peek(cell);
    while (fresh && !atomic_compare_exchange_weak(cell, &shared, emi_add_sat(shared, fresh))) {
    }
    emi_mutex_unlock(&store->lock);
}

static uint64_t due_total(const emi_cell *cell, emi_role role)
{
    const emi_block *block = emi_block_of(cell);
    uint64_t own = block->has_ledger ? emi_peek(emi_second_word(emi_ledger(cell))) : 0;
    return own ? own : block->collector->thresholds[role];
}

uint64_t emi_cell_lacking(const emi_cell *cell, emi_role role)
{
    return emi_sub_sat(due_total(cell, role), emi_cell_total(cell));
}

void emi_profile_counts_locked(const em_profile *profile, uint64_t *entries, uint64_t *backedges)
{
    *entries = *backedges = 0;
    if (profile->type == EM_PROFILE_VALUE)
        return;
    *entries = emi_cell_total(emi_profile_cell(profile, 0));
    for (size_t i = emi_profile_cell_count(profile); --i > 0;) {
        uint64_t total = emi_cell_total(emi_profile_cell(profile, i));
        *backedges = profile->type == EM_PROFILE_EDGE ? emi_max(*backedges, total)
                                                      : emi_add_sat(*backedges, total);
    }
}

void emi_profile_counts(const em_profile *profile, uint64_t *entries, uint64_t *backedges)
{
    emi_mutex_lock(&profile->collector->store->lock);
    emi_profile_counts_locked(profile, entries, backedges);
    emi_mutex_unlock(&profile->collector->store->lock);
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

/* Makes probes and the scan notice a change to the cells from `first` up to `end`. While the store
 * is frozen that waits for the thaw, which rechecks everything. */
static void recheck_counters_locked(em_profile *profile, size_t first, size_t end)
{
    if (profile->collector->store->frozen)
        return;
    profile->collector->epoch++;
    for (size_t i = first; i < end; i++) {
        for (size_t lane = emi_lanes_used(); lane-- > 0;)
            emi_clear(emi_second_word(emi_in_lane(emi_profile_cell(profile, i), lane)));
        if (is_scanned_now(profile->collector))
            watch_counter_locked(profile, i);
    }
}

static void recheck_profile_locked(em_profile *profile, void *unused)
{
    (void)unused;
    recheck_counters_locked(profile, 0, emi_profile_cell_count(profile));
}

void emi_collector_recheck_locked(em_collector *collector)
{
    if (collector->type != EM_PROFILE_VALUE)
        emi_collector_each_locked(collector, recheck_profile_locked, NULL);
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
    if (*view.alarm != EMI_ARMED || emi_cell_lacking(cell, view.role) > 0)
        return false;
    *view.alarm = EMI_SILENT;
    emi_profile_watch_locked(view.profile);
    *crossing = (emi_crossing){
        .profile = view.profile,
        .method = view.profile->method,
        .collector = collector,
        .trigger = collector->trigger,
        .at_site = view.site != NULL,
        .site_key = view.site ? view.site->key : 0,
        .site_count = view.site ? emi_cell_total(cell) : 0,
    };
    emi_profile_counts_locked(view.profile, &crossing->entries, &crossing->backedges);
    return true;
}

bool emi_cell_fire(const emi_cell *cell)
{
    EMI_CALL;
    em_collector *collector = emi_block_of(cell)->collector;
    int saved_errno = errno;
    emi_crossing crossing;
    emi_mutex_lock(&collector->store->lock);
    bool crossed = claim_crossing_locked(cell, &crossing);
    emi_mutex_unlock(&collector->store->lock);
    if (crossed)
        collector->hot(collector->context, &crossing);
    errno = saved_errno;
    return crossed;
}

void emi_profile_fire(const em_profile *profile)
{
    size_t count = emi_profile_cell_count(profile), sites = emi_profile_site_count(profile);
    for (size_t i = 0; i < count && profile->alarm == EMI_ARMED; i += i ? 1 : 1 + sites) {
        const emi_cell *cell = emi_profile_cell(profile, i);
        if (!emi_cell_lacking(cell, i ? EMI_ROLE_BACKEDGE : EMI_ROLE_ENTRY) && emi_cell_fire(cell))
            return;
    }
}

/* How far one lane may count before it looks again; 0 if the counter is due. */
static uint64_t lane_allowance(const emi_cell *cell, counter_view view)
{
    const em_collector *collector = view.profile->collector;
    if (!emi_collector_is_probed(collector) || *view.alarm != EMI_ARMED)
        return UINT64_MAX;
    uint64_t due = due_total(cell, view.role), left = emi_cell_lacking(cell, view.role);
    uint64_t span = emi_max(left, emi_min(due, collector->thresholds[view.role]));
    return emi_min(left, emi_max(1, span / (EM_LANE_COUNT + 1)));
}

static void *site_code(counter_view view)
{
    return view.role == EMI_ROLE_SITE ? view.site->code : NULL;
}

void *em_counter_trip(em_counter *counter, em_lane lane)
{
    emi_cell *cell = (emi_cell *)counter, *mine = (emi_cell *)((char *)counter + lane);
    counter_view view = view_by_address(cell);
    em_collector *collector = view.profile->collector;
    uint64_t epoch = collector->epoch;
    void *code = site_code(view);
    if (code || collector->store->frozen)
        return code;
    uint64_t allowance = lane_allowance(cell, view);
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

static void set_due_locked(emi_cell *cell, uint64_t more)
{
    emi_block *block = emi_block_of(cell);
    if (block->collector->store->frozen)
        return;
    uint64_t due = emi_add_sat(emi_cell_total(cell), emi_max(more, 1));
    emi_poke(emi_second_word(emi_ledger(cell)), due);
    block->has_ledger = true;
}

void emi_profile_arm(em_profile *profile, uint64_t more_entries, uint64_t more_backedges)
{
    if (profile->type == EM_PROFILE_VALUE)
        return;
    emi_mutex_lock(&profile->collector->store->lock);
    size_t count = emi_profile_cell_count(profile);
    set_due_locked(emi_profile_cell(profile, 0), more_entries);
    for (size_t i = 1 + emi_profile_site_count(profile); i < count; i++)
        set_due_locked(emi_profile_cell(profile, i), more_backedges);
    set_alarm_locked(&profile->alarm, EMI_ARMED);
    recheck_counters_locked(profile, 0, count);
    emi_mutex_unlock(&profile->collector->store->lock);
}

void emi_profile_disarm(em_profile *profile)
{
    emi_mutex_lock(&profile->collector->store->lock);
    set_alarm_locked(&profile->alarm, EMI_SILENT);
    emi_profile_watch_locked(profile);
    emi_mutex_unlock(&profile->collector->store->lock);
}

bool emi_profile_due(const em_profile *profile, uint64_t *entries, uint64_t *backedges)
{
    *entries = *backedges = 0;
    if (profile->collector->trigger == EM_TRIGGER_NONE || profile->alarm != EMI_ARMED)
        return false;
    *entries = due_total(emi_profile_cell(profile, 0), EMI_ROLE_ENTRY);
    *backedges = profile->collector->thresholds[EMI_ROLE_BACKEDGE];
    size_t first = 1 + emi_profile_site_count(profile);
    for (size_t i = first; i < emi_profile_cell_count(profile); i++)
        *backedges = emi_max(i == first ? 0 : *backedges,
                             due_total(emi_profile_cell(profile, i), EMI_ROLE_BACKEDGE));
    return true;
}

/* The index of the site's cell, or 0 if the key is not a site's. */
static size_t site_cell_index(const em_profile *profile, uint32_t key)
{
    size_t rank = emi_profile_rank(profile, key);
    size_t index = rank < emi_profile_key_count(profile) ? emi_profile_key_cell(profile, rank) : 0;
    return index <= emi_profile_site_count(profile) ? index : 0;
}

void emi_site_arm(em_profile *profile, uint32_t key, uint64_t more)
{
    size_t index = site_cell_index(profile, key);
    if (!index)
        return;
    emi_mutex_lock(&profile->collector->store->lock);
    set_due_locked(emi_profile_cell(profile, index), more);
    set_alarm_locked(&profile->layout->sites[index - 1].alarm, EMI_ARMED);
    recheck_counters_locked(profile, index, index + 1);
    emi_mutex_unlock(&profile->collector->store->lock);
}

void emi_site_publish(em_profile *profile, uint32_t key, void *code)
{
    size_t index = site_cell_index(profile, key);
    if (!index)
        return;
    emi_mutex_lock(&profile->collector->store->lock);
    if (profile->alarm != EMI_RETIRED)
        profile->layout->sites[index - 1].code = code;
    recheck_counters_locked(profile, index, index + 1);
    emi_mutex_unlock(&profile->collector->store->lock);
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
    size_t count = emi_profile_cell_count(profile);
    for (size_t i = 0; i < count; i++) {
        emi_cell *cell = emi_profile_cell(profile, i);
        write_off_lanes_locked(cell);
        emi_clear(cell);
        if (emi_block_of(cell)->has_ledger)
            emi_clear(emi_second_word(emi_ledger(cell)));
        set_alarm_locked(view_by_index(profile, i).alarm, EMI_ARMED);
    }
    recheck_counters_locked(profile, 0, count);
}
