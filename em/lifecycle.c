#include "em/lifecycle.h"
#include "base/error.h"
#include "em/configure.h"
#include "em/core/method_table.h"
#include "em/core/state.h"
#include "em/core/threads.h"
#include "em/core/value_names.h"
#include "em/notice.h"
#include "em/reclaim.h"
#include "em/registry.h"
#include "em/timekeeping.h"
#include "em/workers.h"
#include "observe/hooks.h"

#include <sched.h>

typedef struct manager_parts {
    em_manager manager;
    emi_chains chains;
    emi_method_table table;
    emi_retired retired;
    emi_queue queue;
    emi_threads threads;
} manager_parts;

static uint64_t manager_monotonic_ns(void *context)
{
    (void)context;
    return emi_now_ns();
}

static void manager_amend(em_manager *manager, const em_method *method, em_snapshot **snapshot)
{
    EMI_PLUGINS_TELL(manager, amend, method, snapshot);
}

static void manager_profiled(em_manager *manager, em_profile *profile)
{
    EMI_PLUGINS_TELL(manager, profiled, profile);
}

static void manager_resetting(em_manager *manager, const em_profile *profile)
{
    EMI_PLUGINS_TELL(manager, resetting, profile);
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
    emi_queue_free(manager->queue, &allocator);
    emi_free(&allocator, manager);
}

/* The settings come last, since they may start threads. */
static em_status manager_build(em_manager *manager, const char *settings)
{
    const em_host *host = &manager->host;
    emi_store_hooks hooks = {.host = host->context,
                             .name_value = emi_value_name,
                             .name_site = host->name_site,
                             .manager = manager,
                             .profiled = manager_profiled,
                             .amend = manager_amend,
                             .resetting = manager_resetting};
    EMI_TRY(emi_settings_init(&manager->settings, &manager->allocator));
    EMI_TRY(em_observer_create(&manager->allocator, &manager->observer));
    EMI_TRY(emi_store_create(&manager->allocator, &hooks, &manager->store));
    manager->table->own_module = emi_module_new(manager, "", NULL);
    if (!manager->table->own_module)
        return EM_ERR_MEMORY;
    emi_observer_set_sample_hook(manager->observer, emi_on_sample);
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
    EMI_TRY(host ? emi_read_sized(&whole, sizeof whole, host, "em_host") : EM_OK);
    EMI_TRY(emi_allocator_init(&allocator, whole.allocator));
    manager_parts *parts = emi_new(&allocator, manager_parts, 1);
    if (!parts)
        return EM_ERR_MEMORY;
    em_manager *manager = &parts->manager;
    manager->chains = &parts->chains;
    manager->table = &parts->table;
    manager->retired = &parts->retired;
    manager->queue = &parts->queue;
    manager->threads = &parts->threads;
    manager->threads->run_worker = emi_worker_run;
    manager->threads->run_scanner = emi_scanner_run;
    manager->allocator = allocator;
    manager->host = whole;
    manager->host.allocator = &manager->allocator;
    manager->host.settings = NULL;
    manager->real_clock = !whole.now_ns;
    manager->host.now_ns = whole.now_ns ? whole.now_ns : manager_monotonic_ns;
    manager->created_ns = manager->host.now_ns(whole.context);
    manager->chains->list[0] = &manager->chains->all;
    manager->outbox.unclaimed_end = &manager->outbox.unclaimed;
    emi_mutex_init(&manager->lock);

    em_status status = manager_build(manager, whole.settings);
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

em_status emi_manager_start_scanner(em_manager *manager)
{
    emi_lock(manager);
    em_status status =
        emi_threads_start_locked(manager, emi_whole_setting_locked(manager, EMI_SET_WORKERS), true);
    emi_unlock(manager);
    return status;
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

em_status em_manager_stats(em_manager *manager, em_stats *out)
{
    EMI_CALL;
    if (!manager)
        return emi_fail_null();
    emi_lock(manager);
    em_stats stats = manager->stats;
    stats.methods = HASH_COUNT(manager->table->methods);
    stats.unreclaimed = manager->retired->count;
    stats.queued = manager->queue->all.count;
    emi_unlock(manager);
    return emi_write_sized(out, &stats, sizeof stats, "em_stats");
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
        emi_settings_spread(manager);
}

const uint8_t *em_manager_frozen_flag(const em_manager *manager)
{
    return manager ? emi_store_frozen_flag(manager->store) : NULL;
}

void em_manager_stop(em_manager *manager)
{
    EMI_CALL;
    static const char reason[] = "the manager has stopped";
    if (!manager || emi_check_uninterrupted() != EM_OK)
        return;
    emi_lock(manager);
    manager->stopped = true;
    while (manager->queue->all.count)
        emi_job_cancel_locked(manager->queue->all.jobs[manager->queue->all.count - 1], reason);
    for (em_job *job = manager->queue->running; job; job = job->next)
        if (!job->first)
            emi_job_cancel_locked(job, reason);
    emi_cond_broadcast(&manager->threads->work);
    emi_cond_broadcast(&manager->threads->timer);
    while (manager->threads->scanner_awaits_cpu) { /* spinning wakes it, at the next tick */
        emi_mutex_unlock(&manager->lock);
        sched_yield();
        emi_mutex_lock(&manager->lock);
    }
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

em_status em_manager_shutdown(em_manager *manager, uint64_t timeout_ns)
{
    EMI_CALL;
    if (!manager)
        return emi_fail_null();
    EMI_TRY(emi_check_uninterrupted());
    em_manager_stop(manager);
    emi_lock(manager);
    bool idle = emi_threads_wait_locked(manager, timeout_ns);
    bool again = manager->shut_down;
    manager->shut_down = true;

    em_status status = EM_OK;
    char reason[2 * EMI_REASON_BYTES];
    EMI_CLEAR_IF_UNWOUND(manager, &manager->shut_down); /* the files are still to be written */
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
    manager->frozen = false;
    emi_methods_discard_code(manager);
    for (emi_plugin *plugin; (plugin = manager->plugins);) {
        manager->plugins = plugin->next;
        if (plugin->destroy)
            plugin->destroy(plugin);
    }
    manager_free(manager);
}
