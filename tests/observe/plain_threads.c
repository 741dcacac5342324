/* What must hold while other threads raise events and change the code map. */
#include "base/arith.h"
#include "observe/readers.h"
#include "tests/observe/fixture.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>

enum { THREADS = 3 };

static em_observer *observer;
static em_method method = {.name = "f"};
static pthread_t threads[THREADS];
static atomic_bool stopping;

static void start_threads(void *(*run)(void *))
{
    stopping = false;
    for (uintptr_t i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, run, (void *)i), 0);
}

static void stop_threads(void)
{
    stopping = true;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void *enter_for_ever(void *unused)
{
    for (; !stopping; sched_yield())
        em_method_enter(observer, &method);
    return unused;
}

static atomic_long inside, entered;

static void linger(void *state, const em_event *event)
{
    (void)event;
    inside++;
    entered++;
    sched_yield();
    CHECK_EQ(*(int *)state, 42);
    inside--;
}

static void no_callback_runs_after_a_detach(void)
{
    start_threads(enter_for_ever);
    for (int round = 0; round < 100; round++) {
        int state = 42;
        em_profiler *profiler = new_profiler(observer, &state);
        CHECK_OK(em_profiler_subscribe(profiler, EM_EVENT_METHOD_ENTER, linger));
        for (long before = entered; entered == before;)
            sched_yield();
        CHECK_OK(em_profiler_detach(profiler));
        state = 0;
        CHECK_EQ(inside, 0);
    }
    stop_threads();
}

/* Even slots hold ranges that stay; each thread adds and removes its share of the odd ones. */
enum { SLOTS = 2 * THREADS * 400, SLOT_BYTES = 32 };

static void *churn_code(void *index)
{
    for (uint64_t seed = (uintptr_t)index; !stopping;) {
        uintptr_t pair = emi_random_below(&seed, SLOTS / 2 / THREADS) * THREADS + (uintptr_t)index;
        uintptr_t start = (2 * pair + 1) * SLOT_BYTES;
        if (code_at(observer, start))
            CHECK_OK(em_code_unregister(observer, (void *)start));
        else
            CHECK_OK(add_code(observer, start, SLOT_BYTES, "passing"));
        uintptr_t stays = 2 * (1 + emi_random_below(&seed, SLOTS / 2)) * SLOT_BYTES;
        CHECK_EQ(code_at(observer, stays + SLOT_BYTES - 1), stays);
    }
    return NULL;
}

typedef struct mirror {
    atomic_bool live[SLOTS + 1];
} mirror;

static void mirror_code(void *state, const em_event *event)
{
    mirror *self = state;
    bool loading = event->kind == EM_EVENT_CODE_LOAD;
    bool was =
        atomic_exchange(&self->live[(uintptr_t)event->code.code->start / SLOT_BYTES], loading);
    CHECK(!(loading && was));
}

static void late_subscribers_and_lookups_see_each_range_once(void)
{
    static mirror mirrors[20];
    for (uintptr_t slot = 2; slot <= SLOTS; slot += 2)
        CHECK_OK(add_code(observer, slot * SLOT_BYTES, SLOT_BYTES, "stays"));
    start_threads(churn_code);
    for (int i = 0; i < 20; i++) {
        em_profiler *profiler = new_profiler(observer, &mirrors[i]);
        CHECK_OK(em_profiler_subscribe(profiler, EM_EVENT_CODE_UNLOAD, mirror_code));
        CHECK_OK(em_profiler_subscribe(profiler, EM_EVENT_CODE_LOAD, mirror_code));
        for (int pass = 0; pass < 10; pass++)
            for (uintptr_t slot = 2; slot <= SLOTS; slot += 2)
                CHECK_EQ(code_at(observer, slot * SLOT_BYTES), slot * SLOT_BYTES);
    }
    stop_threads();
    for (int i = 0; i < 20; i++)
        for (uintptr_t slot = 1; slot <= SLOTS; slot++)
            CHECK_EQ(mirrors[i].live[slot], code_at(observer, slot * SLOT_BYTES) != 0);
}

static atomic_long raised;

static void raise_one(int signal)
{
    em_raise_gc(observer, (em_gc_event){EM_GC_END, (uint32_t)signal});
    raised++;
}

static void *raise_for_ever(void *unused)
{
    while (!stopping)
        raise_one(0);
    return unused;
}

static em_trace *start_gc_trace(void)
{
    em_trace *trace;
    em_trace_options options = {sizeof options, ".", .match_any = EM_KEYWORD_GC};
    CHECK_OK(em_trace_start(observer, &options, &trace));
    raised = 0;
    return trace;
}

static void a_trace_accounts_for_every_event_under_flushes_and_signals(void)
{
    em_trace *trace = start_gc_trace();
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = raise_one}, NULL);
    start_threads(raise_for_ever);
    for (int round = 0; round < 200 || raised < 100000; round++) {
        pthread_kill(threads[round % THREADS], SIGUSR1);
        CHECK_OK(em_trace_flush(trace, NULL));
    }
    stop_threads();
    em_trace_stats stats = {.size = sizeof stats};
    CHECK_OK(em_trace_stop(trace, &stats));
    CHECK_EQ(stats.written + stats.dropped, raised);
    CHECK(stats.written > stats.dropped);
}

static void shut_down_and_stop(int signal)
{
    (void)signal;
    CHECK_OK(em_observer_shutdown(observer));
    stopping = true;
}

/* As a program's handler does by calling exit(). Many of these land in the write of a batch. */
static void a_shutdown_that_interrupts_a_traced_event_returns(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = shut_down_and_stop}, NULL);
    for (int round = 0; round < 30; round++) {
        start_gc_trace();
        stopping = false;
        CHECK_EQ(pthread_create(threads, NULL, raise_for_ever, NULL), 0);
        while (raised < 3500 + 10 * round) /* a batch holds about 3,600 */
            sched_yield();
        pthread_kill(*threads, SIGUSR1);
        pthread_join(*threads, NULL);
        em_observer_destroy(observer);
        observer = new_observer();
    }
}

static void *call_once_and_end(void *unused)
{
    raise_one(0);
    em_method_enter(observer, &method);
    CHECK(emi_this_reader()->index < 200);
    return unused;
}

static void short_lived_threads_lose_nothing_and_reuse_their_records(void)
{
    em_trace *trace = start_gc_trace();
    CHECK_OK(em_observer_load(observer, "calls:out=calls"));
    for (int round = 0; round < 200; round++) {
        start_threads(call_once_and_end);
        stop_threads();
    }
    em_trace_stats stats = {.size = sizeof stats};
    CHECK_OK(em_trace_stop(trace, &stats));
    CHECK_EQ(stats.written, 200 * THREADS);
    CHECK_OK(em_observer_shutdown(observer));
    CHECK(strstr(file_text("calls"), "\n600\t"));
}

static void wait_inside(void *state, const em_event *event)
{
    count_event(state, event);
    while (!stopping)
        sched_yield();
}

static void a_child_does_not_wait_for_callbacks_of_its_parent(void)
{
    static atomic_long waiting;
    em_profiler *profiler = new_profiler(observer, &waiting);
    CHECK_OK(em_profiler_subscribe(profiler, EM_EVENT_METHOD_ENTER, wait_inside));
    start_threads(enter_for_ever);
    while (waiting < THREADS)
        sched_yield();
    em_observer_fork(observer, EM_FORK_PREPARE);
    pid_t child = fork();
    em_observer_fork(observer, child ? EM_FORK_PARENT : EM_FORK_CHILD);
    if (!child)
        _exit(em_profiler_detach(profiler) != EM_OK || em_observer_shutdown(observer) != EM_OK);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    stop_threads();
}

int main(void)
{
    void (*const tests[])(void) = {no_callback_runs_after_a_detach,
                                   late_subscribers_and_lookups_see_each_range_once,
                                   a_trace_accounts_for_every_event_under_flushes_and_signals,
                                   a_shutdown_that_interrupts_a_traced_event_returns,
                                   short_lived_threads_lose_nothing_and_reuse_their_records,
                                   a_child_does_not_wait_for_callbacks_of_its_parent};
    enter_scratch();
    for (size_t i = 0; i < sizeof tests / sizeof *tests; i++) {
        observer = new_observer();
        tests[i]();
        em_observer_destroy(observer);
    }
    leave_scratch();
    printf("%zu passed, 0 failed, 0 skipped\n", sizeof tests / sizeof *tests);
}
