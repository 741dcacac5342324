/* A callback that does not return, and exit() at an awkward moment. pthread_exit() unwinds a call
 * just as a C++ exception does. */
#include "tests/em/gate.h"
#include "tests/support/exit_in_handler.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { METHODS = 3, THRESHOLD = 10, GUARD = 1 };

static struct runtime {
    em_manager *manager;
    em_collector *counts, *values;
    atomic_int fuse; /* the callback that brings it to zero ends its thread */
    atomic_int live_code;
    void (*in_compile)(void);
    char handles[METHODS + 1];
} vm;

static char path[] = "/tmp/em-unwinding-XXXXXX";

static void burn(void)
{
    if (--vm.fuse == 0)
        pthread_exit(NULL);
}

static void *compile(void *context, em_job *job)
{
    (void)context;
    if (vm.in_compile)
        vm.in_compile();
    burn();
    vm.live_code++;
    return em_job_method(job);
}

static void discard(void *context, em_method *method, void *code)
{
    (void)context, (void)method, (void)code;
    vm.live_code--;
    burn();
}

static void profile_ready(void *context, em_method *method, em_collector *collector)
{
    (void)context, (void)method, (void)collector;
    burn();
}

static void install(void *context, em_method *method, uint32_t site, void *code)
{
    (void)context, (void)method, (void)site, (void)code;
    burn();
}

static void wake(void *context)
{
    (void)context;
    burn();
}

static em_decision policy(void *context, const em_policy_input *input)
{
    (void)context;
    burn();
    return em_policy_default(input);
}

static bool name_value(void *context, em_value_kind kind, uint64_t value, char *name, size_t room)
{
    (void)context, (void)kind, (void)value;
    burn();
    return snprintf(name, room, "object") > 0;
}

static void hear(void *state, const em_event *event)
{
    (void)state, (void)event;
    burn();
}

static bool visit(void *context, em_method *method)
{
    (void)context, (void)method;
    burn();
    return true;
}

static void start(const char *settings, em_trigger trigger)
{
    vm = (struct runtime){0};
    em_host host = {.size = sizeof host,
                    .settings = settings,
                    .policy = policy,
                    .install = install,
                    .wake = wake,
                    .name_value = name_value};
    CHECK_OK(em_manager_create(&host, &vm.manager));
    em_collector_desc desc = {.size = sizeof desc,
                              .type = EM_PROFILE_ENTRY_BACKEDGE,
                              .trigger = trigger,
                              .entry_threshold = THRESHOLD};
    CHECK_OK(em_collector_create(vm.manager, &desc, &vm.counts));
    desc.type = EM_PROFILE_VALUE;
    CHECK_OK(em_collector_create(vm.manager, &desc, &vm.values));
    em_jit_desc jit = {.size = sizeof jit};
    CHECK_OK(em_jit_register(vm.manager, &jit, NULL));
    jit = (em_jit_desc){sizeof jit, .compile = compile, .discard = discard,
                        .profile_ready = profile_ready};
    CHECK_OK(em_jit_register(vm.manager, &jit, NULL));
    em_autosave_desc saving = {.size = sizeof saving, .path = path, .at_exit = true};
    CHECK_OK(em_manager_autosave(vm.manager, &saving));

    static const em_event_kind kinds[] = {EM_EVENT_COMPILE_QUEUED, EM_EVENT_COMPILE_BEGUN,
                                          EM_EVENT_COMPILE_DONE,   EM_EVENT_COMPILE_FAILED,
                                          EM_EVENT_TIER_CHANGE,    EM_EVENT_DEOPTIMIZE,
                                          EM_EVENT_PAUSE};
    em_profiler *profiler;
    em_profiler_desc listener = {.size = sizeof listener};
    CHECK_OK(em_profiler_attach(em_manager_observer(vm.manager), &listener, &profiler));
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        CHECK_OK(em_profiler_subscribe(profiler, kinds[i], hear));
}

static em_method *add(size_t index, em_module *module)
{
    em_method *method;
    em_profile *profile;
    em_method_desc desc = {sizeof desc, &vm.handles[index], "f", .module = module};
    em_value_desc sites = {.size = sizeof sites, .count = 1, .kind = EM_VALUE_OBJECT};
    CHECK_OK(em_method_register(vm.manager, &desc, &method));
    CHECK_OK(em_backedge_create(vm.counts, method, NULL, &profile));
    CHECK_OK(em_value_create(vm.values, method, &sites, &profile));
    em_record(em_profile_value_site(profile, 0), em_lane_current(), 8);
    return method;
}

static void run_until_compiled(em_method *method)
{
    for (int calls = 0; !em_method_entry(method); calls++) {
        CHECK(calls < 100 * THRESHOLD);
        em_check(em_profile_entry(em_profile_find(vm.counts, method)), em_lane_current());
        CHECK_OK(em_manager_wait(vm.manager, EM_FOREVER));
    }
}

static void *reach_every_callback(void *unused)
{
    em_module *module;
    em_method *methods[METHODS];
    CHECK_OK(em_module_register(vm.manager, "m", NULL, &module));
    for (size_t i = 0; i < METHODS; i++)
        methods[i] = add(i, module);
    run_until_compiled(methods[0]);
    em_method_request(methods[1], 1, EM_URGENCY_NOW);
    em_job_finish(em_job_take(methods[2], 1), NULL);
    CHECK_OK(em_method_invalidate(methods[0], EM_VERSION_ALL, GUARD, NULL));
    em_manager_reclaim(vm.manager, EM_MARK_NOW);
    CHECK_OK(em_method_each(vm.manager, visit, NULL));
    CHECK_OK(em_manager_save(vm.manager, NULL));
    em_method_request(methods[2], 1, EM_URGENCY_IDLE);
    CHECK_OK(em_module_unload(module));
    em_manager_reclaim(vm.manager, EM_MARK_NOW);
    return unused;
}

static bool promote_and_unload(void *context, em_method *method)
{
    (void)context;
    run_until_compiled(method);
    CHECK_OK(em_method_unload(method));
    return true;
}

static void each_callback_in_turn_may_end_its_thread(const char *settings, em_trigger trigger)
{
    int turn = 0;
    for (bool ended = true; ended;) {
        pthread_t thread;
        start(settings, trigger);
        vm.fuse = ++turn;
        CHECK_EQ(pthread_create(&thread, NULL, reach_every_callback, NULL), 0);
        pthread_join(thread, NULL);
        ended = atomic_exchange(&vm.fuse, 0) <= 0;

        add(METHODS, NULL);
        CHECK_OK(em_method_each(vm.manager, promote_and_unload, NULL));
        CHECK_OK(em_manager_wait(vm.manager, EM_FOREVER));
        CHECK_OK(em_manager_shutdown(vm.manager, EM_FOREVER));
        em_manager_reclaim(vm.manager, EM_MARK_NOW);
        em_stats stats = {.size = sizeof stats};
        CHECK_OK(em_manager_stats(vm.manager, &stats));
        CHECK_EQ(stats.requested, stats.compiled + stats.failed + stats.cancelled);
        CHECK_EQ(stats.unreclaimed, 0);
        CHECK_EQ(vm.live_code, 0);
        em_manager_destroy(vm.manager);
    }
    CHECK(turn > 20);
}

static gate held;

static void hold(void)
{
    sem_post(&held.arrived);
    gate_wait(&held.opened);
}

static void *wait_for_ever(void *unused)
{
    pthread_cancel(pthread_self());
    em_manager_wait(vm.manager, EM_FOREVER);
    return unused;
}

static void a_wait_can_be_cancelled(void)
{
    pthread_t thread;
    void *result;
    gate_init(&held, 0);
    start("workers=1", EM_TRIGGER_NOTIFY);
    vm.in_compile = hold;
    em_method *method = add(0, NULL);
    CHECK_OK(em_method_request(method, 1, EM_URGENCY_NEXT));
    gate_wait(&held.arrived);
    CHECK_EQ(pthread_create(&thread, NULL, wait_for_ever, NULL), 0);
    pthread_join(thread, &result);
    CHECK(result == PTHREAD_CANCELED);
    sem_post(&held.opened);
    CHECK_OK(em_manager_wait(vm.manager, EM_FOREVER));
    CHECK(em_method_entry(method));
    em_manager_destroy(vm.manager);
}

static void exit_now(int number)
{
    exit(number != SIGTERM); /* NOLINT(bugprone-signal-handler,cert-sig30-c,cert-msc54-cpp) */
}

static void terminate(void)
{
    raise(SIGTERM);
}

static void shut_down(void)
{
    em_manager_shutdown(vm.manager, EM_FOREVER);
}

static bool terminate_under_a_lock(void *context, em_value_kind kind, uint64_t *value)
{
    (void)context, (void)kind;
    terminate();
    return *value;
}

static void exit_from_a_handler_saves(bool in_compile)
{
    unlink(path);
    pid_t child = fork();
    if (!child) {
        signal(SIGTERM, exit_now);
        start("", EM_TRIGGER_NOTIFY);
        em_method *method = add(0, NULL);
        vm.in_compile = terminate;
        if (in_compile && atexit(shut_down) == 0)
            em_method_request(method, 1, EM_URGENCY_NOW);
        else
            em_manager_visit_values(vm.manager, terminate_under_a_lock, NULL);
        _exit(2);
    }
    int status;
    em_saved *saved;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    CHECK_OK(em_saved_read(NULL, path, &saved));
    CHECK_EQ(em_saved_method_count(saved), 1);
    em_saved_destroy(saved);
}

static void help_into_a_closed_pipe_is_an_error(void)
{
    int ends[2];
    CHECK(pipe(ends) == 0 && close(ends[0]) == 0);
    FILE *stream = fdopen(ends[1], "w");
    CHECK(stream);
    start("", EM_TRIGGER_NOTIFY);
    CHECK_EQ(em_settings_help(vm.manager, stream), EM_ERR_SYSTEM);
    em_manager_destroy(vm.manager);
    signal(SIGPIPE, SIG_IGN);
    fclose(stream);
}

int main(void)
{
    CHECK(close(mkstemp(path)) == 0);
    exit_from_a_handler_saves(false);
    exit_from_a_handler_saves(true);
    for (em_trigger trigger = EM_TRIGGER_NOTIFY; trigger <= EM_TRIGGER_ASYNC; trigger++) {
        each_callback_in_turn_may_end_its_thread("", trigger);
        each_callback_in_turn_may_end_its_thread("workers=1", trigger);
    }
    a_wait_can_be_cancelled();
    help_into_a_closed_pipe_is_an_error();
    unlink(path);
    return 0;
}
