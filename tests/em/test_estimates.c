/* Whole-run counts of methods that are counted only by polls and bursts. */
#include "tests/em/watched_run.h"

#include <math.h>

static void expect_estimates(const function *f, double tolerance)
{
    em_snapshot *whole;
    cr_assert_eq(em_snapshot_take(f->method, &whole), EM_OK);
    double error = fabs((double)em_snapshot_entries(whole) - (double)f->entries);
    double total = (double)f->entries;
    for (uint32_t edge = 0; edge < EDGES; edge++) {
        error += fabs((double)em_snapshot_edge(whole, edge)->count - (double)f->counts[edge]);
        total += (double)f->counts[edge];
    }
    cr_assert_leq(error / total, tolerance, "%s is %g off", em_method_name(f->method),
                  error / total);
    em_snapshot_release(whole);
}

Test(estimates, whole_run_counts_cover_every_phase_and_inlined_callees)
{
    for (uint64_t seed = 1; seed <= 3; seed++) {
        start_host("", seed);
        function *f = add_function("f", (behaviour){0.1, 2, 10, 0});
        f->callee = add_function("callee", (behaviour){0.3, 5, 1, 0});
        run(f, call, 1000);
        f->does = (behaviour){0.8, 9, 10, 0};
        run(f, call, 2000);
        expect_estimates(f, 0.05);
        expect_estimates(f->callee, 0.1);
        stop_host();
    }
}

static function *warm_up_with_switch(uint64_t seed)
{
    start_host("", seed);
    host.switches = true;
    em_collector *scanned; /* which tells the manager that em_manager_poll() will be called */
    em_collector_desc desc = {sizeof desc, EM_PROFILE_EDGE, EM_TRIGGER_ASYNC, .name = "scanned"};
    cr_assert_eq(em_collector_create(host.manager, &desc, &scanned), EM_OK);
    function *f = add_function("f", usual);
    run(f, call, 1000);
    return f;
}

Test(estimates, a_steady_method_seldom_polls_and_is_still_counted_and_corrected)
{
    for (uint64_t seed = 1; seed <= 3; seed++) {
        function *f = warm_up_with_switch(seed);
        f->polls = 0;
        run(f, call, 4000);
        cr_assert_float_eq((double)f->polls / (4000 * UNITS_PER_MS), 0.125, 0.025);
        em_saved *saved; /* which settles the estimates */
        cr_assert_eq(em_saved_capture(host.manager, &saved), EM_OK);
        em_saved_destroy(saved);
        expect_estimates(f, 0.05);

        f->does.taken = 0.01;
        run(f, call, 1000);
        cr_assert(f->compiles == 2 && entry_of(f)->taken < 0.1);
        stop_host();
    }
}

Test(estimates, calls_are_right_wherever_in_a_round_of_reviews_the_run_ends)
{
    for (uint64_t ms = 0; ms < 200; ms += 30) {
        function *f = warm_up_with_switch(1);
        run(f, call, ms);
        em_saved *saved;
        em_snapshot *whole;
        cr_assert_eq(em_saved_capture(host.manager, &saved), EM_OK);
        cr_assert_eq(em_snapshot_take(f->method, &whole), EM_OK);
        cr_assert_float_eq((double)em_snapshot_entries(whole) / (double)f->entries, 1, 0.01);
        em_snapshot_release(whole);
        em_saved_destroy(saved);
        stop_host();
    }
}

Test(estimates, a_poll_is_on_again_once_its_method_is_idle_or_its_code_is_invalid)
{
    for (int invalidated = 0; invalidated < 2; invalidated++) {
        function *f = warm_up_with_switch(1);
        const code *running = entry_of(f);
        for (int ms = 0; ms < 100 && !running->is_off; ms++)
            run(f, call, 1);
        cr_assert(running->is_off);
        if (invalidated)
            em_method_invalidate(f->method, EM_VERSION_ALL, EM_SITE_NONE, "a test");
        for (int ms = 0; !invalidated && ms < 1000; ms++) {
            host.now_ns += MS;
            em_manager_poll(host.manager, SIZE_MAX);
        }
        cr_assert(!running->is_off);
        stop_host();
    }
}

Test(estimates, whole_run_counts_cover_a_frame_that_never_returns)
{
    start_host("", 1);
    function *f = add_function("f", usual);
    run(f, iterate, 2000);
    em_snapshot *whole;
    cr_assert_eq(em_snapshot_take(f->method, &whole), EM_OK);
    cr_assert_float_eq((double)em_snapshot_edge(whole, LOOP)->count / (double)f->counts[LOOP], 1,
                       0.03);
    cr_assert_neq(em_advise_edge(whole, LOOP_EXIT), EM_HEAT_NEVER, "a sample proves no zero");
    em_snapshot_release(whole);
    stop_host();
}

Test(estimates, one_very_long_call_in_a_burst_does_not_swamp_the_estimates)
{
    function *f = warm_up("drift.threshold=0", 1, usual, false);
    while (em_poll(entry_of(f)->poll, em_lane_current()) != EM_POLL_BURST)
        continue;
    em_count_by(em_profile_counter(f->edges, LOOP), em_lane_current(), 50000000);
    f->counts[LOOP] += 50000000;
    run(f, call, 1000);
    expect_estimates(f, 0.02);
    stop_host();
}

/* A call takes 2 us here, so the loop does the work of 20 events in a nanosecond. */
Test(estimates, a_vectorised_loop_is_counted_in_full)
{
    start_host("", 1);
    function *f = add_function("f", (behaviour){0.5, 40000, 10, 0});
    run(f, call, 2000);
    expect_estimates(f, 0.15);
    stop_host();
}

static void iterate_or_call(function *f, bool inlined)
{
    (f->counts[LOOP] % 1000 ? iterate : call)(f, inlined);
}

Test(estimates, the_calls_of_a_method_that_mostly_loops_are_those_that_its_poll_counted)
{
    function *f = warm_up("drift.threshold=0", 1, usual, false);
    f->frame = em_method_entry(f->method);
    em_snapshot *before, *after;
    run(f, iterate, 500);
    cr_assert_eq(em_snapshot_take(f->method, &before), EM_OK);
    uint64_t calls = f->entries;
    run(f, iterate_or_call, 1000);
    calls = f->entries - calls;
    run(f, iterate, 500);
    cr_assert_eq(em_snapshot_take(f->method, &after), EM_OK);
    cr_assert_float_eq((double)(em_snapshot_entries(after) - em_snapshot_entries(before)),
                       (double)calls, 0.03 * (double)calls);
    em_snapshot_release(before);
    em_snapshot_release(after);
    stop_host();
}

Test(estimates, a_loop_that_has_had_no_burst_is_not_taken_for_so_many_calls)
{
    start_host("watch.budget=0", 1);
    function *f = add_function("f", usual);
    call(f, false);
    run(f, iterate, 2000);
    expect_estimates(f, 0.1);
    stop_host();
}

Test(estimates, a_method_that_is_never_promoted_stays_exact)
{
    start_host("tier.max=0", 1);
    function *f = add_function("f", usual);
    run(f, call, 300);
    expect_estimates(f, 0);
    stop_host();
}

/* The method is compiled whole before its loop has ever gone round, and no burst shows the loop. */
Test(estimates, a_loop_that_began_after_the_first_compile_is_counted_by_its_poll)
{
    function *f =
        warm_up("watch.budget=0, drift.threshold=0", 1, (behaviour){0.5, 0, 10, 0}, false);
    run(f, iterate, 2000);
    cr_assert_not_null(f->frame);
    em_saved *saved; /* which settles the estimates */
    em_snapshot *whole;
    cr_assert_eq(em_saved_capture(host.manager, &saved), EM_OK);
    cr_assert_eq(em_snapshot_take(f->method, &whole), EM_OK);
    cr_assert_float_eq((double)em_snapshot_edge(whole, LOOP)->count / (double)f->counts[LOOP], 1,
                       0.03);
    em_snapshot_release(whole);
    em_saved_destroy(saved);
    stop_host();
}
