/* When the manager replaces optimised code that polls, and when it asks for a burst. */
#include "tests/em/watched_run.h"

#include <math.h>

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
