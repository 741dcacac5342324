/* An observer stays usable, and its files whole, when a call of it is unwound, cancelled or
 * interrupted by exit(). */
#include "tests/observe/fixture.h"
#include "tests/support/exit_in_handler.h"

#include <em/sampling.h>

#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { PATIENCE_SECONDS = 120 };

static em_observer *observer;
static em_profiler *profiler;
static em_method method = {.name = "f"};
static em_module module = {.name = "library"};

static void cover_method(void)
{
    static const em_coverage_point point = {{0, 1, 1, "f.js"}, 0};
    uint64_t *counters;
    CHECK_OK(em_coverage_create(observer, &method, &point, 1, &counters));
    counters[0] = 7;
}

static void *result_of_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    void *result;
    CHECK_EQ(pthread_create(&thread, NULL, run, argument), 0);
    pthread_join(thread, &result);
    return result;
}

/* Of the first file that matches. */
static off_t size_of(const char *pattern)
{
    glob_t found;
    struct stat file;
    CHECK(glob(pattern, 0, NULL, &found) == 0);
    CHECK(stat(found.gl_pathv[0], &file) == 0);
    globfree(&found);
    return file.st_size;
}

/* ---- Unwinding. pthread_exit() unwinds as an exception does, and a cleanup handler stands for the
 * code that catches it. ---- */

static _Thread_local bool armed;

static void leave_if_armed(void *state)
{
    (void)state;
    if (armed) {
        armed = false;
        pthread_exit(&observer);
    }
}

static void on_event(void *state, const em_event *event)
{
    (void)event;
    leave_if_armed(state);
}

static void on_point(void *state, em_method *subject, const em_line *place, uint64_t count)
{
    (void)subject, (void)place, (void)count;
    leave_if_armed(state);
}

static bool on_coverage_filter(void *state, em_method *subject)
{
    (void)subject;
    leave_if_armed(state);
    return true;
}

static unsigned on_call_filter(void *state, em_method *subject)
{
    return on_coverage_filter(state, subject);
}

static atomic_long starts;

static em_status on_init(const em_profiler_api *api, em_observer *host, const char *args)
{
    (void)api, (void)host, (void)args;
    leave_if_armed(NULL);
    starts++;
    return EM_OK;
}

typedef enum way {
    RAISE,
    ENTER,
    REGISTER,
    UNREGISTER,
    ENUMERATE_MODULES,
    CATCH_UP_ON_CODE,
    FILTER_CALLS,
    FILTER_COVERAGE,
    READ_COVERAGE,
    LOAD,
    RELEASE,
    SAMPLE,
    SHUT_DOWN,
    WAYS
} way;

static void call_back(way how)
{
    em_profiler *other;
    switch (how) {
    case RAISE:
        em_raise_gc(observer, (em_gc_event){0});
        break;
    case ENTER:
        em_method_enter(observer, &method);
        break;
    case REGISTER:
        add_code(observer, 0x2000, 16, "new");
        break;
    case UNREGISTER:
        em_code_unregister(observer, (void *)0x1000);
        break;
    case ENUMERATE_MODULES:
        em_observer_enumerate(observer, on_event, NULL);
        break;
    case CATCH_UP_ON_CODE:
        em_profiler_subscribe(new_profiler(observer, NULL), EM_EVENT_CODE_LOAD, on_event);
        break;
    case FILTER_CALLS:
        em_calls_wanted(observer, &method);
        break;
    case FILTER_COVERAGE:
        em_coverage_wanted(observer, &method);
        break;
    case READ_COVERAGE:
        em_coverage_read(observer, NULL, on_point, NULL);
        break;
    case LOAD:
        em_observer_load(observer, "linked");
        break;
    case RELEASE:
        CHECK_OK(em_profiler_attach(
            observer, &(em_profiler_desc){sizeof(em_profiler_desc), .release = leave_if_armed},
            &other));
        em_profiler_detach(other);
        break;
    case SAMPLE: /* until this thread, and not the sampler's, delivers one */
        other = new_profiler(observer, NULL);
        CHECK_OK(em_sampling_set(other, &(em_sampling){.size = sizeof(em_sampling)}));
        while (true) {
            raise(SIGPROF);
            em_sampling_flush(observer, NULL);
        }
    default:
        em_observer_shutdown(observer);
    }
}

/* A detach is refused on a thread that seems to be in a callback or to hold a lock. */
static void carry_on(void *spare)
{
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    CHECK(!sigismember(&blocked, SIGTERM));
    CHECK_OK(em_profiler_detach(spare));
}

static void *unwind(void *how)
{
    pthread_cleanup_push(carry_on, new_profiler(observer, NULL));
    em_raise_gc(observer, (em_gc_event){0}); /* a thread's first event takes another path */
    armed = true;
    call_back(*(way *)how);
    pthread_cleanup_pop(false);
    return NULL;
}

static void an_unwound_callback_leaves_the_observer_usable(way how)
{
    static const em_profiler_module linked = {
        .version = EM_PROFILER_VERSION, .name = "linked", .init = on_init};
    observer = new_observer();
    profiler = new_profiler(observer, NULL);
    starts = 0;
    for (em_event_kind kind = 0; kind < EM_EVENT_COUNT; kind++)
        if (kind != EM_EVENT_ALLOCATION)
            CHECK_OK(em_profiler_subscribe(profiler, kind, on_event));
    em_profiler_filter_calls(profiler, on_call_filter);
    em_profiler_filter_coverage(profiler, on_coverage_filter);
    CHECK_OK(em_observer_link(observer, &linked));
    CHECK_OK(em_observer_load(observer, "coverage:out=unwound.info"));
    CHECK_OK(add_code(observer, 0x1000, 16, "old"));
    emi_observer_add_module(observer, &module);
    cover_method();

    CHECK(result_of_thread(unwind, &how) == &observer);

    CHECK(em_coverage_wanted(observer, &method));
    CHECK_OK(em_observer_load(observer, "linked"));
    CHECK_EQ(starts, 1);
    CHECK_EQ(em_code_unregister(observer, (void *)0x1000) == EM_OK, how != UNREGISTER);
    emi_observer_remove_module(observer, &module);
    emi_observer_forget_method(observer, &method);
    CHECK_OK(em_profiler_detach(profiler));
    em_observer_destroy(observer);
    CHECK(strstr(file_text("unwound.info"), "DA:1,7\n") && remove("unwound.info") == 0);
}

/* ---- Cancellation ---- */

static void *work_while_cancelled(void *unused)
{
    pthread_cancel(pthread_self());
    em_trace *trace;
    em_trace_stats stats = {.size = sizeof stats};
    em_trace_options options = {sizeof options, "cancelled", .match_any = EM_KEYWORD_GC};
    CHECK_OK(em_observer_load(observer, "jitdump:dir=."));
    CHECK_OK(em_observer_load(observer, "sample:out=cancelled.folded"));
    CHECK_OK(em_trace_start(observer, &options, &trace));
    CHECK_OK(add_code(observer, (uintptr_t)&method, 16, "stub"));
    for (int i = 0; i < 20000; i++) /* several batches */
        em_raise_gc(observer, (em_gc_event){0});
    CHECK_OK(em_trace_stop(trace, &stats));
    CHECK_EQ(stats.written, 20000);
    CHECK_OK(em_observer_shutdown(observer));
    starts++;
    pthread_testcancel();
    return unused;
}

static void cancellation_waits_for_the_host(void)
{
    observer = new_observer();
    starts = 0;
    CHECK(result_of_thread(work_while_cancelled, NULL) == PTHREAD_CANCELED);
    CHECK_EQ(starts, 1);
    CHECK(access("cancelled.folded", F_OK) == 0);
    em_observer_destroy(observer);
}

/* ---- exit() from a handler ---- */

static void in_child(void (*run)(int), int argument)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        alarm(PATIENCE_SECONDS);
        run(argument);
        _exit(0);
    }
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
}

static _Thread_local int allocations_to_signal = -1, chosen_signal;

static void *allocate_and_signal(void *context, size_t bytes)
{
    (void)context;
    if (allocations_to_signal-- == 0)
        raise(chosen_signal);
    return malloc(bytes);
}

static void release_memory(void *context, void *block)
{
    (void)context;
    free(block);
}

static void shut_down_and_end(int signal)
{
    CHECK_EQ(em_observer_shutdown(observer), signal == SIGTERM ? EM_OK : EM_ERR_BUSY);
    _exit(0);
}

static void start_signalling_observer(int signal_number)
{
    em_allocator allocator = {sizeof allocator, .allocate = allocate_and_signal,
                              .release = release_memory};
    CHECK_OK(em_observer_create(&allocator, &observer));
    chosen_signal = signal_number;
    sigaction(signal_number, &(struct sigaction){.sa_handler = shut_down_and_end}, NULL);
}

static void end_at_allocation(int number)
{
    static const char *const modules[] = {"coverage:out=ended/info", "calls:out=ended/tsv",
                                          "sample:out=ended/folded", "trace:dir=ended", "gdb"};
    start_signalling_observer(SIGTERM);
    for (size_t i = 0; i < sizeof modules / sizeof *modules; i++)
        CHECK_OK(em_observer_load(observer, modules[i]));
    cover_method();
    em_method_enter(observer, &method);
    allocations_to_signal = number;
    CHECK_OK(add_code(observer, 0x1000, 16, "stub"));
    emi_observer_forget_method(observer, &method);
    CHECK_OK(em_observer_shutdown(observer));
    _exit(allocations_to_signal < 0 ? 1 : mkdir("no allocation is left", 0700));
}

static void a_signal_at_any_allocation_ends_with_whole_files(void)
{
    int number = 0;
    for (; access("no allocation is left", F_OK) != 0; number++) {
        CHECK(mkdir("ended", 0700) == 0);
        in_child(end_at_allocation, number);
        CHECK(strstr(file_text("ended/info"), "DA:1,7\nLF:1\nLH:1\nend_of_record\n"));
        CHECK(strstr(file_text("ended/tsv"), "\tf\n"));
        CHECK(access("ended/folded", F_OK) == 0 && size_of("ended/em-*/stream-*") > 0);
        CHECK(nftw("ended", remove_entry, 8, FTW_DEPTH) == 0);
    }
    CHECK(number > 10);
}

static void another_signal_under_a_lock_is_refused(int signal_number)
{
    start_signalling_observer(signal_number);
    allocations_to_signal = 0;
    cover_method();
    _exit(1);
}

static atomic_bool writing, second_has_begun, written;

static void write_slowly(void *state, const em_event *event)
{
    (void)state, (void)event;
    writing = true;
    while (!second_has_begun)
        sched_yield();
    for (int i = 0; i < 1000; i++)
        sched_yield();
    written = true;
}

static void *shut_down(void *unused)
{
    CHECK_OK(em_observer_shutdown(observer));
    return unused;
}

static void a_second_shutdown_waits_for_the_files(void)
{
    pthread_t first;
    observer = new_observer();
    em_profiler_subscribe(new_profiler(observer, NULL), EM_EVENT_SHUTDOWN, write_slowly);
    CHECK_EQ(pthread_create(&first, NULL, shut_down, NULL), 0);
    while (!writing)
        sched_yield();
    second_has_begun = true;
    shut_down(NULL);
    CHECK(written);
    pthread_join(first, NULL);
    em_observer_destroy(observer);
}

/* ---- Files ---- */

static void standard_descriptors_stay_closed(int count)
{
    for (int number = 0; number < count; number++)
        close(number);
    observer = new_observer();
    CHECK_OK(em_observer_load(observer, "jitdump:dir=closed"));
    CHECK_OK(em_observer_load(observer, "trace:dir=closed"));
    for (int number = 0; number < count; number++)
        CHECK_EQ(fcntl(number, F_GETFD), -1);
}

static void a_closed_pipe_is_an_error(int unused)
{
    (void)unused;
    int ends[2];
    CHECK(pipe(ends) == 0 && dup2(ends[1], STDOUT_FILENO) >= 0);
    signal(SIGPIPE, SIG_DFL);
    observer = new_observer();
    CHECK_OK(em_observer_load(observer, "calls:out=/dev/stdout"));
    close(ends[0]);
    CHECK_EQ(em_observer_shutdown(observer), EM_ERR_SYSTEM);
    CHECK(error_mentions("Broken pipe"));
}

/* A process that is told that it is a child, and has the id that it had, is what a descendant looks
 * like when the id of the first process comes round again. */
static void a_reused_process_id_overwrites_no_report(const char *name)
{
    char description[64], taken[64], next[sizeof taken + 2];
    snprintf(description, sizeof description, "%s:out=%s", name, name);
    snprintf(taken, sizeof taken, "%s.%d", name, getpid());
    snprintf(next, sizeof next, "%s.2", taken);
    observer = new_observer();
    CHECK_OK(em_observer_load(observer, description));
    for (int i = 0; i < 2; i++) {
        FILE *file = fopen(i ? taken : name, "w");
        CHECK(file && fputs("another's", file) >= 0 && fclose(file) == 0);
    }
    em_observer_fork(observer, EM_FORK_PREPARE);
    em_observer_fork(observer, EM_FORK_CHILD);
    em_observer_destroy(observer);
    CHECK(strcmp(file_text(name), "another's") == 0 && strcmp(file_text(taken), "another's") == 0);
    CHECK(access(next, F_OK) == 0);
}

int main(void)
{
    alarm(PATIENCE_SECONDS);
    enter_scratch();
    a_signal_at_any_allocation_ends_with_whole_files();
    in_child(another_signal_under_a_lock_is_refused, SIGUSR1);
    in_child(standard_descriptors_stay_closed, 3);
    in_child(a_closed_pipe_is_an_error, 0);
#ifdef __GLIBC__
    const int skipped = 0;
#else
    const int skipped = WAYS; /* pthread_exit() does not unwind in other C libraries */
#endif
    for (way how = 0; how < WAYS && !skipped; how++)
        an_unwound_callback_leaves_the_observer_usable(how);
    cancellation_waits_for_the_host();
    a_second_shutdown_waits_for_the_files();
    a_reused_process_id_overwrites_no_report("calls");
    a_reused_process_id_overwrites_no_report("coverage");
    leave_scratch();
    printf("%d passed, 0 failed, %d skipped\n", WAYS + 8 - skipped, skipped);
}
