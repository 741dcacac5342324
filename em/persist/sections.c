#include "em/persist/sections.h"

#include "em/core/gauge.h"
#include "em/core/inlining.h"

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
        if (emi_inlining_is_installed(link))
            EMI_SECTION_ADD(sections, EM_SECTION_INLINERS, {.text = link->caller->name},
                            {.number = 1});
}

void emi_gather_method_sections(const em_method *public_method, emi_sections *sections)
{
    const emi_method *method = emi_method_of(public_method);
    emi_lock(emi_manager_of(method));
    if (method->tiering) {
        gather_loops_locked(method, sections);
        gather_traps_locked(method->tiering, sections);
        gather_inliners_locked(method->tiering, sections);
    }
    emi_mutex_unlock(&emi_manager_of(method)->lock);
}

void emi_gather_run_sections(em_manager *manager, emi_sections *sections)
{
    emi_lock(manager);
    EMI_SECTION_ADD(sections, EM_SECTION_DURATION, {.number = emi_manager_age_ns(manager)});
    const em_stats *stats = &manager->stats;
    EMI_SECTION_ADD(sections, EM_SECTION_COMPILES, {.number = stats->compiled},
                    {.number = stats->failed}, {.number = stats->invalidated},
                    {.number = stats->compile_ns}, {.number = stats->waited_ns});
    emi_mutex_unlock(&manager->lock);
}
