#include "em/control.h"
#include "base/error.h"
#include "em/compile.h"
#include "em/core/misses.h"
#include "em/core/queue.h"
#include "em/core/state.h"
#include "em/notice.h"

static em_manager *control_lock(const em_method *method)
{
    em_manager *manager = emi_manager_of(emi_method_of(method));
    emi_lock(manager);
    return manager;
}

void *em_method_site_entry(em_method *method, uint32_t site)
{
    EMI_CALL;
    if (!method || site == EM_SITE_NONE)
        return em_method_entry(method);
    em_manager *manager = control_lock(method);
    const emi_version *best = emi_best_version(emi_method_of(method)->tiering, site);
    void *code = best && !emi_method_of(method)->unloaded ? best->code : NULL;
    emi_unlock(manager);
    return code;
}

static bool control_has_reached(const emi_method *method, uint32_t tier)
{
    return method->tier != EMI_NO_TIER && method->tier >= tier;
}

static em_status control_refuse_tier(const emi_method *method, uint32_t tier)
{
    return emi_fail(EM_ERR_UNSUPPORTED, "no JIT will compile %s for tier %u", method->name, tier);
}

/* A first compile is held back by nothing but a JIT's refusal, since the program needs it. */
static em_status control_check_locked(const emi_method *method, uint32_t tier, bool first)
{
    if (method->unloaded)
        return emi_fail(EM_ERR_STATE, "%s has been unloaded", method->name);
    if (control_has_reached(method, first ? 0 : tier))
        return EM_OK;
    if (!emi_tier_is_open_locked(method, tier))
        return control_refuse_tier(method, tier);
    if (!first && emi_manager_of(method)->stopped)
        return emi_fail(EM_ERR_STATE, "the manager has stopped");
    if (!first && tier > emi_ceiling_locked(method))
        return emi_fail(EM_ERR_STATE, "%s is held below tier %u", method->name, tier);
    return EM_OK;
}

/* Whether the job is this thread's, or that of one which waits for this thread, perhaps through
 * others. The thread that would close a circle does not wait, so the walk ends. `*taken` is a job
 * on the way that the host took, and may have handed to a thread that libem does not know of. */
static bool control_may_deadlock_locked(const em_manager *manager, em_job *job, em_job **taken)
{
    while (job && job->state != EMI_JOB_QUEUED) {
        if (job->taken)
            *taken = job;
        if (pthread_equal(job->thread, pthread_self()))
            return true;
        const emi_waiter *waiter = manager->queue->waiters;
        while (waiter && !pthread_equal(waiter->thread, job->thread))
            waiter = waiter->next;
        if (!waiter)
            break;
        job = waiter->method
                  ? emi_job_find_locked(waiter->method, EM_SITE_NONE, waiter->tier, waiter->tier)
                  : emi_jit_holder_locked(waiter->jit);
    }
    return false;
}

/* Releases the lock. Every notice has been delivered, so no callback runs meanwhile. */
static void control_await_locked(em_manager *manager, emi_waiter self)
{
    self.thread = pthread_self();
    LL_PREPEND(manager->queue->waiters, &self);
    emi_wait_locked(manager, &manager->changed, EM_FOREVER, EMI_OPEN_SIGNALS);
    LL_DELETE(manager->queue->waiters, &self);
}

/* Releases the lock. Returns false if the job can never end while this thread waits. A taken job
 * may or may not, so it is cancelled, and whoever needs it compiles for itself. */
static bool control_make_way_locked(em_manager *manager, em_job *job)
{
    em_job *taken = NULL;
    if (emi_deliver_locked(manager))
        return true;
    if (!control_may_deadlock_locked(manager, job, &taken)) {
        control_await_locked(manager,
                             (emi_waiter){.method = job->notice.method, .tier = job->tier});
        return true;
    }
    if (taken) {
        emi_job_cancel_locked(taken, "a thread that needs the code could not wait for it");
        emi_cond_broadcast(&manager->changed);
    }
    return taken != NULL;
}

/* Waits for a JIT that is not free, if that can end. Releases the lock. */
static em_status control_await_jit_locked(em_manager *manager, const em_jit *jit)
{
    em_job *taken = NULL;
    if (jit->unready)
        return emi_fail(EM_ERR_BUSY, "%s is not ready", jit->name);
    if (emi_deliver_locked(manager))
        return EM_OK;
    if (control_may_deadlock_locked(manager, emi_jit_holder_locked(jit), &taken))
        return emi_fail(EM_ERR_BUSY, "%s is not reentrant, and is waiting for this thread",
                        jit->name);
    control_await_locked(manager, (emi_waiter){.jit = jit});
    return EM_OK;
}

/* Gets the tier on this thread. Releases the lock. */
static em_status control_demand_locked(emi_method *method, uint32_t tier, bool first)
{
    em_manager *manager = emi_manager_of(method);
    for (unsigned tries = 0;;) {
        em_status status = control_check_locked(method, tier, first);
        if (status != EM_OK || control_has_reached(method, first ? 0 : tier))
            return status;
        em_job *job = emi_job_find_locked(method, EM_SITE_NONE, tier, tier);
        if (job && job->state != EMI_JOB_QUEUED) {
            if (!control_make_way_locked(manager, job))
                return emi_fail(EM_ERR_BUSY, "the compile of %s is waiting for this thread",
                                method->name);
            continue;
        }
        const em_jit *jit = emi_chain_locked(method)->jits[tier];
        if (!emi_jit_is_free_locked(jit)) {
            EMI_TRY(control_await_jit_locked(manager, jit));
            continue;
        }
        if (tries++ == EMI_MOST_TRIES)
            return emi_fail(EM_ERR_COMPILE, "%s was invalidated during each of %d compiles",
                            method->name, EMI_MOST_TRIES);
        if (!job)
            job = emi_job_create_locked(method, tier, NULL, first ? "the first call" : "a request");
        if (!job)
            return emi_fail_memory();
        emi_queue_rerank(manager->queue, job, EMI_RANK_URGENT, job->priority, true);
        job->first = first;
        emi_job_begin_locked(job);
        status = emi_job_run_locked(job, NULL);
        if (status != EM_ERR_STATE) /* which means cancelled: the checks above tell why */
            return status;
    }
}

static em_status control_prepare_locked(emi_method *method)
{
    em_status status = control_check_locked(method, 0, true);
    uint8_t chain = method->chain;
    for (uint32_t tier = 0; method->tier == EMI_NO_TIER && !method->unloaded; tier++) {
        if (chain != method->chain) {
            chain = method->chain;
            tier = 0;
        }
        if (tier >= emi_chain_locked(method)->count) {
            if (!emi_method_fall_through_locked(method))
                return status;
        } else if (emi_tier_is_open_locked(method, tier)) {
            status = control_demand_locked(method, tier, true);
            if (status == EM_OK)
                tier--; /* in case it has been invalidated since */
            else if (status != EM_ERR_COMPILE && status != EM_ERR_UNSUPPORTED)
                return status;
        }
    }
    return control_check_locked(method, 0, true);
}

em_status em_method_prepare(em_method *method, void **code)
{
    void *entry = em_method_entry(method);
    em_status status = method ? EM_OK : emi_fail_null();
    if (method && !entry) {
        EMI_CALL;
        em_manager *manager = control_lock(method);
        status = control_prepare_locked(emi_method_of(method));
        entry = em_method_entry(method);
        emi_unlock(manager);
    }
    if (code)
        *code = entry;
    return status;
}

static uint32_t control_highest_locked(const emi_method *method, uint32_t tier)
{
    while (tier && !emi_tier_is_open_locked(method, tier))
        tier--;
    return tier;
}

static em_status control_resolve_locked(const emi_method *method, uint32_t ceiling, uint32_t *tier)
{
    uint32_t count = emi_chain_locked(method)->count;
    if (*tier == EM_TIER_TOP)
        *tier = control_highest_locked(method, ceiling);
    return *tier < count ? EM_OK
                         : emi_fail(EM_ERR_ARGUMENT, "the chain of %s has %u tiers, from 0",
                                    method->name, count);
}

static em_status control_queue_locked(emi_method *method, uint32_t tier, emi_rank rank,
                                      double priority, const char *cause)
{
    em_status status = control_check_locked(method, tier, false);
    if (status != EM_OK || control_has_reached(method, tier))
        return status;
    em_job *found = emi_job_find_locked(method, EM_SITE_NONE, tier, tier);
    em_job *job = found ? found : emi_job_create_locked(method, tier, NULL, cause);
    if (!job)
        return emi_fail_memory();
    emi_queue_rerank(emi_manager_of(method)->queue, job, rank, found ? job->priority : priority,
                     true);
    job->requeues = true;
    if (!found)
        emi_job_submit_locked(job);
    return EM_OK;
}

em_status em_method_request(em_method *public_method, uint32_t tier, em_urgency urgency)
{
    EMI_CALL;
    if (!public_method)
        return emi_fail_null();
    if ((unsigned)urgency > EM_URGENCY_NOW)
        return emi_fail(EM_ERR_ARGUMENT, "%d is not an urgency", (int)urgency);
    emi_method *method = emi_method_of(public_method);
    em_manager *manager = control_lock(public_method);
    em_status status = control_resolve_locked(method, emi_ceiling_locked(method), &tier);
    if (status == EM_OK && urgency == EM_URGENCY_NOW)
        status = control_demand_locked(method, tier, false);
    else if (status == EM_OK)
        status = control_queue_locked(method, tier,
                                      urgency == EM_URGENCY_NEXT ? EMI_RANK_URGENT : EMI_RANK_IDLE,
                                      0, "a request");
    emi_unlock(manager);
    return status;
}

em_status emi_method_request_warm(em_method *public_method, uint32_t tier, uint64_t rank)
{
    emi_method *method = emi_method_of(public_method);
    em_manager *manager = control_lock(public_method);
    tier = control_highest_locked(method, (uint32_t)emi_min(tier, emi_ceiling_locked(method)));
    em_status status =
        tier ? control_queue_locked(method, tier, EMI_RANK_IDLE, -(double)rank, "warm start")
             : EM_OK;
    emi_unlock(manager);
    return status;
}

em_status em_method_force(em_method *public_method, uint32_t tier)
{
    EMI_CALL;
    if (!public_method)
        return emi_fail_null();
    emi_method *method = emi_method_of(public_method);
    em_manager *manager = control_lock(public_method);
    em_status status = EM_OK;
    if (method->unloaded)
        status = control_check_locked(method, tier, false);
    else if (tier != EM_TIER_NONE)
        status = control_resolve_locked(method, emi_settings_ceiling_locked(method), &tier);
    if (status == EM_OK && tier != EM_TIER_NONE &&
        tier != emi_chain_ground(emi_chain_locked(method)) &&
        !emi_tier_is_open_locked(method, tier))
        status = control_refuse_tier(method, tier);
    if (status == EM_OK && !emi_tiering_locked(method))
        status = EM_ERR_MEMORY;
    if (status == EM_OK)
        emi_method_hold_locked(method, tier);
    if (status == EM_OK && tier != EM_TIER_NONE)
        status = control_demand_locked(method, tier, false);
    emi_unlock(manager);
    return status;
}

bool em_method_guard_failed(em_method *public_method, uint32_t id, uint32_t site, uint32_t misses)
{
    EMI_CALL;
    if (!public_method)
        return false;
    emi_method *method = emi_method_of(public_method);
    em_manager *manager = control_lock(public_method);
    emi_tiering *tiering = method->unloaded ? NULL : emi_tiering_locked(method);
    emi_version *version = emi_version_named(tiering, id);
    bool invalid = method->unloaded || (tiering && !version);
    if (version && emi_guard_report_locked(version, site, misses))
        invalid = emi_invalidate_locked(method, id, version->guard, "a guard kept failing");
    emi_unlock(manager);
    return invalid;
}

em_status em_method_invalidate(em_method *public_method, uint32_t version, uint32_t site,
                               const char *reason)
{
    EMI_CALL;
    if (!public_method)
        return emi_fail_null();
    emi_method *method = emi_method_of(public_method);
    em_manager *manager = control_lock(public_method);
    em_status status = EM_OK;
    bool changed = version == EM_VERSION_ALL && site == EM_SITE_NONE;
    if (version > (method->tiering ? method->tiering->last_version : method->entry != NULL)) {
        status = emi_fail(EM_ERR_ARGUMENT, "%s never had a version %u", method->name, version);
    } else if (!method->unloaded && (method->tiering || version == 1 || changed)) {
        status = emi_tiering_locked(method) ? EM_OK : EM_ERR_MEMORY;
        if (status == EM_OK)
            emi_invalidate_locked(method, version, site, reason ? reason : "the host asked");
        if (status == EM_OK && changed)
            emi_invalidate_copies_locked(method, 0, "invalidated");
    }
    emi_unlock(manager);
    return status;
}
