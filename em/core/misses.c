#include "em/core/misses.h"
#include "em/core/chain.h"

#include <math.h>

/* The share may double, or go half of the way to 1 if that is less. */
bool emi_guard_is_over_rate_locked(const em_manager *manager, double misses, double tries,
                                   double expected)
{
    double allowed = expected + fmin(expected, (1 - expected) / 2) +
                     emi_setting_locked(manager, EMI_SET_DEOPT_RATE);
    return misses > allowed * fmax(tries, misses);
}

/* Nothing counts the tries, so the code is taken to be called as often as in the tier below, times
 * what it may gain in speed. */
bool emi_guard_tally_locked(emi_version *version, emi_misses *tally, uint64_t misses,
                            double expected)
{
    static const double most_speedup = 10;
    em_manager *manager = version->jit->manager;
    uint64_t now_ns = emi_manager_age_ns(manager);
    uint64_t span_ns = now_ns - emi_max(tally->since_ns, version->installed_ns);
    uint64_t decay_ns = emi_timeout_locked(manager, EMI_SET_DECAY);
    if (decay_ns && span_ns >= decay_ns)
        *tally = (emi_misses){.since_ns = now_ns};
    version->notice.method->tiering->permanent = true;
    tally->count += misses;
    if (tally->count < emi_whole_setting_locked(manager, EMI_SET_DEOPT_MISSES))
        return false;
    double tries = most_speedup * version->calls_per_ns * (double)span_ns;
    if (emi_guard_is_over_rate_locked(manager, (double)tally->count, tries, expected))
        return true;
    *tally = (emi_misses){.since_ns = now_ns};
    return false;
}

/* Keeps the guard that has most of the misses, if one has, by letting the others cancel it out. */
bool emi_guard_report_locked(emi_version *version, uint32_t guard, uint64_t misses)
{
    bool too_many = emi_guard_tally_locked(version, &version->reported, misses, 0);
    uint64_t lead = emi_min(version->guard_lead, emi_sub_sat(version->reported.count, misses));
    if (guard == version->guard) {
        version->guard_lead = lead + misses;
    } else if (misses <= lead) {
        version->guard_lead = lead - misses;
    } else {
        version->guard = guard;
        version->guard_lead = misses - lead;
    }
    return too_many;
}
