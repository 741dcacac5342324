/* Failed compiles, failed guards and a full code cache. */
#include "tests/support/mock_host.h"

#include <criterion/criterion.h>

enum { A = 0xa0, B = 0xb0 };

#define HOUR (3600 * MOCK_SECOND)

Test(setbacks, a_compile_that_always_fails_is_tried_logarithmically_often)
{
    mock_host *host = mock_host_create(&(mock_options){.threshold = 10, .failing_compiles = -1});
    mock_method *f = mock_add(host, "f", 0, NULL);
    uint64_t last = 0;
    for (uint64_t calls; (calls = mock_calls_until_compile(host, f, 200000)); last = calls)
        cr_assert_gt(calls, last);
    cr_assert(f->attempts >= 13 && f->attempts <= 16, "%d", f->attempts);
    em_explanation why = mock_explain(f);
    cr_assert(why.state == EM_STATE_BACKING_OFF && why.failures == (uint32_t)f->attempts);
    cr_assert(strstr(why.text, "last setback: the mock was told to fail"));
    mock_host_destroy(host);
}

Test(setbacks, time_alone_earns_a_failing_compile_no_more_tries)
{
    mock_host *host = mock_host_create(
        &(mock_options){.threshold = 10, .failing_compiles = -1, .trigger = EM_TRIGGER_SYNC});
    mock_method *f = mock_add(host, "f", 0, NULL);
    for (int hour = 0; hour < 30 * 24; hour++, host->now_ns += HOUR)
        mock_call(f, 1000);
    cr_assert(f->attempts >= 14 && f->attempts <= 17, "%d", f->attempts);
    mock_host_destroy(host);
}

Test(setbacks, one_passing_failure_an_hour_for_a_month_bans_nothing)
{
    mock_host *host = mock_host_create(&(mock_options){.threshold = 10});
    mock_method *f = mock_add(host, "f", 0, NULL);
    for (int hour = 0; hour < 30 * 24; hour++) {
        host->failing_compiles = 1;
        cr_assert_neq(mock_calls_until_compile(host, f, 100), 0);
        cr_assert_neq(mock_calls_until_compile(host, f, 100), 0);
        cr_assert_eq(mock_tier(f), 1, "hour %d", hour);
        host->now_ns += HOUR;
        cr_assert_eq(em_method_invalidate(f->method, EM_VERSION_ALL, EM_SITE_NONE, NULL), EM_OK);
    }
    em_history history[EM_MAX_HISTORY];
    cr_assert_eq(em_method_history(f->method, history), EM_MAX_HISTORY);
    cr_assert(history[0].kind == EM_HISTORY_FAILED && history[0].time_ns == 0);
    cr_assert_eq(history[EM_MAX_HISTORY - 1].time_ns, host->now_ns);
    mock_host_destroy(host);
}

Test(setbacks, unsupported_is_tried_once_and_the_next_tier_is_used)
{
    for (uint32_t tiers = 2; tiers <= 3; tiers++) {
        mock_host *host = mock_host_create(&(mock_options){.threshold = 10,
                                                           .tiers = tiers,
                                                           .trigger = EM_TRIGGER_SYNC,
                                                           .failing_compiles = 1,
                                                           .failure = EM_FAILURE_UNSUPPORTED});
        mock_method *f = mock_add(host, "f", 0, NULL);
        mock_call(f, 100000);
        cr_assert_eq(f->attempts, tiers - 1);
        cr_assert_eq(mock_tier(f), tiers == 3 ? 2 : 0);
        cr_assert_eq(mock_explain(f).state, tiers == 3 ? EM_STATE_FINAL : EM_STATE_BLOCKED);
        mock_host_destroy(host);
    }
}

Test(setbacks, a_failed_guess_is_not_held_against_the_method)
{
    mock_host *host = mock_host_create(&(mock_options){.threshold = 10, .failing_compiles = 1});
    mock_method *f = mock_add(host, "f", 0, NULL);
    cr_assert_eq(em_method_request(f->method, 1, EM_URGENCY_IDLE), EM_OK);
    mock_settle(host);
    cr_assert_eq(mock_calls_until_compile(host, f, 100), 10);
    mock_host_destroy(host);
}

Test(setbacks, a_full_code_cache_pauses_once_and_the_hottest_resumes_first)
{
    mock_host *host = mock_host_create(&(mock_options){.threshold = 10,
                                                       .trigger = EM_TRIGGER_SYNC,
                                                       .failing_compiles = 1,
                                                       .failure = EM_FAILURE_NO_SPACE});
    mock_method *unlucky = mock_add(host, "unlucky", 0, NULL), *m[3];
    mock_call(unlucky, 10);
    for (uint64_t i = 0; i < 3; i++)
        mock_call(m[i] = mock_add(host, "m", 0, NULL), 20U << i);
    mock_call(unlucky, 1000);
    host->now_ns += HOUR;
    mock_settle(host);
    cr_assert(host->attempts == 1 && host->events[EM_EVENT_PAUSE] == 1);
    cr_assert(strstr(mock_explain(unlucky).text, "paused: the code cache is full"));

    em_manager_resume(host->manager);
    mock_settle(host);
    cr_assert(host->log[1] == unlucky && host->log[2] == m[2] && host->log[4] == m[0]);
    cr_assert(mock_stats(host).failed == 0 && host->events[EM_EVENT_RESUME] == 1);
    mock_host_destroy(host);
}

Test(setbacks, pauses_nest_and_a_full_code_cache_is_one_of_them)
{
    mock_host *host = mock_host_create(&(mock_options){.threshold = 10,
                                                       .trigger = EM_TRIGGER_SYNC,
                                                       .failing_compiles = 1,
                                                       .failure = EM_FAILURE_NO_SPACE});
    em_manager_resume(host->manager); /* one too many does nothing */
    mock_call(mock_add(host, "unlucky", 0, NULL), 10);
    em_manager_pause(host->manager);
    em_manager_pause(host->manager);
    for (int pauses = 3; pauses > 0; pauses--) {
        mock_settle(host);
        cr_assert(mock_stats(host).paused && host->attempts == 1);
        em_manager_resume(host->manager);
    }
    mock_settle(host);
    cr_assert(!mock_stats(host).paused && host->attempts == 2);
    cr_assert(host->events[EM_EVENT_PAUSE] == 1 && host->events[EM_EVENT_RESUME] == 1);
    mock_host_destroy(host);
}

/* Whatever value the code was compiled for, the program then passes another. */
static uint64_t defeat_the_guard(mock_method *f, uint64_t *value)
{
    uint64_t calls = 0;
    for (; mock_tier(f) == 0; calls++)
        mock_pass(f, *value, 1);
    mock_pass(f, ++*value, 100);
    return calls;
}

Test(setbacks, a_guard_that_always_fails_ends_in_code_that_does_not_speculate_there)
{
    mock_host *host =
        mock_host_create(&(mock_options){.threshold = 50, .trigger = EM_TRIGGER_SYNC});
    mock_method *f = mock_add(host, "f", 0, NULL);
    for (uint64_t value = 1, last = 0; mock_tier(f) == 0;) {
        uint64_t calls = defeat_the_guard(f, &value);
        cr_assert_gt(calls, last);
        cr_assert_leq(f->attempts, 4);
        last = calls;
    }
    cr_assert(f->attempts == 4 && mock_entry(f)->guard_count == 0);
    cr_assert_eq(f->installed, mock_entry(f));
    mock_host_destroy(host);
}

static bool note_advice(mock_host *host, em_job *job)
{
    bool *advice = host->options.test;
    advice[0] = em_job_may_speculate(job, EM_SITE_NONE);
    advice[1] = em_job_may_speculate(job, 1);
    return true;
}

static void compile_and_trap(mock_host *host, mock_method *f, uint32_t guard, uint64_t lasts_ns)
{
    cr_assert_eq(em_method_request(f->method, 1, EM_URGENCY_NOW), EM_OK);
    host->now_ns += lasts_ns;
    cr_assert_eq(em_method_invalidate(f->method, mock_entry(f)->version, guard, "trap"), EM_OK);
    cr_assert_eq(mock_tier(f), 0);
}

Test(setbacks, guards_that_fail_all_over_end_speculation_until_code_lasts)
{
    bool advice[2];
    mock_host *host = mock_host_create(&(mock_options){.in_compile = note_advice, .test = advice});
    mock_method *f = mock_add(host, "f", 0, NULL);
    for (uint32_t trap = 0; trap < 8; trap++) {
        compile_and_trap(host, f, trap < 3 ? 1 : trap, 0);
        cr_assert(advice[0] && advice[1] == (trap < 3));
        host->now_ns += HOUR; /* time without code earns nothing */
    }
    compile_and_trap(host, f, EM_SITE_NONE, HOUR);
    cr_assert(!advice[0] && !advice[1]);
    compile_and_trap(host, f, EM_SITE_NONE, 0);
    cr_assert(advice[0] && advice[1]);
    mock_host_destroy(host);
}

Test(setbacks, rare_misses_invalidate_nothing_and_the_main_culprit_is_blamed)
{
    mock_host *host = mock_host_create(&(mock_options){0});
    mock_method *f = mock_add(host, "f", 0, NULL);
    cr_assert_eq(em_method_request(f->method, 1, EM_URGENCY_NOW), EM_OK);
    uint32_t version = mock_entry(f)->version;
    for (int minute = 0; minute < 100; minute++, host->now_ns += 60 * MOCK_SECOND)
        cr_assert_not(em_method_guard_failed(f->method, version, 1, 50));
    cr_assert_not(em_method_guard_failed(f->method, version, 2, 99));
    cr_assert(em_method_guard_failed(f->method, version, 3, 1));
    cr_assert(em_method_guard_failed(f->method, version, 3, 1000), "a late report");
    em_history history[EM_MAX_HISTORY];
    cr_assert_eq(em_method_history(f->method, history), 2);
    cr_assert(history[1].kind == EM_HISTORY_INVALIDATED && history[1].site == 2);
    mock_host_destroy(host);
}

Test(setbacks, after_a_change_of_phase_a_fresh_profile_picks_the_new_value)
{
    mock_host *host = mock_host_create(&(mock_options){0});
    mock_method *f = mock_add(host, "f", 0, NULL);
    mock_pass(f, A, 1000000);
    mock_settle(host);
    cr_assert(mock_entry(f)->guard_count == 1 && mock_entry(f)->guards[0] == A);
    cr_assert_eq(mock_pass(f, B, 5000), 100);
    mock_settle(host);
    cr_assert(mock_entry(f)->guard_count == 1 && mock_entry(f)->guards[0] == B);
    mock_host_destroy(host);
}

Test(setbacks, a_job_that_the_old_profile_asked_for_waits_for_the_fresh_one)
{
    mock_host *host = mock_host_create(&(mock_options){.threshold = 100, .tiers = 3});
    mock_method *f = mock_add(host, "f", 0, NULL);
    cr_assert_eq(mock_calls_until_compile(host, f, 1000), 100);
    mock_call(f, 100);
    cr_assert_eq(mock_explain(f).state, EM_STATE_QUEUED);
    cr_assert_not(em_method_guard_failed(f->method, EM_VERSION_ALL, MOCK_GUARD, 99));
    cr_assert(em_method_guard_failed(f->method, EM_VERSION_ALL, MOCK_GUARD, 1));
    mock_settle(host);
    cr_assert(f->attempts == 1 && mock_tier(f) == 0);
    cr_assert_geq(mock_calls_until_compile(host, f, 1000), 200);
    mock_host_destroy(host);
}

Test(setbacks, phases_that_alternate_fast_settle_on_both_values)
{
    mock_host *host = mock_host_create(&(mock_options){.trigger = EM_TRIGGER_SYNC});
    mock_method *f = mock_add(host, "f", 0, NULL);
    mock_pass(f, A, 2000);
    for (int phase = 0; phase < 1000; phase++)
        mock_pass(f, phase % 2 ? A : B, 200);
    cr_assert(mock_entry(f)->guard_count == 2 && f->attempts == 2);
    mock_host_destroy(host);
}

Test(setbacks, invalidation_falls_back_to_the_best_code_left_and_discards_after_reclaim)
{
    mock_host *host = mock_host_create(&(mock_options){.tiers = 3, .compiles_tier_0 = true});
    mock_method *f = mock_add(host, "f", 0, NULL);
    mock_code *code[3];
    for (uint32_t tier = 0; tier < 3; tier++) {
        cr_assert_eq(em_method_request(f->method, tier, EM_URGENCY_NOW), EM_OK);
        code[tier] = mock_entry(f);
    }
    uint64_t before = em_manager_mark(host->manager);
    for (int tier = 2; tier >= 0; tier--) {
        cr_assert_eq(em_method_invalidate(f->method, code[tier]->version, EM_SITE_NONE, ""), EM_OK);
        cr_assert(mock_entry(f) == (tier ? code[tier - 1] : NULL) && f->installed == mock_entry(f));
    }
    em_manager_reclaim(host->manager, before);
    cr_assert(host->discards == 0 && mock_stats(host).unreclaimed == 3);
    em_manager_reclaim(host->manager, EM_MARK_NOW);
    cr_assert_eq(host->discards, 3);
    mock_call(f, 1);
    cr_assert(mock_tier(f) == 0 && mock_entry(f)->version == 4);
    mock_host_destroy(host);
}

Test(setbacks, first_code_can_be_invalidated_though_the_method_kept_no_state)
{
    mock_host *host = mock_host_create(&(mock_options){.compiles_tier_0 = true});
    mock_method *f = mock_add(host, "f", 0, NULL);
    mock_call(f, 1);
    cr_assert_eq(em_method_invalidate(f->method, EM_VERSION_ALL, EM_SITE_NONE, NULL), EM_OK);
    cr_assert_eq(mock_tier(f), 0);
    cr_assert_eq(em_method_invalidate(f->method, mock_entry(f)->version, 0, NULL), EM_OK);
    cr_assert(mock_tier(f) == EM_TIER_NONE && !f->installed);
    mock_host_destroy(host);
}

static bool break_an_assumption(mock_host *host, em_job *job)
{
    host->options.in_compile = NULL;
    em_method_invalidate(em_job_method(job), EM_VERSION_ALL, EM_SITE_NONE, "a class was loaded");
    cr_assert(em_job_is_cancelled(job));
    return true;
}

Test(setbacks, code_that_is_invalidated_while_it_compiles_is_never_installed)
{
    mock_host *host =
        mock_host_create(&(mock_options){.threshold = 100, .in_compile = break_an_assumption});
    mock_method *f = mock_add(host, "f", 0, NULL);
    cr_assert_eq(mock_calls_until_compile(host, f, 1000), 100);
    cr_assert(mock_tier(f) == 0 && host->discards == 1);
    cr_assert_eq(mock_calls_until_compile(host, f, 1000), 25);
    cr_assert_eq(mock_tier(f), 1);
    mock_host_destroy(host);
}

Test(setbacks, a_late_report_of_a_cancelled_compile_spares_the_next_one)
{
    mock_host *host = mock_host_create(&(mock_options){.in_compile = break_an_assumption});
    mock_method *f = mock_add(host, "f", 0, NULL);
    cr_assert_eq(em_method_request(f->method, 1, EM_URGENCY_NOW), EM_OK);
    cr_assert_eq(f->attempts, 2);
    cr_assert_eq(em_method_invalidate(f->method, 1, EM_SITE_NONE, NULL), EM_OK);
    cr_assert_eq(mock_tier(f), 1);
    mock_host_destroy(host);
}

Test(setbacks, loops_earn_their_code_again_after_an_invalidation)
{
    for (int osr = 0; osr < 2; osr++) {
        mock_host *host = mock_host_create(
            &(mock_options){.threshold = 100, .osr = osr, .trigger = EM_TRIGGER_SYNC});
        mock_method *f = mock_add(host, "f", 0, NULL);
        for (uint32_t round = 1; round <= 4; round++) {
            cr_assert_eq(mock_loop(f, 2, 10000) != NULL, osr);
            cr_assert(f->attempts == (int)round && mock_tier(f) == !osr);
            em_method_invalidate(f->method, EM_VERSION_ALL, round % 2 ? EM_SITE_NONE : round, NULL);
            cr_assert(!mock_loop(f, 2, 1) && !f->installed_at[2] && mock_tier(f) == 0);
        }
        mock_host_destroy(host);
    }
}
