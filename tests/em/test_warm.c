/* Warm starts. The earlier run made "c", "a" and "b" hot, in that order, and ran "cold" a little.
 */
#include "tests/support/saved_host.h"

#include <criterion/criterion.h>
#include <string.h>

static saved_host host;

static void run_earlier(void)
{
    saved_host_open(&host, NULL);
    em_method *a = saved_host_method(&host, "a", 1), *b = saved_host_method(&host, "b", 2);
    em_method *in_order[] = {saved_host_method(&host, "c", 3), a, b};
    for (size_t i = 0; i < 3; i++) {
        host.now_ns += 1000;
        saved_host_run(&host, in_order[i], SAVED_THRESHOLD, SAVED_LEFT, 5);
    }
    em_method *cold = saved_host_method(&host, "cold", 4);
    saved_host_run(&host, cold, 20, SAVED_LEFT, 6);
    saved_host_run(&host, cold, 10, SAVED_LEFT, SAVED_TARGETS - 1);
    em_manager_poll(host.manager, 2); /* one is still queued at the end */
    em_manager_stop(host.manager);
    saved_host_close(&host, "earlier");
    saved_host_open(&host, NULL);
}

static void end_host(void)
{
    em_manager_destroy(host.manager);
}

TestSuite(warm, .init = run_earlier, .fini = end_host);

static void load(const char *name)
{
    CHECK_OK(em_manager_load(host.manager, saved_path(name)));
}

static void register_all(void)
{
    const char *names[] = {"a", "b", "c", "cold"};
    for (uint32_t i = 0; i < 4; i++)
        saved_host_method(&host, names[i], i + 1);
}

static const char *compile_all(void)
{
    *host.compiled = '\0';
    em_manager_poll(host.manager, SIZE_MAX);
    return host.compiled;
}

static uint64_t snapshot_entries(const em_method *method)
{
    em_snapshot *snapshot;
    CHECK_OK(em_snapshot_take(method, &snapshot));
    uint64_t entries = em_snapshot_entries(snapshot);
    em_snapshot_release(snapshot);
    return entries;
}

Test(warm, hot_methods_are_compiled_in_the_order_of_need)
{
    register_all();
    load("earlier");
    cr_assert_str_eq(compile_all(), "c a b ");
    cr_assert_eq(host.entries_at_compile, SAVED_THRESHOLD);
}

Test(warm, order_holds_for_methods_registered_after_the_load)
{
    load("earlier");
    register_all();
    cr_assert_str_eq(compile_all(), "c a b ");
}

Test(warm, what_is_hot_now_goes_first)
{
    load("earlier");
    register_all();
    saved_host_run(&host, saved_host_method(&host, "new", 9), (uint64_t)4 * SAVED_THRESHOLD,
                   SAVED_LEFT, 1);
    cr_assert_str_eq(compile_all(), "new c a b ");
}

Test(warm, changed_and_new_methods_tier_up_as_with_no_file)
{
    em_method *a = saved_host_method(&host, "a", 1), *changed = saved_host_method(&host, "b", 99);
    em_method *fresh = saved_host_method(&host, "new", 5);
    cr_assert_eq(em_method_check_saved(a), EM_ERR_STATE);
    load("earlier");
    cr_assert_eq(em_method_check_saved(a), EM_OK);
    cr_assert_eq(em_method_check_saved(fresh), EM_ERR_NOT_FOUND);
    cr_assert_eq(em_method_check_saved(changed), EM_ERR_MISMATCH);
    cr_assert_str_eq(em_last_error(), "b has changed: its checksum is 0x63, and was 0x2");
    cr_assert_str_eq(compile_all(), "a ");

    em_method *others[] = {changed, fresh};
    for (size_t i = 0; i < 2; i++) {
        saved_host_run(&host, others[i], SAVED_THRESHOLD - 1, SAVED_RIGHT, 1);
        cr_assert_eq(snapshot_entries(others[i]), SAVED_THRESHOLD - 1);
        cr_assert_str_empty(compile_all());
        saved_host_run(&host, others[i], 1, SAVED_RIGHT, 1);
        cr_assert_str_eq(compile_all(), i ? "new " : "b ");
    }
}

Test(warm, body_that_is_read_late_is_checked_then)
{
    em_method *a = saved_host_method(&host, "a", 0), *b = saved_host_method(&host, "b", 0);
    em_method *c = saved_host_method(&host, "c", 0);
    load("earlier");
    cr_assert_eq(snapshot_entries(b), SAVED_THRESHOLD);
    CHECK_OK(em_method_set_body(a, 40, 1));
    CHECK_OK(em_method_set_body(b, 40, 99));
    host.edge_checksum++;
    saved_host_run(&host, c, 1, SAVED_LEFT, 1);
    cr_assert_eq(snapshot_entries(a), SAVED_THRESHOLD);
    cr_assert_eq(snapshot_entries(b), 0);
    cr_assert_eq(snapshot_entries(c), 1);
    cr_assert_eq(em_method_check_saved(c), EM_ERR_MISMATCH);
}

Test(warm, callee_that_has_not_run_has_saved_values_at_their_new_addresses)
{
    load("earlier");
    em_snapshot *snapshot;
    CHECK_OK(em_snapshot_take(saved_host_method(&host, "cold", 4), &snapshot));
    cr_assert_eq(em_snapshot_edge(snapshot, SAVED_LEFT)->count, 30);
    cr_assert_eq(em_snapshot_checksum(snapshot), host.edge_checksum);
    const em_value_counts *call = em_snapshot_value(snapshot, SAVED_CALL);
    cr_assert(call->count == 1 && call->top->value == host.first_target + 6);
    cr_assert(call->top->count == 20 && call->unknown == 10, "one target no longer exists");
    cr_assert_eq(em_snapshot_value(snapshot, SAVED_SIZE)->count, 2);
    em_snapshot_release(snapshot);
}

static bool move_value(void *context, em_value_kind kind, uint64_t *value)
{
    (void)context;
    (void)kind;
    *value += 100;
    return true;
}

Test(warm, live_counts_are_added_and_a_collector_can_move_the_values)
{
    load("earlier");
    em_method *a = saved_host_method(&host, "a", 1);
    saved_host_run(&host, a, 2, SAVED_RIGHT, 5);
    saved_host_run(&host, a, 1, SAVED_RIGHT, 8);
    em_snapshot *snapshot;
    CHECK_OK(em_snapshot_take(a, &snapshot));
    CHECK_OK(em_manager_visit_values(host.manager, move_value, NULL));
    cr_assert_eq(em_snapshot_entries(snapshot), SAVED_THRESHOLD + 3);
    cr_assert_eq(em_snapshot_edge(snapshot, SAVED_RIGHT)->count, 3);
    cr_assert_neq(em_advise_edge(snapshot, SAVED_RIGHT), EM_HEAT_NEVER);
    const em_value_counts *call = em_snapshot_value(snapshot, SAVED_CALL);
    cr_assert(call->count == 2 && call->total == SAVED_THRESHOLD + 3);
    cr_assert(call->top[0].value == host.first_target + 105 && call->top[1].count == 1);
    em_snapshot_release(snapshot);
}

Test(warm, edges_that_no_run_counted_are_not_called_never)
{
    em_collector *entries;
    em_profile *profile;
    em_collector_desc desc = {.size = sizeof desc, .type = EM_PROFILE_ENTRY_BACKEDGE};
    em_method *f = saved_host_method(&host, "f", 1);
    CHECK_OK(em_collector_create(host.manager, &desc, &entries));
    CHECK_OK(em_backedge_create(entries, f, NULL, &profile));
    em_count_by(em_profile_entry(profile), EM_LANE_SHARED, 50);
    saved_host_run(&host, f, 0, SAVED_LEFT, 1);
    saved_host_close(&host, "later");

    saved_host_open(&host, NULL);
    load("later");
    em_snapshot *snapshot;
    CHECK_OK(em_snapshot_take(saved_host_method(&host, "f", 1), &snapshot));
    cr_assert_eq(em_snapshot_entries(snapshot), 50);
    cr_assert_eq(em_advise_edge(snapshot, SAVED_LEFT), EM_HEAT_UNKNOWN);
    em_snapshot_release(snapshot);
}

Test(warm, run_that_has_learned_for_itself_ignores_the_file)
{
    load("earlier");
    em_method *cold = saved_host_method(&host, "cold", 4), *a = saved_host_method(&host, "a", 1);
    cr_assert_str_eq(compile_all(), "a ");
    CHECK_OK(em_method_invalidate(a, host.version, SAVED_CALL, NULL));
    saved_host_run(&host, a, 7, SAVED_RIGHT, 1);
    cr_assert_eq(snapshot_entries(a), 7);
    saved_host_run(&host, cold, SAVED_THRESHOLD, SAVED_RIGHT, 1);
    cr_assert_eq(snapshot_entries(cold), SAVED_THRESHOLD);
}

Test(warm, profile_survives_runs_that_never_count)
{
    for (int run = 0; run < 3; run++) {
        load("earlier");
        register_all();
        cr_assert_str_eq(compile_all(), "c a b ");
        cr_assert_eq(host.entries_at_compile, SAVED_THRESHOLD);
        CHECK_OK(em_method_unload(em_method_find(host.manager, (void *)1)));
        em_manager_reclaim(host.manager, EM_MARK_NOW);
        saved_host_close(&host, "earlier");
        saved_host_open(&host, NULL);
    }
}

Test(warm, profile_survives_a_run_that_never_reads_the_body)
{
    load("earlier");
    saved_host_method(&host, "a", 0);
    saved_host_close(&host, "later");
    saved_host_open(&host, NULL);
    load("later");
    cr_assert_eq(snapshot_entries(saved_host_method(&host, "a", 0)), SAVED_THRESHOLD);
}

Test(warm, one_path_serves_any_number_of_builds)
{
    for (uint32_t build = 1; build <= 100; build++) {
        load("earlier");
        host.lines_moved = build;
        saved_host_run(&host, saved_host_method(&host, "cold", 4), 1, SAVED_LEFT, 1);
        saved_host_close(&host, "earlier");
        saved_host_open(&host, NULL);
    }
    saved_view view = saved_view_open(saved_path("earlier"), "cold");
    cr_assert_eq(em_snapshot_entries(view.method->snapshot), 130);
    cr_assert_eq(em_snapshot_blocks(view.method->snapshot, NULL)->line, 105);
    saved_view_close(view);
}

Test(warm, versions_with_no_checksum_of_their_own_are_told_apart_by_their_edges)
{
    enum { VERSIONS = 70 }; /* more than one record has room for */
    for (uint32_t version = 1; version <= VERSIONS; version++) {
        host.edge_checksum = version;
        saved_host_run(&host, saved_host_method(&host, "f", 0), version, SAVED_LEFT, version);
        const char *path = saved_host_close(&host, "one");
        saved_merge("all", path, version > 1 ? saved_path("all") : NULL, NULL);
        saved_host_open(&host, NULL);
    }
    load("all");
    host.edge_checksum = 7;
    em_method *f = saved_host_method(&host, "f", 0);
    saved_host_run(&host, f, 0, SAVED_LEFT, 0);
    em_snapshot *snapshot;
    CHECK_OK(em_snapshot_take(f, &snapshot));
    const em_value_counts *size = em_snapshot_value(snapshot, SAVED_SIZE);
    cr_assert(em_snapshot_entries(snapshot) == 7 && size->total == 7 && size->top->value == 7);
    em_snapshot_release(snapshot);
}

Test(warm, stale_records_are_not_handed_on)
{
    load("earlier");
    saved_host_run(&host, saved_host_method(&host, "b", 99), 3, SAVED_LEFT, 1);
    em_saved *saved;
    CHECK_OK(em_saved_capture(host.manager, &saved));
    cr_assert_eq(em_saved_method_count(saved), 4);
    em_saved_destroy(saved);
    cr_assert_eq(saved_entries(saved_host_close(&host, "later"), "b"), 3);
    saved_host_open(&host, NULL);
}

Test(warm, profile_survives_a_run_that_registers_little)
{
    load("earlier");
    saved_host_run(&host, saved_host_method(&host, "usage", 9), 1, SAVED_LEFT, 1);
    saved_host_close(&host, "earlier");
    saved_host_open(&host, NULL);
    load("earlier");
    register_all();
    cr_assert_str_eq(compile_all(), "c a b ");
    cr_assert_eq(host.entries_at_compile, SAVED_THRESHOLD);
}

Test(warm, new_names_in_every_run_push_out_the_oldest)
{
    enum { EACH_RUN = 33000, MOST = 1 << 16 };
    for (int run = 0; run < 2; run++) {
        load("earlier");
        for (int i = 0; i < EACH_RUN; i++) {
            char name[32];
            snprintf(name, sizeof name, "eval %d.%d", run, i);
            em_profile *profile;
            CHECK_OK(em_edge_create(host.edges, saved_host_method(&host, name, 1),
                                    &(em_edge_desc){.size = sizeof(em_edge_desc)}, &profile));
        }
        saved_host_close(&host, "earlier");
        saved_host_open(&host, NULL);
    }
    em_saved *saved;
    size_t index;
    CHECK_OK(em_saved_read(NULL, saved_path("earlier"), &saved));
    cr_assert_eq(em_saved_method_count(saved), MOST);
    cr_assert(em_saved_find(saved, "", "eval 1.32999", 1, &index));
    cr_assert(em_saved_find(saved, "", "eval 0.0", 1, &index));
    cr_assert_not(em_saved_find(saved, "", "a", 1, &index));
    em_saved_destroy(saved);
}

static em_access_naming name_subject(void *context, const void *subject, char *name, size_t room)
{
    (void)context;
    snprintf(name, room, "%s", (const char *)subject);
    return EM_ACCESS_NAMED;
}

Test(warm, access_log_is_handed_on_until_a_run_has_its_own)
{
    const char *logged[] = {"old", NULL, "new"}, *expected[] = {"old", "old", "new"};
    for (size_t run = 0; run < 3; run++) {
        load("earlier");
        em_access_kind *kind;
        em_access_desc desc = {sizeof desc, "k", NULL, name_subject};
        CHECK_OK(em_access_declare(host.manager, &desc, &kind));
        em_access_enable(kind, logged[run]);
        em_access_log(kind, logged[run], EM_ACCESS_READ);
        em_saved *saved;
        em_access_count count;
        CHECK_OK(em_saved_read(NULL, saved_host_close(&host, "earlier"), &saved));
        cr_assert(em_saved_access_count(saved) == 1 && em_saved_access_at(saved, 0, &count));
        cr_assert(strcmp(count.name, expected[run]) == 0 && count.reads == 1);
        em_saved_destroy(saved);
        saved_host_open(&host, NULL);
    }
}

Test(warm, method_that_was_rarely_hot_in_a_fleet_waits)
{
    saved_host_run(&host, saved_host_method(&host, "a", 1), 1, SAVED_LEFT, 1);
    em_saved_input inputs[] = {{saved_host_close(&host, "quiet"), 50}, {saved_path("earlier"), 1}};
    em_saved *fleet;
    CHECK_OK(em_saved_merge(NULL, inputs, 2, &fleet));
    CHECK_OK(em_saved_write(fleet, saved_path("fleet")));
    em_saved_destroy(fleet);
    saved_host_open(&host, NULL);
    load("fleet");
    register_all();
    cr_assert_str_eq(compile_all(), "c b ");
}

Test(warm, damaged_file_loads_nothing)
{
    static saved_bytes file;
    saved_slurp(saved_path("earlier"), &file);
    saved_spill(saved_path("cut"), file.bytes, file.size - 1);
    register_all();
    cr_assert_eq(em_manager_load(host.manager, saved_path("cut")), EM_ERR_FORMAT);
    cr_assert_eq(em_manager_load(host.manager, saved_path("none")), EM_ERR_NOT_FOUND);
    cr_assert_eq(em_manager_load(host.manager, NULL), EM_ERR_ARGUMENT);
    cr_assert_str_empty(compile_all());
    load("earlier");
    cr_assert_eq(em_manager_load(host.manager, saved_path("earlier")), EM_ERR_EXISTS);
}
