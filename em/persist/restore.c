#include "em/persist/restore.h"

#include "em/control.h"
#include "em/core/guard.h"
#include "em/core/state.h"

enum {
    /* A merged profile's method is worth compiling early if it was hot in one of this many runs. */
    RESTORE_RUNS_PER_HOT_RUN = 4,

    /* After from this many to twice as many runs with no sign of a call, a method is compiled at
     * its first call instead of ahead of it. Code without probes gives no sign, so methods that are
     * in use pass that way too, and the spread keeps them from doing so in the same run. */
    RESTORE_IDLE_RUNS = 4,

    /* After this many runs in which no guard of a method failed, its guards are tried again. */
    RESTORE_GUARD_RUNS = 32
};

typedef struct restore_ages {
    uint64_t idle_runs, guard_runs;
} restore_ages;

static em_rows restore_rows(const emi_method_record *record, const char *section)
{
    em_rows rows;
    emi_sections_find(emi_method_record_sections(record), section, &rows);
    return rows;
}

static restore_ages restore_ages_of(const emi_method_record *record)
{
    em_rows ages = restore_rows(record, EM_SECTION_AGES);
    return em_rows_next(&ages) ? (restore_ages){ages.row[0].number, ages.row[1].number}
                               : (restore_ages){0};
}

static bool restore_is_usual(const emi_method_record *record, uint64_t hot_runs)
{
    return emi_mul_sat(hot_runs, RESTORE_RUNS_PER_HOT_RUN) >= record->runs;
}

static bool restore_was_hot(const emi_method_record *record)
{
    return record->warm_tier && restore_is_usual(record, record->hot_runs);
}

static bool restore_is_idle(const emi_method_record *record)
{
    unsigned spread = emi_hash_bytes(record->key.name, strlen(record->key.name));
    return restore_ages_of(record).idle_runs >= RESTORE_IDLE_RUNS + spread % RESTORE_IDLE_RUNS;
}

/* Whether the method was counted by the host's own ticks, which need no profile. */
static bool restore_was_ticked(const emi_method_record *record)
{
    emi_span parts = record->parts;
    return !record->part_count || strcmp(emi_part_next(&parts).collector, EMI_TICKS_PART) == 0;
}

/* Has the method, or its loop site, compiled as soon as it runs. Compiling a loop any earlier would
 * ask a JIT for an entry from code that may not exist yet. */
static void restore_heat_locked(emi_method *method, em_profile *profile, uint32_t site)
{
    if (profile && !emi_profile_can_cross(profile, site))
        return;
    emi_gauge *gauge = emi_tiering_locked(method) ? emi_gauge_locked(method, profile, site) : NULL;
    if (gauge && !emi_best_version(method->tiering, site)) {
        gauge->was_hot = true;
        emi_gauge_arm_locked(method, gauge, 0);
    }
}

/* `profile` is NULL for ticks. */
static void restore_counter(emi_method *method, em_profile *profile,
                            const emi_method_record *record)
{
    em_rows loops = restore_rows(record, EM_SECTION_LOOPS);
    bool on_first_call = restore_was_hot(record) && restore_is_idle(record);
    if (!on_first_call && loops.at == loops.end)
        return;
    EMI_LOCKED(&emi_manager_of(method)->lock);
    if (on_first_call && !method->unloaded)
        restore_heat_locked(method, profile, EM_SITE_NONE);
    while (!method->unloaded && em_rows_next(&loops))
        if (loops.row[0].number < EM_SITE_NONE && restore_is_usual(record, loops.row[2].number))
            restore_heat_locked(method, profile, (uint32_t)loops.row[0].number);
}

static void restore_guards(emi_method *method, const emi_method_record *record)
{
    em_rows guards = restore_rows(record, EM_SECTION_TRAPS);
    if (guards.at == guards.end || restore_ages_of(record).guard_runs >= RESTORE_GUARD_RUNS)
        return;
    EMI_LOCKED(&emi_manager_of(method)->lock);
    while (em_rows_next(&guards) && !method->unloaded && emi_tiering_locked(method))
        if (guards.row[0].number < EM_SITE_NONE)
            emi_guard_restore_locked(method, (uint32_t)guards.row[0].number,
                                     (uint32_t)emi_min(guards.row[1].number, UINT16_MAX));
}

void emi_restore_method(em_method *method, const emi_method_record *record)
{
    restore_guards(emi_method_of(method), record);
    if (restore_was_ticked(record))
        restore_counter(emi_method_of(method), NULL, record);
    if (restore_was_hot(record) && !restore_is_idle(record))
        emi_method_request_warm(method, record->warm_tier, record->hot_at_ns);
}

void emi_restore_profile(em_profile *profile, const emi_method_record *record)
{
    restore_counter(emi_method_of(emi_profile_method(profile)), profile, record);
}

void emi_gather_ages(const emi_method_record *record, const emi_outcome *outcome,
                     emi_sections *sections)
{
    restore_ages before = restore_ages_of(record), now = {0};
    em_rows guards = restore_rows(record, EM_SECTION_TRAPS);
    if (record->warm_tier && !outcome->ran)
        now.idle_runs = emi_add_sat(before.idle_runs, 1);
    if (guards.at != guards.end && !outcome->guard_failed)
        now.guard_runs = emi_add_sat(before.guard_runs, 1);
    if (now.idle_runs || now.guard_runs || before.idle_runs || before.guard_runs)
        EMI_SECTION_ADD(sections, EM_SECTION_AGES, {.number = now.idle_runs},
                        {.number = now.guard_runs});
}

/* The JIT whose place and name the row starts with, or NULL. */
static em_jit *restore_jit_of_locked(const em_manager *manager, const em_row_field *row)
{
    const emi_chain *all = &manager->chains->all;
    em_jit *jit = row[0].number < all->count ? all->jits[row[0].number] : NULL;
    return jit && strcmp(jit->name, row[1].text) == 0 ? jit : NULL;
}

void emi_restore_costs(em_manager *manager, const em_saved *saved)
{
    em_rows rows;
    EMI_LOCKED(&manager->lock);
    for (em_saved_rows(saved, EM_SAVED_WHOLE, EM_SECTION_COSTS, &rows); em_rows_next(&rows);) {
        const em_row_field *row = rows.row;
        em_jit *jit = restore_jit_of_locked(manager, row);
        if (jit && row[2].number + row[8].number > 0)
            jit->loaded = (emi_fit){.compiles = (double)row[2].number,
                                    .x = (double)row[3].number / EM_FIXED_POINT,
                                    .y = (double)row[4].number / EM_FIXED_POINT,
                                    .xx = (double)row[5].number / EM_FIXED_POINT,
                                    .xy = (double)row[6].number / EM_FIXED_POINT,
                                    .before_ns = (double)row[7].number,
                                    .after_ns = (double)row[8].number};
    }
    for (em_saved_rows(saved, EM_SAVED_WHOLE, EM_SECTION_PACE, &rows); em_rows_next(&rows);) {
        em_jit *jit = restore_jit_of_locked(manager, rows.row);
        if (jit) {
            jit->loaded.guessed_ns = (double)rows.row[2].number;
            jit->loaded.timed_ns = (double)rows.row[3].number;
        }
    }
}
