#include "em/core/record.h"
#include "em/core/chain.h"
#include "em/core/gauge.h"
#include "em/core/method_table.h"
#include "em/core/time.h"

static emi_activity record_before(const emi_tiering *tiering, size_t index, uint64_t tier)
{
    while (index--)
        if (tiering->activity[index].tier == tier)
            return tiering->activity[index];
    return (emi_activity){0};
}

/* A count that has gone down belongs to a fresh generation. */
emi_activity emi_record_gain(const emi_tiering *tiering, size_t index)
{
    emi_activity gain = tiering->activity[index], before = record_before(tiering, index, gain.tier);
    gain.ns -= before.ns;
    gain.calls -= gain.calls >= before.calls ? before.calls : 0;
    gain.loops -= gain.loops >= before.loops ? before.loops : 0;
    return gain;
}

static emi_activity record_totals_locked(const emi_method *method, uint32_t tier)
{
    emi_activity now = {.tier = tier, .ns = emi_time_locked(method, tier, EM_VERSION_ALL).ns};
    for (em_profile *profile = emi_profile_first(&method->base); profile;
         profile = emi_profile_next(profile)) {
        if (emi_profile_type(profile) != EM_PROFILE_VALUE &&
            emi_counting_tier_locked(method, profile) == tier) {
            emi_profile_counts(profile, &now.calls, &now.loops);
            return now;
        }
    }
    for (const emi_gauge *gauge = method->tiering->gauges; gauge; gauge = gauge->next) {
        if (!gauge->profile && emi_gauge_running_tier(method, gauge) == tier) {
            now.calls += gauge->entries;
            now.loops += gauge->backedges;
        }
    }
    return now;
}

void emi_record_note_locked(emi_method *method, uint64_t at_ns)
{
    emi_tiering *tiering = method->tiering;
    for (uint32_t tier = 0; tier < emi_chain_locked(method)->count; tier++) {
        emi_activity now = record_totals_locked(method, tier);
        emi_activity before = record_before(tiering, tiering->activity_count, tier);
        if (now.ns == before.ns && now.calls == before.calls && now.loops == before.loops)
            continue;
        if (!EMI_RESERVE(&emi_manager_of(method)->allocator, tiering->activity,
                         tiering->activity_capacity, tiering->activity_count + 1))
            return;
        now.at_ns = at_ns;
        tiering->activity[tiering->activity_count++] = now;
        tiering->permanent = true;
    }
}

/* Sweeps grow rarer with age, so a recording grows with the logarithm of the run's length. */
uint64_t emi_record_sweep_locked(em_manager *manager, bool now)
{
    enum { LEAST_PERIOD_NS = 5000000, PERIODS_PER_AGE = 64 };
    if (emi_setting_locked(manager, EMI_SET_RECORD) == 0)
        return EM_FOREVER;
    uint64_t age_ns = emi_manager_age_ns(manager);
    uint64_t period_ns = emi_max(LEAST_PERIOD_NS, manager->recorded_ns / PERIODS_PER_AGE);
    if (!now && age_ns < manager->recorded_ns + period_ns)
        return manager->recorded_ns + period_ns - age_ns;
    for (emi_method *method = manager->table->methods; method; method = method->hh.next)
        if (method->tiering)
            emi_record_note_locked(method, age_ns);
    manager->recorded_ns = age_ns;
    return period_ns;
}
