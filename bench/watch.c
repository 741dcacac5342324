/* What watching optimised code costs, and how well it measures time.
 *
 * The "code" is C with the probes that a compiler would add, and the scanner is running. For time,
 * a loop calls two functions a few nanoseconds apart: one does arithmetic and one misses the cache,
 * so their counts say nothing of their times. The peer reads the program counter in a signal. */
#include "bench/support/bench.h"

#include <em/em.h>

#include <math.h>
#include <stdlib.h>
#include <time.h>

enum { CALLS = 20000000, RUNS = 7, TABLE = 1 << 23 };
enum { LOOP, ARITHMETIC, MEMORY, FUNCTIONS };

typedef struct code {
    em_counter *poll;
    uint64_t value;
} code;

static em_manager *manager;
static em_counter *running;
static em_method *methods[FUNCTIONS];
static em_profile *entries, *values;
static code versions[64];
static uint32_t *table;

static void *compile(void *context, em_job *job)
{
    (void)context;
    const em_value_counts *seen = em_snapshot_value(em_job_snapshot(job), 0);
    code *made = &versions[em_job_version(job) % (sizeof versions / sizeof *versions)];
    *made =
        (code){em_job_poll(job, EM_SITE_NONE, 1), em_advise_guards(seen) ? seen->top[0].value : 0};
    return made;
}

static em_manager *start(const char *settings, em_method **out)
{
    em_manager *made;
    bench_check(em_manager_create(&(em_host){sizeof(em_host), .settings = settings}, &made));
    bench_check(em_jit_register(made, &(em_jit_desc){.size = sizeof(em_jit_desc)}, NULL));
    bench_check(
        em_jit_register(made, &(em_jit_desc){sizeof(em_jit_desc), .compile = compile}, NULL));
    for (size_t i = 0; i < FUNCTIONS; i++)
        bench_check(em_method_register(
            made, &(em_method_desc){sizeof(em_method_desc), .handle = &methods[i]}, &out[i]));
    return made;
}

static void add_profiles(void)
{
    em_collector *collector;
    em_collector_desc desc = {sizeof desc, .type = EM_PROFILE_ENTRY_BACKEDGE};
    bench_check(em_collector_create(manager, &desc, &collector));
    bench_check(em_backedge_create(collector, methods[LOOP], NULL, &entries));
    desc.type = EM_PROFILE_VALUE;
    bench_check(em_collector_create(manager, &desc, &collector));
    bench_check(em_value_create(collector, methods[LOOP],
                                &(em_value_desc){sizeof(em_value_desc), .count = 1}, &values));
}

/* ---- Cost ---- */

static inline uint64_t mix(uint64_t x)
{
    x = (x ^ x >> 13) * 0x9E3779B97F4A7C15;
    __asm__ volatile("" : "+r"(x));
    return x;
}

__attribute__((noinline, cold)) static uint64_t interpret(uint64_t x, uint64_t value, em_lane lane)
{
    em_record(em_profile_value_site(values, 0), lane, value);
    em_check(em_profile_entry(entries), lane);
    return mix(x);
}

static const code *promoted(uint64_t value, em_lane lane)
{
    const code *now;
    while (!(now = em_method_entry(methods[LOOP])) || now->value != value)
        if (!now || em_poll(now->poll, lane) != EM_POLL_GO_ON)
            interpret(0, value, lane);
    return now;
}

/* The calls are independent of each other, so that the probes have no latency to hide behind. */
#define CALLING_LOOP(name, polls, marks)                                                      \
    __attribute__((noinline, aligned(64))) static uint64_t name##_callee(                     \
        uint64_t x, em_counter *poll, em_lane lane)                                           \
    {                                                                                         \
        if ((polls) && em_poll(poll, lane) != EM_POLL_GO_ON)                                  \
            return interpret(x, 1, lane);                                                     \
        if (marks)                                                                            \
            em_set_running(running, lane, poll);                                              \
        return mix(x);                                                                        \
    }                                                                                         \
    __attribute__((noinline, aligned(64))) static double name(em_counter *poll, em_lane lane) \
    {                                                                                         \
        double begun_ns = bench_now_ns();                                                     \
        for (uint64_t i = 0; i < CALLS; i++) {                                                \
            name##_callee(i, poll, lane);                                                     \
            if (marks)                                                                        \
                em_set_running(running, lane, poll);                                          \
        }                                                                                     \
        return (bench_now_ns() - begun_ns) / (double)CALLS;                                   \
    }

CALLING_LOOP(unwatched, false, false)
CALLING_LOOP(polled, true, false)
CALLING_LOOP(polled_and_timed, true, true)

static double cpu_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static double other_threads_ns(void)
{
    return cpu_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_ns(CLOCK_THREAD_CPUTIME_ID);
}

static void measure_cost(em_lane lane)
{
    em_counter *poll = promoted(1, lane)->poll;
    double bare[RUNS], polls[RUNS], both[RUNS];
    double begun_ns = bench_now_ns(), scanner_ns = other_threads_ns();
    for (int run = 0; run < RUNS; run++) {
        bare[run] = unwatched(poll, lane);
        polls[run] = polled(poll, lane);
        both[run] = polled_and_timed(poll, lane);
    }
    double share = 100 * (other_threads_ns() - scanner_ns) / (bench_now_ns() - begun_ns);
    bench_row row = {
        "Watching", "ns", bench_median(polls, RUNS), "no probe", bench_median(bare, RUNS),
        NULL,       false};
    bench_report(row, "a tiny call with a poll and its bursts");
    row.ours = bench_median(both, RUNS);
    bench_report(row, "the same, and both stores for its time");
    bench_report((bench_row){.group = "Watching", "percent of a core", share},
                 "the scanner, meanwhile");

    begun_ns = bench_now_ns();
    promoted(2, lane);
    bench_report((bench_row){.group = "Watching", "ms", (bench_now_ns() - begun_ns) / 1e6},
                 "from a change of value to new code");
}

/* ---- Time ---- */

/* Each function has a section of its own, whose bounds the linker gives. */
#define TIMED(name)                                                   \
    extern const char name##_start[] __asm__("__start_timed_" #name); \
    extern const char name##_stop[] __asm__("__stop_timed_" #name);   \
    __attribute__((noinline, section("timed_" #name))) static uint64_t name

TIMED(arithmetic)(uint64_t x, em_lane lane)
{
    em_set_running(running, lane, &methods[ARITHMETIC]);
    for (int i = 0; i < 40; i++)
        x = mix(x);
    return x;
}

TIMED(memory)(uint64_t x, em_lane lane)
{
    em_set_running(running, lane, &methods[MEMORY]);
    return x + table[x % TABLE];
}

TIMED(loop)(uint64_t x, em_lane lane)
{
    for (int call = 0; call < CALLS / 2; call++) {
        x = memory(arithmetic(x, lane), lane);
        em_set_running(running, lane, &methods[LOOP]);
        for (int i = 0; i < 20; i++)
            x = mix(x + 1);
    }
    em_set_running(running, lane, NULL);
    return x;
}

static void read_shares(em_method *const *of, double *shares)
{
    double total = 0;
    for (size_t i = 0; i < FUNCTIONS; i++)
        total += shares[i] = (double)em_method_time(of[i], 0, EM_VERSION_ALL);
    for (size_t i = 0; i < FUNCTIONS; i++)
        shares[i] *= 100 / total;
}

static void measure_time(em_lane lane)
{
    const char *bounds[FUNCTIONS][2] = {
        {loop_start, loop_stop}, {arithmetic_start, arithmetic_stop}, {memory_start, memory_stop}};
    static const char *const names[FUNCTIONS] = {"a loop", "its arithmetic callee",
                                                 "its callee that misses the cache"};
    em_method *sampled[FUNCTIONS];
    em_manager *peer = start("", sampled);
    em_profiler *sampler;
    for (size_t i = 0; i < FUNCTIONS; i++) {
        em_code range = {sizeof range, bounds[i][0], (size_t)(bounds[i][1] - bounds[i][0]),
                         .method = sampled[i]};
        bench_check(em_code_register(em_manager_observer(peer), &range));
    }
    for (uint32_t i = 0; i < TABLE; i++)
        table[i] = i;
    bench_check(em_profiler_attach(em_manager_observer(peer),
                                   &(em_profiler_desc){.size = sizeof(em_profiler_desc)},
                                   &sampler));
    bench_check(
        em_sampling_set(sampler, &(em_sampling){sizeof(em_sampling), EM_SAMPLE_CPU, .hz = 997}));
    loop(1, lane);
    double ours[FUNCTIONS], theirs[FUNCTIONS];
    read_shares(methods, ours);
    read_shares(sampled, theirs);
    for (size_t i = 0; i < FUNCTIONS; i++)
        bench_report((bench_row){"Watching", "percent of the time", ours[i], "the sampler",
                                 theirs[i], "within 5 points", fabs(ours[i] - theirs[i]) <= 5},
                     "%s", names[i]);
    em_manager_destroy(peer);
}

int main(void)
{
    manager = start("workers=1", methods);
    add_profiles();
    running = em_manager_running(manager);
    table = malloc(TABLE * sizeof *table);
    bench_check(running && table ? EM_OK : EM_ERR_MEMORY);
    measure_cost(em_lane_current());
    measure_time(em_lane_current());
    em_manager_destroy(manager);
    free(table);
    return 0;
}
