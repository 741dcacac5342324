/* What a save holds, and when and where it is written. */
#include "tests/support/saved_host.h"
#include "tests/support/test_allocator.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static saved_host host;

static void open_host(void)
{
    saved_host_open(&host, NULL);
}

TestSuite(save, .init = open_host);

static em_method *run_new(const char *name, uint32_t checksum, uint64_t times)
{
    em_method *method = saved_host_method(&host, name, checksum);
    saved_host_run(&host, method, times, SAVED_LEFT, 1);
    return method;
}

static void autosave_to(const char *path, uint32_t period_ms)
{
    em_autosave_desc desc = {.size = sizeof desc, .path = path, .period_ms = period_ms};
    CHECK_OK(em_manager_autosave(host.manager, &desc));
}

Test(save, keeps_counts_graph_and_values_by_name)
{
    saved_host_run(&host, run_new("f", 77, 70), 30, SAVED_RIGHT, 0);
    saved_view view = saved_view_open(saved_host_close(&host, "a"), "f");
    const em_saved_method *f = view.method;
    cr_assert(f->checksum == 77 && f->size == 40 && f->tier == 0 && f->runs == 1 && !f->hot_runs);
    cr_assert_eq(f->state, EM_STATE_COUNTING);
    cr_assert_eq(f->due_entries, SAVED_THRESHOLD);
    cr_assert_eq(em_snapshot_entries(f->snapshot), 100);
    cr_assert_eq(em_snapshot_checksum(f->snapshot), host.edge_checksum);
    cr_assert_str_eq(em_snapshot_file(f->snapshot), "diamond.c");

    const em_edge_count *left = em_snapshot_edge(f->snapshot, SAVED_LEFT);
    const em_edge_count *out = em_snapshot_edge(f->snapshot, SAVED_RIGHT_OUT);
    cr_assert(left->count == 70 && left->measured == 70 && left->flags == 0 && left->to == 1);
    cr_assert(out->count == 30 && out->measured == 0 && out->flags == EM_COUNT_DERIVED);
    cr_assert(out->from == 2 && out->to == EM_FLOW_EXIT);
    size_t count;
    const em_block_count *blocks = em_snapshot_blocks(f->snapshot, &count);
    cr_assert(count == 3 && blocks[2].count == 30 && blocks[2].line == 8);

    const em_value_counts *call = em_snapshot_value(f->snapshot, SAVED_CALL);
    const em_value_counts *size = em_snapshot_value(f->snapshot, SAVED_SIZE);
    cr_assert(call->total == 100 && call->count == 2 && call->top[0].count == 70);
    cr_assert_str_eq(em_saved_symbol(f, call->top[0].value), "target-1");
    cr_assert_str_eq(em_saved_symbol(f, call->top[1].value), "target-0");
    cr_assert(size->top[0].value == 1 && size->top[1].value == 0 && size->top[1].count == 30);
    cr_assert_null(em_saved_symbol(f, size->top[0].value));
    cr_assert_str_eq(em_saved_site_name(f, SAVED_CALL), "the call");
    cr_assert_null(em_saved_site_name(f, SAVED_SIZE));

    const char *file = f->file;
    em_saved_method_close(view.method);
    cr_assert_str_eq(file, "diamond.c");
    em_saved_destroy(view.saved);
}

Test(save, holds_no_address)
{
    run_new("f", 1, 10);
    const char *first = saved_host_close(&host, "a");
    open_host();
    run_new("f", 1, 10);
    cr_assert(saved_same_bytes(first, saved_host_close(&host, "b")));
}

Test(save, value_that_the_host_cannot_name_is_unknown)
{
    saved_host_run(&host, run_new("f", 1, 10), 5, SAVED_LEFT, SAVED_TARGETS);
    saved_view view = saved_view_open(saved_host_close(&host, "a"), "f");
    const em_value_counts *call = em_snapshot_value(view.method->snapshot, SAVED_CALL);
    cr_assert(call->total == 15 && call->count == 1 && call->unknown == 5);
    saved_view_close(view);
}

Test(save, keeps_the_history)
{
    host.now_ns += 5000;
    em_method *method = run_new("f", 1, SAVED_THRESHOLD);
    host.now_ns += 200;
    em_manager_poll(host.manager, 1);
    CHECK_OK(em_method_invalidate(method, host.version, SAVED_CALL, "a new class"));
    saved_view view = saved_view_open(saved_host_close(&host, "a"), "f");
    const em_history *history = view.method->history;
    cr_assert_eq(view.method->history_count, 2);
    cr_assert(view.method->hot_runs == 1 && view.method->hot_at_ns == 5000);
    cr_assert(history[0].kind == EM_HISTORY_COMPILED && history[0].tier == 1);
    cr_assert(history[0].site == EM_SITE_NONE && history[0].time_ns == 5200);
    cr_assert(history[0].waited_ns == 200 && history[0].entries == SAVED_THRESHOLD);
    cr_assert(history[1].kind == EM_HISTORY_INVALIDATED && history[1].site == SAVED_CALL);
    cr_assert_str_eq(history[1].reason, "a new class");
    cr_assert_eq(em_saved_duration_ns(view.saved), 5200);
    saved_view_close(view);
}

static uint64_t part_entries(const em_saved_method *method, size_t index)
{
    em_saved_part part;
    CHECK_OK(em_saved_part_take(method, index, &part));
    uint64_t entries = em_snapshot_entries(part.snapshot);
    em_snapshot_release(part.snapshot);
    return entries;
}

Test(save, keeps_each_collector_of_a_type)
{
    em_method *method = saved_host_method(&host, "f", 1);
    for (uint32_t i = 1; i <= 3; i++) {
        em_collector_desc desc = {.size = sizeof desc, .type = EM_PROFILE_ENTRY_BACKEDGE};
        em_backedge_desc loops = {sizeof loops, &(uint32_t){9}, 1};
        em_collector *collector;
        em_profile *profile;
        CHECK_OK(em_collector_create(host.manager, &desc, &collector));
        CHECK_OK(em_backedge_create(collector, method, &loops, &profile));
        em_count_by(em_profile_entry(profile), EM_LANE_SHARED, i == 2 ? 50 : i);
        em_count_by(em_profile_counter(profile, 9), EM_LANE_SHARED, i);
    }
    const char *path = saved_host_close(&host, "a");
    saved_view view = saved_view_open(saved_merge("twice", path, path, NULL), "f");
    cr_assert_eq(view.method->part_count, 3);
    cr_assert_eq(part_entries(view.method, 0), 2);
    cr_assert_eq(part_entries(view.method, 2), 6);
    cr_assert_eq(em_saved_part_take(view.method, 3, &(em_saved_part){0}), EM_ERR_ARGUMENT);
    cr_assert_eq(em_snapshot_entries(view.method->snapshot), 100);
    cr_assert_eq(em_snapshot_sites(view.method->snapshot, NULL)->count, 4);
    saved_view_close(view);
}

Test(save, keeps_the_ticks_of_a_method_with_no_profile)
{
    em_method_desc desc = {.size = sizeof desc, .handle = &desc, .name = "f"};
    int32_t ticks = 0;
    for (int i = 0; i < EM_TICK_TRIP; i++)
        if (em_tick32(&ticks, 1))
            em_tick32_trip(host.manager, &desc, EM_SITE_NONE, &ticks);
    cr_assert_eq(saved_entries(saved_host_close(&host, "a"), "f"), EM_TICK_TRIP);
}

Test(save, loses_no_method_for_want_of_a_name_of_its_own)
{
    for (host.edge_checksum = 0; host.edge_checksum < 300; host.edge_checksum++) {
        run_new("<lambda>", 5, 1);
        run_new("by checksum", host.edge_checksum + 1, 1);
        run_new(NULL, 0, 1);
    }
    em_saved *saved;
    CHECK_OK(em_saved_read(NULL, saved_host_close(&host, "a"), &saved));
    uint64_t entries = 0;
    for (size_t i = 0, found; i < em_saved_method_count(saved); i++) {
        em_saved_method *method;
        CHECK_OK(em_saved_method_open(saved, i, &method));
        cr_assert(em_saved_find(saved, "", method->name, method->checksum, &found) && found == i);
        for (size_t part = 0; part < method->part_count; part++)
            entries += part_entries(method, part);
        em_saved_method_close(method);
    }
    cr_assert_eq(entries, 900);
    em_saved_destroy(saved);
}

Test(save, names_stay_as_they_are)
{
    const char *name = "<a href=\"x\">\n\033[31m\xff\xfe";
    run_new(name, 1, 3);
    cr_assert_eq(saved_entries(saved_host_close(&host, "a"), name), 3);
}

Test(save, unloaded_methods_are_counted_once)
{
    autosave_to(saved_path("a"), 0);
    for (int i = 0; i < 3; i++) {
        em_manager_reclaim(host.manager, EM_MARK_NOW);
        CHECK_OK(em_method_unload(run_new("f", 1, 10)));
    }
    CHECK_OK(em_manager_save(host.manager, NULL));
    cr_assert_eq(saved_entries(saved_path("a"), "f"), 30);
    em_manager_destroy(host.manager);
    cr_assert_eq(saved_entries(saved_path("a"), "f"), 30);
}

static bool count_if_term_can_arrive(void *count, em_method *method)
{
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    *(int *)count += method && !sigismember(&blocked, SIGTERM);
    return true;
}

static void hear_if_term_can_arrive(void *count, const em_event *event)
{
    count_if_term_can_arrive(count, event->compile.method);
}

/* A process that a callback starts would inherit a blocked signal. */
Test(save, at_exit_holds_back_no_signal_from_a_callback)
{
    int count = 0;
    em_profiler *listener;
    em_profiler_desc desc = {.size = sizeof desc, .state = &count};
    CHECK_OK(em_profiler_attach(em_manager_observer(host.manager), &desc, &listener));
    CHECK_OK(em_profiler_subscribe(listener, EM_EVENT_COMPILE_DONE, hear_if_term_can_arrive));
    autosave_to("/dev/null", 0);
    CHECK_OK(em_method_request(run_new("f", 1, 1), 1, EM_URGENCY_NOW));
    CHECK_OK(em_method_each(host.manager, count_if_term_can_arrive, &count));
    cr_assert_eq(count, 2);
    CHECK_OK(em_profiler_detach(listener));
}

static void note_error(void *reason, const em_event *event)
{
    snprintf(reason, 256, "%s", event->runtime.reason);
}

Test(save, that_fails_with_no_caller_raises_an_error)
{
    char reason[256] = "";
    em_profiler *listener;
    em_profiler_desc desc = {.size = sizeof desc, .state = reason};
    CHECK_OK(em_profiler_attach(em_manager_observer(host.manager), &desc, &listener));
    CHECK_OK(em_profiler_subscribe(listener, EM_EVENT_ERROR, note_error));
    autosave_to("/dev/full", 100);
    host.now_ns += 200000000;
    em_manager_poll(host.manager, 1);
    cr_assert(strstr(reason, "No space left"), "%s", reason);
    CHECK_OK(em_profiler_detach(listener));
}

Test(save, happens_each_period_and_at_shutdown_whatever_the_working_folder)
{
    cr_assert_eq(chdir(saved_path(".")), 0);
    autosave_to("a", 100);
    cr_assert_eq(chdir("/"), 0);
    em_method *method = run_new("f", 1, 10);
    em_manager_poll(host.manager, 1);
    cr_assert_eq(saved_scratch_count(), 0);
    host.now_ns += 100000000;
    em_manager_poll(host.manager, 1);
    saved_host_run(&host, method, 5, SAVED_LEFT, 1);
    em_manager_poll(host.manager, 1);
    cr_assert_eq(saved_entries(saved_path("a"), "f"), 10);
    em_manager_destroy(host.manager);
    saved_view view = saved_view_open(saved_path("a"), "f");
    cr_assert_eq(em_snapshot_entries(view.method->snapshot), 15);
    cr_assert_eq(view.method->state, EM_STATE_COUNTING);
    saved_view_close(view);
}

Test(save, bad_destination_is_refused_at_once_and_by_name)
{
    const char *paths[] = {saved_path("no/such"), saved_path("."), ""};
    for (size_t i = 0; i < 3; i++) {
        em_autosave_desc desc = {.size = sizeof desc, .path = paths[i]};
        cr_assert_eq(em_manager_autosave(host.manager, &desc), EM_ERR_SYSTEM);
        cr_assert_eq(em_manager_save(host.manager, paths[i]), EM_ERR_SYSTEM);
        cr_assert(strstr(em_last_error(), paths[i]));
    }
    cr_assert_eq(em_manager_save(host.manager, NULL), EM_ERR_ARGUMENT);
    cr_assert_eq(em_manager_save(NULL, "a"), EM_ERR_ARGUMENT);
    cr_assert_eq(em_manager_autosave(host.manager, NULL), EM_ERR_ARGUMENT);

    cr_assert_eq(mkdir(saved_path("gone"), 0700), 0);
    em_autosave_desc desc = {.size = sizeof desc, .path = saved_path("gone/a"), .at_exit = true};
    CHECK_OK(em_manager_autosave(host.manager, &desc));
    cr_assert_eq(em_manager_autosave(host.manager, &desc), EM_ERR_EXISTS);
    cr_assert_eq(rmdir(saved_path("gone")), 0);
    cr_assert_eq(em_manager_shutdown(host.manager, EM_FOREVER), EM_ERR_SYSTEM);
    em_manager_destroy(host.manager);
}

Test(save, keeps_links_permissions_and_pipes)
{
    run_new("f", 1, 3);
    saved_spill(saved_path("real"), "old", 3);
    CHECK(!chmod(saved_path("real"), 0600) && !symlink("real", saved_path("link")));
    CHECK(!mkfifo(saved_path("pipe"), 0600));
    int reader = open(saved_path("pipe"), O_RDONLY | O_NONBLOCK);
    CHECK_OK(em_manager_save(host.manager, saved_path("pipe")));
    saved_host_close(&host, "link");

    struct stat facts;
    cr_assert(!lstat(saved_path("link"), &facts) && S_ISLNK(facts.st_mode));
    cr_assert(!lstat(saved_path("pipe"), &facts) && S_ISFIFO(facts.st_mode));
    cr_assert(!lstat(saved_path("real"), &facts) && (facts.st_mode & 0777) == 0600);
    cr_assert_eq(saved_entries(saved_path("real"), "f"), 3);
    char piped[1000];
    cr_assert(reader >= 0 && read(reader, piped, sizeof piped) == facts.st_size);
    close(reader);
}

static em_status read_everything(const em_allocator *allocator, const char *path)
{
    em_saved *saved;
    em_saved_method *method = NULL;
    em_status status =
        em_saved_merge(allocator, (em_saved_input[]){{path, 1}, {path, 300}}, 2, &saved);
    if (status == EM_OK)
        status = em_saved_method_open(saved, 0, &method);
    if (status == EM_OK)
        cr_assert_eq(em_snapshot_entries(method->snapshot), (uint64_t)301 * SAVED_THRESHOLD);
    em_saved_method_close(method);
    em_saved_destroy(saved);
    return status;
}

Test(save, survives_the_failure_of_each_allocation)
{
    run_new("f", 1, SAVED_THRESHOLD);
    em_manager_poll(host.manager, 1);
    const char *path = saved_host_close(&host, "a");
    for (long failing = 1, reached = 1; reached; failing++) {
        test_allocator allocator;
        test_allocator_init(&allocator, 0);
        saved_host_open(&host, &allocator.hook);
        em_method *method = run_new("f", 1, 5);
        run_new(NULL, 0, 1);
        allocator.failing_call = allocator.calls + failing;

        em_autosave_desc desc = {.size = sizeof desc, .path = saved_path("b")};
        em_snapshot *snapshot = NULL;
        em_status status = read_everything(&allocator.hook, path);
        status = status ? status : em_manager_load(host.manager, path);
        status = status ? status : em_snapshot_take(method, &snapshot);
        status = status ? status : em_manager_autosave(host.manager, &desc);
        status = status ? status : em_manager_save(host.manager, NULL);
        if (status == EM_OK)
            cr_assert_eq(saved_entries(desc.path, "f"), SAVED_THRESHOLD + 5);
        else
            cr_assert_eq(status, EM_ERR_MEMORY);
        em_snapshot_release(snapshot);
        em_method_unload(method);
        em_manager_reclaim(host.manager, EM_MARK_NOW);
        em_manager_destroy(host.manager);
        reached = allocator.calls >= allocator.failing_call;
        cr_assert_eq(allocator.live, 0);
    }
}
