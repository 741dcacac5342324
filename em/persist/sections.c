#include "em/persist/sections.h"

#include "em/core/gauge.h"
#include "em/core/inlining.h"
#include "em/core/queue.h"
#include "em/core/time.h"
#include "em/core/watch.h"
#include "em/persist/policy.h"

#include <math.h>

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
                    {.number = (uint64_t)fmin(guard.tries, 0x1p63)},
                    {.number = (uint64_t)fmin(guard.expected_misses, 0x1p63)});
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

void emi_gather_method_sections(const em_method *public_method, emi_sections *sections)
{
    const emi_method *method = emi_method_of(public_method);
    emi_lock(emi_manager_of(method));
    if (method->tiering) {
        gather_time_locked(method->tiering, sections);
        if (method->tiering->watch)
            gather_guards_locked(method->tiering->watch, sections);
        gather_loops_locked(method, sections);
        emi_gather_activity_locked(emi_method_of(public_method), sections);
        gather_traps_locked(method->tiering, sections);
        gather_plan_locked(method->tiering, sections);
        gather_inliners_locked(method->tiering, sections);
    }
    emi_mutex_unlock(&emi_manager_of(method)->lock);
}

void emi_gather_run_sections(em_manager *manager, emi_sections *sections)
{
    emi_lock(manager);
    emi_gather_policy_locked(manager, sections);
    EMI_SECTION_ADD(sections, EM_SECTION_DURATION, {.number = emi_manager_age_ns(manager)});
    const em_stats *stats = &manager->stats;
    EMI_SECTION_ADD(sections, EM_SECTION_COMPILES, {.number = stats->compiled},
                    {.number = stats->failed}, {.number = stats->invalidated},
                    {.number = emi_busy_ns_locked(manager, emi_manager_age_ns(manager))});
    emi_mutex_unlock(&manager->lock);
}
