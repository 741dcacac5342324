/* A child carries on with its parent's compiles, and a frozen one writes no profile page. */
#include "collectors/store.h"
#include "em/core/threads.h"
#include "em/lifecycle.h"
#include "tests/em/gate.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* The child skips the leak check, since what its parent's threads held is lost to it. */
static void in_a_child(mock_host *host, mock_method *method,
                       void (*act)(mock_host *host, mock_method *method))
{
    em_manager_fork(host->manager, EM_FORK_PREPARE);
    pid_t child = fork();
    em_manager_fork(host->manager, child ? EM_FORK_PARENT : EM_FORK_CHILD);
    if (!child) {
        act(host, method);
        _exit(0);
    }
    int status = -1;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
}

static void finish_the_compile(mock_host *host, mock_method *method)
{
    host->live_workers--; /* the parent's */
    mock_settle(host);
    CHECK(mock_tier(method) == 1 && method->attempts == 2);
    mock_method *later = mock_add(host, "later", 0, NULL);
    mock_call(later, 1000);
    mock_settle(host);
    CHECK_EQ(mock_tier(later), 1);
    mock_host_destroy(host);
}

typedef struct fork_listener {
    emi_plugin plugin;
    em_manager *manager;
} fork_listener;

/* A job that a new thread began now would be taken for one of the parent's, and end twice. */
static void expect_no_thread_yet(emi_plugin *plugin, em_fork_phase phase)
{
    em_manager *manager = ((fork_listener *)plugin)->manager;
    if (phase != EM_FORK_CHILD)
        return;
    CHECK_OK(em_settings_set(manager, "workers=1"));
    CHECK_EQ(manager->threads->live_threads, 0);
}

static void a_child_compiles_what_was_being_compiled(em_trigger trigger)
{
    gate held;
    gate_init(&held, 1);
    mock_host *host = mock_host_create(&(mock_options){
        .settings = "workers=1", .trigger = trigger, .in_compile = gate_hold, .test = &held});
    mock_method *f = mock_add(host, "f", 0, NULL);
    mock_call(f, 1000);
    gate_wait(&held.arrived);
    fork_listener listener = {{.fork = expect_no_thread_yet}, host->manager};
    emi_manager_attach(host->manager, &listener.plugin);
    in_a_child(host, f, finish_the_compile);
    sem_post(&held.opened);
    mock_settle(host);
    CHECK(mock_tier(f) == 1 && f->attempts == 1);
    mock_host_destroy(host);
}

static void cross_again(mock_host *host, mock_method *method)
{
    CHECK(mock_calls_until_compile(host, method, 10));
    mock_loop(method, 0, 10);
    mock_settle(host);
    CHECK(mock_loop(method, 0, 1));
}

/* The alarms are as another thread leaves them between claiming a crossing and reporting it. */
static void a_child_hears_of_crossings_that_were_on_their_way(void)
{
    mock_host *host = mock_host_create(&(mock_options){.threshold = 10, .osr = true});
    mock_method *f = mock_add(host, "f", 0, NULL);
    f->counts[0]->alarm = f->counts[0]->layout->sites[0].alarm = EMI_SILENT;
    host->manager->store->crossings += 2;
    mock_call(f, 10);
    mock_loop(f, 0, 10);
    CHECK_EQ(mock_stats(host).crossings, 0);
    in_a_child(host, f, cross_again);
    mock_host_destroy(host);
}

static void protect_mapping_of(const void *address, int protection)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    char *line = NULL, *dash;
    size_t capacity;
    uintptr_t start = 0, end = 0;
    while (end <= (uintptr_t)address && getline(&line, &capacity, maps) > 0) {
        start = strtoul(line, &dash, 16);
        end = strtoul(dash + 1, NULL, 16);
    }
    free(line);
    fclose(maps);
    CHECK(start <= (uintptr_t)address && mprotect((void *)start, end - start, protection) == 0);
}

static void protect_profiles(const mock_method *method, int protection)
{
    protect_mapping_of(em_profile_entry(method->counts[0]), protection);
    protect_mapping_of(em_profile_value_site(method->values, MOCK_GUARD), protection);
}

static void work_with_profiles_read_only(mock_host *host, mock_method *method)
{
    CHECK(*em_manager_frozen_flag(host->manager));
    protect_profiles(method, PROT_READ);
    mock_settle(host);
    CHECK_EQ(mock_tier(method), 1);
    CHECK_OK(em_method_invalidate(method->method, EM_VERSION_ALL, MOCK_GUARD, NULL));
    CHECK_OK(em_settings_set(host->manager, "threshold.entry=10"));
    CHECK(!em_counter_trip(em_profile_entry(method->counts[0]), em_lane_current()));
    em_method_heat(method->method, 100000);
    em_manager_poll(host->manager, SIZE_MAX);
    CHECK_EQ(mock_explain(method).state, EM_STATE_BLOCKED);
    CHECK_OK(em_method_unload(((mock_method *)host->options.test)->method));
    em_manager_reclaim(host->manager, EM_MARK_NOW);

    protect_profiles(method, PROT_READ | PROT_WRITE);
    em_manager_freeze(host->manager, false);
    CHECK(!*em_manager_frozen_flag(host->manager));
    CHECK(mock_stats(host).unreclaimed == 0 && host->events[EM_EVENT_METHOD_UNLOAD] == 1);
    CHECK(mock_calls_until_compile(host, method, 100));
}

static void a_frozen_child_writes_no_profile_page(em_trigger trigger)
{
    mock_host *host = mock_host_create(&(mock_options){.trigger = trigger});
    mock_method *f = mock_add(host, "f", 0, NULL);
    mock_pass(f, 1, 1000);
    mock_pass(host->options.test = mock_add(host, "doomed", 0, NULL), 1, 10);
    em_manager_poll(host->manager, 0);
    em_manager_freeze(host->manager, true);
    in_a_child(host, f, work_with_profiles_read_only);
    mock_host_destroy(host);
}

int main(void)
{
    const char *emulator = getenv("EMULATOR");
    if (emulator && *emulator) {
        puts("skipped: qemu cannot start a thread in the child of a threaded process");
        return 77;
    }
    a_child_compiles_what_was_being_compiled(EM_TRIGGER_NOTIFY);
    a_child_compiles_what_was_being_compiled(EM_TRIGGER_ASYNC);
    a_child_hears_of_crossings_that_were_on_their_way();
    a_frozen_child_writes_no_profile_page(EM_TRIGGER_NOTIFY);
    a_frozen_child_writes_no_profile_page(EM_TRIGGER_ASYNC);
    return 0;
}
