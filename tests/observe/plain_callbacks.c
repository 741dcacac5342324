/* No lock is held during a callback, and what a callback was handed lasts until it returns. */
#include "tests/observe/fixture.h"

#include <em/em.h>

#include <pthread.h>
#include <sched.h>
#include <signal.h>

enum { PATIENCE_SECONDS = 120 };

static em_manager *manager;
static em_observer *observer;
static em_profiler *profiler;

/* A module with one method, which has code and coverage. */
typedef struct library {
    em_module *module;
    em_method *method;
    char code[16];
} library;

static library given, other;

static void load(library *self)
{
    static const em_coverage_point point = {{0, 1, 1, "f.js"}, 0};
    uint64_t *counters;
    CHECK_OK(em_module_register(manager, "library", self, &self->module));
    em_method_desc desc = {
        .size = sizeof desc, .handle = self, .name = "f", .module = self->module};
    CHECK_OK(em_method_register(manager, &desc, &self->method));
    CHECK_OK(em_code_register(observer, &(em_code){sizeof(em_code), self->code, sizeof self->code,
                                                   .method = self->method}));
    CHECK_OK(em_coverage_create(observer, self->method, &point, 1, &counters));
}

static void *unload(void *self)
{
    CHECK_OK(em_module_unload(((library *)self)->module));
    em_manager_reclaim(manager, EM_MARK_NOW);
    return NULL;
}

/* What the first callback does. */
static void (*_Atomic in_callback)(void);

static void on_event(void *state, const em_event *event)
{
    (void)state, (void)event;
    void (*action)(void) = atomic_exchange(&in_callback, NULL);
    if (action)
        action();
}

static void on_point(void *state, em_method *method, const em_line *place, uint64_t count)
{
    (void)method, (void)place, (void)count;
    on_event(state, NULL);
}

static bool on_filter(void *state, em_method *method)
{
    (void)method;
    on_event(state, NULL);
    return true;
}

static size_t walk_given(void *context, const void *ucontext, em_frame *frames, size_t capacity)
{
    (void)context, (void)ucontext, (void)capacity;
    *frames = (em_frame){.address = given.code};
    return 1;
}

static void listen_to(em_event_kind kind)
{
    CHECK_OK(em_profiler_subscribe(profiler, kind, on_event));
}

/* ---- The ways in which a callback comes to be handed `given` ---- */

static void by_a_sample(void)
{
    listen_to(EM_EVENT_SAMPLE);
    CHECK_OK(em_sampling_set_walker(observer, walk_given, NULL));
    CHECK_OK(em_sampling_set(profiler, &(em_sampling){.size = sizeof(em_sampling)}));
    raise(SIGPROF);
    CHECK_OK(em_sampling_flush(observer, NULL));
}

static void by_an_enumeration(void)
{
    CHECK_OK(em_observer_enumerate(observer, on_event, NULL));
}

static void by_catching_up(void)
{
    listen_to(EM_EVENT_CODE_LOAD);
}

static void by_reading_coverage(void)
{
    CHECK_OK(em_coverage_read(observer, NULL, on_point, NULL));
}

static void by_unregistering(void)
{
    listen_to(EM_EVENT_CODE_UNLOAD);
    CHECK_OK(em_code_unregister(observer, given.code));
}

static void by_a_filter(void)
{
    CHECK_OK(em_profiler_filter_coverage(profiler, on_filter));
    CHECK(em_coverage_wanted(observer, given.method));
}

static void by_unloading_the_module(void)
{
    listen_to(EM_EVENT_MODULE_UNLOAD);
    unload(&given);
}

static void by_reclaiming(void)
{
    listen_to(EM_EVENT_METHOD_UNLOAD);
    unload(&given);
}

static void by_forking(void)
{
    listen_to(EM_EVENT_FORK);
    em_observer_fork(observer, EM_FORK_PREPARE);
    em_observer_fork(observer, EM_FORK_PARENT);
}

/* ---- What it does meanwhile ---- */

static pthread_t helper;
static atomic_int helper_id;
static atomic_bool helper_is_done;

static void *use_the_other(void *unused)
{
    load(&other);
    em_coverage_wanted(observer, other.method);
    CHECK_OK(em_observer_enumerate(observer, on_event, NULL));
    CHECK_OK(em_code_unregister(observer, other.code));
    unload(&other);
    return unused;
}

static void wait_for_a_thread_that_uses_libem(void)
{
    CHECK_EQ(pthread_create(&helper, NULL, use_the_other, NULL), 0);
    pthread_join(helper, NULL);
}

static void *ask_about(void *self)
{
    CHECK(em_coverage_wanted(observer, ((library *)self)->method));
    return NULL;
}

static void *(*helper_task)(void *);

static void *run_helper(void *unused)
{
    helper_id = gettid();
    helper_task(&given);
    helper_is_done = true;
    return unused;
}

/* The helper takes no lock that anybody holds, so it sleeps only to wait for the callback. */
static bool helper_is_asleep(void)
{
    char path[64], status[256] = "";
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", helper_id);
    FILE *file = fopen(path, "r");
    if (!file)
        return false;
    bool asleep = fgets(status, sizeof status, file) && strstr(status, ") S ");
    fclose(file);
    return asleep;
}

static void hold_up(void *(*task)(void *))
{
    helper_task = task;
    helper_id = 0;
    helper_is_done = false;
    CHECK_EQ(pthread_create(&helper, NULL, run_helper, NULL), 0);
    while (!helper_is_done && !helper_is_asleep())
        sched_yield();
    CHECK(!helper_is_done);
    CHECK(strcmp(em_method_name(given.method), "f") == 0);
}

static void outlast_an_unload(void)
{
    hold_up(unload);
}

static void answer_for_another_thread(void)
{
    hold_up(ask_about);
}

static void run(void (*hand_over)(void), void (*action)(void))
{
    CHECK_OK(em_manager_create(NULL, &manager));
    observer = em_manager_observer(manager);
    profiler = new_profiler(observer, NULL);
    load(&given);
    in_callback = action;
    hand_over();
    CHECK(!in_callback);
    if (action != wait_for_a_thread_that_uses_libem)
        pthread_join(helper, NULL);
    em_manager_destroy(manager);
}

/* ---- Everything at once, for the sanitizers ---- */

enum { CHURNERS = 3, CHURN_ROUNDS = 200 };

static _Thread_local library *running;
static atomic_int churning;

static size_t walk_running(void *context, const void *ucontext, em_frame *frames, size_t capacity)
{
    (void)context, (void)ucontext, (void)capacity;
    *frames = (em_frame){.address = running->code};
    return 1;
}

static void check_name(const char *name, const char *wanted)
{
    sched_yield();
    CHECK(strcmp(name, wanted) == 0);
}

static void read_event(void *state, const em_event *event)
{
    (void)state;
    if (event->kind == EM_EVENT_MODULE_LOAD)
        check_name(em_module_name(event->module.module), "library");
    else if (event->kind == EM_EVENT_SAMPLE)
        check_name(em_method_name(event->sample.frames[0].method), "f");
    else
        check_name(event->code.code->name, "f");
}

static void read_point(void *state, em_method *method, const em_line *place, uint64_t count)
{
    (void)state, (void)place, (void)count;
    check_name(em_method_name(method), "f");
}

static void *churn(void *unused)
{
    library ours;
    running = &ours;
    for (int round = 0; round < CHURN_ROUNDS; round++) {
        load(&ours);
        em_method_enter(observer, ours.method);
        em_method_leave(observer, ours.method);
        raise(SIGPROF);
        sched_yield();
        CHECK_OK(em_code_unregister(observer, ours.code));
        unload(&ours);
    }
    churning--;
    return unused;
}

static void readers_and_bundled_modules_race_with_unloads(void)
{
    static const char *const modules[] = {"sample:out=stacks", "calls", "coverage", "gdb", "trace"};
    enter_scratch();
    CHECK_OK(em_manager_create(NULL, &manager));
    observer = em_manager_observer(manager);
    profiler = new_profiler(observer, NULL);
    CHECK_OK(em_sampling_set_walker(observer, walk_running, NULL));
    CHECK_OK(em_sampling_set(profiler, &(em_sampling){.size = sizeof(em_sampling)}));
    CHECK_OK(em_profiler_subscribe(profiler, EM_EVENT_SAMPLE, read_event));
    for (size_t i = 0; i < sizeof modules / sizeof *modules; i++)
        CHECK_OK(em_observer_load(observer, modules[i]));
    pthread_t threads[CHURNERS];
    churning = CHURNERS;
    for (int i = 0; i < CHURNERS; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, churn, NULL), 0);
    for (; churning; sched_yield()) {
        CHECK_OK(em_observer_enumerate(observer, read_event, NULL));
        CHECK_OK(em_coverage_read(observer, NULL, read_point, NULL));
        CHECK_OK(em_sampling_flush(observer, NULL));
    }
    for (int i = 0; i < CHURNERS; i++)
        pthread_join(threads[i], NULL);
    em_manager_destroy(manager);
    CHECK(strcmp(file_text("stacks"), "f 600\n") == 0);
    leave_scratch();
}

int main(void)
{
    void (*const borrowed[])(void) = {by_a_sample, by_an_enumeration, by_catching_up,
                                      by_reading_coverage, by_unregistering};
    void (*const owned[])(void) = {by_a_filter, by_unloading_the_module, by_reclaiming, by_forking};
    size_t passed = 0;
    alarm(PATIENCE_SECONDS);
    for (size_t i = 0; i < sizeof borrowed / sizeof *borrowed; i++, passed += 2) {
        run(borrowed[i], wait_for_a_thread_that_uses_libem);
        run(borrowed[i], outlast_an_unload);
    }
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++, passed++)
        run(owned[i], wait_for_a_thread_that_uses_libem);
    run(by_a_filter, answer_for_another_thread);
    readers_and_bundled_modules_race_with_unloads();
    printf("%zu passed, 0 failed, 0 skipped\n", passed + 2);
}
