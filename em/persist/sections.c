#include "em/persist/sections.h"

#include "base/cpus.h"
#include "em/core/estimate.h"
#include "em/core/inlining.h"
#include "em/core/record.h"
#include "em/core/threads.h"
#include "em/core/time.h"
#include "em/core/watch.h"

#include <inttypes.h>
#include <math.h>

static em_row_field whole_field(double number)
{
    return (em_row_field){.number = (uint64_t)fmin(number, 0x1p63)};
}

static em_row_field fixed_field(double number)
{
    return whole_field(round(number * EM_FIXED_POINT));
}

/* ---- A method's ---- */

static void gather_time_locked(const emi_tiering *tiering, emi_sections *sections)
{
    for (size_t i = 0; i < tiering->time_count; i++)
        if (tiering->times[i].ns)
            EMI_SECTION_ADD(sections, EM_SECTION_TIME, {.number = tiering->times[i].tier},
                            {.number = tiering->times[i].ns},
                            {.number = tiering->times[i].samples});
}

static void gather_guard(emi_past_guard guard, emi_sections *sections)
{
    EMI_SECTION_ADD(sections, EM_SECTION_GUARDS, {.number = guard.site}, {.number = guard.misses},
                    whole_field(guard.tries), whole_field(guard.expected_misses));
}

static void gather_guards_locked(const emi_watch *watch, emi_sections *sections)
{
    for (const emi_past_guard *past = watch->past_guards; past; past = past->next)
        gather_guard(*past, sections);
    for (const emi_watched_code *code = watch->codes; code; code = code->next)
        for (const emi_poll *probe = code->probes; probe; probe = probe->next)
            if (probe->is_guard && code->installed)
                gather_guard((emi_past_guard){NULL, probe->site, probe->total, probe->all_tries,
                                              probe->expected * probe->all_tries},
                             sections);
}

static void gather_loops_locked(const emi_method *method, emi_sections *sections)
{
    for (const emi_gauge *gauge = method->tiering->gauges; gauge; gauge = gauge->next) {
        if (gauge->site == EM_SITE_NONE || !gauge->hot_ns)
            continue;
        const emi_version *code = emi_best_version(method->tiering, gauge->site);
        EMI_SECTION_ADD(sections, EM_SECTION_LOOPS, {.number = gauge->site},
                        {.number = code ? code->tier : 0}, {.number = 1},
                        {.number = gauge->hot_ns});
    }
}

static void gather_traps_locked(const emi_tiering *tiering, emi_sections *sections)
{
    for (size_t i = 0; i < tiering->trap_count; i++)
        EMI_SECTION_ADD(sections, EM_SECTION_TRAPS, {.number = tiering->traps[i].guard},
                        {.number = tiering->traps[i].count});
}

static void gather_inliners_locked(const emi_tiering *tiering, emi_sections *sections)
{
    for (const emi_inlining *link = tiering->inliners; link; link = link->next)
        if (emi_inlining_runs_copy(link))
            EMI_SECTION_ADD(sections, EM_SECTION_INLINERS, {.text = link->caller->name},
                            {.number = 1});
}

static void gather_plan_locked(const emi_tiering *tiering, emi_sections *sections)
{
    enum { CALLEE = 7 };
    for (emi_span in = emi_packed(&tiering->plan); emi_span_length(in);) {
        em_row_field row[EM_MAX_COLUMNS] = {{0}};
        for (size_t i = 0; i < CALLEE; i++)
            row[i].number = emi_unpack_number(&in);
        row[CALLEE].text = emi_unpack_text(&in);
        emi_section_add(sections, EM_SECTION_PLAN, row);
    }
}

static void gather_activity_locked(emi_method *method, emi_sections *sections)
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
                        {.number = gain.loops}, whole_field(guess_ns));
    }
    for (uint32_t tier = 1; method->tiering->activity_count && tier < chain->count; tier++)
        EMI_SECTION_ADD(sections, EM_SECTION_EXPECTED, {.number = tier},
                        whole_field(emi_compile_ns_locked(chain->jits[tier], method->base.size)));
}

void emi_gather_method_sections(const em_method *public_method, emi_sections *sections)
{
    emi_method *method = emi_method_of(public_method);
    EMI_LOCKED(&emi_manager_of(method)->lock);
    if (method->tiering) {
        gather_time_locked(method->tiering, sections);
        if (method->tiering->watch)
            gather_guards_locked(method->tiering->watch, sections);
        gather_loops_locked(method, sections);
        gather_activity_locked(method, sections);
        gather_traps_locked(method->tiering, sections);
        gather_plan_locked(method->tiering, sections);
        gather_inliners_locked(method->tiering, sections);
    }
}

/* ---- The whole run's ---- */

/* Those that the host set, and that a replay can honour. */
static void describe_settings_locked(const em_manager *manager, char *text, size_t room)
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

static void gather_recording_locked(em_manager *manager, emi_sections *sections)
{
    char settings[1024] = "";
    describe_settings_locked(manager, settings, sizeof settings);
    double spare = emi_setting_locked(manager, EMI_SET_SPARE_CORES);
    if (spare < 0)
        spare = emi_is_sync_locked(manager)
                    ? 0
                    : fmin(emi_setting_locked(manager, EMI_SET_WORKERS), emi_cpu_count() - 1);
    EMI_SECTION_ADD(sections, EM_SECTION_RECORDING, {.number = 1}, {.number = manager->recorded_ns},
                    whole_field(spare), {.text = settings});
    const emi_chain *chain = manager->chains->list[manager->chains->count > 0];
    for (uint32_t tier = 0; manager->chains->count <= 1 && tier < chain->count; tier++) {
        const em_jit_desc *jit = &chain->jits[tier]->desc;
        EMI_SECTION_ADD(sections, EM_SECTION_TIERS, {.number = !jit->compile},
                        {.number = jit->compile_ns}, fixed_field(jit->speedup),
                        fixed_field(emi_speedup_locked(chain, tier)));
    }
}

static void gather_costs_locked(em_manager *manager, emi_sections *sections)
{
    for (uint32_t i = 0; i < manager->chains->all.count; i++) {
        const em_jit *jit = manager->chains->all.jits[i];
        const emi_fit *fit = &jit->measured;
        if (fit->compiles > 0 || fit->after_ns > 0)
            EMI_SECTION_ADD(sections, EM_SECTION_COSTS, {.number = i}, {.text = jit->name},
                            whole_field(fit->compiles), fixed_field(fit->x), fixed_field(fit->y),
                            fixed_field(fit->xx), fixed_field(fit->xy), whole_field(fit->before_ns),
                            whole_field(fit->after_ns));
        if (fit->timed_ns > 0)
            EMI_SECTION_ADD(sections, EM_SECTION_PACE, {.number = i}, {.text = jit->name},
                            whole_field(fit->guessed_ns), whole_field(fit->timed_ns));
    }
}

void emi_gather_run_sections(em_manager *manager, emi_sections *sections)
{
    EMI_LOCKED(&manager->lock);
    gather_costs_locked(manager, sections);
    if (emi_setting_locked(manager, EMI_SET_RECORD) != 0)
        gather_recording_locked(manager, sections);
    EMI_SECTION_ADD(sections, EM_SECTION_DURATION, {.number = emi_manager_age_ns(manager)});
    const em_stats *stats = &manager->stats;
    EMI_SECTION_ADD(sections, EM_SECTION_COMPILES, {.number = stats->compiled},
                    {.number = stats->failed}, {.number = stats->invalidated},
                    {.number = emi_busy_ns_locked(manager, emi_manager_age_ns(manager))});
}
