#include "em/persist/sections.h"

#include "em/core/method.h"

static void gather_loops_locked(const emi_method *method, emi_sections *sections)
{
    for (const emi_version *version = method->tiering->versions; version; version = version->next)
        if (version->site != EM_SITE_NONE &&
            version == emi_best_version(method->tiering, version->site))
            EMI_SECTION_ADD(sections, EM_SECTION_LOOPS, {.number = version->site},
                            {.number = version->tier}, {.number = 1},
                            {.number = version->installed_ns});
}

void emi_gather_method_sections(const em_method *public_method, emi_sections *sections)
{
    const emi_method *method = emi_method_of(public_method);
    emi_lock(emi_manager_of(method));
    if (method->tiering) {
        gather_loops_locked(method, sections);
    }
    emi_mutex_unlock(&emi_manager_of(method)->lock);
}

void emi_gather_run_sections(em_manager *manager, emi_sections *sections)
{
    emi_lock(manager);
    EMI_SECTION_ADD(sections, EM_SECTION_DURATION, {.number = emi_manager_age_ns(manager)});
    emi_mutex_unlock(&manager->lock);
}
