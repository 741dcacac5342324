/* Work that was asked for happens, or somebody is told; and what was given up stays given up. */
#include "tests/em/gate.h"

#include <criterion/criterion.h>
#include <sched.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(promises, .timeout = 120);

/* No address space holds such a stack. */
static void refuse_threads(bool refused)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    CHECK_EQ(pthread_attr_setstacksize(&attributes, (size_t)1 << (refused ? 60 : 22)), 0);
    CHECK_EQ(pthread_setattr_default_np(&attributes), 0);
    pthread_attr_destroy(&attributes);
}

Test(promises, a_refused_thread_fails_the_call_that_needs_it)
{
    mock_host *host = mock_host_create(&(mock_options){.settings = "workers=1"});
    em_collector_desc scanned = {sizeof scanned, EM_PROFILE_EDGE, .trigger = EM_TRIGGER_ASYNC};
    em_autosave_desc periodic = {sizeof periodic, "/dev/null", .period_ms = 1000};
    em_host eager = {.size = sizeof eager, .settings = "workers=1"};
    em_collector *collector;
    em_manager *other;
    refuse_threads(true);
    cr_assert_eq(em_manager_create(&eager, &other), EM_ERR_SYSTEM);
    cr_assert_eq(em_settings_set(host->manager, "workers=2, decay=0"), EM_ERR_SYSTEM);
    cr_assert(strstr(em_last_error(), "em-worker"));
    cr_assert(em_settings_number(host->manager, "workers") == 1);
    cr_assert(em_settings_number(host->manager, "decay") > 0);
    cr_assert_eq(em_collector_create(host->manager, &scanned, &collector), EM_ERR_SYSTEM);
    cr_assert_eq(em_manager_autosave(host->manager, &periodic), EM_ERR_SYSTEM);
    refuse_threads(false);
    cr_assert_eq(em_collector_create(host->manager, &scanned, &collector), EM_OK);
    cr_assert_eq(em_manager_autosave(host->manager, &periodic), EM_OK);
    mock_host_destroy(host);
}

Test(promises, a_child_asks_again_for_a_refused_worker)
{
    mock_host *host = mock_host_create(&(mock_options){.settings = "workers=1", .threshold = 10});
    mock_method *f = mock_add(host, "f", 0, NULL);
    while (!host->live_workers)
        sched_yield();
    em_manager_fork(host->manager, EM_FORK_PREPARE);
    pid_t child = fork();
    em_manager_fork(host->manager, child ? EM_FORK_PARENT : EM_FORK_CHILD);
    if (!child) {
        alarm(60);
        refuse_threads(true);
        mock_call(f, 10);
        CHECK(strstr(mock_explain(f).text, "refused"));
        refuse_threads(false);
        mock_call(f, 10);
        while (!mock_entry(f))
            sched_yield();
        _exit(0);
    }
    int status;
    cr_assert(waitpid(child, &status, 0) == child && status == 0);
    mock_host_destroy(host);
}

static bool invalidate_while_compiling(mock_host *host, em_job *job)
{
    if (host->attempts <= *(int *)host->options.test)
        CHECK_OK(em_method_invalidate(em_job_method(job), EM_VERSION_ALL, EM_SITE_NONE, NULL));
    return true;
}

Test(promises, a_request_that_is_invalidated_as_it_compiles_is_made_again)
{
    for (em_urgency urgency = EM_URGENCY_IDLE; urgency <= EM_URGENCY_NOW; urgency++) {
        int spoiled = 2;
        mock_host *host = mock_host_create(
            &(mock_options){.in_compile = invalidate_while_compiling, .test = &spoiled});
        mock_method *f = mock_add(host, "f", 0, NULL), *g = mock_add(host, "g", 0, NULL);
        cr_assert_eq(em_method_request(f->method, 1, urgency), EM_OK);
        mock_settle(host);
        cr_assert(mock_tier(f) == 1 && f->attempts == 3);

        spoiled = INT32_MAX;
        em_status status = em_method_request(g->method, 1, urgency);
        mock_settle(host);
        cr_assert(mock_tier(g) == 0 && g->attempts == 32);
        cr_assert_eq(status, urgency == EM_URGENCY_NOW ? EM_ERR_COMPILE : EM_OK);
        cr_assert(strstr(status ? em_last_error() : mock_explain(g).text, "invalidated"));
        mock_host_destroy(host);
    }
}

static void tick(mock_host *host, const em_method_desc *desc, int16_t *ticks)
{
    if (em_tick16(ticks, 1))
        em_tick16_trip(host->manager, desc, EM_SITE_NONE, ticks);
}

Test(promises, ticks_are_heard_within_a_threshold_of_an_invalidation)
{
    static mock_method f;
    mock_host *host = mock_host_create(&(mock_options){.settings = "sync=on"});
    em_method_desc desc = {.size = sizeof desc, .handle = &f};
    int16_t ticks = 0;
    for (int i = 0; i < 5000; i++)
        tick(host, &desc, &ticks);
    em_method *method = em_method_find(host->manager, &f);
    cr_assert_eq(f.attempts, 1);
    CHECK_OK(em_method_invalidate(method, EM_VERSION_ALL, EM_SITE_NONE, NULL));
    for (int i = 0; i < 1000 + 3000; i++) /* backing off takes up to three thresholds */
        tick(host, &desc, &ticks);
    cr_assert_eq(f.attempts, 2);
    mock_host_destroy(host);
}

static bool trip_registers(mock_host *host, const em_method_desc *desc)
{
    int16_t ticks = EM_TICK_TRIP;
    tick(host, desc, &ticks);
    em_method *method = em_method_find(host->manager, desc->handle);
    return method && em_method_unload(method) == EM_OK;
}

Test(promises, a_tick_of_unloaded_code_does_not_register_it_again)
{
    static mock_method f, g;
    mock_host *host = mock_host_create(&(mock_options){0});
    em_method_desc old = {sizeof old, &f, .name = "old"}, heir = {sizeof heir, &f, .name = "heir"};
    em_method_desc other = {sizeof other, &g, .name = "old"};
    cr_assert(trip_registers(host, &old) && !trip_registers(host, &old));
    cr_assert(trip_registers(host, &other) && !trip_registers(host, &other));
    cr_assert(!trip_registers(host, &old));
    cr_assert(trip_registers(host, &heir) && !trip_registers(host, &heir));
    em_manager_reclaim(host->manager, EM_MARK_NOW);
    cr_assert(trip_registers(host, &heir));
    cr_assert_eq(em_method_register(host->manager, &heir, NULL), EM_OK);
    mock_host_destroy(host);
}

static void *finish(void *job)
{
    em_job_finish(job, malloc(1));
    return NULL;
}

Test(promises, the_taker_of_a_job_that_it_handed_on_can_have_the_code)
{
    mock_host *host = mock_host_create(&(mock_options){0});
    mock_method *f = mock_add(host, "f", 0, NULL);
    em_job *job = em_job_take(f->method, 1);
    cr_assert_eq(em_method_request(f->method, 1, EM_URGENCY_NOW), EM_OK);
    cr_assert(mock_tier(f) == 1 && em_job_is_cancelled(job));
    pthread_t helper;
    host->live_code++;
    cr_assert(pthread_create(&helper, NULL, finish, job) == 0 && pthread_join(helper, NULL) == 0);
    cr_assert_eq(host->discards, 1);
    mock_host_destroy(host);
}

static gate held;
static atomic_int namings;

static bool name_value(void *context, em_value_kind kind, uint64_t value, char *name, size_t room)
{
    (void)context, (void)kind, (void)value;
    namings++;
    return snprintf(name, room, "object") > 0;
}

static void *compile_slowly(void *context, em_job *job)
{
    (void)context;
    sem_post(&held.arrived);
    gate_wait(&held.opened);
    return job;
}

static em_manager *autosaving(const char *settings, em_profile_type type, em_collector **collector)
{
    em_manager *manager;
    em_host host = {.size = sizeof host, .settings = settings, .name_value = name_value};
    em_jit_desc jit = {.size = sizeof jit};
    em_collector_desc desc = {.size = sizeof desc, .type = type};
    em_autosave_desc saving = {.size = sizeof saving, .path = "/dev/null"};
    CHECK_OK(em_manager_create(&host, &manager));
    CHECK_OK(em_jit_register(manager, &jit, NULL));
    jit.compile = compile_slowly;
    CHECK_OK(em_jit_register(manager, &jit, NULL));
    CHECK_OK(em_collector_create(manager, &desc, collector));
    CHECK_OK(em_manager_autosave(manager, &saving));
    return manager;
}

static void expect_one_value_saved(em_manager *manager)
{
    em_saved *saved;
    em_saved_method *record;
    CHECK_OK(em_saved_capture(manager, &saved));
    CHECK_OK(em_saved_method_open(saved, 0, &record));
    cr_assert_eq(em_snapshot_value(record->snapshot, 0)->total, 1);
    em_saved_method_close(record);
    em_saved_destroy(saved);
}

Test(promises, values_are_named_inside_the_reclaim_and_never_after)
{
    em_collector *values;
    em_method *method;
    em_profile *profile;
    gate_init(&held, 0);
    em_manager *manager = autosaving("workers=1", EM_PROFILE_VALUE, &values);
    em_method_desc desc = {sizeof desc, &held, .name = "f"};
    em_value_desc sites = {.size = sizeof sites, .count = 1, .kind = EM_VALUE_OBJECT};
    CHECK_OK(em_method_register(manager, &desc, &method));
    CHECK_OK(em_value_create(values, method, &sites, &profile));
    em_record(em_profile_value_site(profile, 0), em_lane_current(), 8);
    CHECK_OK(em_method_request(method, 1, EM_URGENCY_NEXT));
    gate_wait(&held.arrived);
    CHECK_OK(em_method_unload(method));
    em_manager_reclaim(manager, EM_MARK_NOW);
    cr_assert_eq(namings, 1);
    expect_one_value_saved(manager);
    sem_post(&held.opened);
    CHECK_OK(em_manager_wait(manager, EM_FOREVER));
    expect_one_value_saved(manager);
    em_manager_destroy(manager);
    cr_assert_eq(namings, 1);
}

Test(promises, a_save_says_how_many_reclaimed_methods_it_had_no_room_for)
{
    em_collector *counts;
    em_manager *manager = autosaving("", EM_PROFILE_ENTRY_BACKEDGE, &counts);
    for (int i = 0; i < (1 << 20) + 3; i++) {
        em_method *method;
        em_method_desc desc = {.size = sizeof desc, .handle = &held};
        CHECK_OK(em_method_register(manager, &desc, &method));
        em_method_heat(method, 1);
        CHECK_OK(em_method_unload(method));
        em_manager_reclaim(manager, EM_MARK_NOW);
    }
    cr_assert_eq(em_manager_shutdown(manager, EM_FOREVER), EM_ERR_LIMIT);
    cr_assert(strstr(em_last_error(), "without 3 reclaimed"), "%s", em_last_error());
    em_manager_destroy(manager);
}
