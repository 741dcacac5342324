/* The sampler. Most tests keep its timers off and send the signal themselves, to choose where it
 * lands. */
#include "base/os.h"
#include "tests/observe/fixture.h"
#include "tests/support/test_allocator.h"

#include <em/manager.h>

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>

static em_observer *observer;
static em_profiler *owner;
static em_method method = {.name = "f"};
static test_allocator allocator;
static atomic_long delivered, in_method, heat;
static atomic_bool signal_in_allocator;
static _Atomic uint64_t wanted_thread, on_wanted_thread;
static atomic_long signals_sent;

static void set_sampling(em_sample_clock clock, uint32_t hz)
{
    CHECK_OK(em_sampling_set(owner, &(em_sampling){sizeof(em_sampling), clock, hz, .heat = 7}));
}

static void take_sample(void)
{
    long allocations = allocator.calls;
    errno = EDOM;
    signals_sent++;
    raise(SIGPROF);
    CHECK_EQ(errno, EDOM);
    CHECK_EQ(allocator.calls, allocations);
}

static void *allocate_under_fire(void *context, size_t bytes)
{
    if (signal_in_allocator)
        take_sample();
    return test_allocate(context, bytes);
}

static void note_sample(void *state, const em_event *event)
{
    (void)state;
    const em_sample_event *sample = &event->sample;
    in_method += sample->frames[0].method == &method && sample->frames[0].tier == 3;
    on_wanted_thread += sample->thread == wanted_thread ? sample->weight : 0;
    delivered++;
}

static void note_heat(em_method *heated, uint32_t tier, uint64_t cpu_ns, uint64_t amount)
{
    (void)tier, (void)cpu_ns;
    CHECK(heated == &method);
    heat += (long)amount;
}

static em_sampling_stats flush_samples(void)
{
    em_sampling_stats stats = {.size = sizeof stats};
    CHECK_OK(em_sampling_flush(observer, &stats));
    return stats;
}

static void *register_on_a_new_thread(void *unused)
{
    take_sample();
    signal_in_allocator = true;
    for (uintptr_t i = 1; i <= 300; i++)
        CHECK_OK(add_code(observer, i * 16, 16, "r"));
    signal_in_allocator = false;
    return unused;
}

/* The tree's nodes are allocated in the middle of a change, with the map's lock held. */
static void a_sample_may_land_in_the_allocator_during_a_change_on_a_new_thread(void)
{
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, register_on_a_new_thread, NULL), 0);
    pthread_join(thread, NULL);
    em_sampling_stats stats = flush_samples();
    CHECK(signals_sent > 301);
    CHECK_EQ(stats.recorded + stats.dropped, signals_sent);
    CHECK_EQ(delivered, stats.recorded);
}

static size_t walk_deeply(void *context, const void *ucontext, em_frame *frames, size_t capacity)
{
    CHECK(ucontext);
    for (size_t i = 0; i < capacity; i++)
        frames[i] = (em_frame){.method = context, .tier = 3};
    return capacity;
}

static void a_full_buffer_drops_and_counts_and_then_recovers(void)
{
    CHECK_OK(em_sampling_set_walker(observer, walk_deeply, &method));
    CHECK_EQ(em_sampling_set_walker(observer, walk_deeply, NULL), EM_ERR_EXISTS);
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < 1000; i++)
            take_sample();
        flush_samples();
    }
    em_sampling_stats stats = flush_samples();
    CHECK(stats.dropped > 0 && stats.recorded > 1000);
    CHECK_EQ(stats.recorded + stats.dropped, 3000);
    CHECK_EQ(in_method, stats.recorded);
    CHECK_EQ(heat, 7 * stats.recorded);
}

static void a_sample_resolves_to_the_code_that_was_there_when_it_was_taken(void)
{
    em_code everything = {sizeof everything, (void *)1, UINTPTR_MAX - 1, .tier = 3, &method};
    CHECK_OK(em_code_register(observer, &everything));
    take_sample();
    CHECK_OK(em_code_unregister(observer, (void *)1));
    CHECK_OK(add_code(observer, 1, UINTPTR_MAX - 1, "its successor"));
    take_sample();
    flush_samples();
    CHECK(delivered == 2 && in_method == 1 && heat == 7);
}

static size_t note_the_stack(void *on_alternate, const void *ucontext, em_frame *frames,
                             size_t capacity)
{
    (void)ucontext, (void)frames, (void)capacity;
    stack_t stack;
    *(bool *)on_alternate = sigaltstack(NULL, &stack) == 0 && (stack.ss_flags & SS_ONSTACK);
    return 0;
}

static void the_handler_runs_on_the_alternate_stack(void)
{
    static char room[1 << 16];
    static bool on_alternate;
    stack_t before;
    CHECK_EQ(sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, &before), 0);
    CHECK_OK(em_sampling_set_walker(observer, note_the_stack, &on_alternate));
    take_sample();
    CHECK_EQ(sigaltstack(&before, NULL), 0);
    flush_samples();
    CHECK(on_alternate && delivered == 1);
}

#if defined(__aarch64__)
/* Sends itself a signal while its return address is signed, as it is from a function's prologue to
 * its epilogue. It takes the arguments of tgkill(). */
void signal_while_signed(int process, int thread, int signal);
__asm__(".text\n"
        "signal_while_signed: hint #25\n" /* paciasp */
        "    mov x8, #131\n"
        "    svc #0\n"
        "    hint #29\n" /* autiasp */
        "    ret\n");

static void note_caller(void *state, const em_event *event)
{
    (void)state;
    in_method += event->sample.frame_count > 1 && event->sample.frames[1].method == &method;
}

static void a_signed_return_address_finds_its_code(void)
{
    enum { LEAF_BYTES = 20, CALLER_BYTES = 1024 };
    char *leaf = (char *)signal_while_signed,
         *caller = (char *)a_signed_return_address_finds_its_code;
    size_t bytes =
        leaf > caller && leaf < caller + CALLER_BYTES ? (size_t)(leaf - caller) : CALLER_BYTES;
    CHECK_OK(em_code_register(observer, &(em_code){sizeof(em_code), leaf, LEAF_BYTES,
                                                   .name = "leaf", .frame = EM_FRAME_NONE}));
    CHECK_OK(
        em_code_register(observer, &(em_code){sizeof(em_code), caller, bytes, .method = &method}));
    CHECK_OK(em_profiler_subscribe(owner, EM_EVENT_SAMPLE, note_caller));
    emi_observer_set_sample_hook(observer, NULL);
    signal_while_signed(getpid(), gettid(), SIGPROF);
    flush_samples();
    CHECK_EQ(in_method, 1);
}
#endif

static void *compile_to_the_job(void *context, em_job *job)
{
    (void)context;
    return job;
}

static void samples_promote_an_interpreted_method_that_has_no_counters(void)
{
    CHECK_OK(em_profiler_detach(owner));
    em_manager *manager;
    em_method *hot;
    void *code;
    CHECK_OK(em_manager_create(NULL, &manager));
    CHECK_OK(em_jit_register(manager, &(em_jit_desc){.size = sizeof(em_jit_desc)}, NULL));
    em_jit_desc compiler = {.size = sizeof compiler, .compile = compile_to_the_job};
    CHECK_OK(em_jit_register(manager, &compiler, NULL));
    em_method_desc desc = {.size = sizeof desc, .handle = &hot};
    CHECK_OK(em_method_register(manager, &desc, &hot));
    CHECK_OK(em_method_prepare(hot, &code));
    em_observer *its = em_manager_observer(manager);
    CHECK_OK(em_sampling_set_walker(its, walk_deeply, hot));
    em_profiler *profiler = new_profiler(its, NULL);
    for (uint32_t each = 0; each <= 100000; each += 100000) {
        CHECK_OK(em_sampling_set(profiler, &(em_sampling){sizeof(em_sampling), .heat = each}));
        take_sample();
        CHECK_OK(em_sampling_flush(its, NULL));
        CHECK_EQ(em_manager_poll(manager, 1), each > 0);
    }
    em_manager_destroy(manager);
}

static void host_handler(int signal)
{
    (void)signal;
}

static void the_first_profiler_owns_the_settings_until_it_leaves(void)
{
    em_profiler *second = new_profiler(observer, NULL);
    em_sampling settings = {.size = sizeof settings};
    set_sampling(EM_SAMPLE_CPU, 5);
    CHECK(em_sampling_enabled(observer) && !em_sampling_get(second, &settings));
    CHECK(settings.clock == EM_SAMPLE_CPU && settings.hz == 5 && settings.signal == SIGPROF);
    CHECK_EQ(em_sampling_set(second, &settings), EM_ERR_BUSY);

    em_observer *other = new_observer();
    CHECK_EQ(em_sampling_set(new_profiler(other, NULL), &settings), EM_ERR_BUSY);
    em_observer_destroy(other);

    CHECK_OK(em_profiler_detach(owner));
    CHECK(!em_sampling_enabled(observer) && signal(SIGPROF, host_handler) == SIG_DFL);
    CHECK_EQ(em_sampling_set(second, &settings), EM_ERR_BUSY);
    CHECK(signal(SIGPROF, SIG_DFL) == host_handler);
    settings.signal = SIGUSR2;
    CHECK_OK(em_sampling_set(second, &settings));
}

static void *spin_until_sampled(void *unused)
{
    wanted_thread = (uint64_t)gettid();
    while (on_wanted_thread < 50)
        emi_now_ns();
    /* Each period is a millisecond of this thread's own time. */
    CHECK(on_wanted_thread <= emi_thread_cpu_ns() / 1000000 + 1);
    return unused;
}

static void cpu_time_samples_a_thread_that_starts_later(void)
{
    set_sampling(EM_SAMPLE_CPU, 1000);
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, spin_until_sampled, NULL), 0);
    pthread_join(thread, NULL);
}

static void block_until_sampled(void)
{
    wanted_thread = (uint64_t)gettid();
    on_wanted_thread = 0;
    while (on_wanted_thread < 20)
        pause();
}

static void wall_time_samples_a_blocked_thread_in_parent_and_child(void)
{
    set_sampling(EM_SAMPLE_WALL, 1000);
    block_until_sampled();
    const char *emulator = getenv("EMULATOR");
    if (emulator && *emulator)
        return; /* qemu cannot start a thread in the child of a threaded process */
    em_observer_fork(observer, EM_FORK_PREPARE);
    pid_t child = fork();
    em_observer_fork(observer, child ? EM_FORK_PARENT : EM_FORK_CHILD);
    block_until_sampled();
    CHECK_OK(em_observer_shutdown(observer));
    if (!child)
        _exit(0);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

int main(void)
{
    void (*const tests[])(void) = {
        a_sample_may_land_in_the_allocator_during_a_change_on_a_new_thread,
        a_full_buffer_drops_and_counts_and_then_recovers,
        a_sample_resolves_to_the_code_that_was_there_when_it_was_taken,
        the_handler_runs_on_the_alternate_stack,
#if defined(__aarch64__)
        a_signed_return_address_finds_its_code,
#endif
        samples_promote_an_interpreted_method_that_has_no_counters,
        the_first_profiler_owns_the_settings_until_it_leaves,
        cpu_time_samples_a_thread_that_starts_later,
        wall_time_samples_a_blocked_thread_in_parent_and_child};
    for (size_t i = 0; i < sizeof tests / sizeof *tests; i++) {
        delivered = in_method = heat = signals_sent = 0;
        test_allocator_init(&allocator, 0);
        allocator.hook.allocate = allocate_under_fire;
        CHECK_OK(em_observer_create(&allocator.hook, &observer));
        emi_observer_set_sample_hook(observer, note_heat);
        owner = new_profiler(observer, NULL);
        CHECK_OK(em_profiler_subscribe(owner, EM_EVENT_SAMPLE, note_sample));
        set_sampling(EM_SAMPLE_OFF, 0);
        tests[i]();
        em_observer_destroy(observer);
        CHECK_EQ(allocator.live, 0);
    }
    printf("%zu passed, 0 failed, 0 skipped\n", sizeof tests / sizeof *tests);
}
