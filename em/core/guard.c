#include "em/core/guard.h"
#include "em/core/job.h"
#include "em/core/tiering.h"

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

void emi_guard_blame_locked(emi_method *method, uint32_t guard, uint64_t halvings)
{
    emi_tiering *tiering = method->tiering;
    size_t kept = 0;
    bool known = guard == EM_SITE_NONE;
    tiering->guard_failed |= !known;
    for (size_t i = 0; i < tiering->trap_count; i++) {
        emi_trap trap = tiering->traps[i];
        trap.count = (trap.count >> halvings) + (trap.guard == guard);
        known |= trap.guard == guard;
        if (trap.count)
            tiering->traps[kept++] = trap;
    }
    tiering->trap_count = kept;
    if (!known)
        emi_guard_restore_locked(method, guard, 1);
}

void emi_guard_restore_locked(emi_method *method, uint32_t guard, uint32_t count)
{
    emi_tiering *tiering = method->tiering;
    for (size_t i = 0; i < tiering->trap_count; i++)
        if (tiering->traps[i].guard == guard)
            return;
    /* Without memory, the limit for the whole method still ends a loop. */
    if (EMI_RESERVE(&emi_manager_of(method)->allocator, tiering->traps, tiering->trap_capacity,
                    tiering->trap_count + 1)) {
        tiering->traps[tiering->trap_count++] = (emi_trap){guard, count};
        tiering->permanent = true;
    }
}

bool em_job_may_speculate(const em_job *job, uint32_t site)
{
    EMI_CALL;
    if (!job)
        return false;
    em_manager *manager = job->jit->manager;
    EMI_LOCKED(&manager->lock);
    const emi_tiering *tiering = job->notice.method->tiering;
    bool allowed = tiering->deopts < emi_whole_setting_locked(manager, EMI_SET_DEOPT_LIMIT);
    for (size_t i = 0; i < tiering->trap_count; i++)
        if (tiering->traps[i].guard == site &&
            tiering->traps[i].count >= emi_whole_setting_locked(manager, EMI_SET_DEOPT_SITE_LIMIT))
            allowed = false;
    return allowed;
}
