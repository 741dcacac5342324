/* Which thread may compile when: long compiles, serial JITs, and JITs that are not ready. */
#include "em/core/threads.h"
#include "tests/em/gate.h"

#include <sched.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void a_small_job_passes_a_long_compile(void)
{
    gate held;
    gate_init(&held, 1);
    mock_host *host = mock_host_create(&(mock_options){.settings = "workers=1,workers.extra=1",
                                                       .threshold = 100,
                                                       .in_compile = gate_hold,
                                                       .test = &held});
    mock_method *huge = mock_add(host, "huge", 0, NULL), *small = mock_add(host, "small", 0, NULL);
    mock_call(huge, 100);
    gate_wait(&held.arrived);
    mock_call(small, 200);
    CHECK_EQ(mock_explain(small).state, EM_STATE_QUEUED);
    host->now_ns += MOCK_SECOND / 5;
    mock_call(small, 200);
    while (mock_tier(small) == 0)
        sched_yield();
    CHECK_EQ(mock_explain(huge).state, EM_STATE_COMPILING);
    sem_post(&held.opened);
    mock_settle(host);
    mock_host_destroy(host);
}

static void a_jit_that_is_not_ready_keeps_its_jobs(void)
{
    mock_host *host = mock_host_create(&(mock_options){.settings = "workers=1,sync=on"});
    mock_method *f = mock_add(host, "f", 0, NULL);
    em_jit_set_ready(host->jits[1], false);
    mock_call(f, 5000);
    mock_settle(host);
    CHECK(strstr(mock_explain(f).text, "is not ready"));
    CHECK_EQ(em_method_request(f->method, 1, EM_URGENCY_NOW), EM_ERR_BUSY);
    CHECK_EQ(host->attempts, 0);
    em_jit_set_ready(host->jits[1], true);
    mock_settle(host);
    CHECK_EQ(mock_tier(f), 1);
    mock_host_destroy(host);
}

/* Or compiling ahead would make a spare core look busy. A batch counts once. */
static void the_time_of_a_taken_job_is_not_the_programs(void)
{
    enum { WORK_NS = 2000000 };
    mock_host *host = mock_host_create(&(mock_options){.settings = "workers=1"});
    em_method *f = mock_add(host, "f", 0, NULL)->method, *g = mock_add(host, "g", 0, NULL)->method;
    uint64_t before_ns = emi_thread_cpu_ns();
    em_job *first = em_job_take(f, 1), *second = em_job_take(g, 1);
    for (uint64_t until_ns = emi_thread_cpu_ns() + WORK_NS; emi_thread_cpu_ns() < until_ns;)
        continue;
    em_job_finish(second, mock_compile(host, second));
    em_job_finish(first, mock_compile(host, first));
    uint64_t counted_ns = host->manager->threads->host_compile_cpu_ns;
    CHECK(counted_ns >= WORK_NS && counted_ns <= emi_thread_cpu_ns() - before_ns);
    mock_host_destroy(host);
}

/* A child's CPU clock starts from zero. With the parent's compiles taken off, it would seem idle.
 */
static void a_child_measures_its_own_load(void)
{
    mock_host *host = mock_host_create(&(mock_options){0});
    emi_threads *threads = host->manager->threads;
    threads->cpus = 2;
    threads->host_compile_cpu_ns = threads->load_cpu_ns = threads->load_ns = 1000000000;
    em_manager_fork(host->manager, EM_FORK_PREPARE);
    pid_t child = fork();
    em_manager_fork(host->manager, child ? EM_FORK_PARENT : EM_FORK_CHILD);
    if (!child)
        _exit(threads->cpus || threads->host_compile_cpu_ns || threads->load_ns);
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
    mock_host_destroy(host);
}

enum { METHODS = 300 };

static em_method *methods[METHODS + 1];
static atomic_int inside;

static void *compile_alone(void *context, em_job *job)
{
    (void)context;
    CHECK_EQ(inside++, 0);
    CHECK_EQ(em_method_request(methods[METHODS], 1, EM_URGENCY_NOW), EM_ERR_BUSY);
    sched_yield();
    inside--;
    return em_job_method(job);
}

static void *demand_some(void *unused)
{
    for (int i = 0; i < METHODS; i += 3)
        CHECK_OK(em_method_request(methods[i], 1, EM_URGENCY_NOW));
    return unused;
}

static void a_serial_jit_is_never_entered_twice(void)
{
    em_manager *manager;
    CHECK_OK(
        em_manager_create(&(em_host){.size = sizeof(em_host), .settings = "workers=3"}, &manager));
    em_jit_desc jits[] = {{.size = sizeof *jits},
                          {.size = sizeof *jits, .compile = compile_alone, .serial = true}};
    CHECK_OK(em_jit_register(manager, &jits[0], NULL));
    CHECK_OK(em_jit_register(manager, &jits[1], NULL));
    for (int i = 0; i <= METHODS; i++)
        CHECK_OK(em_method_register(
            manager, &(em_method_desc){.size = sizeof(em_method_desc), .handle = &methods[i]},
            &methods[i]));
    pthread_t other;
    CHECK(pthread_create(&other, NULL, demand_some, NULL) == 0);
    for (int i = 0; i < METHODS; i++)
        CHECK_OK(em_method_request(methods[i], 1, i % 5 ? EM_URGENCY_NEXT : EM_URGENCY_NOW));
    pthread_join(other, NULL);
    CHECK_OK(em_manager_wait(manager, EM_FOREVER));
    for (int i = 0; i < METHODS; i++)
        CHECK_EQ(em_method_tier(methods[i]), 1);
    em_manager_destroy(manager);
}

int main(void)
{
    a_small_job_passes_a_long_compile();
    a_jit_that_is_not_ready_keeps_its_jobs();
    the_time_of_a_taken_job_is_not_the_programs();
    a_child_measures_its_own_load();
    a_serial_jit_is_never_entered_twice();
}
