/* libem's side of bench/events.sh. Prints nanoseconds for each event.
 *
 *     ours off | inline | called | trace DIRECTORY THREADS | module DESCRIPTION METHODS | sample */
#include "bench/events/timing.h"

#include <em/em.h>

#include <signal.h>
#include <stdio.h>
#include <string.h>

static em_observer *observer;
static em_method *method;
static uint64_t heard;

static void count(void *state, const em_event *event)
{
    (void)state;
    (void)event;
    heard++;
}

/* The method of Calls.cs: as it is, as an interpreter would raise its events, and as a JIT would
 * once a filter has asked for them. */

__attribute__((noinline)) static int step_plain(int x)
{
    return x * 3 + 1;
}

__attribute__((noinline)) static int step_tested(int x)
{
    em_raise_method_enter(observer, (em_method_event){method});
    x = x * 3 + 1;
    em_raise_method_leave(observer, (em_method_event){method});
    return x;
}

__attribute__((noinline)) static int step_instrumented(int x)
{
    em_method_enter(observer, method);
    x = x * 3 + 1;
    em_method_leave(observer, method);
    return x;
}

static int calls;

#define DEFINE_LOOP(step)                              \
    static void loop_##step(void *context, int thread) \
    {                                                  \
        (void)context, (void)thread;                   \
        for (int i = 0, end = calls; i < end; i++) {   \
            int result = step_##step(i);               \
            __asm__ volatile("" : : "r"(result));      \
        }                                              \
    }
DEFINE_LOOP(plain)
DEFINE_LOOP(tested)
DEFINE_LOOP(instrumented)

static double added_by(void (*loop)(void *context, int thread), int count_of_calls)
{
    calls = count_of_calls;
    return (least_ns(1, loop) - least_ns(1, loop_plain)) / (2.0 * calls);
}

static void raise_allocations(void *context, int thread)
{
    (void)context, (void)thread;
    static const em_type type = {1, "Node", NULL, 0};
    for (uintptr_t i = 0; i < TRACED_EVENTS; i++)
        em_raise_allocation(observer, (em_object_event){(void *)i, &type, 24, method});
}

static double time_trace(const char *directory, int threads)
{
    em_trace *trace;
    em_trace_options options = {sizeof options, directory, .match_any = EM_KEYWORD_ALLOCATIONS};
    bench_check(em_trace_start(observer, &options, &trace));
    double ns = least_ns(threads, raise_allocations) / (double)TRACED_EVENTS;
    em_trace_stats stats = {.size = sizeof stats};
    bench_check(em_trace_stop(trace, &stats));
    return stats.written >= (uint64_t)TRACED_EVENTS * ROUNDS * (unsigned)threads ? ns : -1;
}

static double time_callback(void (*loop)(void *context, int thread))
{
    enum { CALLS = 5000000 };
    em_profiler *profiler;
    bench_check(em_profiler_attach(observer, &(em_profiler_desc){.size = sizeof(em_profiler_desc)},
                                   &profiler));
    bench_check(em_profiler_subscribe(profiler, EM_EVENT_METHOD_ENTER, count));
    bench_check(em_profiler_subscribe(profiler, EM_EVENT_METHOD_LEAVE, count));
    double ns = added_by(loop, CALLS);
    return heard == 2ULL * CALLS * ROUNDS ? ns : -1;
}

static em_method *methods[1000000];
static size_t method_count;

static void call_each_method(void *context, int thread)
{
    (void)context, (void)thread;
    for (size_t i = 0, at = 0; i < (size_t)calls; i++, at = at + 1 < method_count ? at + 1 : 0) {
        em_method_enter(observer, methods[at]);
        em_method_leave(observer, methods[at]);
    }
}

static double time_module(em_manager *manager, const char *description)
{
    if (method_count == 0 || method_count > sizeof methods / sizeof(em_method *))
        return -1;
    for (size_t i = 0; i < method_count; i++) {
        em_method_desc desc = {.size = sizeof desc, .handle = &methods[i], .name = "Step"};
        bench_check(em_method_register(manager, &desc, &methods[i]));
    }
    bench_check(em_observer_load(observer, description));
    calls = method_count > TRACED_EVENTS ? (int)method_count : TRACED_EVENTS;
    return least_ns(1, call_each_method) / (2.0 * calls);
}

/* The signal, the walk and the folding, but not the timer. */
static void take_samples(void *context, int thread)
{
    (void)context, (void)thread;
    for (int i = 0; i < calls; i++)
        raise(SIGPROF);
    bench_check(em_sampling_flush(observer, NULL));
}

int main(int argc, char **argv)
{
    em_manager *manager;
    bench_check(em_manager_create(NULL, &manager));
    em_method_desc desc = {.size = sizeof desc, .handle = &method, .name = "Step"};
    bench_check(em_method_register(manager, &desc, &method));
    observer = em_manager_observer(manager);

    double ns = -1;
    if (argc == 2 && strcmp(argv[1], "off") == 0) {
        ns = added_by(loop_tested, 5000000);
        ns = ns > 0 ? ns : 0;
    } else if (argc == 2 && strcmp(argv[1], "inline") == 0) {
        ns = time_callback(loop_tested);
    } else if (argc == 2 && strcmp(argv[1], "called") == 0) {
        ns = time_callback(loop_instrumented);
    } else if (argc == 4 && strcmp(argv[1], "trace") == 0) {
        ns = time_trace(argv[2], (int)strtol(argv[3], NULL, 10));
    } else if (argc == 4 && strcmp(argv[1], "module") == 0) {
        method_count = strtoul(argv[3], NULL, 10);
        ns = time_module(manager, argv[2]);
    } else if (argc == 2 && strcmp(argv[1], "sample") == 0) {
        bench_check(em_observer_load(observer, "sample:hz=1,out=/dev/null"));
        calls = 2000;
        ns = least_ns(1, take_samples) / calls;
    }
    em_manager_destroy(manager);
    if (ns < 0)
        fprintf(stderr, "%s: wrong arguments, or events were lost\n", argv[0]);
    else
        printf("%.2f\n", ns);
    return ns < 0;
}
