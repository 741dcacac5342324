#include "em/core/guard.h"
#include "em/core/job.h"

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
