#include "em/core/threads.h"
#include "base/cpus.h"
#include "em/core/plugin.h"

#include <math.h>

uint32_t emi_compilers_locked(const em_manager *manager)
{
    return (uint32_t)emi_max(emi_whole_setting_locked(manager, EMI_SET_WORKERS), 1);
}

void emi_taken_job_begins_locked(em_job *job)
{
    const em_manager *manager = job->jit->manager;
    const em_job *first = manager->queue->running;
    while (!pthread_equal(first->thread, job->thread))
        first = first->next;
    job->taken_at_cpu_ns =
        first == job && emi_has_workers_locked(manager) ? emi_thread_cpu_ns() : 0;
}

void emi_taken_job_ends_locked(const em_job *job)
{
    if (job->taken_at_cpu_ns && pthread_equal(job->thread, pthread_self()))
        job->jit->manager->threads->host_compile_cpu_ns +=
            emi_sub_sat(emi_thread_cpu_ns(), job->taken_at_cpu_ns);
}

static uint64_t threads_program_cpu_ns_locked(const emi_threads *threads)
{
    uint64_t ns = emi_sub_sat(emi_process_cpu_ns(), threads->host_compile_cpu_ns);
    for (size_t i = 0; i < threads->worker_count; i++)
        ns = emi_sub_sat(ns, emi_cpu_ns_of(threads->workers[i]));
    return ns;
}

void emi_load_forget_locked(emi_threads *threads)
{
    threads->cpus = 0;
    threads->load_ns = threads->host_compile_cpu_ns = 0;
}

/* Until the first measurement, the program is taken to use one core. */
uint32_t emi_spare_cores_locked(em_manager *manager)
{
    enum { PERIOD_NS = 50000000 };
    const double tolerance = 0.25;
    emi_threads *threads = manager->threads;
    if (emi_setting_locked(manager, EMI_SET_SPARE_CORES) >= 0)
        return (uint32_t)emi_whole_setting_locked(manager, EMI_SET_SPARE_CORES);
    if (!emi_has_workers_locked(manager) || emi_setting_locked(manager, EMI_SET_REPEATABLE) != 0)
        return 0;
    uint64_t now_ns = emi_now_ns();
    if (now_ns - threads->load_ns >= PERIOD_NS) {
        uint64_t cpu_ns = threads_program_cpu_ns_locked(threads);
        double load = threads->cpus ? (double)emi_sub_sat(cpu_ns, threads->load_cpu_ns) /
                                          (double)(now_ns - threads->load_ns)
                                    : 1;
        threads->cpus = threads->cpus ? threads->cpus : emi_cpu_count();
        threads->spare_cores = (uint32_t)fmax(threads->cpus - load + tolerance, 0);
        threads->load_ns = now_ns;
        threads->load_cpu_ns = cpu_ns;
    }
    return (uint32_t)emi_min(threads->spare_cores, emi_compilers_locked(manager));
}

/* An extra worker takes only what is small beside the compiles that hold the others. */
uint64_t emi_worker_allowance_locked(const em_manager *manager)
{
    enum { LONG_NS = 100000000, TIMES_SMALLER = 4 };
    const emi_threads *threads = manager->threads;
    uint64_t workers = emi_whole_setting_locked(manager, EMI_SET_WORKERS);
    if (threads->busy_workers < workers)
        return EM_FOREVER;
    if (!workers ||
        threads->busy_workers >= workers + emi_whole_setting_locked(manager, EMI_SET_WORKERS_EXTRA))
        return 0;
    uint64_t now_ns = emi_manager_age_ns(manager), shortest_ns = EM_FOREVER;
    for (const em_job *job = manager->queue->running; job; job = job->next)
        for (size_t i = 0; i < threads->worker_count && !job->taken; i++)
            if (pthread_equal(job->thread, threads->workers[i]))
                shortest_ns = emi_min(shortest_ns, now_ns - job->begun_ns);
    return shortest_ns < LONG_NS || shortest_ns == EM_FOREVER ? 0 : shortest_ns / TIMES_SMALLER;
}

static bool threads_may_start_locked(const em_manager *manager)
{
    return !manager->stopped && !manager->threads->inheriting;
}

static bool threads_want_scanner_locked(const em_manager *manager)
{
    bool wanted = manager->threads->scan || emi_setting_locked(manager, EMI_SET_RECORD) != 0;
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
    if (!manager->stats.paused && jobs)
        emi_outbox_wake(&manager->outbox, jobs, manager->host.wake != NULL);
}

/* A waiting method goes on crossing as it runs, so no timer is needed. */
void emi_workers_relieve_locked(em_manager *manager)
{
    uint64_t most_ns = manager->queue->all.count ? emi_worker_allowance_locked(manager) : 0;
    if (most_ns && most_ns != EM_FOREVER && emi_queue_best(manager->queue, NULL, most_ns)) {
        emi_threads_start_locked(
            manager, emi_min(manager->threads->busy_workers + 1, EMI_MAX_WORKERS), false);
        emi_workers_wake_locked(manager, 1);
    }
}

void emi_scanner_start_locked(em_manager *manager)
{
    if (emi_whole_setting_locked(manager, EMI_SET_WORKERS) && threads_want_scanner_locked(manager))
        manager->threads->short_of_threads |= threads_start_scanner_locked(manager) != EM_OK;
    manager->threads->scanner_news = true;
    emi_cond_signal(&manager->threads->timer);
}

bool emi_scanner_take_news_locked(em_manager *manager)
{
    bool news = manager->threads->scanner_news;
    manager->threads->scanner_news = false;
    return news;
}

void emi_thread_leave_locked(em_manager *manager, bool early)
{
    emi_threads *threads = manager->threads;
    threads->live_threads--;
    if (!early)
        return;
    pthread_detach(pthread_self());
    for (size_t i = 0; i < threads->worker_count; i++)
        if (pthread_equal(threads->workers[i], pthread_self()))
            threads->workers[i] = threads->workers[--threads->worker_count];
    if (threads->has_scanner && pthread_equal(threads->scanner, pthread_self()))
        threads->has_scanner = false;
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
