/* Workers, the scanner, the host's own threads, and stopping. Each race is forced: a callback holds
 * one thread inside libem until the others have got there too, so a race that cannot happen is a
 * failure at the deadline. */
#include "em/core/threads.h"
#include "tests/em/gate.h"

#include <dirent.h>
#include <sched.h>

enum { THREADS = 8 };

#define AWAIT(condition)                                                                      \
    for (uint64_t deadline_ns = emi_now_ns() + 60 * MOCK_SECOND; !(condition); sched_yield()) \
    check_equal(emi_now_ns() < deadline_ns, true, #condition, __FILE__, __LINE__)

/* The threads that are waiting for another's compile. */
static int count_waiters(em_manager *manager)
{
    int count = 0;
    emi_lock(manager);
    for (const emi_waiter *waiter = manager->queue->waiters; waiter; waiter = waiter->next)
        count++;
    emi_mutex_unlock(&manager->lock);
    return count;
}

static void listen_for(mock_host *host, em_event_kind kind, void *state,
                       void (*hear)(void *state, const em_event *event))
{
    em_profiler *profiler;
    em_profiler_desc desc = {.size = sizeof desc, .state = state};
    CHECK_OK(em_profiler_attach(em_manager_observer(host->manager), &desc, &profiler));
    CHECK_OK(em_profiler_subscribe(profiler, kind, hear));
}

/* Of the latest crowd: the threads that have done their part, and the callbacks that were held. */
static atomic_int finished, overlaps;

typedef struct crowd {
    pthread_barrier_t start;
    mock_host *host;
    mock_method *method;
    uint32_t version;
    void (*act)(struct crowd *all);
} crowd;

static void *join_in(void *argument)
{
    crowd *all = argument;
    pthread_barrier_wait(&all->start);
    all->act(all);
    finished++;
    return NULL;
}

static void run_together(crowd *all)
{
    pthread_t threads[THREADS];
    finished = overlaps = 0;
    pthread_barrier_init(&all->start, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, join_in, all), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&all->start);
}

/* With a synchronous trigger one thread stays in the compile, and the others count past it. */
static void call_often(crowd *all)
{
    mock_call(all->method, 2000);
    CHECK(mock_entry(all->method));
}

static void report_misses(crowd *all)
{
    CHECK(em_method_guard_failed(all->method->method, all->version, MOCK_GUARD, 1000));
}

static bool hold_for_the_crowd(mock_host *host, em_job *job)
{
    CHECK(!em_job_worker(job) || em_job_worker(job) == host);
    if (em_job_tier(job) == 0)
        AWAIT(count_waiters(host->manager) == THREADS - 1);
    else
        AWAIT(finished == THREADS - !em_job_worker(job));
    overlaps++;
    return true;
}

static void hold_the_first_report(void *state, const em_event *event)
{
    (void)state, (void)event;
    AWAIT(finished == THREADS - 1);
    overlaps++;
}

static void threads_that_cross_or_trap_together_count_once(void)
{
    for (em_trigger trigger = EM_TRIGGER_NOTIFY; trigger <= EM_TRIGGER_ASYNC; trigger++) {
        mock_host *host = mock_host_create(&(mock_options){.settings = "workers=2",
                                                           .trigger = trigger,
                                                           .compiles_tier_0 = true,
                                                           .in_compile = hold_for_the_crowd});
        listen_for(host, EM_EVENT_DEOPTIMIZE, NULL, hold_the_first_report);
        for (int round = 0; round < 10; round++) {
            crowd all = {.method = mock_add(host, "f", 0, NULL), .act = call_often};
            run_together(&all);
            mock_settle(host);
            CHECK(overlaps == 2 && all.method->attempts == 2 && mock_tier(all.method) == 1);
            all.version = mock_entry(all.method)->version;
            all.act = report_misses;
            run_together(&all);
            CHECK(overlaps == 1 && mock_explain(all.method).deopts == 1);
            CHECK(all.method->installed == mock_entry(all.method) && mock_tier(all.method) == 0);
        }
        mock_host_destroy(host);
    }
}

static void count_a_million(crowd *all)
{
    em_counter *entry = em_profile_entry(all->method->counts[0]);
    em_lane lane = em_lane_current();
    for (int round = 0; round < 100; round++) {
        for (int i = 0; i < 10000; i++)
            em_check(entry, lane);
        pthread_barrier_wait(&all->start);
    }
}

static void a_crowd_loses_no_count_and_makes_one_request(void)
{
    mock_host *host = mock_host_create(
        &(mock_options){.settings = "workers=1", .in_compile = hold_for_the_crowd});
    crowd all = {.method = mock_add(host, "f", 0, NULL), .act = count_a_million};
    run_together(&all);
    mock_settle(host);
    CHECK_EQ(em_counter_total(em_profile_entry(all.method->counts[0])), THREADS * 1000000);
    CHECK(overlaps == 1 && mock_stats(host).requested == 1 && mock_tier(all.method) == 1);
    mock_host_destroy(host);
}

static sem_t next_to_trip;

/* A trip that finds no method releases the lock to register one, and delivers any news first. */
static void let_the_next_trip(mock_host *host)
{
    emi_lock(host->manager);
    host->manager->outbox.pause_changed = true;
    emi_mutex_unlock(&host->manager->lock);
    sem_post(&next_to_trip);
}

static void hold_before_registering(void *state, const em_event *event)
{
    (void)event;
    crowd *all = state;
    if (++overlaps < THREADS)
        let_the_next_trip(all->host);
    AWAIT(overlaps == THREADS);
}

static void tick_until_there_is_code(crowd *all)
{
    static int16_t ticks;
    em_method_desc desc = {.size = sizeof desc, .handle = all->method};
    gate_wait(&next_to_trip);
    em_tick16_trip(all->host->manager, &desc, EM_SITE_NONE, &ticks);
    while (!em_method_entry(em_method_find(all->host->manager, desc.handle)))
        if (em_tick16(&ticks, 1))
            em_tick16_trip(all->host->manager, &desc, EM_SITE_NONE, &ticks);
}

static void threads_that_share_a_tick_register_and_compile_once(void)
{
    static mock_method record;
    mock_host *host = mock_host_create(&(mock_options){.settings = "sync=on"});
    crowd all = {.host = host, .method = &record, .act = tick_until_there_is_code};
    CHECK_EQ(sem_init(&next_to_trip, 0, 0), 0);
    listen_for(host, EM_EVENT_RESUME, &all, hold_before_registering);
    let_the_next_trip(host);
    run_together(&all);
    CHECK_EQ(overlaps, THREADS);
    CHECK(mock_stats(host).methods == 1 && mock_stats(host).requested == 1);
    mock_host_destroy(host);
}

typedef struct circle {
    pthread_barrier_t all_compiling;
    mock_method *methods[THREADS];
    atomic_uint joined, refused;
} circle;

static bool need_the_next_method(mock_host *host, em_job *job)
{
    circle *ring = host->options.test;
    pthread_barrier_wait(&ring->all_compiling);
    uint32_t next = (em_method_ordinal(em_job_method(job)) + 1) % THREADS;
    em_status status = em_method_prepare(ring->methods[next]->method, NULL);
    CHECK(status == EM_OK || status == EM_ERR_BUSY);
    ring->refused += status == EM_ERR_BUSY;
    return true;
}

static void prepare_own_method(crowd *all)
{
    circle *ring = all->host->options.test;
    CHECK_OK(em_method_prepare(ring->methods[ring->joined++]->method, NULL));
}

static void of_compiles_that_need_each_other_one_is_refused(void)
{
    static circle ring;
    pthread_barrier_init(&ring.all_compiling, NULL, THREADS);
    mock_host *host = mock_host_create(&(mock_options){
        .compiles_tier_0 = true, .in_compile = need_the_next_method, .test = &ring});
    for (int i = 0; i < THREADS; i++)
        ring.methods[i] = mock_add(host, "f", 0, NULL);
    run_together(&(crowd){.host = host, .act = prepare_own_method});
    CHECK(ring.refused == 1 && host->attempts == THREADS);
    mock_host_destroy(host);
    pthread_barrier_destroy(&ring.all_compiling);
}

/* A callback under a lock would hang here. */
static void every_callback_may_call_back(void)
{
    for (em_trigger trigger = EM_TRIGGER_NOTIFY; trigger <= EM_TRIGGER_ASYNC; trigger++) {
        mock_host *host =
            mock_host_create(&(mock_options){.settings = "workers=1,threshold.site=10000",
                                             .trigger = trigger,
                                             .osr = true,
                                             .reenters = true});
        em_module *module;
        CHECK_OK(em_module_register(host->manager, "m", NULL, &module));
        mock_method *f = mock_add(host, "f", 0, module);
        em_manager_pause(host->manager);
        mock_call(f, 1000);
        mock_loop(f, 0, 10000);
        em_manager_resume(host->manager);
        mock_settle(host);
        CHECK_OK(em_method_invalidate(f->method, EM_VERSION_ALL, MOCK_GUARD, NULL));
        CHECK_OK(em_module_unload(module));
        em_manager_reclaim(host->manager, EM_MARK_NOW);
        CHECK(host->profiles_ready && host->wakes && host->events[EM_EVENT_DEOPTIMIZE] == 2);
        mock_host_destroy(host);
    }
}

/* No machine scans in the nanosecond that this budget allows each period. */
static void the_scanner_lengthens_a_period_that_it_cannot_afford(void)
{
    mock_host *host = mock_host_create(&(mock_options){
        .settings = "workers=1, scan.period=10us, scan.budget=1e-4", .trigger = EM_TRIGGER_ASYNC});
    em_stats stats;
    while ((stats = mock_stats(host)).scan_period_ns <= 10000) {
        CHECK(stats.scans < 10000);
        sched_yield();
    }
    CHECK(stats.scan_cpu_ns);
    mock_host_destroy(host);
}

static bool awaits_cpu(em_manager *manager)
{
    emi_mutex_lock(&manager->lock);
    bool awaits = manager->threads->scanner_awaits_cpu;
    emi_mutex_unlock(&manager->lock);
    return awaits;
}

/* The process has to be idle, so this is the one wait that sleeps. */
static void idle_until_the_scanner_sleeps(em_manager *manager)
{
    for (int tries = 0; !awaits_cpu(manager); tries++) {
        CHECK(tries < 600);
        nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
    }
}

static void an_idle_scanner_wakes_for_work_and_for_a_stop(void)
{
    mock_host *host = mock_host_create(
        &(mock_options){.settings = "workers=1, scan.idle=1ms", .trigger = EM_TRIGGER_ASYNC});
    idle_until_the_scanner_sleeps(host->manager);
    uint64_t scans = mock_stats(host).scans;
    AWAIT(mock_stats(host).scans > scans);
    idle_until_the_scanner_sleeps(host->manager);
    mock_host_destroy(host);
}

static int count_threads(void)
{
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    CHECK(tasks);
    while (readdir(tasks))
        count++;
    closedir(tasks);
    return count;
}

static void no_thread_starts_until_it_is_asked_for_and_then_nobody_polls(void)
{
    gate held;
    gate_init(&held, 1);
    int before = count_threads();
    mock_host *host = mock_host_create(
        &(mock_options){.trigger = EM_TRIGGER_ASYNC, .in_compile = gate_hold, .test = &held});
    mock_method *f = mock_add(host, "f", 0, NULL);
    mock_call(f, 1000);
    CHECK_EQ(count_threads(), before);
    CHECK_OK(em_settings_set(host->manager, "workers=1"));
    gate_wait(&held.arrived);
    CHECK_EQ(mock_explain(f).state, EM_STATE_COMPILING);
    CHECK_EQ(host->live_workers, 1);
    sem_post(&held.opened);
    mock_settle(host);
    CHECK_EQ(mock_tier(f), 1);
    mock_host_destroy(host);
}

static void queue_idle_jobs(mock_host *host, mock_method **all, int count)
{
    for (int i = 0; i < count; i++) {
        all[i] = mock_add(host, "m", 0, NULL);
        CHECK_OK(em_method_request(all[i]->method, 1, EM_URGENCY_IDLE));
    }
}

static void stop_returns_while_a_compile_waits_for_this_thread(void)
{
    enum { JOBS = 101 };
    gate held;
    gate_init(&held, 1);
    mock_host *host = mock_host_create(
        &(mock_options){.settings = "workers=1", .in_compile = gate_hold, .test = &held});
    mock_method *all[JOBS];
    queue_idle_jobs(host, all, JOBS);
    gate_wait(&held.arrived);
    CHECK_EQ(em_manager_wait(host->manager, 1000000), EM_ERR_BUSY);
    em_manager_stop(host->manager);
    CHECK_EQ(host->events[EM_EVENT_COMPILE_FAILED], JOBS - 1);
    CHECK_EQ(em_manager_wait(host->manager, 0), EM_ERR_BUSY);
    CHECK_EQ(em_manager_shutdown(host->manager, 1000000), EM_ERR_BUSY);
    CHECK_EQ(host->events[EM_EVENT_SHUTDOWN], 1);
    sem_post(&held.opened);
    mock_settle(host);
    CHECK(host->attempts == 1 && host->discards == 1 && mock_tier(all[0]) == 0);
    mock_host_destroy(host);
}

static void hold_announcement(void *state, const em_event *event)
{
    (void)event;
    mock_host *host = state;
    sem_post(&((gate *)host->options.test)->arrived);
    AWAIT(host->manager->changed.sleepers == 1);
}

static void shutdown_lets_an_ended_compile_be_announced(void)
{
    mock_method *method;
    gate held;
    gate_init(&held, 0);
    mock_host *host = mock_host_create(&(mock_options){.settings = "workers=1", .test = &held});
    listen_for(host, EM_EVENT_COMPILE_DONE, host, hold_announcement);
    queue_idle_jobs(host, &method, 1);
    gate_wait(&held.arrived);
    CHECK_EQ(host->events[EM_EVENT_TIER_CHANGE], 0);
    em_manager_shutdown(host->manager, 0);
    CHECK_EQ(host->events[EM_EVENT_TIER_CHANGE], 1);
    mock_host_destroy(host);
}

static bool hold_the_worker_and_then_the_first_demand(mock_host *host, em_job *job)
{
    if (em_job_worker(job))
        return gate_hold(host, job);
    AWAIT(count_waiters(host->manager) == THREADS - 1);
    overlaps++;
    return true;
}

static void demand_now(crowd *all)
{
    CHECK_OK(em_method_request(all->method->method, 1, EM_URGENCY_NOW));
    CHECK_EQ(mock_tier(all->method), 1);
}

static void an_urgent_job_does_not_wait_behind_a_busy_worker(void)
{
    enum { JOBS = 10000 };
    static mock_method *all[JOBS];
    gate held;
    gate_init(&held, 1);
    mock_host *host =
        mock_host_create(&(mock_options){.settings = "workers=1",
                                         .in_compile = hold_the_worker_and_then_the_first_demand,
                                         .test = &held});
    queue_idle_jobs(host, all, JOBS);
    gate_wait(&held.arrived);
    run_together(&(crowd){.method = all[JOBS - 1], .act = demand_now});
    CHECK_EQ(overlaps, 1);
    CHECK_OK(em_method_request(all[JOBS - 2]->method, 1, EM_URGENCY_NEXT));
    sem_post(&held.opened);
    mock_settle(host);
    CHECK(host->log[1] == all[JOBS - 1] && host->log[2] == all[JOBS - 2]);
    CHECK_EQ(host->attempts, JOBS);
    mock_host_destroy(host);
}

static void poll_for_work(crowd *all)
{
    while (em_manager_poll(all->host->manager, 3))
        continue;
}

/* No compile ends until every thread that may compile is in one. */
static bool hold_until_all_compile(mock_host *host, em_job *job)
{
    overlaps++;
    AWAIT(overlaps >= (em_job_worker(job) ? host->live_workers : THREADS));
    return true;
}

static void host_threads_share_the_queue_and_a_pause_holds_workers(void)
{
    enum { JOBS = 500 };
    mock_method *all[JOBS];
    mock_host *host = mock_host_create(&(mock_options){.in_compile = hold_until_all_compile});
    queue_idle_jobs(host, all, JOBS);
    CHECK_EQ(host->wakes, JOBS);
    run_together(&(crowd){.host = host, .act = poll_for_work});
    CHECK_EQ(host->attempts, JOBS);

    em_manager_pause(host->manager);
    queue_idle_jobs(host, all, JOBS);
    CHECK_OK(em_settings_set(host->manager, "workers=3")); /* each looks at the queue first */
    mock_settle(host);
    AWAIT(host->manager->threads->work.sleepers == 3);
    CHECK_EQ(host->attempts, JOBS);
    overlaps = 0;
    em_manager_resume(host->manager);
    mock_settle(host);
    CHECK_EQ(host->attempts, 2 * JOBS);
    mock_host_destroy(host);
}

enum { BULK = 50000 };

static mock_method *bulk[BULK];

/* Runs with no lock held. It unloads whatever method the bulk work was to do next. */
static void step_in(void *state, const em_event *event)
{
    (void)event;
    mock_host *host = state;
    uint64_t left = mock_stats(host).queued;
    if (left && !overlaps++)
        CHECK_OK(em_method_unload(bulk[BULK - left]->method));
}

static void bulk_work_lets_go_of_the_lock_as_it_goes(bool unloads)
{
    em_module *module;
    mock_host *host = mock_host_create(&(mock_options){0});
    CHECK_OK(em_module_register(host->manager, "m", NULL, &module));
    for (int i = 0; i < BULK; i++) {
        bulk[i] = mock_add(host, "f", 0, module);
        CHECK_OK(em_method_request(bulk[i]->method, 1, EM_URGENCY_IDLE));
    }
    overlaps = 0;
    listen_for(host, EM_EVENT_COMPILE_FAILED, host, step_in);
    CHECK_OK(unloads ? em_module_unload(module) : em_settings_set(host->manager, "tier.max=0"));
    CHECK(overlaps && mock_stats(host).cancelled == BULK);
    mock_host_destroy(host);
}

int main(void)
{
    no_thread_starts_until_it_is_asked_for_and_then_nobody_polls();
    threads_that_cross_or_trap_together_count_once();
    a_crowd_loses_no_count_and_makes_one_request();
    threads_that_share_a_tick_register_and_compile_once();
    of_compiles_that_need_each_other_one_is_refused();
    every_callback_may_call_back();
    the_scanner_lengthens_a_period_that_it_cannot_afford();
    an_idle_scanner_wakes_for_work_and_for_a_stop();
    stop_returns_while_a_compile_waits_for_this_thread();
    shutdown_lets_an_ended_compile_be_announced();
    an_urgent_job_does_not_wait_behind_a_busy_worker();
    host_threads_share_the_queue_and_a_pause_holds_workers();
    bulk_work_lets_go_of_the_lock_as_it_goes(false);
    bulk_work_lets_go_of_the_lock_as_it_goes(true);
    return 0;
}
