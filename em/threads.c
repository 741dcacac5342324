/* Who does the work: libem's workers and scanner, or the host's threads when they poll or wait. */
#include "base/error.h"
#include "em/core.h"

uint32_t emi_compilers_locked(const em_manager *manager)
{
    return (uint32_t)emi_max(emi_whole_setting_locked(manager, EMI_SET_WORKERS), 1);
}

static void threads_begin(em_manager *manager, const char *name)
{
    em_raise_thread_start(manager->observer, (em_thread_event){name});
}

static void *threads_end(em_manager *manager, const char *name)
{
    em_raise_thread_stop(manager->observer, (em_thread_event){name});
    emi_lock(manager);
    manager->live_threads--;
    pthread_cond_broadcast(&manager->changed);
    emi_unlock(manager);
    return NULL;
}

/* Lets go of the lock. Returns false if there was no job. */
static bool threads_run_one_locked(em_manager *manager, void *worker)
{
    em_job *job = emi_job_next_locked(manager, NULL);
    if (job) {
        emi_job_run_locked(job, worker);
        emi_sweep_locked(manager);
    }
    return job != NULL;
}

/* A worker that the setting no longer allows stays asleep. */
static void *threads_work(void *argument)
{
    em_manager *manager = argument;
    const em_host *host = &manager->host;
    threads_begin(manager, "em-worker");
    void *worker = host->worker_start ? host->worker_start(host->context) : NULL;
    emi_lock(manager);
    while (!manager->stopped) {
        bool ran = manager->busy_workers++ < emi_whole_setting_locked(manager, EMI_SET_WORKERS) &&
                   threads_run_one_locked(manager, worker);
        manager->busy_workers--;
        if (!ran)
            emi_wait_locked(manager, &manager->work, EM_FOREVER);
    }
    emi_unlock(manager);
    if (host->worker_stop)
        host->worker_stop(host->context, worker);
    return threads_end(manager, "em-worker");
}

static bool threads_may_start_locked(const em_manager *manager)
{
    return !manager->stopped && !manager->inheriting;
}

/* A thread that the system refuses is asked for again with the next job. */
void emi_workers_wake_locked(em_manager *manager, size_t jobs)
{
    while (threads_may_start_locked(manager) &&
           manager->worker_count < emi_whole_setting_locked(manager, EMI_SET_WORKERS) &&
           emi_thread_start(&manager->workers[manager->worker_count], "em-worker", threads_work,
                            manager) == EM_OK) {
        manager->worker_count++;
        manager->live_threads++;
    }
    if (!manager->stats.paused && jobs) {
        manager->wakeups += jobs;
        manager->host_wakeup = manager->host.wake != NULL;
    }
}

/* Lets go of the lock. Returns false if it must wait for a scan or for a method to be freed. */
static bool threads_scan_locked(em_manager *manager)
{
    if (!manager->has_async || manager->frozen || manager->stopped)
        return true;
    if (manager->scanning || manager->freers)
        return false;
    manager->scanning = true;
    emi_unlock(manager);
    emi_store_scan(manager->store);
    emi_lock(manager);
    manager->scanning = false;
    manager->stats.scans++;
    pthread_cond_broadcast(&manager->changed);
    emi_sweep_locked(manager);
    return true;
}

/* Lets go of the lock. Returns the time until the next hook is due. */
static uint64_t threads_run_periodic_locked(em_manager *manager)
{
    uint64_t soonest_ns = EM_FOREVER;
    for (emi_plugin *plugin = manager->plugins; plugin; plugin = plugin->next) {
        if (!plugin->periodic || !plugin->period_ns)
            continue;
        if (emi_manager_age_ns(manager) >= plugin->due_ns && !manager->in_periodic &&
            !manager->stopped) {
            manager->in_periodic = true;
            emi_unlock(manager);
            plugin->periodic(plugin);
            emi_lock(manager);
            manager->in_periodic = false;
            plugin->due_ns = emi_add_sat(emi_manager_age_ns(manager), plugin->period_ns);
            pthread_cond_broadcast(&manager->changed);
        }
        soonest_ns = emi_min(soonest_ns, emi_sub_sat(plugin->due_ns, emi_manager_age_ns(manager)));
    }
    return soonest_ns;
}

/* The scanner earns CPU time at a little under its budget, and sleeps until it is out of debt. What
 * it may save up lets a burst of crossings pass without delaying the scans after it. */
uint64_t emi_scan_pace(double *credit_ns, uint64_t wall_ns, uint64_t cpu_ns, double budget,
                       uint64_t least_ns)
{
    const double margin = 0.95, saved_wall_ns = 50e6;
    double rate = budget * margin;
    *credit_ns += (double)wall_ns * rate - (double)cpu_ns;
    if (*credit_ns > saved_wall_ns * rate)
        *credit_ns = saved_wall_ns * rate;
    return *credit_ns < 0 ? emi_max(least_ns, (uint64_t)(-*credit_ns / rate)) : least_ns;
}

static void *threads_scan(void *argument)
{
    em_manager *manager = argument;
    threads_begin(manager, "em-scanner");
    double credit_ns = 0;
    uint64_t last_ns = 0, last_cpu_ns = emi_thread_cpu_ns(), due_ns = 0;
    emi_lock(manager);
    while (!manager->stopped) {
        bool scans = manager->has_async && !manager->frozen;
        uint64_t now_ns = emi_now_ns();
        if (scans && now_ns >= due_ns) {
            threads_scan_locked(manager);
            /* The CPU time includes going to sleep and waking, which is most of a small scan. */
            uint64_t cpu_ns = emi_thread_cpu_ns();
            manager->stats.scan_cpu_ns += cpu_ns - last_cpu_ns;
            manager->stats.scan_period_ns =
                emi_scan_pace(&credit_ns, now_ns - last_ns, cpu_ns - last_cpu_ns,
                              emi_setting_locked(manager, EMI_SET_SCAN_BUDGET),
                              emi_whole_setting_locked(manager, EMI_SET_SCAN_PERIOD));
            last_ns = now_ns;
            last_cpu_ns = cpu_ns;
            due_ns = now_ns + manager->stats.scan_period_ns;
        }
        uint64_t wake_ns = EM_FOREVER;
        if (manager->plugins) {
            uint64_t before_ns = emi_thread_cpu_ns();
            uint64_t until_ns = threads_run_periodic_locked(manager);
            last_cpu_ns += emi_thread_cpu_ns() - before_ns;
            wake_ns = emi_add_sat(emi_now_ns(), until_ns);
        }
        /* The lock was let go, so a signal may have been missed. */
        if (manager->has_async && !manager->frozen)
            wake_ns = emi_min(wake_ns, due_ns);
        if (!manager->stopped && !manager->scanner_news)
            emi_wait_locked(manager, &manager->timer, wake_ns);
        if (manager->scanner_news)
            due_ns = emi_min(due_ns, emi_add_sat(last_ns, emi_whole_setting_locked(
                                                              manager, EMI_SET_SCAN_PERIOD)));
        manager->scanner_news = false;
    }
    emi_unlock(manager);
    return threads_end(manager, "em-scanner");
}

void emi_scanner_start_locked(em_manager *manager)
{
    bool wanted = manager->has_async;
    for (const emi_plugin *plugin = manager->plugins; plugin; plugin = plugin->next)
        wanted |= plugin->periodic && plugin->period_ns;
    if (wanted && !manager->has_scanner && threads_may_start_locked(manager) &&
        emi_whole_setting_locked(manager, EMI_SET_WORKERS) &&
        emi_thread_start(&manager->scanner, "em-scanner", threads_scan, manager) == EM_OK) {
        manager->has_scanner = true;
        manager->live_threads++;
    }
    manager->scanner_news = true;
    pthread_cond_signal(&manager->timer);
}

size_t em_manager_poll(em_manager *manager, size_t max_jobs)
{
    if (!manager)
        return 0;
    emi_lock(manager);
    if (!manager->has_scanner) {
        threads_scan_locked(manager);
        threads_run_periodic_locked(manager);
    }
    size_t count = 0;
    while (count < max_jobs && threads_run_one_locked(manager, NULL))
        count++;
    emi_unlock(manager);
    return count;
}

static uint64_t threads_deadline_ns(uint64_t timeout_ns)
{
    return emi_add_sat(emi_now_ns(), timeout_ns);
}

static bool threads_settled_locked(const em_manager *manager)
{
    return manager->live_jobs == (manager->stats.paused ? manager->queue.all.count : 0);
}

em_status em_manager_wait(em_manager *manager, uint64_t timeout_ns)
{
    if (!manager)
        return emi_fail_null();
    uint64_t deadline_ns = threads_deadline_ns(timeout_ns);
    bool in_time = true, scanned = false;
    emi_lock(manager);
    emi_workers_wake_locked(manager, 0);
    while (
        !((scanned = scanned || threads_scan_locked(manager)) && threads_settled_locked(manager)) &&
        in_time) {
        in_time = emi_now_ns() < deadline_ns;
        if (in_time && (emi_has_workers_locked(manager) || !threads_run_one_locked(manager, NULL)))
            emi_wait_locked(manager, &manager->changed, deadline_ns);
    }
    bool settled = scanned && threads_settled_locked(manager);
    size_t unfinished = manager->live_jobs;
    emi_unlock(manager);
    return settled ? EM_OK : emi_fail(EM_ERR_BUSY, "%zu compiles are unfinished", unfinished);
}

static bool threads_announcing_locked(const em_manager *manager)
{
    for (const emi_notice *notice = manager->notices; notice; notice = notice->next)
        if (notice->kind == EMI_NOTICE_JOB_ENDED)
            return true;
    return false;
}

/* Code is installed before its compile is announced, so a program can run it and exit first. The
 * wait is bounded, since the announcer may be this thread, or be held in a callback. */
static void threads_await_announcements_locked(em_manager *manager)
{
    enum { MOST_NS = 1000000000 };
    uint64_t deadline_ns = threads_deadline_ns(MOST_NS);
    while (threads_announcing_locked(manager) &&
           emi_wait_locked(manager, &manager->changed, deadline_ns))
        continue;
}

bool emi_threads_wait_locked(em_manager *manager, uint64_t timeout_ns)
{
    threads_await_announcements_locked(manager);
    uint64_t deadline_ns = threads_deadline_ns(timeout_ns);
    while (manager->live_jobs || manager->live_threads || manager->in_periodic)
        if (!emi_wait_locked(manager, &manager->changed, deadline_ns))
            return false;
    return true;
}

void emi_threads_join(em_manager *manager)
{
    for (size_t i = 0; i < manager->worker_count; i++)
        pthread_join(manager->workers[i], NULL);
    if (manager->has_scanner)
        pthread_join(manager->scanner, NULL);
}
