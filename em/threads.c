/* Who does the work: libem's workers and scanner, or the host's threads when they poll or wait. */
#include "base/error.h"
#include "em/core.h"

uint32_t emi_compilers_locked(const em_manager *manager)
{
    return (uint32_t)emi_max(emi_whole_setting_locked(manager, EMI_SET_WORKERS), 1);
}

/* On the stack of one of libem's threads. */
typedef struct threads_self {
    em_manager *manager;
    const char *name;
    bool is_worker;
    bool started; /* the callbacks that open its life have returned */
    bool busy;    /* it is counted in `busy_workers` */
    void *worker; /* the host's */
} threads_self;

/* A callback has ended the thread. One that never got started is replaced only when there is new
 * work, since its successor may fare no better. */
static void threads_unwound(void *argument)
{
    threads_self *self = argument;
    em_manager *manager = self->manager;
    if (self->started && self->is_worker && manager->host.worker_stop)
        manager->host.worker_stop(manager->host.context, self->worker);
    emi_mutex_regain(&manager->lock);
    pthread_detach(pthread_self());
    for (size_t i = 0; i < manager->worker_count; i++)
        if (pthread_equal(manager->workers[i], pthread_self()))
            manager->workers[i] = manager->workers[--manager->worker_count];
    manager->has_scanner &= self->is_worker;
    manager->busy_workers -= self->busy;
    manager->live_threads--;
    if (self->started) {
        emi_workers_wake_locked(manager, 0);
        emi_scanner_start_locked(manager);
    }
    emi_unlock_unwinding(manager);
}

static void threads_serve(threads_self *self, void (*serve_locked)(threads_self *self))
{
    EMI_CALL;
    emi_lock(self->manager);
    serve_locked(self);
    emi_unlock(self->manager);
}

static void *threads_live(threads_self *self, void (*serve_locked)(threads_self *self))
{
    em_manager *manager = self->manager;
    const em_host *host = &manager->host;
    pthread_cleanup_push(threads_unwound, self);
    em_raise_thread_start(manager->observer, (em_thread_event){self->name});
    if (self->is_worker && host->worker_start)
        self->worker = host->worker_start(host->context);
    self->started = true;
    threads_serve(self, serve_locked);
    self->started = false;
    if (self->is_worker && host->worker_stop)
        host->worker_stop(host->context, self->worker);
    em_raise_thread_stop(manager->observer, (em_thread_event){self->name});
    pthread_cleanup_pop(false);
    emi_lock(manager);
    manager->live_threads--;
    emi_unlock_unwinding(manager);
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
static void threads_work_locked(threads_self *self)
{
    enum { RETRY_NS = 100000000 };
    em_manager *manager = self->manager;
    while (!manager->stopped) {
        self->busy = true;
        bool ran = manager->busy_workers++ < emi_whole_setting_locked(manager, EMI_SET_WORKERS) &&
                   threads_run_one_locked(manager, self->worker);
        manager->busy_workers--;
        self->busy = false;
        uint64_t retry_ns = manager->short_of_threads ? emi_now_ns() + RETRY_NS : EM_FOREVER;
        if (!ran && !emi_wait_locked(manager, &manager->work, retry_ns, EMI_OPEN_NOTHING))
            emi_workers_wake_locked(manager, 0);
    }
}

static void *threads_work(void *manager)
{
    return threads_live(&(threads_self){manager, "em-worker", .is_worker = true},
                        threads_work_locked);
}

static void *threads_scan(void *manager);

static bool threads_may_start_locked(const em_manager *manager)
{
    return !manager->stopped && !manager->inheriting;
}

static bool threads_want_scanner_locked(const em_manager *manager)
{
    bool wanted = manager->has_async;
    for (const emi_plugin *plugin = manager->plugins; plugin; plugin = plugin->next)
        wanted |= plugin->periodic && plugin->period_ns;
    return wanted;
}

static em_status threads_start_scanner_locked(em_manager *manager)
{
    if (manager->has_scanner || !threads_may_start_locked(manager))
        return EM_OK;
    em_status status = emi_thread_start(&manager->scanner, "em-scanner", threads_scan, manager);
    manager->has_scanner = status == EM_OK;
    manager->live_threads += manager->has_scanner;
    return status;
}

/* A call that needs threads starts them before it changes anything, so that it can fail whole. */
em_status emi_threads_start_locked(em_manager *manager, uint64_t workers, bool with_scanner)
{
    while (threads_may_start_locked(manager) && manager->worker_count < workers) {
        em_status status = emi_thread_start(&manager->workers[manager->worker_count], "em-worker",
                                            threads_work, manager);
        if (status != EM_OK)
            return status;
        manager->worker_count++;
        manager->live_threads++;
    }
    return workers && (with_scanner || threads_want_scanner_locked(manager))
               ? threads_start_scanner_locked(manager)
               : EM_OK;
}

em_status emi_manager_start_scanner(em_manager *manager)
{
    emi_lock(manager);
    em_status status =
        emi_threads_start_locked(manager, emi_whole_setting_locked(manager, EMI_SET_WORKERS), true);
    emi_unlock(manager);
    return status;
}

/* A forked child has nobody to tell of a thread that the system refuses. It asks again with each
 * job, crossing and new method, and from any worker that it does have. */
void emi_workers_wake_locked(em_manager *manager, size_t jobs)
{
    uint64_t workers = emi_whole_setting_locked(manager, EMI_SET_WORKERS);
    if (manager->worker_count < workers || manager->short_of_threads)
        manager->short_of_threads = emi_threads_start_locked(manager, workers, false) != EM_OK;
    if (!manager->stats.paused && jobs) {
        manager->wakeups += jobs;
        manager->host_wakeup = manager->host.wake != NULL;
    }
}

static void threads_scan_unwound(void *argument)
{
    em_manager *manager = argument;
    emi_mutex_regain(&manager->lock);
    manager->scanning = false;
    emi_unlock_unwinding(manager);
}

/* Lets go of the lock. Returns false if it must wait for a scan or for a method to be freed. */
static bool threads_scan_locked(em_manager *manager)
{
    if (!manager->has_async || manager->frozen || manager->stopped)
        return true;
    if (manager->scanning || manager->freers)
        return false;
    manager->scanning = true;
    pthread_cleanup_push(threads_scan_unwound, manager);
    emi_unlock(manager);
    emi_store_scan(manager->store);
    pthread_cleanup_pop(false);
    emi_lock(manager);
    manager->scanning = false;
    manager->stats.scans++;
    emi_cond_broadcast(&manager->changed);
    emi_sweep_locked(manager);
    return true;
}

static void threads_periodic_unwound(void *argument)
{
    em_manager *manager = argument;
    emi_mutex_regain(&manager->lock);
    manager->in_periodic = false;
    emi_unlock_unwinding(manager);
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
            plugin->due_ns = emi_add_sat(emi_manager_age_ns(manager), plugin->period_ns);
            manager->in_periodic = true;
            pthread_cleanup_push(threads_periodic_unwound, manager);
            emi_unlock(manager);
            plugin->periodic(plugin);
            pthread_cleanup_pop(false);
            emi_lock(manager);
            manager->in_periodic = false;
            plugin->due_ns = emi_add_sat(emi_manager_age_ns(manager), plugin->period_ns);
            emi_cond_broadcast(&manager->changed);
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

static void threads_keep_scanning_locked(threads_self *self)
{
    em_manager *manager = self->manager;
    double credit_ns = 0;
    uint64_t last_ns = 0, last_cpu_ns = emi_thread_cpu_ns(), due_ns = 0;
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
            emi_wait_locked(manager, &manager->timer, wake_ns, EMI_OPEN_NOTHING);
        if (manager->scanner_news)
            due_ns = emi_min(due_ns, emi_add_sat(last_ns, emi_whole_setting_locked(
                                                              manager, EMI_SET_SCAN_PERIOD)));
        manager->scanner_news = false;
    }
}

static void *threads_scan(void *manager)
{
    return threads_live(&(threads_self){manager, .name = "em-scanner"},
                        threads_keep_scanning_locked);
}

void emi_scanner_start_locked(em_manager *manager)
{
    if (emi_whole_setting_locked(manager, EMI_SET_WORKERS) && threads_want_scanner_locked(manager))
        manager->short_of_threads |= threads_start_scanner_locked(manager) != EM_OK;
    manager->scanner_news = true;
    emi_cond_signal(&manager->timer);
}

size_t em_manager_poll(em_manager *manager, size_t max_jobs)
{
    EMI_CALL;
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
    EMI_CALL;
    if (!manager)
        return emi_fail_null();
    uint64_t deadline_ns = threads_deadline_ns(timeout_ns);
    emi_opening opening = emi_this_call.outermost ? EMI_OPEN_ALL : EMI_OPEN_SIGNALS;
    bool in_time = true, scanned = false;
    emi_lock(manager);
    emi_workers_wake_locked(manager, 0);
    while (
        !((scanned = scanned || threads_scan_locked(manager)) && threads_settled_locked(manager)) &&
        in_time) {
        in_time = emi_now_ns() < deadline_ns;
        if (in_time && (emi_has_workers_locked(manager) || !threads_run_one_locked(manager, NULL)))
            emi_wait_locked(manager, &manager->changed, deadline_ns, opening);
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
           emi_wait_locked(manager, &manager->changed, deadline_ns, EMI_OPEN_SIGNALS))
        continue;
}

/* exit() may come from a compile, or from a signal handler that interrupted one. */
static bool threads_is_compiling_locked(const em_manager *manager)
{
    for (const em_job *job = manager->running; job; job = job->next)
        if (!job->taken && pthread_equal(job->thread, pthread_self()))
            return true;
    return false;
}

bool emi_threads_wait_locked(em_manager *manager, uint64_t timeout_ns)
{
    threads_await_announcements_locked(manager);
    if (threads_is_compiling_locked(manager))
        return false;
    uint64_t deadline_ns = threads_deadline_ns(timeout_ns);
    while (manager->live_jobs || manager->live_threads || manager->in_periodic)
        if (!emi_wait_locked(manager, &manager->changed, deadline_ns, EMI_OPEN_SIGNALS))
            return false;
    return true;
}

void emi_threads_join(em_manager *manager)
{
    while (manager->worker_count)
        pthread_join(manager->workers[--manager->worker_count], NULL);
    if (manager->has_scanner)
        pthread_join(manager->scanner, NULL);
    manager->has_scanner = false;
}
