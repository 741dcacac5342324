#include "em/core/guard.h"
#include "em/core/job.h"
#include "em/core/tiering.h"

#include <math.h>

/* Keeps the guard that has most of the misses, if one has, by letting the others cancel it out. */
static void guard_count_misses(emi_version *version, uint32_t guard, uint64_t misses)
{
    version->misses += misses;
    if (guard == version->guard) {
        version->guard_lead += misses;
    } else if (misses <= version->guard_lead) {
        version->guard_lead -= misses;
    } else {
        version->guard = guard;
        version->guard_lead = misses - version->guard_lead;
    }
}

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
bool emi_guard_missed_locked(emi_version *version, uint32_t guard, uint64_t misses, double expected)
{
    static const double most_speedup = 10;
    em_manager *manager = version->jit->manager;
    uint64_t now_ns = emi_manager_age_ns(manager);
    uint64_t decay_ns = emi_timeout_locked(manager, EMI_SET_DECAY);
    if (decay_ns && now_ns - version->misses_since_ns >= decay_ns) {
        version->misses = version->guard_lead = 0;
        version->misses_since_ns = now_ns;
    }
    version->notice.method->tiering->permanent = true;
    guard_count_misses(version, guard, misses);
    if (version->misses < emi_whole_setting_locked(manager, EMI_SET_DEOPT_MISSES))
        return false;
    double tries =
        most_speedup * version->calls_per_ns * (double)(now_ns - version->misses_since_ns);
    if (emi_guard_is_over_rate_locked(manager, (double)version->misses, tries, expected))
        return true;
    version->misses = version->guard_lead = 0;
    version->misses_since_ns = now_ns;
    return false;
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
    emi_trap *traps = emi_grow(&emi_manager_of(method)->allocator, tiering->traps,
                               &tiering->trap_capacity, tiering->trap_count + 1, sizeof *traps);
    if (traps) {
        tiering->traps = traps;
        traps[tiering->trap_count++] = (emi_trap){guard, count};
        tiering->permanent = true;
    }
}

bool em_job_may_speculate(const em_job *job, uint32_t site)
{
    EMI_CALL;
    if (!job)
        return false;
    em_manager *manager = job->jit->manager;
    emi_lock(manager);
    const emi_tiering *tiering = job->notice.method->tiering;
    bool allowed = tiering->deopts < emi_whole_setting_locked(manager, EMI_SET_DEOPT_LIMIT);
    for (size_t i = 0; i < tiering->trap_count; i++)
        if (tiering->traps[i].guard == site &&
            tiering->traps[i].count >= emi_whole_setting_locked(manager, EMI_SET_DEOPT_SITE_LIMIT))
            allowed = false;
    emi_mutex_unlock(&manager->lock);
    return allowed;
}
