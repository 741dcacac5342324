#include "em/persist/policy.h"

#include "base/cpus.h"
#include "em/core/estimate.h"
#include "em/core/record.h"
#include "em/core/threads.h"

#include <inttypes.h>
#include <math.h>

static em_row_field policy_whole(double number)
{
    return (em_row_field){.number = (uint64_t)fmin(number, 0x1p63)};
}

static em_row_field policy_fixed(double number)
{
    return policy_whole(round(number * EM_FIXED_POINT));
}

void emi_recording_finish(em_manager *manager)
{
    emi_lock(manager);
    emi_record_sweep_locked(manager, true);
    emi_mutex_unlock(&manager->lock);
}

void emi_gather_activity_locked(emi_method *method, emi_sections *sections)
{
    em_manager *manager = emi_manager_of(method);
    const emi_chain *chain = emi_chain_locked(method);
    if (method->unloaded && emi_setting_locked(manager, EMI_SET_RECORD) != 0)
        emi_record_note_locked(method, emi_manager_age_ns(manager));
    for (size_t i = 0; i < method->tiering->activity_count; i++) {
        emi_activity gain = emi_record_gain(method->tiering, i);
        double guess_ns =
            ((double)gain.calls + (double)gain.loops) *
            emi_pass_ns_locked(method, (uint32_t)emi_min(gain.tier, chain->count - 1));
        EMI_SECTION_ADD(sections, EM_SECTION_ACTIVITY, {.number = gain.at_ns},
                        {.number = gain.tier}, {.number = gain.ns}, {.number = gain.calls},
                        {.number = gain.loops}, policy_whole(guess_ns));
    }
    for (uint32_t tier = 1; method->tiering->activity_count && tier < chain->count; tier++)
        EMI_SECTION_ADD(sections, EM_SECTION_EXPECTED, {.number = tier},
                        policy_whole(emi_compile_ns_locked(chain->jits[tier], method->base.size)));
}

/* Those that the host set, and that a replay can honour. */
static void policy_describe_settings_locked(const em_manager *manager, char *text, size_t room)
{
    size_t used = 0;
    for (emi_setting_id id = EMI_SET_PATIENCE; id <= EMI_SET_TIER_MAX && used < room; id++) {
        const emi_setting_value *value = &manager->settings.values[id];
        if (value->text)
            used +=
                (size_t)snprintf(text + used, room - used, "%s=%s,", value->row->key, value->text);
    }
    const emi_collector_record *record = manager->chains->collectors;
    while (record && !record->own.entry && !record->own.backedge)
        record = record->next;
    if (record && used < room) {
        emi_thresholds own = emi_thresholds_of(record->collector);
        snprintf(text + used, room - used,
                 "threshold.entry=%" PRIu64 ",threshold.backedge=%" PRIu64 ",", own.entry,
                 own.backedge);
    }
}

static void policy_gather_recording_locked(em_manager *manager, emi_sections *sections)
{
    char settings[1024] = "";
    policy_describe_settings_locked(manager, settings, sizeof settings);
    double spare = emi_setting_locked(manager, EMI_SET_SPARE_CORES);
    if (spare < 0)
        spare = emi_is_sync_locked(manager)
                    ? 0
                    : fmin(emi_setting_locked(manager, EMI_SET_WORKERS), emi_cpu_count() - 1);
    EMI_SECTION_ADD(sections, EM_SECTION_RECORDING, {.number = 1}, {.number = manager->recorded_ns},
                    policy_whole(spare), {.text = settings});
    const emi_chain *chain = manager->chains->list[manager->chains->count > 0];
    for (uint32_t tier = 0; manager->chains->count <= 1 && tier < chain->count; tier++) {
        const em_jit_desc *jit = &chain->jits[tier]->desc;
        EMI_SECTION_ADD(sections, EM_SECTION_TIERS, {.number = !jit->compile},
                        {.number = jit->compile_ns}, policy_fixed(jit->speedup),
                        policy_fixed(emi_speedup_locked(chain, tier)));
    }
}

void emi_gather_policy_locked(em_manager *manager, emi_sections *sections)
{
    for (uint32_t i = 0; i < manager->chains->all.count; i++) {
        const em_jit *jit = manager->chains->all.jits[i];
        const emi_fit *fit = &jit->measured;
        if (fit->compiles > 0 || fit->after_ns > 0)
            EMI_SECTION_ADD(sections, EM_SECTION_COSTS, {.number = i}, {.text = jit->name},
                            policy_whole(fit->compiles), policy_fixed(fit->x), policy_fixed(fit->y),
                            policy_fixed(fit->xx), policy_fixed(fit->xy),
                            policy_whole(fit->before_ns), policy_whole(fit->after_ns));
        if (fit->timed_ns > 0)
            EMI_SECTION_ADD(sections, EM_SECTION_PACE, {.number = i}, {.text = jit->name},
                            policy_whole(fit->guessed_ns), policy_whole(fit->timed_ns));
    }
    if (emi_setting_locked(manager, EMI_SET_RECORD) != 0)
        policy_gather_recording_locked(manager, sections);
}

/* The JIT whose place and name the row starts with, or NULL. */
static em_jit *policy_jit_of_locked(const em_manager *manager, const em_row_field *row)
{
    const emi_chain *all = &manager->chains->all;
    em_jit *jit = row[0].number < all->count ? all->jits[row[0].number] : NULL;
    return jit && strcmp(jit->name, row[1].text) == 0 ? jit : NULL;
}

void emi_costs_load(em_manager *manager, const em_saved *saved)
{
    em_rows rows;
    emi_lock(manager);
    for (em_saved_rows(saved, EM_SAVED_WHOLE, EM_SECTION_COSTS, &rows); em_rows_next(&rows);) {
        const em_row_field *row = rows.row;
        em_jit *jit = policy_jit_of_locked(manager, row);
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
        em_jit *jit = policy_jit_of_locked(manager, rows.row);
        if (jit) {
            jit->loaded.guessed_ns = (double)rows.row[2].number;
            jit->loaded.timed_ns = (double)rows.row[3].number;
        }
    }
    emi_mutex_unlock(&manager->lock);
}
