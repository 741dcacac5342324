/* What the manager decides from polls and guard probes. */
#include "tests/em/watched_host.h"

#include <criterion/criterion.h>
#include <math.h>

static const behaviour usual = {.taken = 0.99, .trips = 1, .value = 10};

static function *warm_up(const char *settings, uint64_t seed, behaviour does, bool guards)
{
    start_host(settings, seed);
    host.guards = guards;
    function *f = add_function("f", does);
    run(f, call, 300);
    cr_assert_eq(f->compiles, 1);
    return f;
}

static em_stats stats(void)
{
    em_stats out = {.size = sizeof out};
    cr_assert_eq(em_manager_stats(host.manager, &out), EM_OK);
    return out;
}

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

Test(watch, a_steady_noisy_stream_causes_no_recompile)
{
    for (uint64_t seed = 1; seed <= 12; seed++) {
        behaviour noisy = {(double)seed / 13, (uint32_t)seed, 10, (double)(seed % 4) / 4};
        function *f = warm_up("", seed, noisy, true);
        run(f, call, 3000);
        cr_assert_eq(f->compiles, 1, "seed %lu: %s", seed, last_reason(f));
        stop_host();
    }
}

Test(watch, each_kind_of_change_is_caught_once_within_a_second_and_named)
{
    static const struct {
        behaviour before, after;
        const char *reason;
    } changes[] = {
        {{0.99, 1, 10, 0}, {0.01, 1, 10, 0}, "edge 1 went from "},
        {{1, 1, 10, 0}, {0.7, 1, 10, 0}, "edge 1 went from 0% to "},
        {{0.5, 1, 10, 0}, {0.5, 200, 10, 0}, "edge 4 went from 50% to 100%"},
        {{0.5, 60, 10, 0}, {0.5, 0, 10, 0}, "edge 5 went from 2% to "},
        {{0.5, 1, 10, 0}, {0.5, 1, 7, 0}, "7 at site 0 went from 0% to 100%"},
        {{0.5, 1, 10, 0}, {0.5, 1, 10, 1}, "10 at site 0 went from 100% to 0%"},
        {{0.5, 1, 10, 1}, {0.5, 1, 10, 0}, "10 at site 0 went from 0% to 100%"},
    };
    for (size_t i = 0; i < 3 * sizeof changes / sizeof *changes; i++) {
        function *f = warm_up("", i, changes[i / 3].before, false);
        f->does = changes[i / 3].after;
        run(f, call, 1000);
        cr_assert_eq(f->compiles, 2, "change %zu: %d compiles", i / 3, f->compiles);
        cr_assert(strstr(last_reason(f), changes[i / 3].reason), "%s", last_reason(f));
        cr_assert_lt(fabs(entry_of(f)->taken - f->does.taken), 0.25);
        cr_assert_leq(fabs(entry_of(f)->trips - f->does.trips), 0.1 * (f->does.trips + 1));
        run(f, call, 1000);
        cr_assert(f->compiles == 2 && stats().invalidated == 0, "change %zu", i / 3);
        stop_host();
    }
}

Test(watch, the_host_names_a_new_target)
{
    start_host("", 1);
    host.kind = EM_VALUE_TARGET;
    function *f = add_function("f", usual);
    run(f, call, 300);
    f->does.value = 7;
    run(f, call, 1000);
    cr_assert_str_eq(last_reason(f), "target7 at site 0 went from 0% to 100%");
    stop_host();
}

Test(watch, a_new_target_that_is_a_method_has_its_name)
{
    traits.targets_are_methods = true;
    start_host("", 1);
    host.kind = EM_VALUE_TARGET;
    function *f = add_function("f", usual), *target = add_function("target", usual);
    run(f, call, 300);
    f->does.value = (uintptr_t)target;
    run(f, call, 1000);
    cr_assert_str_eq(last_reason(f), "target at site 0 went from 0% to 100%");
    stop_host();
}

Test(watch, a_value_that_may_have_moved_is_not_passed_to_the_host)
{
    traits.values_move = true;
    start_host("", 1);
    host.kind = EM_VALUE_OBJECT;
    function *f = add_function("f", usual);
    run(f, call, 300);
    f->does.value = 7;
    run(f, call, 1000);
    cr_assert_str_eq(last_reason(f), "0x7 at site 0 went from 0% to 100%");
    stop_host();
}

Test(watch, a_change_during_the_compile_is_caught)
{
    start_host("", 1);
    function *f = host.changing = add_function("f", usual);
    run(f, call, 1000);
    cr_assert(f->compiles == 2 && entry_of(f)->taken < 0.1, "%d compiles", f->compiles);
    stop_host();
}

Test(watch, a_change_that_does_not_last_is_ignored)
{
    function *f = warm_up("drift.trial=400ms", 1, (behaviour){0.9, 1, 10, 0}, false);
    f->does.taken = 0.1;
    run(f, call, 40);
    f->does.taken = 0.9;
    run(f, call, 2000);
    cr_assert_eq(f->compiles, 1);
    stop_host();
}

static uint64_t recent_count(const function *f, uint32_t edge)
{
    em_snapshot *recent;
    cr_assert_eq(em_jit_snapshot(host.compiler, f->method, &recent), EM_OK);
    uint64_t count = em_snapshot_edge(recent, edge)->count;
    em_snapshot_release(recent);
    return count;
}

Test(watch, the_recent_profile_outlasts_a_trial_unless_it_is_convicted_or_reset)
{
    enum { FALSE_ALARM, CHANGE, RESET };
    for (int outcome = FALSE_ALARM; outcome <= RESET; outcome++) {
        function *f = warm_up("drift.trial=2s", 1, (behaviour){1, 1, 10, 0}, false);
        uint64_t before = recent_count(f, TAKEN);
        f->does.taken = 0;
        run(f, call, outcome == FALSE_ALARM ? 50 : 300);
        cr_assert_gt(recent_count(f, TAKEN), before * 9 / 10, "a compile meanwhile needs them");
        if (outcome == RESET)
            cr_assert_eq(em_profile_reset(f->edges), EM_OK);
        f->does.taken = outcome == FALSE_ALARM;
        run(f, call, outcome == RESET ? 100 : 2500);
        cr_assert_eq(f->compiles, 1 + (outcome == CHANGE));
        cr_assert_eq(recent_count(f, TAKEN) > before / 2, outcome == FALSE_ALARM);
        stop_host();
    }
}

Test(watch, new_code_waits_for_enough_bursts_to_be_compiled_from)
{
    function *f = warm_up("watch.budget=0.0002", 1, usual, false);
    f->does.taken = 0;
    f->bursts = 0;
    for (int ms = 0; ms < 10000 && f->compiles == 1; ms++)
        run(f, call, 1);
    cr_assert(f->compiles == 2 && f->bursts >= 200, "%d after %lu", f->compiles, f->bursts);
    stop_host();
}

Test(watch, phases_that_alternate_settle_on_their_mixture)
{
    for (uint64_t phase_ms = 30; phase_ms <= 480; phase_ms *= 4) {
        function *f = warm_up("", phase_ms, usual, true);
        int halfway = 0;
        for (uint64_t ms = 0; ms < 20000; ms += phase_ms) {
            f->does.taken = 1 - f->does.taken;
            f->does.value ^= 1;
            run(f, call, phase_ms);
            halfway = ms < 10000 ? f->compiles : halfway;
        }
        cr_assert(f->compiles <= 7 && f->compiles <= halfway + 1,
                  "%lu ms: %d compiles, %d by halfway", phase_ms, f->compiles, halfway);
        cr_assert_lt(fabs(entry_of(f)->taken - 0.5), 0.3);
        stop_host();
    }
}

Test(watch, changes_that_are_far_apart_are_each_caught_as_quickly)
{
    function *f = warm_up("decay=1s", 1, usual, false);
    for (int change = 1; change <= 6; change++) {
        f->does.value++;
        run(f, call, 500);
        cr_assert_eq(f->compiles, 1 + change);
        run(f, call, 1500);
    }
    stop_host();
}

Test(watch, a_caller_follows_changes_that_are_far_apart_as_quickly)
{
    start_host("decay=300ms", 1);
    function *f = add_function("f", usual);
    f->callee = add_function("callee", usual);
    run(f, call, 500);
    for (int change = 1; change <= 8; change++) {
        f->callee->does.taken = 1 - f->callee->does.taken;
        run(f, call, 700);
        cr_assert_lt(fabs(entry_of(f)->callee_taken - f->callee->does.taken), 0.3, "%d", change);
        run(f, call, 800);
    }
    stop_host();
}

Test(watch, a_slow_compile_waits_until_it_pays)
{
    start_host("", 1);
    host.compile_ns = UINT64_C(3000) * MS;
    function *f = add_function("f", usual);
    run(f, call, 300);
    f->does.taken = 0.01;
    run(f, call, 1500);
    cr_assert_eq(f->compiles, 1);
    run(f, call, 1500);
    cr_assert_eq(f->compiles, 2);
    stop_host();
}

Test(watch, old_code_runs_until_the_new_is_ready_and_failures_back_off)
{
    function *f = warm_up("", 1, usual, false);
    const code *old = entry_of(f);
    host.failing = true;
    f->does.value++;
    run(f, call, 4000);
    cr_assert(entry_of(f) == old && f->compiles > 2 && f->compiles < 8, "%d", f->compiles);
    host.failing = false;
    run(f, call, 5000);
    cr_assert_neq(entry_of(f), old);
    cr_assert_eq(em_poll(old->poll, em_lane_current()), EM_POLL_LEAVE);
    cr_assert_eq(host.live_code, 2);
    em_manager_reclaim(host.manager, EM_MARK_NOW);
    cr_assert_eq(host.live_code, 1);
    stop_host();
}

Test(watch, a_frame_that_never_returns_moves_into_each_new_version)
{
    start_host("", 1);
    function *f = add_function("f", usual);
    run(f, iterate, 600);
    uint32_t first = f->frame->version;
    f->does.value = 7;
    run(f, iterate, 1000);
    cr_assert(f->leaves == 1 && f->compiles == 2 && f->frame->version > first);
    cr_assert_eq(em_method_tier(f->method), 0);
    em_manager_reclaim(host.manager, EM_MARK_NOW);
    cr_assert_eq(host.live_code, 1);

    cr_assert_eq(em_method_invalidate(f->method, EM_VERSION_ALL, EM_SITE_NONE, NULL), EM_OK);
    iterate(f, false);
    cr_assert_null(f->frame);
    stop_host();
}

Test(watch, a_long_frame_in_whole_method_code_gets_a_loop_entry_and_then_bursts)
{
    function *f = warm_up("", 1, usual, false);
    cr_assert_null(em_method_site_entry(f->method, LOOP));
    f->frame = em_method_entry(f->method);
    f->bursts = 0;
    run(f, iterate, 150);
    cr_assert_eq(f->bursts, 0);
    run(f, iterate, 300);
    cr_assert(em_method_site_entry(f->method, LOOP) && f->bursts > 0);
    stop_host();
}

Test(watch, bursts_keep_to_the_budget_and_never_ask_for_a_loop_entry)
{
    function *f = warm_up("watch.budget=0.002", 1, (behaviour){0.5, 80, 10, 0}, false);
    f->bursts = 0;
    run(f, call, 8000);
    /* A burst is taken to cost 3 us, and twice the 2 us of its call. */
    double share = (double)f->bursts * 7000 / (8000 * (double)MS);
    cr_assert(share > 0.001 && share < 0.0022, "%g", share);
    cr_assert_eq(f->compiles, 1);

    cr_assert_eq(em_settings_set(host.manager, "watch.budget=0"), EM_OK);
    run(f, call, 50);
    f->bursts = 0;
    run(f, call, 500);
    cr_assert_eq(f->bursts, 0);
    stop_host();
}

Test(watch, whole_run_counts_cover_every_phase_and_inlined_callees)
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

Test(watch, a_steady_method_seldom_polls_and_is_still_counted_and_corrected)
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

Test(watch, calls_are_right_wherever_in_a_round_of_reviews_the_run_ends)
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

Test(watch, a_poll_is_on_again_once_its_method_is_idle_or_its_code_is_invalid)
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

Test(watch, whole_run_counts_cover_a_frame_that_never_returns)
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

Test(watch, one_very_long_call_in_a_burst_does_not_swamp_the_estimates)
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
Test(watch, a_vectorised_loop_is_counted_in_full)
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

Test(watch, the_calls_of_a_method_that_mostly_loops_are_those_that_its_poll_counted)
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

Test(watch, a_loop_that_has_had_no_burst_is_not_taken_for_so_many_calls)
{
    start_host("watch.budget=0", 1);
    function *f = add_function("f", usual);
    call(f, false);
    run(f, iterate, 2000);
    expect_estimates(f, 0.1);
    stop_host();
}

Test(watch, a_method_that_is_never_promoted_stays_exact)
{
    start_host("tier.max=0", 1);
    function *f = add_function("f", usual);
    run(f, call, 300);
    expect_estimates(f, 0);
    stop_host();
}

Test(watch, a_change_in_an_inlined_callee_recompiles_its_caller)
{
    start_host("", 1);
    function *f = add_function("f", usual);
    f->callee = add_function("callee", usual);
    run(f, call, 500);
    int before = f->compiles;
    f->callee->does.taken = 0.01;
    run(f, call, 1500);
    cr_assert_eq(f->compiles, before + 1);
    cr_assert_lt(entry_of(f)->callee_taken, 0.2);
    cr_assert(strstr(last_reason(f), "callee: edge 1 went from"), "%s", last_reason(f));

    cr_assert_eq(em_method_unload(f->callee->method), EM_OK);
    f->callee = NULL;
    em_manager_reclaim(host.manager, EM_MARK_NOW);
    run(f, call, 300);
    cr_assert_eq(em_method_tier(f->method), 1);
    stop_host();
}

Test(watch, a_guard_that_misses_as_expected_or_seldom_is_left_alone)
{
    static const double shares[] = {0.0001, 0.005, 0.3, 0.6};
    for (size_t i = 0; i < 2 * sizeof shares / sizeof *shares; i++) {
        const char *settings = i % 2 ? "watch.budget=0" : "";
        function *f = warm_up(settings, i, (behaviour){0.5, 1, 10, shares[i / 2]}, true);
        run(f, call, 3000);
        cr_assert(entry_of(f)->guard && em_counter_total(entry_of(f)->guard) > 100);
        cr_assert_eq(f->compiles, 1, "%g: %s", shares[i / 2], last_reason(f));
        stop_host();
    }
}

Test(watch, a_guard_over_its_rate_is_replaced_and_blamed_only_without_drift)
{
    em_explanation why = {.size = sizeof why};
    function *f = warm_up("", 1, usual, true);
    f->does.value = 7;
    run(f, call, 1000);
    cr_assert_eq(em_method_explain(f->method, &why), EM_OK);
    cr_assert(f->compiles == 2 && entry_of(f)->guarded_value == 7 && why.deopts == 0);
    cr_assert(strstr(why.text, "7 at site 0"), "%s", why.text);

    f->does.other_values = 0.04;
    run(f, call, 1000);
    cr_assert_eq(em_method_explain(f->method, &why), EM_OK);
    cr_assert(f->compiles >= 3 && why.deopts >= 1 && stats().invalidated == 0);
    cr_assert(strstr(last_reason(f), "guard 0 missed"), "%s", last_reason(f));
    stop_host();
}

Test(watch, without_bursts_or_polls_a_guard_over_its_rate_invalidates)
{
    for (int polls = 0; polls < 2; polls++) {
        start_host("watch.budget=0", 1);
        host.guards = true;
        host.without_polls = !polls;
        function *f = add_function("f", (behaviour){0.5, 1, 10, 0.0005});
        run(f, call, 2000);
        cr_assert_eq(stats().invalidated, 0);
        f->does.value = 7;
        run(f, call, 600);
        cr_assert(stats().invalidated == 1 && entry_of(f)->guarded_value == 7);
        stop_host();
    }
}

static void call_and_check(function *f, bool inlined)
{
    call(f, inlined);
    for (size_t i = 0; entry_of(f) && i < host.checks; i++)
        if (entry_of(f)->checks[i] && chance(host.misses))
            em_poll(entry_of(f)->checks[i], em_lane_current());
}

static function *start_checking(size_t checks, double expected_misses, double misses)
{
    start_host("", 1);
    host.checks = checks;
    host.expected_misses = expected_misses;
    host.misses = misses;
    return add_function("f", (behaviour){0.99, 0, 10, 0});
}

Test(watch, guards_with_no_bursts_are_judged_apart_even_after_a_rest)
{
    for (int counts = 0; counts < 2; counts++) {
        traits.optimised_code_counts = counts;
        function *f = start_checking(2, 0.1, 0.1);
        host.without_polls = !counts;
        run(f, call_and_check, 500);
        for (int second = 0; second < 100; second++) {
            host.now_ns += UINT64_C(1000) * MS;
            em_manager_poll(host.manager, SIZE_MAX);
        }
        run(f, call_and_check, 500);
        cr_assert_eq(f->compiles, 1, "%s", last_reason(f));
        stop_host();

        f = start_checking(1, 0, 1);
        host.without_polls = !counts;
        run(f, call_and_check, 500);
        cr_assert_gt(stats().invalidated, 0);
        stop_host();
    }
}

Test(watch, a_guard_with_no_block_is_tried_once_in_each_call)
{
    function *f = start_checking(1, 0, 0.5);
    for (int ms = 0; ms < 1000 && f->compiles < 2; ms++)
        run(f, call_and_check, 1);
    const char *rate = strstr(last_reason(f), "missed ");
    cr_assert(rate && fabs(strtod(rate + strlen("missed "), NULL) - 50) < 5, "%s", last_reason(f));
    stop_host();
}

static void call_again_after_a_miss(function *f, bool inlined)
{
    code *running = em_method_entry(f->method);
    if (!running || !running->checks[0] || !chance(host.misses)) {
        call(f, inlined);
        return;
    }
    if (pass_poll(f, running, running->poll))
        em_poll(running->checks[0], em_lane_current());
    em_check(em_profile_entry(f->edges), em_lane_current());
    branch(f, NULL);
    take_edge(f, NULL, LOOP_EXIT);
}

Test(watch, a_guard_whose_miss_repeats_the_call_below_is_judged)
{
    function *f = start_checking(1, 0, 0.5);
    run(f, call_again_after_a_miss, 1000);
    cr_assert(f->compiles > 1 && strstr(last_reason(f), "guard 50 missed"), "%s", last_reason(f));
    stop_host();
}

Test(watch, reported_misses_are_judged_by_the_rate_of_calls_before_promotion)
{
    start_host("", 1);
    host.without_polls = true;
    function *f = add_function("f", usual);
    run(f, call, 10);
    /* These are half of `deopt.rate` if the new code is called five times as often. */
    for (int ms = 0; ms < 1000; ms++) {
        run(f, call, 1);
        cr_assert_not(em_method_guard_failed(f->method, entry_of(f)->version, VALUE_SITE,
                                             5 * UNITS_PER_MS / 200));
    }
    cr_assert(em_method_guard_failed(f->method, entry_of(f)->version, VALUE_SITE, 10000));
    stop_host();
}

Test(watch, a_method_that_rests_is_watched_again_when_it_runs)
{
    function *f = warm_up("", 1, usual, false);
    for (int second = 0; second < 100; second++) {
        host.now_ns += UINT64_C(1000) * MS;
        em_manager_poll(host.manager, SIZE_MAX);
    }
    f->does.value++;
    run(f, call, 1000);
    cr_assert_eq(f->compiles, 2);
    stop_host();
}

Test(watch, with_sync_and_no_workers_the_polls_do_it_all)
{
    function *f = warm_up("sync=on", 1, usual, false);
    f->does.value++;
    for (int i = 0; i < 1000 * UNITS_PER_MS; i++, host.now_ns += MS / UNITS_PER_MS)
        call(f, false);
    cr_assert_eq(f->compiles, 2);
    stop_host();
}

Test(watch, stress_forces_bursts_and_frame_exits)
{
    start_host("stress=on", 1);
    function *f = add_function("f", usual);
    run(f, iterate, 100);
    cr_assert(f->bursts > 1000 && f->leaves > 1, "%lu, %lu", f->bursts, f->leaves);
    stop_host();
}

Test(watch, a_frozen_manager_asks_for_no_burst)
{
    function *f = warm_up("", 1, usual, false);
    em_manager_freeze(host.manager, true);
    f->bursts = 0;
    run(f, call, 100);
    cr_assert_eq(f->bursts, 0);
    em_manager_freeze(host.manager, false);
    run(f, call, 100);
    cr_assert_gt(f->bursts, 0);
    stop_host();
}

Test(watch, bad_declarations_fail_the_job)
{
    cr_assert(!em_job_poll(NULL, 0, 1) && !em_job_guard(NULL, 0, 0, 0, 0) &&
              !em_manager_running(NULL));
    cr_assert(!em_job_inlined(NULL, 0, 0, NULL, 1) && !em_method_time(NULL, 0, 0));
    for (int fault = 0; fault < 4; fault++) {
        start_host("", 1);
        function *f = add_function("f", usual);
        em_job *job = em_job_take(f->method, 1);
        cr_assert(em_job_poll(job, LOOP, 1) &&
                  em_job_poll(job, LOOP, 1) == em_job_poll(job, LOOP, 1));
        cr_assert(fault == 0   ? !em_job_guard(job, 1, 0, 0, 0)
                  : fault == 1 ? !em_job_guard(job, 0, 0, 0, NAN)
                  : fault == 2 ? !em_job_inlined(job, 0, 0, NULL, 1)
                               : !em_job_poll_switch(job, NULL, 0));
        em_job_finish(job, NULL);
        cr_assert(
            strstr(last_reason(f), (const char *[]){"copy", "share", "callee", "switch"}[fault]));
        stop_host();
    }
}
