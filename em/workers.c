#include "em/workers.h"
#include "base/error.h"
#include "em/compile.h"
#include "em/core/plugin.h"
#include "em/core/record.h"
#include "em/core/threads.h"
#include "em/notice.h"
#include "em/reclaim.h"

/* On the stack of one of libem's threads. */
typedef struct workers_self {
    em_manager *manager;
    const char *name;
    bool is_worker;
    bool started; /* the host's callbacks for its start have returned */
    bool busy;    /* it is counted in `busy_workers` */
    void *worker; /* the host's */
} workers_self;

/* A callback has ended the thread. One that never got started is replaced only when there is new
 * work, since its successor may fare no better. */
static void workers_unwound(void *argument)
{
    workers_self *self = argument;
    em_manager *manager = self->manager;
    if (self->started && self->is_worker && manager->host.worker_stop)
        manager->host.worker_stop(manager->host.context, self->worker);
    emi_mutex_regain(&manager->lock);
    manager->threads->busy_workers -= self->busy;
    emi_thread_leave_locked(manager, true);
    if (self->started) {
        emi_workers_wake_locked(manager, 0);
        emi_scanner_start_locked(manager);
    }
    emi_unlock_unwinding(manager);
}

static void workers_serve(workers_self *self, void (*serve_locked)(workers_self *self))
{
    EMI_CALL;
    emi_lock(self->manager);
    serve_locked(self);
    emi_unlock(self->manager);
}

static void *workers_run(workers_self *self, void (*serve_locked)(workers_self *self))
{
    em_manager *manager = self->manager;
    const em_host *host = &manager->host;
    pthread_cleanup_push(workers_unwound, self);
    em_observer_raise(manager->observer,
                      &(em_event){EM_EVENT_THREAD_START, .thread = {self->name}});
    if (self->is_worker && host->worker_start)
        self->worker = host->worker_start(host->context);
    self->started = true;
    workers_serve(self, serve_locked);
    self->started = false;
    if (self->is_worker && host->worker_stop)
        host->worker_stop(host->context, self->worker);
    em_observer_raise(manager->observer, &(em_event){EM_EVENT_THREAD_STOP, .thread = {self->name}});
    pthread_cleanup_pop(false);
    emi_lock(manager);
    emi_thread_leave_locked(manager, false);
    emi_unlock_unwinding(manager);
    return NULL;
}

/* Releases the lock. Returns false if there was no job. */
static bool workers_run_one_locked(em_manager *manager, void *worker, uint64_t most_ns)
{
    em_job *job = emi_job_next_locked(manager, NULL, most_ns);
    if (job) {
        emi_job_run_locked(job, worker);
        emi_sweep_locked(manager);
    }
    return job != NULL;
}

/* A worker that the setting no longer allows stays asleep. */
static void workers_work_locked(workers_self *self)
{
    enum { RETRY_NS = 100000000 };
    em_manager *manager = self->manager;
    while (!manager->stopped) {
        uint64_t most_ns = emi_worker_allowance_locked(manager);
        self->busy = true;
        manager->threads->busy_workers++;
        bool ran = most_ns && workers_run_one_locked(manager, self->worker, most_ns);
        manager->threads->busy_workers--;
        self->busy = false;
        uint64_t retry_ns =
            manager->threads->short_of_threads ? emi_now_ns() + RETRY_NS : EM_FOREVER;
        if (!ran && !emi_wait_locked(manager, &manager->threads->work, retry_ns, EMI_OPEN_NOTHING))
            emi_workers_wake_locked(manager, 0);
    }
}

void *emi_worker_run(void *manager)
{
    return workers_run(&(workers_self){manager, "em-worker", .is_worker = true},
                       workers_work_locked);
}

/* Releases the lock. Returns false if it must wait for a scan or for a method to be freed. */
static bool workers_scan_locked(em_manager *manager)
{
    if (!manager->threads->scan || manager->frozen || manager->stopped)
        return true;
    if (manager->threads->scanning || manager->retired->freers)
        return false;
    size_t (*scan)(emi_store *store) = manager->threads->scan;
    manager->threads->scanning = true;
    EMI_CLEAR_IF_UNWOUND(manager, &manager->threads->scanning);
    emi_unlock(manager);
    scan(manager->store);
    pthread_cleanup_pop(false);
    emi_lock(manager);
    manager->threads->scanning = false;
    manager->stats.scans++;
    emi_cond_broadcast(&manager->changed);
    emi_sweep_locked(manager);
    return true;
}

/* Releases the lock. Returns the time until the next hook is due. */
static uint64_t workers_run_periodic_locked(em_manager *manager)
{
    uint64_t soonest_ns = emi_record_sweep_locked(manager, false);
    for (emi_plugin *plugin = manager->plugins; plugin; plugin = plugin->next) {
        if (!plugin->periodic || !plugin->period_ns)
            continue;
        if (emi_manager_age_ns(manager) >= plugin->due_ns && !manager->threads->in_periodic &&
            !manager->stopped) {
            plugin->due_ns = emi_add_sat(emi_manager_age_ns(manager), plugin->period_ns);
            manager->threads->in_periodic = true;
            EMI_CLEAR_IF_UNWOUND(manager, &manager->threads->in_periodic);
            emi_unlock(manager);
            plugin->periodic(plugin);
            pthread_cleanup_pop(false);
            emi_lock(manager);
            manager->threads->in_periodic = false;
            plugin->due_ns = emi_add_sat(emi_manager_age_ns(manager), plugin->period_ns);
            emi_cond_broadcast(&manager->changed);
        }
        soonest_ns = emi_min(soonest_ns, emi_sub_sat(plugin->due_ns, emi_manager_age_ns(manager)));
    }
    return soonest_ns;
}

/* The scanner earns CPU time at a little under its budget, and sleeps until it has earned what it
 * used. What it may save up lets a burst of crossings pass without delaying the scans after it. */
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

/* What the scanner knows of whether the program is running at all. */
typedef struct workers_idleness {
    uint64_t since_ns, checked_ns, cpu_ns;
} workers_idleness;

/* Returns the least time to sleep. Counters give no signal, so the scanner sleeps for a share of
 * the time for which the rest of the process has used almost no CPU. A short wait, as for input or
 * for a lock, does not count, or it would delay the compiles that follow. */
static uint64_t workers_doze_ns(workers_idleness *idle)
{
    enum { CHECK_NS = 20000000, BUSY_NS = 200000 };
    enum { SHORT_WAIT_NS = 100000000, SHARE = 2, LONGEST_NS = 1000000000 };
    uint64_t now_ns = emi_now_ns();
    if (now_ns - idle->checked_ns >= CHECK_NS) {
        uint64_t own_ns = emi_thread_cpu_ns(), cpu_ns = emi_sub_sat(emi_process_cpu_ns(), own_ns);
        if (!idle->checked_ns || emi_sub_sat(cpu_ns, idle->cpu_ns) >= BUSY_NS)
            idle->since_ns = now_ns;
        idle->cpu_ns = cpu_ns;
        idle->checked_ns = now_ns;
    }
    return emi_min(emi_sub_sat(idle->checked_ns - idle->since_ns, SHORT_WAIT_NS) / SHARE,
                   LONGEST_NS);
}

/* After `scan.idle`, and once each periodic task has had its last turn, it stops waking at all. */
static bool workers_may_await_cpu_locked(const em_manager *manager, const workers_idleness *idle)
{
    uint64_t idle_ns = idle->checked_ns - idle->since_ns,
             least_ns = emi_whole_setting_locked(manager, EMI_SET_SCAN_IDLE);
    bool may =
        least_ns && idle_ns >= least_ns && !manager->stopped && !manager->threads->scanner_news;
    for (const emi_plugin *plugin = manager->plugins; may && plugin; plugin = plugin->next)
        may = !plugin->periodic || plugin->period_ns <= idle_ns;
    return may;
}

static void workers_await_cpu_locked(em_manager *manager)
{
    manager->threads->scanner_awaits_cpu = true;
    emi_mutex_unlock(&manager->lock);
    emi_await_cpu_use();
    emi_mutex_lock(&manager->lock);
    manager->threads->scanner_awaits_cpu = false;
}

static void workers_keep_scanning_locked(workers_self *self)
{
    em_manager *manager = self->manager;
    double credit_ns = 0;
    workers_idleness idle = {0};
    uint64_t last_ns = 0, last_cpu_ns = emi_thread_cpu_ns(), due_ns = 0;
    while (!manager->stopped) {
        bool scans = manager->threads->scan && !manager->frozen;
        uint64_t now_ns = emi_now_ns();
        if (scans && now_ns >= due_ns) {
            workers_scan_locked(manager);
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
        if (manager->plugins || emi_setting_locked(manager, EMI_SET_RECORD) != 0) {
            uint64_t before_ns = emi_thread_cpu_ns();
            uint64_t until_ns = workers_run_periodic_locked(manager);
            last_cpu_ns += emi_thread_cpu_ns() - before_ns;
            wake_ns = emi_add_sat(emi_now_ns(), until_ns);
        }
        /* The lock was released, so a signal may have been missed. */
        if (manager->threads->scan && !manager->frozen)
            wake_ns = emi_min(wake_ns, due_ns);
        uint64_t doze_ns = workers_doze_ns(&idle);
        wake_ns = emi_max(wake_ns, doze_ns ? idle.checked_ns + doze_ns : 0);
        bool awaits_cpu = workers_may_await_cpu_locked(manager, &idle);
        if (awaits_cpu)
            workers_await_cpu_locked(manager);
        else if (!manager->stopped && !manager->threads->scanner_news)
            emi_wait_locked(manager, &manager->threads->timer, wake_ns, EMI_OPEN_NOTHING);
        if (emi_scanner_take_news_locked(manager) || awaits_cpu) {
            uint64_t period_ns = emi_whole_setting_locked(manager, EMI_SET_SCAN_PERIOD);
            due_ns = emi_min(due_ns, emi_add_sat(last_ns, period_ns));
            idle.since_ns = idle.checked_ns;
        }
    }
}

void *emi_scanner_run(void *manager)
{
    return workers_run(&(workers_self){manager, .name = "em-scanner"},
                       workers_keep_scanning_locked);
}

size_t em_manager_poll(em_manager *manager, size_t max_jobs)
{
    EMI_CALL;
    if (!manager)
        return 0;
    emi_lock(manager);
    if (!manager->threads->has_scanner) {
        workers_scan_locked(manager);
        workers_run_periodic_locked(manager);
    }
    size_t count = 0;
    while (count < max_jobs && workers_run_one_locked(manager, NULL, EM_FOREVER))
        count++;
    emi_unlock(manager);
    return count;
}

static uint64_t workers_deadline_ns(uint64_t timeout_ns)
{
    return emi_add_sat(emi_now_ns(), timeout_ns);
}

static bool workers_settled_locked(const em_manager *manager)
{
    const emi_queue *queue = manager->queue;
    return queue->live_jobs == queue->all.count &&
           (manager->stats.paused || !emi_queue_best(queue, NULL, EM_FOREVER));
}

em_status em_manager_wait(em_manager *manager, uint64_t timeout_ns)
{
    EMI_CALL;
    if (!manager)
        return emi_fail_null();
    uint64_t deadline_ns = workers_deadline_ns(timeout_ns);
    emi_opening opening = emi_this_call.outermost ? EMI_OPEN_ALL : EMI_OPEN_SIGNALS;
    bool in_time = true, scanned = false;
    emi_lock(manager);
    emi_workers_wake_locked(manager, 0);
    while (
        !((scanned = scanned || workers_scan_locked(manager)) && workers_settled_locked(manager)) &&
        in_time) {
        in_time = emi_now_ns() < deadline_ns;
        if (in_time &&
            (emi_has_workers_locked(manager) || !workers_run_one_locked(manager, NULL, EM_FOREVER)))
            emi_wait_locked(manager, &manager->changed, deadline_ns, opening);
    }
    bool settled = scanned && workers_settled_locked(manager);
    size_t unfinished = manager->queue->live_jobs;
    emi_unlock(manager);
    return settled ? EM_OK : emi_fail(EM_ERR_BUSY, "%zu compiles are unfinished", unfinished);
}

static bool workers_announcing_locked(const em_manager *manager)
{
    for (const emi_notice *notice = manager->outbox.notices; notice; notice = notice->next)
        if (notice->kind == EMI_NOTICE_JOB_ENDED)
            return true;
    return false;
}

/* Code is installed before its compile is announced, so a program can run it and exit first. The
 * wait is bounded, since the announcer may be this thread, or be held in a callback. */
static void workers_await_announcements_locked(em_manager *manager)
{
    enum { MOST_NS = 1000000000 };
    uint64_t deadline_ns = workers_deadline_ns(MOST_NS);
    while (workers_announcing_locked(manager) &&
           emi_wait_locked(manager, &manager->changed, deadline_ns, EMI_OPEN_SIGNALS))
        continue;
}

/* exit() may come from a compile, or from a signal handler that interrupted one. */
static bool workers_is_compiling_locked(const em_manager *manager)
{
    for (const em_job *job = manager->queue->running; job; job = job->next)
        if (!job->taken && pthread_equal(job->thread, pthread_self()))
            return true;
    return false;
}

bool emi_threads_wait_locked(em_manager *manager, uint64_t timeout_ns)
{
    workers_await_announcements_locked(manager);
    if (workers_is_compiling_locked(manager))
        return false;
    uint64_t deadline_ns = workers_deadline_ns(timeout_ns);
    while (manager->queue->live_jobs || manager->threads->live_threads ||
           manager->threads->in_periodic)
        if (!emi_wait_locked(manager, &manager->changed, deadline_ns, EMI_OPEN_SIGNALS))
            return false;
    return true;
}
