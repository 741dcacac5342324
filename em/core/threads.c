#include "em/core/threads.h"
#include "em/core/plugin.h"

uint32_t emi_compilers_locked(const em_manager *manager)
{
    return (uint32_t)emi_max(emi_whole_setting_locked(manager, EMI_SET_WORKERS), 1);
}

static bool threads_may_start_locked(const em_manager *manager)
{
    return !manager->stopped && !manager->threads->inheriting;
}

static bool threads_want_scanner_locked(const em_manager *manager)
{
    bool wanted = manager->threads->has_async;
    for (const emi_plugin *plugin = manager->plugins; plugin; plugin = plugin->next)
        wanted |= plugin->periodic && plugin->period_ns;
    return wanted;
}

static em_status threads_start_scanner_locked(em_manager *manager)
{
    if (manager->threads->has_scanner || !threads_may_start_locked(manager))
        return EM_OK;
    em_status status = emi_thread_start(&manager->threads->scanner, "em-scanner",
                                        manager->threads->run_scanner, manager);
    manager->threads->has_scanner = status == EM_OK;
    manager->threads->live_threads += manager->threads->has_scanner;
    return status;
}

/* A call that needs threads starts them before it changes anything, so that it can fail whole. */
em_status emi_threads_start_locked(em_manager *manager, uint64_t workers, bool with_scanner)
{
    while (threads_may_start_locked(manager) && manager->threads->worker_count < workers) {
        em_status status =
            emi_thread_start(&manager->threads->workers[manager->threads->worker_count],
                             "em-worker", manager->threads->run_worker, manager);
        if (status != EM_OK)
            return status;
        manager->threads->worker_count++;
        manager->threads->live_threads++;
    }
    return workers && (with_scanner || threads_want_scanner_locked(manager))
               ? threads_start_scanner_locked(manager)
               : EM_OK;
}

/* A forked child has nobody to tell of a thread that the system refuses. It asks again with each
 * job, crossing and new method, and from any worker that it does have. */
void emi_workers_wake_locked(em_manager *manager, size_t jobs)
{
    uint64_t workers = emi_whole_setting_locked(manager, EMI_SET_WORKERS);
    if (manager->threads->worker_count < workers || manager->threads->short_of_threads)
        manager->threads->short_of_threads =
            emi_threads_start_locked(manager, workers, false) != EM_OK;
    if (!manager->stats.paused && jobs) {
        manager->outbox.wakeups += jobs;
        manager->outbox.host_wakeup = manager->host.wake != NULL;
    }
}

void emi_scanner_start_locked(em_manager *manager)
{
    if (emi_whole_setting_locked(manager, EMI_SET_WORKERS) && threads_want_scanner_locked(manager))
        manager->threads->short_of_threads |= threads_start_scanner_locked(manager) != EM_OK;
    manager->threads->scanner_news = true;
    emi_cond_signal(&manager->threads->timer);
}

void emi_pause_locked(em_manager *manager, bool paused, const char *reason)
{
    manager->threads->pauses =
        paused ? manager->threads->pauses + 1 : emi_sub_sat(manager->threads->pauses, 1);
    if (manager->stats.paused == (manager->threads->pauses > 0))
        return;
    manager->stats.paused = paused;
    manager->outbox.pause_changed = true;
    manager->threads->pause_reason = reason;
    emi_workers_wake_locked(manager, manager->queue->all.count);
    emi_cond_broadcast(&manager->changed);
}

void emi_threads_join(em_manager *manager)
{
    while (manager->threads->worker_count)
        pthread_join(manager->threads->workers[--manager->threads->worker_count], NULL);
    if (manager->threads->has_scanner)
        pthread_join(manager->threads->scanner, NULL);
    manager->threads->has_scanner = false;
}
