/* Watching with real threads: where their time goes, and polls that race with the manager. */
#include "em/core/threads.h"
#include "em/timekeeping.h"
#include "em/watch/watcher.h"
#include "tests/em/watched_host.h"

#include <pthread.h>
#include <sched.h>

static pthread_barrier_t turn;
static em_counter *running;
static const void *to_run;

static void *burn(void *unused)
{
    em_lane lane = em_lane_current();
    pthread_barrier_wait(&turn);
    while (pthread_barrier_wait(&turn), to_run != &turn) {
        uint64_t begun_ns = emi_thread_cpu_ns();
        em_set_running(running, lane, to_run);
        while (emi_thread_cpu_ns() - begun_ns < UINT64_C(5) * MS)
            continue;
        pthread_barrier_wait(&turn);
    }
    return unused;
}

/* Has the other thread run `what`, takes a sample, and returns the time that `f` gained. */
static uint64_t time_gained(const function *f, const void *what, uint32_t tier, uint32_t version)
{
    uint64_t before_ns = em_method_time(f->method, tier, version);
    to_run = what;
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
    host.now_ns += UINT64_C(10000) * MS;
    em_manager_poll(host.manager, 0);
    return em_method_time(f->method, tier, version) - before_ns;
}

static void time_goes_to_what_a_thread_says_that_it_runs(void)
{
    static const char machine_code[16];
    start_host("", 1);
    function *f = add_function("f", (behaviour){0}), *g = add_function("g", (behaviour){0});
    CHECK_OK(em_method_request(f->method, 1, EM_URGENCY_NOW));
    em_code range = {sizeof range, machine_code, sizeof machine_code, .tier = 1,
                     .method = g->method};
    CHECK_OK(em_code_register(em_manager_observer(host.manager), &range));
    running = em_manager_running(host.manager);
    CHECK(running && running == em_manager_running(host.manager));
    pthread_t thread;
    pthread_barrier_init(&turn, NULL, 2);
    CHECK(pthread_create(&thread, NULL, burn, NULL) == 0);
    pthread_barrier_wait(&turn);
    CHECK_EQ(time_gained(f, NULL, EM_TIER_NONE, EM_VERSION_ALL), 0);

    const code *first = entry_of(f);
    CHECK(time_gained(f, first->poll, 1, first->version) >= UINT64_C(5) * MS);
    CHECK(time_gained(f, f, 0, EM_VERSION_ALL) >= UINT64_C(5) * MS);
    CHECK(time_gained(g, machine_code + 3, 1, EM_VERSION_ALL) >= UINT64_C(5) * MS);
    CHECK_EQ(time_gained(f, g, EM_TIER_NONE, EM_VERSION_ALL), 0);
    CHECK_EQ(time_gained(f, first->poll, 0, EM_VERSION_ALL), 0);
    CHECK_EQ(time_gained(f, first->poll, 1, first->version + 1), 0);
    CHECK_EQ(time_gained(f, running, EM_TIER_NONE, EM_VERSION_ALL), 0);

    /* A thread's word may go on naming code that has been freed. */
    const em_counter *freed = first->poll;
    CHECK_OK(em_method_invalidate(f->method, EM_VERSION_ALL, EM_SITE_NONE, NULL));
    em_manager_reclaim(host.manager, EM_MARK_NOW);
    CHECK_EQ(time_gained(f, freed, EM_TIER_NONE, EM_VERSION_ALL), 0);
    to_run = &turn;
    pthread_barrier_wait(&turn);
    pthread_join(thread, NULL);
    stop_host();
}

static void the_samplers_time_counts_until_threads_are_sampled(void)
{
    start_host("", 1);
    function *f = add_function("f", (behaviour){0});
    emi_on_sample(f->method, 1, MS, 0);
    CHECK(em_manager_running(host.manager));
    emi_on_sample(f->method, 1, MS, 0);
    CHECK_EQ(em_method_time(f->method, 1, EM_VERSION_ALL), MS);
    stop_host();
}

static void wake_ups_die_away_while_nothing_runs(void)
{
    start_host("", 1);
    function *f = add_function("f", (behaviour){0});
    run(f, call, 100);
    const emi_plugin *watcher = host.manager->plugins;
    int wake_ups = 0;
    for (; host.now_ns < UINT64_C(3600000) * MS; wake_ups++) {
        host.now_ns = watcher->due_ns;
        em_manager_poll(host.manager, 0);
    }
    CHECK(wake_ups < 40);
    call(f, false);
    CHECK(watcher->due_ns <= host.now_ns + EMI_REVIEW_NS);
    stop_host();
}

static void a_change_is_followed_whichever_allocation_fails(void)
{
    long failing = 0;
    for (bool failed = true; failed; failing++) {
        start_host("drift.trial=1ms,watch.budget=0.05", 1);
        host.guards = true;
        function *f = add_function("f", (behaviour){.taken = 0.5, .value = 1});
        f->callee = add_function("callee", (behaviour){0});
        host.allocator.failing_call = host.allocator.calls + 1 + failing;
        em_manager_running(host.manager);
        for (; f->does.value <= 2; f->does.value++)
            for (int ms = 0; !entry_of(f) || entry_of(f)->guarded_value != f->does.value; ms++) {
                CHECK(ms < 3000);
                run(f, call, 1);
            }
        failed = host.allocator.calls >= host.allocator.failing_call;
        stop_host();
    }
    CHECK(failing > 40);
}

/* ---- A host whose code is nothing but its poll ---- */

enum { THREADS = 4, LEAST_VERSIONS = 6 };

static em_method *shared;
static em_profile *counts;
static atomic_uint bursts;
static atomic_bool done;

static void *compile_poll(void *context, em_job *job)
{
    (void)context;
    return em_job_poll(job, EM_SITE_NONE, 1);
}

static void give_back(void *context, em_method *method, void *poll)
{
    (void)context, (void)method, (void)poll;
}

static void *call_shared(void *unused)
{
    for (em_lane lane = em_lane_current(); !done; sched_yield()) {
        em_counter *poll = em_method_entry(shared);
        em_set_running(running, lane, poll);
        em_poll_action action = poll ? em_poll(poll, lane) : EM_POLL_LEAVE;
        bursts += action == EM_POLL_BURST;
        if (action != EM_POLL_GO_ON)
            em_check(em_profile_entry(counts), lane);
    }
    return unused;
}

static void threads_poll_while_code_is_replaced(const char *settings)
{
    em_manager *manager;
    em_collector *collector;
    em_collector_desc entries = {sizeof entries, .type = EM_PROFILE_ENTRY_BACKEDGE};
    em_jit_desc lower = {.size = sizeof lower};
    em_jit_desc upper = {sizeof upper, .compile = compile_poll, .discard = give_back};
    CHECK_OK(em_manager_create(&(em_host){sizeof(em_host), .settings = settings}, &manager));
    CHECK_OK(em_collector_create(manager, &entries, &collector));
    CHECK_OK(em_jit_register(manager, &lower, NULL));
    CHECK_OK(em_jit_register(manager, &upper, NULL));
    CHECK_OK(em_method_register(
        manager, &(em_method_desc){sizeof(em_method_desc), .handle = &shared}, &shared));
    CHECK_OK(em_backedge_create(collector, shared, NULL, &counts));
    running = em_manager_running(manager);
    pthread_t threads[THREADS];
    done = false;
    bursts = 0;
    for (size_t i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, call_shared, NULL) == 0);
    em_stats stats = {.size = sizeof stats};
    for (uint64_t deadline_ns = emi_now_ns() + UINT64_C(60000) * MS;
         stats.requested < LEAST_VERSIONS || bursts < 1000; sched_yield()) {
        CHECK(emi_now_ns() < deadline_ns);
        CHECK_OK(em_manager_stats(manager, &stats));
    }
    done = true;
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    em_manager_destroy(manager);
}

int main(void)
{
    time_goes_to_what_a_thread_says_that_it_runs();
    the_samplers_time_counts_until_threads_are_sampled();
    wake_ups_die_away_while_nothing_runs();
    a_change_is_followed_whichever_allocation_fails();
    threads_poll_while_code_is_replaced("stress=on,workers=2");
    threads_poll_while_code_is_replaced("stress=on,sync=on");
    return 0;
}
