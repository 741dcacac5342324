/* A manager's own life: creation, pausing, freezing, forking, stopping and destruction. */
#include "base/error.h"
#include "em/core.h"
#include "em/persist/save.h"
#include "observe/hooks.h"

#include <utlist.h>

static uint64_t manager_monotonic_ns(void *context)
{
    (void)context;
    return emi_now_ns();
}

static void manager_amend(em_manager *manager, const em_method *method, em_snapshot **snapshot)
{
    for (emi_plugin *plugin = manager->plugins; plugin; plugin = plugin->next)
        if (plugin->amend)
            plugin->amend(plugin, method, snapshot);
}

void emi_settings_apply_locked(em_manager *manager)
{
    enum { STRESS_THRESHOLD = 8 };
    uint64_t seed = emi_whole_setting_locked(manager, EMI_SET_STRESS_SEED);
    if (seed != manager->seed)
        manager->random = manager->seed = seed;
    if (emi_setting_locked(manager, EMI_SET_STRESS) != 0) {
        manager->thresholds.entry = 1 + emi_random_below(&seed, STRESS_THRESHOLD);
        manager->thresholds.backedge = 1 + emi_random_below(&seed, STRESS_THRESHOLD);
        manager->thresholds.site = 1 + emi_random_below(&seed, STRESS_THRESHOLD);
    } else {
        manager->thresholds.entry = emi_whole_setting_locked(manager, EMI_SET_THRESHOLD_ENTRY);
        manager->thresholds.backedge =
            emi_whole_setting_locked(manager, EMI_SET_THRESHOLD_BACKEDGE);
        manager->thresholds.site = emi_whole_setting_locked(manager, EMI_SET_THRESHOLD_SITE);
    }
    emi_workers_wake_locked(manager, manager->queue.all.count);
    emi_scanner_start_locked(manager);
    emi_cond_broadcast(&manager->changed); /* with no workers left, a waiter must compile */
}

static void manager_free(em_manager *manager)
{
    em_allocator allocator = manager->allocator;
    em_observer_destroy(manager->observer);
    emi_methods_free(manager);
    if (manager->store)
        emi_store_destroy(manager->store);
    emi_chains_free(manager);
    emi_settings_free(&manager->settings, &allocator);
    emi_queue_free(&manager->queue, &allocator);
    emi_free(&allocator, manager);
}

/* The settings come last, since they may start threads. */
static em_status manager_build(em_manager *manager, const char *settings)
{
    const em_host *host = &manager->host;
    emi_store_hooks hooks = {.host = host->context,
                             .name_value = host->name_value,
                             .name_site = host->name_site,
                             .manager = manager,
                             .amend = manager_amend,
                             .resetting = emi_save_resetting};
    em_status status = emi_settings_init(&manager->settings, &manager->allocator);
    if (status == EM_OK)
        status = em_observer_create(&manager->allocator, &manager->observer);
    if (status == EM_OK)
        status = emi_store_create(&manager->allocator, &hooks, &manager->store);
    if (status != EM_OK)
        return status;
    manager->own_module = emi_module_new(manager, "", NULL);
    if (!manager->own_module)
        return EM_ERR_MEMORY;
    emi_observer_set_heat(manager->observer, em_method_heat);
    return em_settings_set(manager, settings ? settings : "");
}

em_status em_manager_create(const em_host *host, em_manager **out)
{
    EMI_CALL;
    if (!out)
        return emi_fail_null();
    *out = NULL;
    em_host whole = {.size = sizeof whole};
    em_allocator allocator;
    em_status status = host ? emi_read_sized(&whole, sizeof whole, host, "em_host") : EM_OK;
    if (status == EM_OK)
        status = emi_allocator_init(&allocator, whole.allocator);
    if (status != EM_OK)
        return status;
    em_manager *manager = emi_new(&allocator, em_manager, 1);
    if (!manager)
        return EM_ERR_MEMORY;
    manager->allocator = allocator;
    manager->host = whole;
    manager->host.allocator = &manager->allocator;
    manager->host.settings = NULL;
    manager->host.now_ns = whole.now_ns ? whole.now_ns : manager_monotonic_ns;
    manager->created_ns = manager->host.now_ns(whole.context);
    manager->chains[0] = &manager->all;
    manager->unclaimed_end = &manager->unclaimed;
    emi_mutex_init(&manager->lock);

    status = manager_build(manager, whole.settings);
    if (status == EM_OK) {
        *out = manager;
        return EM_OK;
    }
    em_manager_stop(manager);
    emi_lock(manager);
    emi_threads_wait_locked(manager, EM_FOREVER);
    emi_unlock(manager);
    emi_threads_join(manager);
    manager_free(manager);
    return status;
}

em_observer *em_manager_observer(const em_manager *manager)
{
    return manager ? manager->observer : NULL;
}

const em_host *emi_manager_host(const em_manager *manager)
{
    return &manager->host;
}

emi_store *emi_manager_store(const em_manager *manager)
{
    return manager->store;
}

uint64_t emi_manager_age_ns(const em_manager *manager)
{
    return emi_sub_sat(manager->host.now_ns(manager->host.context), manager->created_ns);
}

bool emi_manager_was_forked(const em_manager *manager)
{
    return manager->forked;
}

emi_plugin *emi_manager_attach(em_manager *manager, emi_plugin *plugin)
{
    emi_lock(manager);
    emi_plugin *twin = emi_manager_plugin(manager, plugin->destroy);
    if (!twin) {
        plugin->due_ns = emi_add_sat(emi_manager_age_ns(manager), plugin->period_ns);
        plugin->next = manager->plugins;
        manager->plugins = plugin;
        emi_scanner_start_locked(manager);
    }
    emi_unlock(manager);
    return twin ? twin : plugin;
}

emi_plugin *emi_manager_plugin(em_manager *manager, void (*destroy)(emi_plugin *plugin))
{
    emi_plugin *plugin = manager->plugins;
    while (plugin && plugin->destroy != destroy)
        plugin = plugin->next;
    return plugin;
}

em_status em_manager_stats(em_manager *manager, em_stats *out)
{
    EMI_CALL;
    if (!manager)
        return emi_fail_null();
    emi_lock(manager);
    em_stats stats = manager->stats;
    stats.methods = HASH_COUNT(manager->methods);
    stats.queued = manager->queue.all.count;
    emi_unlock(manager);
    return emi_write_sized(out, &stats, sizeof stats, "em_stats");
}

void emi_pause_locked(em_manager *manager, bool paused, const char *reason)
{
    manager->pauses = paused ? manager->pauses + 1 : emi_sub_sat(manager->pauses, 1);
    if (manager->stats.paused == (manager->pauses > 0))
        return;
    manager->stats.paused = paused;
    manager->pause_changed = true;
    manager->pause_reason = reason;
    emi_workers_wake_locked(manager, manager->queue.all.count);
    emi_cond_broadcast(&manager->changed);
}

static void manager_set_paused(em_manager *manager, bool paused)
{
    EMI_CALL;
    if (!manager)
        return;
    emi_lock(manager);
    emi_pause_locked(manager, paused, "the host asked");
    emi_unlock(manager);
}

void em_manager_pause(em_manager *manager)
{
    manager_set_paused(manager, true);
}

void em_manager_resume(em_manager *manager)
{
    manager_set_paused(manager, false);
}

em_status em_manager_visit_values(em_manager *manager,
                                  bool (*visit)(void *context, em_value_kind kind, uint64_t *value),
                                  void *context)
{
    EMI_CALL;
    if (!manager || !visit)
        return emi_fail_null();
    emi_store_visit_values(manager->store, visit, context);
    return EM_OK;
}

/* Counters cannot be armed while frozen, so a thaw looks at them all again. */
void em_manager_freeze(em_manager *manager, bool frozen)
{
    EMI_CALL;
    if (!manager)
        return;
    emi_lock(manager);
    bool thaws = manager->frozen && !frozen;
    manager->frozen = frozen;
    if (frozen)
        emi_store_freeze(manager->store, true);
    emi_unlock(manager);
    if (thaws)
        emi_steering_apply(manager);
}

const uint8_t *em_manager_frozen_flag(const em_manager *manager)
{
    return manager ? emi_store_frozen_flag(manager->store) : NULL;
}

/* The locks that this takes outlast the call, so it is no EMI_CALL. */
static void manager_tell_fork(em_manager *manager, em_fork_phase phase)
{
    if (phase != EM_FORK_PREPARE)
        em_observer_fork(manager->observer, phase);
    for (emi_plugin *plugin = manager->plugins; plugin; plugin = plugin->next)
        if (plugin->fork)
            plugin->fork(plugin, phase);
    if (phase == EM_FORK_PREPARE)
        em_observer_fork(manager->observer, phase);
}

/* Takes over from the threads that the child does not have. A crossing that one of them had claimed
 * and not yet reported would leave its profile silent, so those are armed again. */
static void manager_inherit_locked(em_manager *manager)
{
    emi_notices_adopt_locked(manager);
    for (em_job *job = manager->running, *next; job; job = next) {
        next = job->next;
        if (!pthread_equal(job->thread, pthread_self()))
            emi_job_put_back_locked(job);
    }
    uint64_t claimed = emi_store_crossings(manager->store);
    if (manager->crossings_heard != claimed && !manager->frozen) {
        for (emi_method *method = manager->methods; method; method = method->hh.next)
            emi_heat_recover_locked(method);
        manager->crossings_heard = claimed;
    }
    manager->inheriting = false;
    if (manager->queue.all.count)
        emi_workers_wake_locked(manager, manager->queue.all.count);
    emi_scanner_start_locked(manager);
}

void em_manager_fork(em_manager *manager, em_fork_phase phase)
{
    if (!manager)
        return;
    if (phase == EM_FORK_PREPARE) {
        manager_tell_fork(manager, phase);
        emi_lock(manager);
        emi_store_fork_prepare(manager->store);
        return;
    }
    bool in_child = phase == EM_FORK_CHILD;
    emi_store_fork_finish(manager->store, in_child);
    if (in_child) {
        manager->worker_count = manager->busy_workers = manager->live_threads = 0;
        manager->walkers = manager->freers = 0;
        for (emi_method *method = manager->reclaimed; method; method = method->dead.next)
            method->dead.telling = false;
        manager->waiters = NULL;
        manager->cursors = NULL;
        manager->forked = manager->inheriting = true;
        manager->has_scanner = manager->scanning = manager->in_periodic = false;
    }
    emi_mutex_unlock(&manager->lock);
    manager_tell_fork(manager, phase);
    if (in_child) {
        EMI_CALL;
        emi_save_forked(manager);
        emi_lock(manager);
        manager_inherit_locked(manager);
        bool half_steered = manager->steerers;
        manager->steerers = 0;
        emi_unlock(manager);
        if (half_steered)
            emi_steering_apply(manager);
    }
}

void em_manager_stop(em_manager *manager)
{
    EMI_CALL;
    static const char reason[] = "the manager has stopped";
    if (!manager || emi_check_uninterrupted() != EM_OK)
        return;
    emi_lock(manager);
    manager->stopped = true;
    while (manager->queue.all.count)
        emi_job_cancel_locked(manager->queue.all.jobs[manager->queue.all.count - 1], reason);
    for (em_job *job = manager->running; job; job = job->next)
        if (!job->first)
            emi_job_cancel_locked(job, reason);
    emi_cond_broadcast(&manager->work);
    emi_cond_broadcast(&manager->timer);
    emi_unlock(manager);
}

/* Keeps the first failure, with its reason. */
static void manager_note(em_status status, em_status *first, char *reason, size_t capacity)
{
    if (status == EM_OK || *first != EM_OK)
        return;
    *first = status;
    snprintf(reason, capacity, "%s", em_last_error());
}

/* The files are still to be written. */
static void manager_shutdown_unwound(void *argument)
{
    em_manager *manager = argument;
    emi_mutex_regain(&manager->lock);
    manager->shut_down = false;
    emi_unlock_unwinding(manager);
}

em_status em_manager_shutdown(em_manager *manager, uint64_t timeout_ns)
{
    EMI_CALL;
    if (!manager)
        return emi_fail_null();
    em_status status = emi_check_uninterrupted();
    if (status != EM_OK)
        return status;
    em_manager_stop(manager);
    emi_lock(manager);
    bool idle = emi_threads_wait_locked(manager, timeout_ns);
    bool again = manager->shut_down;
    manager->shut_down = true;

    char reason[2 * EMI_REASON_BYTES];
    pthread_cleanup_push(manager_shutdown_unwound, manager);
    emi_unlock(manager);
    for (emi_plugin *plugin = manager->plugins; plugin && !again; plugin = plugin->next)
        if (plugin->shutdown)
            manager_note(plugin->shutdown(plugin), &status, reason, sizeof reason);
    pthread_cleanup_pop(false);
    manager_note(em_observer_shutdown(manager->observer), &status, reason, sizeof reason);
    if (status != EM_OK)
        return emi_fail(status, "%s", reason);
    return idle ? EM_OK : emi_fail(EM_ERR_BUSY, "a compile is still running");
}

void em_manager_destroy(em_manager *manager)
{
    EMI_CALL;
    if (!manager || emi_check_uninterrupted() != EM_OK)
        return;
    em_manager_shutdown(manager, EM_FOREVER);
    emi_threads_join(manager);
    emi_methods_discard_code(manager);
    for (emi_plugin *plugin; (plugin = manager->plugins);) {
        manager->plugins = plugin->next;
        if (plugin->destroy)
            plugin->destroy(plugin);
    }
    manager_free(manager);
}
