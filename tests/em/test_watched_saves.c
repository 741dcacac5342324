/* What a watched run saves, and how it corrects what it loaded. Each run loads and saves one file.
 */
#include "tests/em/watched_run.h"
#include "tests/support/saved_host.h"

#include <math.h>
#include <unistd.h>

static function *begin(behaviour does, bool guards)
{
    start_host("", 1);
    host.guards = guards;
    function *f = add_function("f", does);
    if (access(saved_path("file"), F_OK) == 0)
        CHECK_OK(em_manager_load(host.manager, saved_path("file")));
    em_manager_poll(host.manager, SIZE_MAX);
    return f;
}

static void end(void)
{
    CHECK_OK(em_manager_save(host.manager, saved_path("file")));
    stop_host();
}

static em_rows row_of(saved_view view, const char *section, uint64_t key)
{
    em_rows rows;
    em_saved_rows(view.saved, 0, section, &rows);
    while (em_rows_next(&rows))
        if (rows.row[0].number == key)
            return rows;
    cr_assert_fail("%s has no row %ju", section, (uintmax_t)key);
    return rows;
}

static bool is_near(uint64_t got, double wanted, double share)
{
    return fabs((double)got - wanted) <= share * wanted;
}

Test(watched_saves, a_file_has_time_and_the_whole_run)
{
    function *f = begin(usual, false);
    run(f, call, 1000);
    uint64_t entries = f->entries, top_ns = em_method_time(f->method, 1, EM_VERSION_ALL);
    end();
    saved_view view = saved_view_open(saved_path("file"), "f");
    em_rows lower = row_of(view, EM_SECTION_TIME, 0), upper = row_of(view, EM_SECTION_TIME, 1);
    cr_assert(upper.row[1].number == top_ns && upper.row[2].number == top_ns / MS);
    cr_assert_eq(lower.row[1].number + top_ns, 1000ULL * MS);
    cr_assert(em_snapshot_is_estimated(view.method->snapshot));
    cr_assert(is_near(em_snapshot_entries(view.method->snapshot), (double)entries, 0.02));
    em_saved_method *brief;
    CHECK_OK(em_saved_method_open_some(view.saved, 0, 0, &brief));
    cr_assert(em_snapshot_is_estimated(brief->snapshot));
    cr_assert(em_saved_method_rows(brief, EM_SECTION_TIME, &upper) && em_rows_next(&upper));
    cr_assert_eq(upper.row[1].number, lower.row[1].number);
    em_saved_method_close(brief);
    saved_view_close(view);
}

Test(watched_saves, a_folded_callee_has_the_calls_of_its_block_as_well_as_its_own)
{
    for (int own_calls = 0; own_calls <= 7; own_calls += 7) {
        start_host("", 1);
        function *callee = add_function("callee", usual);
        host.folded = callee->method;
        function *f = add_function("f", (behaviour){.taken = 0.5});
        for (int i = 0; i < own_calls; i++)
            call(callee, false);
        run(f, call, own_calls ? 1 : 1000); /* too short to be promoted, and then long enough */
        uint64_t calls = f->counts[TAKEN] + callee->entries;
        end();
        saved_view view = saved_view_open(saved_path("file"), "callee");
        const em_snapshot *counts = view.method->snapshot;
        cr_assert_eq(em_snapshot_is_estimated(counts), !own_calls);
        cr_assert(is_near(em_snapshot_entries(counts), (double)calls, own_calls ? 0 : 0.1));
        cr_assert_eq(em_snapshot_edge(counts, LOOP_EXIT)->count, (uint64_t)own_calls);
        em_rows folded;
        cr_assert(em_saved_method_rows(view.method, EM_SECTION_FOLDED, &folded) &&
                  em_rows_next(&folded));
        cr_assert_eq(em_snapshot_entries(counts) - folded.row[0].number, (uint64_t)own_calls);
        saved_view_close(view);
    }
}

Test(watched_saves, a_fold_must_be_in_a_block_of_the_graph)
{
    function *f = begin(usual, false);
    em_method *caller;
    CHECK_OK(em_method_register(
        host.manager, &(em_method_desc){sizeof(em_method_desc), .handle = &caller, .name = "g"},
        &caller));
    em_edge_desc desc = {sizeof desc, .folds = &(em_fold){0, f->method}, .fold_count = 1};
    em_profile *profile;
    cr_assert_eq(em_edge_create(host.edges, caller, &desc, &profile), EM_ERR_ARGUMENT);
    cr_assert(strstr(em_last_error(), "fold 0"));
    stop_host();
}

Test(watched_saves, a_long_call_that_no_burst_saw_is_counted_by_the_polls_of_its_loop)
{
    enum { ITERATIONS = 5000000 };
    function *f = begin((behaviour){.taken = 0.5, .trips = 8}, false);
    run(f, call, 100);
    for (int i = 0; i < ITERATIONS; i++)
        CHECK(em_poll(entry_of(f)->loop_poll, em_lane_current()) == EM_POLL_GO_ON);
    uint64_t entries = f->entries;
    end();
    saved_view view = saved_view_open(saved_path("file"), "f");
    cr_assert(is_near(em_snapshot_edge(view.method->snapshot, LOOP)->count, ITERATIONS, 0.1));
    cr_assert(is_near(em_snapshot_entries(view.method->snapshot), (double)entries, 0.1));
    saved_view_close(view);
}

Test(watched_saves, a_file_has_the_misses_of_freed_code_and_the_value_that_took_over)
{
    function *f = begin((behaviour){0.5, 1, 10, 0.1}, true);
    run(f, call, 1000);
    f->does = (behaviour){0.5, 1, 7, 0};
    uint32_t version = entry_of(f)->version;
    uint64_t ms = 0;
    for (; entry_of(f) && entry_of(f)->version == version; ms++)
        run(f, call, 1);
    run(f, call, 200);
    em_manager_reclaim(host.manager, EM_MARK_NOW);
    cr_assert_eq(host.live_code, 1);
    end();
    saved_view view = saved_view_open(saved_path("file"), "f");
    em_rows guard = row_of(view, EM_SECTION_GUARDS, VALUE_SITE);
    double tries = (double)((1000 + ms) * UNITS_PER_MS);
    cr_assert(is_near(guard.row[1].number, (double)((100 + ms) * UNITS_PER_MS), 0.05));
    cr_assert(is_near(guard.row[2].number, tries + 200 * UNITS_PER_MS, 0.1) &&
              is_near(guard.row[3].number, tries / 10, 0.4));
    cr_assert_eq(em_snapshot_value(view.method->snapshot, VALUE_SITE)->top->value, 10);
    cr_assert_eq(row_of(view, EM_SECTION_RECENT, VALUE_SITE).row[1].number, 7);
    saved_view_close(view);
}

static void call_with_a_rare_value(function *f, bool inlined)
{
    f->does.value = chance(0.04) ? 7 : 10;
    call(f, inlined);
}

Test(watched_saves, a_file_names_the_rare_value_that_made_a_guard_miss)
{
    start_host("drift.threshold=0.5", 1);
    host.guards = true;
    host.kind = EM_VALUE_TARGET;
    function *f = add_function("f", usual);
    run(f, call, 300);
    run(f, call_with_a_rare_value, 1000);
    end();
    saved_view view = saved_view_open(saved_path("file"), "f");
    const char *reason = view.method->history[1].reason;
    cr_assert(strstr(reason, "guard 0 missed ") &&
                  strstr(reason, " as target7 at site 0 went from 0% to "),
              "%s", reason);
    saved_view_close(view);
}

Test(watched_saves, runs_that_agree_add_up_and_polls_keep_a_method_from_ageing)
{
    uint64_t entries = 0;
    for (int i = 0; i < 12; i++) {
        function *f = begin(usual, false);
        cr_assert_eq(f->compiles, i > 0);
        run(f, call, i % 2 ? 2000 : 300);
        cr_assert_eq(f->compiles, 1);
        entries += f->entries;
        end();
    }
    cr_assert(is_near(saved_entries(saved_path("file"), "f"), (double)entries, 0.02));
}

Test(watched_saves, a_stale_profile_is_corrected_in_the_run_and_in_the_file)
{
    function *f = begin(usual, false);
    run(f, call, 5000);
    end();
    behaviour changed = {.taken = 0.01, .trips = 1, .value = 7};
    f = begin(changed, false);
    cr_assert_gt(entry_of(f)->taken, 0.9);
    run(f, call, 1000);
    cr_assert(f->compiles == 2 && entry_of(f)->taken < 0.1);
    end();
    f = begin(changed, false);
    cr_assert_lt(entry_of(f)->taken, 0.1);
    run(f, call, 1000);
    cr_assert_eq(f->compiles, 1);
    end();
}
