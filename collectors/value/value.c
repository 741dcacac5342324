/* Adds events to a site, and moves its values for a garbage collector. */
#include "collectors/value/site.h"

#include "base/arith.h"
#include "collectors/snapshot.h"

static void restart_countdown(em_value_site *in_lane, uint32_t pace, uint64_t skipped,
                              uint64_t carried)
{
    __atomic_store_n(&in_lane->interval, pace << EMI_PACE_SHIFT | (uint32_t)(skipped + carried),
                     __ATOMIC_RELAXED);
    __atomic_store_n(&in_lane->countdown, (int32_t)skipped, __ATOMIC_RELAXED);
}

/* Gives a site its table; returns the state unchanged if it cannot. */
static uint64_t widen_site(emi_store *store, const emi_cell *common, uint64_t state)
{
    emi_value_table *table = emi_table_take(&store->tables);
    if (!table)
        return state;
    emi_poke(&table->recorded, state >> EMI_SITE_COUNT_SHIFT);
    if (!(state & EMI_SITE_VALUE_DIED))
        emi_table_add(table, emi_peek(emi_second_word(common)), state >> EMI_SITE_COUNT_SHIFT);
    return (uintptr_t)table | EMI_SITE_HAS_TABLE;
}

static uint64_t mean_interval(uint64_t recorded)
{
    return emi_min(recorded / EMI_EVENTS_PER_INTERVAL, EMI_LONGEST_MEAN_INTERVAL);
}

/* One sample may weigh about two of the longest intervals that can be drawn. */
static bool is_backlog(uint64_t weight, uint64_t recorded)
{
    return __builtin_expect(weight > 1, 0) &&
           (recorded < EMI_EXACT_EVENTS || weight > 4 * mean_interval(recorded) + 2);
}

/* Takes the site's lock, and carries out a reset that had to wait for it. */
static inline bool try_open_site(const emi_store *store, emi_cell *cell, uint64_t *state)
{
    if (__builtin_expect(atomic_load_explicit(&store->frozen, memory_order_relaxed), 0) ||
        !emi_site_try_lock(store, emi_common(cell), state))
        return false;
    if (emi_site_note(cell) & EMI_NOTE_RESET)
        *state = emi_site_empty(cell, *state);
    return true;
}

static uint64_t site_recorded(uint64_t state)
{
    const emi_value_table *table = emi_site_table(state);
    return table ? emi_peek(&table->recorded) : state >> EMI_SITE_COUNT_SHIFT;
}

static void add_to(emi_cell *word, uint64_t more)
{
    emi_poke(word, emi_peek(word) + more);
}

/* Needs the site's lock. Adds events of `value`, and others of which nothing is known. False if
 * that needs a table, and there is no memory. */
static inline bool add_events(emi_store *store, emi_cell *common, uint64_t *state, uint64_t value,
                              uint64_t count, uint64_t unsampled)
{
    if (!(*state & EMI_SITE_HAS_TABLE)) {
        if (*state == 0)
            emi_poke(emi_second_word(common), value);
        if (emi_peek(emi_second_word(common)) == value && !(*state & EMI_SITE_VALUE_DIED) &&
            !unsampled) {
            *state += count << EMI_SITE_COUNT_SHIFT;
            return true;
        }
        *state = widen_site(store, common, *state);
    }
    emi_value_table *table = emi_site_table(*state);
    if (!table)
        return false;
    emi_table_add(table, value, count);
    add_to(&table->recorded, count);
    if (unsampled)
        add_to(&table->unsampled, unsampled);
    return true;
}

/* Returns the sum of the site's weights, or 0 if it could not take this one. */
static uint64_t record_sample(emi_store *store, emi_cell *cell, uint64_t value, uint64_t weight)
{
    emi_cell *common = emi_common(cell);
    uint64_t state, count = weight;
    if (!try_open_site(store, cell, &state))
        return 0;
    if (is_backlog(weight, site_recorded(state)) &&
        (weight > EMI_SMALL_BACKLOG || state & (EMI_SITE_HAS_TABLE | EMI_SITE_VALUE_DIED) ||
         (state && emi_peek(emi_second_word(common)) != value)))
        count = emi_max(mean_interval(site_recorded(state)), 1);
    bool added = add_events(store, common, &state, value, count, weight - count);
    uint64_t recorded = added ? site_recorded(state) : 0;
    emi_site_unlock(common, state);
    return recorded;
}

static void note_backlog(emi_cell *cell, uint64_t events)
{
    emi_block_of(cell)->has_notes = true;
    *emi_second_word(cell) += events << EMI_NOTE_BACKLOG_SHIFT;
}

/* Backs off, so that a site that stays busy, frozen or short of memory costs little. For millions
 * of events, this writes only the word that the probe has just written. */
static void defer_sample(emi_cell *cell, em_value_site *mine, uint32_t pace, uint64_t weight)
{
    uint64_t skipped = emi_min(weight / 4, EMI_LONGEST_MEAN_INTERVAL);
    bool fits = skipped + weight < EMI_MOST_PENDING;
    restart_countdown(mine, pace, skipped, fits ? weight : 0);
    if (!fits)
        note_backlog(cell, weight);
}

/* The longest mean interval of a lane, which doubles in 16 steps. A lane takes one step with each
 * sample, so a thread that is new to a busy site leaves only about 3% of its events unsampled. */
static uint64_t pace_interval(uint32_t pace)
{
    return (uint64_t)(16 + pace % 16) << pace / 16 >> 4;
}

/* Has the lane skip a random number of events, since a fixed one would fall into step with a loop.
 */
static void draw_interval(const emi_cell *cell, em_value_site *mine, uint32_t pace,
                          uint64_t recorded)
{
    uint64_t mean = emi_min(mean_interval(recorded), pace_interval(pace));
    uint64_t seed = recorded * EMI_BLOCK_CELLS + emi_cell_position(cell);
    restart_countdown(mine, pace + (mean < mean_interval(recorded)),
                      emi_random_below(&seed, 2 * mean + 1), 0);
}

__attribute__((noinline)) static void take_sample(emi_store *store, emi_cell *cell,
                                                  em_value_site *mine, uint64_t value)
{
    uint32_t pace = __atomic_load_n(&mine->interval, __ATOMIC_RELAXED) >> EMI_PACE_SHIFT;
    uint64_t weight = emi_max(emi_site_pending(mine), 1);
    uint64_t recorded = record_sample(store, cell, value, weight);
    if (!recorded)
        defer_sample(cell, mine, pace, weight);
    else if (recorded < EMI_EXACT_EVENTS)
        restart_countdown(mine, 0, 0, 0);
    else
        draw_interval(cell, mine, pace ? pace : 1, recorded);
}

/* ---- Streaks ---- */

static void set_streak(em_value_site *mine, uint64_t events)
{
    __atomic_store_n(&mine->countdown, -(int32_t)events, __ATOMIC_RELAXED);
}

/* Counts events that a streak cannot hold, and the common words cannot take now. */
static void carry_beside_streak(emi_cell *cell, em_value_site *mine, uint64_t events)
{
    uint32_t carried = __atomic_load_n(&mine->interval, __ATOMIC_RELAXED) & EMI_MOST_PENDING;
    bool fits = carried + events < EMI_MOST_PENDING;
    __atomic_store_n(&mine->interval,
                     (uint32_t)EMI_PACE_STREAK << EMI_PACE_SHIFT |
                         (fits ? carried + (uint32_t)events : 0),
                     __ATOMIC_RELAXED);
    if (!fits)
        note_backlog(cell, carried + events);
}

/* Needs the site's lock. Empties the streak into the common words, if there is memory. */
static bool hand_in_streak(emi_store *store, emi_cell *cell, em_value_site *mine, uint64_t *state)
{
    uint64_t events = emi_site_streak(mine), value = emi_peek(emi_second_word((emi_cell *)mine));
    if (events && !add_events(store, emi_common(cell), state, value, events, 0))
        return false;
    set_streak(mine, 0);
    return true;
}

/* Needs the site's lock. The lane is to hold whichever value is the more frequent. */
static bool add_other_value(emi_store *store, emi_cell *cell, em_value_site *mine, uint64_t *state,
                            uint64_t value)
{
    emi_cell *common = emi_common(cell), *held = emi_second_word((emi_cell *)mine);
    uint64_t streak = emi_site_streak(mine), others = site_recorded(*state);
    bool one_value = !(*state & (EMI_SITE_HAS_TABLE | EMI_SITE_VALUE_DIED));
    if (one_value && others > streak && others < EMI_STREAK_EVENTS - 1 &&
        emi_peek(emi_second_word(common)) == value) {
        emi_poke(emi_second_word(common), emi_peek(held));
        *state = streak << EMI_SITE_COUNT_SHIFT;
        set_streak(mine, others + 1);
    } else if (!one_value && streak < 2 && hand_in_streak(store, cell, mine, state)) {
        set_streak(mine, 1);
    } else {
        return add_events(store, common, state, value, 1, 0);
    }
    emi_poke(held, value);
    return true;
}

/* The event has another value than the streak's, or the streak is due to be handed in. */
__attribute__((noinline)) static void review_streak(emi_store *store, emi_cell *cell,
                                                    em_value_site *mine, uint64_t value)
{
    bool other = value != emi_peek(emi_second_word((emi_cell *)mine));
    uint64_t state, streak = emi_sub_sat(emi_site_streak(mine), other);
    if (streak >= EMI_MOST_PENDING) { /* the site has been out of reach for so long */
        carry_beside_streak(cell, mine, streak / 2);
        streak -= streak / 2;
    }
    set_streak(mine, streak);
    if (!try_open_site(store, cell, &state)) {
        carry_beside_streak(cell, mine, other);
        return;
    }
    if (other && !add_other_value(store, cell, mine, &state, value))
        carry_beside_streak(cell, mine, 1);
    bool mature = site_recorded(state) + emi_site_streak(mine) >= EMI_EXACT_EVENTS;
    if ((mature || !other) && hand_in_streak(store, cell, mine, &state) && mature) {
        if (emi_site_pending(mine))
            note_backlog(cell, emi_site_pending(mine));
        draw_interval(cell, mine, 1, site_recorded(state));
    }
    emi_site_unlock(emi_common(cell), state);
}

__attribute__((noinline)) static void trip_slowly(emi_cell *cell, em_lane lane, uint64_t value)
{
    const emi_cell_block *block = emi_block_of(cell);
    emi_store *store = block->collector->store;
    em_value_site *mine = EM_AT(em_value_site, cell, lane);
    uint32_t interval = __atomic_load_n(&mine->interval, __ATOMIC_RELAXED);
    emi_chunk_mark(block->chunk, (size_t)lane / EMI_LANE_STRIDE);
    if (interval >> EMI_PACE_SHIFT == EMI_PACE_STREAK) {
        review_streak(store, cell, mine, value);
    } else if (!interval && emi_lane_is_private(lane) &&
               __atomic_load_n(&mine->countdown, __ATOMIC_RELAXED) == -1 &&
               !atomic_load_explicit(&store->frozen, memory_order_relaxed)) {
        emi_poke(emi_second_word((emi_cell *)mine), value);
        /* Pairs with the load in emi_site_streak(). */
        __atomic_store_n(&mine->interval, (uint32_t)EMI_PACE_STREAK << EMI_PACE_SHIFT,
                         __ATOMIC_RELEASE);
    } else {
        take_sample(store, cell, mine, value);
    }
}

/* In a streak, three loads and no store. */
__attribute__((aligned(64))) void em_value_trip(em_value_site *site, em_lane lane, uint64_t value)
{
    const em_value_site *mine = EM_AT(em_value_site, site, lane);
    if (__builtin_expect(
            __atomic_load_n(&mine->interval, __ATOMIC_RELAXED) >> EMI_PACE_SHIFT !=
                    EMI_PACE_STREAK ||
                emi_peek(emi_second_word((const emi_cell *)mine)) != value ||
                __atomic_load_n(&mine->countdown, __ATOMIC_RELAXED) % EMI_STREAK_EVENTS == 0,
            0))
        trip_slowly((emi_cell *)site, lane, value);
}

typedef struct value_visit {
    bool (*visit)(void *host, em_value_kind kind, uint64_t *value);
    void *host;
} value_visit;

/* Writes only if the value has moved, so that a collection dirties no page needlessly. */
static bool visit_value_word(const value_visit *visit, em_value_kind kind, emi_cell *word)
{
    uint64_t before = emi_peek(word), after = before;
    bool alive = visit->visit(visit->host, kind, &after);
    if (alive && after != before)
        emi_poke(word, after);
    return alive;
}

/* The events of a dead value become part of the site's total, with no row. */
static void bury_streak(emi_store *store, emi_cell *cell, em_value_site *in_lane)
{
    emi_cell *common = emi_common(cell);
    uint64_t state = emi_site_unlocked(*common), events = emi_site_streak(in_lane);
    set_streak(in_lane, 0);
    if (state && !(state & (EMI_SITE_HAS_TABLE | EMI_SITE_VALUE_DIED)))
        state = widen_site(store, common, state);
    if (emi_site_table(state))
        add_to(&emi_site_table(state)->recorded, events);
    else if (!state || state & EMI_SITE_VALUE_DIED)
        state = (state + (events << EMI_SITE_COUNT_SHIFT)) | EMI_SITE_VALUE_DIED;
    else
        carry_beside_streak(cell, in_lane, events);
    emi_poke(common, state);
}

static void visit_streaks(const value_visit *visit, const em_profile *profile, size_t rank)
{
    emi_cell *cell = emi_profile_cell(profile, rank);
    emi_lane_set lanes;
    emi_chunk_marked(emi_block_of(cell)->chunk, &lanes);
    EMI_EACH_LANE (lane, &lanes) {
        emi_cell *mine = emi_in_lane(cell, lane);
        if (emi_site_streak((em_value_site *)mine) &&
            !visit_value_word(visit, emi_profile_kind(profile, rank), emi_second_word(mine)))
            bury_streak(profile->collector->store, cell, (em_value_site *)mine);
    }
}

/* Takes no site's lock: the host has stopped the threads that run probes. */
static void visit_profile_values(em_profile *profile, void *visit)
{
    for (size_t i = 0; i < emi_profile_key_count(profile); i++) {
        em_value_kind kind = emi_profile_kind(profile, i);
        emi_cell *common = emi_common(emi_profile_cell(profile, i));
        uint64_t state = kind == EM_VALUE_INTEGER ? 0 : emi_site_unlocked(*common);
        emi_value_table *table = emi_site_table(state);
        for (size_t row = 0; table && row < EM_MAX_VALUES; row++)
            if (emi_peek(&table->counts[row]) > emi_peek(&table->errors[row]) &&
                !visit_value_word(visit, kind, &table->values[row]))
                emi_table_vacate(table, row);
        if (!table && state >> EMI_SITE_COUNT_SHIFT && !(state & EMI_SITE_VALUE_DIED) &&
            !visit_value_word(visit, kind, emi_second_word(common)))
            *common |= EMI_SITE_VALUE_DIED;
        if (kind != EM_VALUE_INTEGER)
            visit_streaks(visit, profile, i);
    }
}

static void visit_snapshot_values(em_snapshot *snapshot, const value_visit *visit)
{
    for (size_t i = 0; i < snapshot->sizes.value_sites; i++) {
        em_value_counts *site = &snapshot->value_sites[i];
        if (site->kind == EM_VALUE_INTEGER)
            continue;
        em_value_count *top = (em_value_count *)site->top;
        size_t kept = 0;
        for (size_t row = 0; row < site->count; row++) {
            if (visit->visit(visit->host, site->kind, &top[row].value))
                top[kept++] = top[row];
            else
                site->unknown = emi_add_sat(site->unknown, top[row].count);
        }
        site->count = kept;
    }
}

void emi_store_visit_values(emi_store *store,
                            bool (*visit)(void *host, em_value_kind kind, uint64_t *value),
                            void *host)
{
    value_visit context = {visit, host};
    EMI_LOCKED(&store->lock);
    for (em_collector *collector = store->collectors; collector; collector = collector->next) {
        emi_cell_block *block = collector->type == EM_PROFILE_VALUE ? collector->heap.newest : NULL;
        for (; block; block = block->older)
            emi_block_each_locked(block, visit_profile_values, &context);
    }
    for (em_snapshot *snapshot = store->snapshots; snapshot; snapshot = snapshot->next)
        visit_snapshot_values(snapshot, &context);
}
