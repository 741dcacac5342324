/* Holds a manager still across fork(), and sets it up again in the child. */
#include "em/configure.h"
#include "em/core/method_table.h"
#include "em/core/state.h"
#include "em/core/threads.h"
#include "em/lifecycle.h"
#include "em/notice.h"

#include <em/observer.h>

void (*emi_child_plugin)(em_manager *manager);

/* The locks that this takes outlast the call, so it is no EMI_CALL. */
static void fork_tell(em_manager *manager, em_fork_phase phase)
{
    if (phase != EM_FORK_PREPARE)
        em_observer_fork(manager->observer, phase);
    EMI_PLUGINS_TELL(manager, fork, phase);
    if (phase == EM_FORK_PREPARE)
        em_observer_fork(manager->observer, phase);
}

/* Offers again those that other threads were delivering. */
static void fork_adopt_notices_locked(em_manager *manager)
{
    for (emi_notice *notice = manager->outbox.notices; notice; notice = notice->next) {
        emi_tiering *tiering = notice->method->tiering;
        if (tiering->installing) {
            tiering->entry_changed |= tiering->installing_site == EM_SITE_NONE;
            emi_gauge *gauge = tiering->gauges;
            while (gauge && gauge->site != tiering->installing_site)
                gauge = gauge->next;
            if (gauge && gauge->site != EM_SITE_NONE)
                gauge->code_changed = true;
        }
        tiering->installing = false;
        emi_outbox_offer(&manager->outbox, notice);
    }
}

static void fork_wake_profiles_locked(emi_method *method)
{
    for (em_profile *each = emi_profile_first(&method->base); each; each = emi_profile_next(each))
        emi_profile_wake(each, emi_next_tier_locked(method, each) != EM_TIER_NONE);
}

/* Takes over from the threads that the child does not have. A crossing that one of them had claimed
 * and not yet reported would leave its profile silent, so those are armed again. */
static void fork_inherit_locked(em_manager *manager)
{
    fork_adopt_notices_locked(manager);
    for (em_job *job = manager->queue->running, *next; job; job = next) {
        next = job->next;
        if (!pthread_equal(job->thread, pthread_self()))
            emi_job_put_back_locked(job);
    }
    uint64_t claimed = emi_store_crossings(manager->store);
    if (manager->crossings_heard != claimed && !manager->frozen) {
        for (emi_method *method = manager->table->methods; method; method = method->hh.next)
            fork_wake_profiles_locked(method);
        manager->crossings_heard = claimed;
    }
    manager->threads->inheriting = false;
    if (manager->queue->all.count)
        emi_workers_wake_locked(manager, manager->queue->all.count);
    emi_scanner_start_locked(manager);
}

void em_manager_fork(em_manager *manager, em_fork_phase phase)
{
    if (!manager)
        return;
    if (phase == EM_FORK_PREPARE) {
        fork_tell(manager, phase);
        emi_lock(manager);
        emi_store_fork_prepare(manager->store);
        return;
    }
    bool in_child = phase == EM_FORK_CHILD;
    emi_store_fork_finish(manager->store, in_child);
    if (in_child) {
        manager->threads->worker_count = manager->threads->busy_workers =
            manager->threads->live_threads = 0;
        manager->retired->walkers = manager->retired->freers = 0;
        for (emi_method *method = manager->retired->reclaimed; method; method = method->next)
            method->dead.telling = false;
        manager->queue->waiters = NULL;
        manager->table->cursors = NULL;
        manager->forked = manager->threads->inheriting = true;
        manager->threads->scanner_awaits_cpu = false;
        emi_load_forget_locked(manager->threads);
        manager->threads->has_scanner = manager->threads->scanning = manager->threads->in_periodic =
            false;
    }
    emi_mutex_unlock(&manager->lock);
    fork_tell(manager, phase);
    if (in_child) {
        EMI_CALL;
        if (emi_child_plugin)
            emi_child_plugin(manager);
        emi_lock(manager);
        fork_inherit_locked(manager);
        bool half_configured = manager->configuring;
        manager->configuring = 0;
        emi_unlock(manager);
        if (half_configured)
            emi_settings_spread(manager);
    }
}
