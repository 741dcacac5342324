/* Guards are judged by their rate of misses. */
#include "tests/em/watched_run.h"

#include <math.h>

Test(guards, a_guard_that_misses_as_expected_or_seldom_is_left_alone)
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

Test(guards, a_guard_over_its_rate_is_replaced_and_blamed_only_without_drift)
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

Test(guards, without_bursts_or_polls_a_guard_over_its_rate_invalidates)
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

Test(guards, guards_with_no_bursts_are_judged_apart_even_after_a_rest)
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

Test(guards, a_guard_with_no_block_is_tried_once_in_each_call)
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

Test(guards, a_guard_whose_miss_repeats_the_call_below_is_judged)
{
    function *f = start_checking(1, 0, 0.5);
    run(f, call_again_after_a_miss, 1000);
    cr_assert(f->compiles > 1 && strstr(last_reason(f), "guard 50 missed"), "%s", last_reason(f));
    stop_host();
}

Test(guards, reported_misses_are_judged_by_the_rate_of_calls_before_promotion)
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
