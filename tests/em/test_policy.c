/* What is compiled, when, and in what order. */
#include "em/explain.h"
#include "em/workers.h"
#include "tests/support/mock_host.h"

#include <criterion/criterion.h>
#include <math.h>

static em_policy_input plain_input(double heat)
{
    return (em_policy_input){.size = sizeof(em_policy_input),
                             .site = EM_SITE_NONE,
                             .heat = heat,
                             .work = heat,
                             .compilers = 1,
                             .size_reference = 100,
                             .size_exponent = 0.5,
                             .queue_load = 16};
}

Test(policy, each_backoff_is_longer_than_the_last_whatever_the_jitter)
{
    em_policy_input input = plain_input(1);
    for (uint32_t setbacks = 1; setbacks < 40; setbacks++) {
        input.deopts = setbacks;
        input.jitter = 0.999;
        double longest = em_policy_default(&input).wait;
        input.deopts++;
        input.jitter = 0;
        cr_assert_gt(em_policy_default(&input).wait, longest);
    }
    cr_assert(isinf(em_policy_default(NULL).wait));
}

Test(policy, the_threshold_grows_with_the_square_root_of_the_size)
{
    mock_host *host = mock_host_create(&(mock_options){.threshold = 100});
    cr_assert_eq(mock_calls_until_compile(host, mock_add(host, "small", 100, NULL), 9999), 100);
    cr_assert_eq(mock_calls_until_compile(host, mock_add(host, "large", 2500, NULL), 9999), 500);
    mock_method *late = mock_add(host, "late", 0, NULL);
    cr_assert_eq(em_method_set_body(late->method, 400, 7), EM_OK);
    cr_assert_eq(mock_calls_until_compile(host, late, 9999), 200);
    mock_host_destroy(host);
}

Test(policy, the_threshold_rises_with_the_queue_and_falls_when_it_drains)
{
    mock_host *host =
        mock_host_create(&(mock_options){.threshold = 100, .settings = "queue.load=2"});
    for (int i = 0; i < 6; i++)
        mock_call(mock_add(host, "busy", 0, NULL), 1000);
    mock_method *f = mock_add(host, "f", 0, NULL), *g = mock_add(host, "g", 0, NULL);
    mock_call(g, 100);
    mock_call(f, 399);
    cr_assert_eq(mock_explain(f).state, EM_STATE_COUNTING);
    mock_call(f, 1);
    cr_assert_eq(mock_explain(f).state, EM_STATE_QUEUED);
    mock_settle(host);
    cr_assert_eq(mock_calls_until_compile(host, g, 1000), 100);
    mock_host_destroy(host);
}

Test(policy, the_hottest_goes_first_though_it_was_queued_last)
{
    mock_host *host = mock_host_create(&(mock_options){.threshold = 100});
    mock_method *m[5];
    for (int i = 0; i < 5; i++)
        mock_call(m[i] = mock_add(host, "m", 0, NULL), 100);
    for (uint64_t i = 0; i < 5; i++)
        mock_call(m[i], 100U << i);
    cr_assert_eq(mock_explain(m[0]).queue_place, 5);
    mock_settle(host);
    for (int i = 0; i < 5; i++)
        cr_assert_eq(host->log[i], m[4 - i]);
    mock_host_destroy(host);
}

Test(policy, of_many_methods_that_trickle_only_the_busy_ones_compile)
{
    enum { TRICKLING = 10000, BUSY = 10, MINUTES = 110 };
    mock_host *host = mock_host_create(&(mock_options){0});
    static mock_method *all[TRICKLING + BUSY];
    for (int i = 0; i < TRICKLING + BUSY; i++)
        all[i] = mock_add(host, "m", 0, NULL);
    for (int minute = 0; minute < MINUTES; minute++) {
        host->now_ns += 60 * MOCK_SECOND;
        for (int i = 0; i < TRICKLING + BUSY; i++)
            mock_call(all[i], i < BUSY ? 5000 : 30);
        mock_settle(host);
    }
    cr_assert_gt(mock_explain(all[BUSY]).entries, 3 * mock_explain(all[BUSY]).entry_threshold);
    cr_assert_eq(host->attempts, BUSY);
    for (int i = 0; i < BUSY; i++)
        cr_assert_eq(mock_tier(all[i]), 1);
    mock_host_destroy(host);
}

Test(policy, a_method_that_turns_hot_late_waits_at_most_one_more_threshold)
{
    mock_host *host = mock_host_create(&(mock_options){.threshold = 100});
    mock_method *f = mock_add(host, "f", 0, NULL);
    host->now_ns = MOCK_SECOND * 86400 * 365;
    cr_assert_eq(mock_calls_until_compile(host, f, 1000), 200);
    mock_host_destroy(host);
}

Test(policy, a_hot_method_is_promoted_though_new_ones_arrive_for_ever)
{
    mock_host *host = mock_host_create(&(mock_options){
        .threshold = 10, .compile_ns = 1000000, .settings = "queue.limit=20, queue.load=0"});
    mock_method *hot = mock_add(host, "hot", 0, NULL);
    for (int round = 0; round < 200; round++) {
        for (int i = 0; i < 5; i++)
            mock_call(mock_add(host, "new", 0, NULL), 40);
        mock_call(hot, round < 100 ? 0 : 20);
        cr_assert_leq(mock_stats(host).queued, 20);
        em_manager_poll(host->manager, 1);
        cr_assert(round < 105 || mock_tier(hot) == 1);
    }
    mock_host_destroy(host);
}

Test(policy, a_full_queue_drops_its_coldest_job_which_can_come_back)
{
    mock_host *host =
        mock_host_create(&(mock_options){.threshold = 10, .settings = "queue.limit=2"});
    mock_method *cold = mock_add(host, "cold", 0, NULL), *asked = mock_add(host, "asked", 0, NULL);
    cr_assert_eq(em_method_request(asked->method, 1, EM_URGENCY_IDLE), EM_OK);
    mock_call(cold, 10);
    mock_call(mock_add(host, "a", 0, NULL), 100);
    mock_call(mock_add(host, "b", 0, NULL), 100);
    mock_settle(host);
    cr_assert(host->attempts == 3 && mock_tier(cold) == 0 && mock_tier(asked) == 1);
    cr_assert_neq(mock_calls_until_compile(host, cold, 10), 0);
    mock_host_destroy(host);
}

Test(policy, a_job_whose_method_goes_quiet_is_dropped_but_not_for_a_late_poll)
{
    mock_host *host =
        mock_host_create(&(mock_options){.threshold = 10, .compile_ns = 2 * MOCK_SECOND});
    mock_method *first = mock_add(host, "first", 0, NULL), *live = mock_add(host, "live", 0, NULL);
    mock_method *quiet = mock_add(host, "quiet", 0, NULL);
    mock_call(first, 1000);
    mock_call(quiet, 100);
    mock_call(live, 10);
    host->now_ns += 20 * MOCK_SECOND;
    cr_assert_eq(em_manager_poll(host->manager, 1), 1);
    mock_call(live, 10);
    mock_settle(host);
    cr_assert(mock_tier(first) == 1 && mock_tier(live) == 1 && mock_tier(quiet) == 0);
    cr_assert_eq(mock_stats(host).cancelled, 1);
    cr_assert_neq(mock_calls_until_compile(host, quiet, 30), 0);
    mock_host_destroy(host);
}

static bool run_on_during_a_long_compile(mock_host *host, em_job *job)
{
    (void)job;
    host->options.in_compile = NULL;
    host->now_ns += 2 * MOCK_SECOND;
    mock_call(host->options.test, 10);
    return true;
}

Test(policy, one_long_compile_drops_only_the_jobs_that_were_quiet_during_it)
{
    for (int drives_itself = 0; drives_itself < 2; drives_itself++) {
        mock_host *host = mock_host_create(
            &(mock_options){.threshold = 10, .in_compile = run_on_during_a_long_compile});
        mock_method *live = host->options.test = mock_add(host, "live", 0, NULL);
        mock_method *quiet = mock_add(host, "quiet", 0, NULL);
        mock_call(mock_add(host, "long", 0, NULL), 1000);
        mock_call(live, 10);
        mock_call(quiet, 10);
        for (em_job *job; drives_itself && (job = em_job_take_next(host->jits[1]));)
            em_job_finish(job, mock_compile(host, job));
        mock_settle(host);
        cr_assert(mock_tier(live) == 1 && mock_tier(quiet) == 0);
        mock_host_destroy(host);
    }
}

Test(policy, a_full_queue_keeps_the_hottest_whatever_their_order_of_arrival)
{
    enum { METHODS = 211, STRIDE = 89, KEPT = 30 };
    mock_host *host = mock_host_create(
        &(mock_options){.threshold = 10, .settings = "queue.limit=30, queue.load=0"});
    mock_method *by_heat[METHODS];
    for (uint64_t i = 0; i < METHODS; i++) {
        uint64_t rank = i * STRIDE % METHODS;
        by_heat[rank] = mock_add(host, "m", 0, NULL);
        em_method_heat(by_heat[rank]->method, 100000 - rank);
    }
    mock_settle(host);
    cr_assert_eq(host->attempts, KEPT);
    for (int i = 0; i < KEPT; i++)
        cr_assert_eq(host->log[i], by_heat[i]);
    mock_host_destroy(host);
}

static em_decision shortest_name_first(void *host, const em_policy_input *input)
{
    (void)host;
    size_t length = strlen(em_method_name(input->method));
    return (em_decision){length > 3 ? INFINITY : 3 - input->heat, -(double)length};
}

Test(policy, the_host_can_replace_it)
{
    mock_host *host =
        mock_host_create(&(mock_options){.threshold = 8, .policy = shortest_name_first});
    mock_method *never = mock_add(host, "never", 0, NULL), *abc = mock_add(host, "abc", 0, NULL);
    mock_method *a = mock_add(host, "a", 0, NULL);
    mock_call(never, 1000);
    mock_call(abc, 1000);
    mock_call(a, 23);
    cr_assert_eq(mock_stats(host).queued, 1);
    mock_call(a, 1);
    mock_settle(host);
    cr_assert(host->attempts == 2 && host->log[0] == a && host->log[1] == abc);
    mock_host_destroy(host);
}

Test(policy, thresholds_and_limits_change_while_it_runs)
{
    mock_host *host = mock_host_create(&(mock_options){.settings = "tier.max=0"});
    mock_method *held = mock_add(host, "held", 0, NULL), *f = mock_add(host, "f", 0, NULL);
    mock_method *large = mock_add(host, "large", 10000, NULL);
    cr_assert_eq(mock_calls_until_compile(host, held, 5000), 0);
    cr_assert(strstr(mock_explain(held).text, "tier.max"));
    cr_assert_eq(em_settings_set(host->manager, "tier.max=1"), EM_OK);
    cr_assert_eq(mock_calls_until_compile(host, held, 5000), 1);

    mock_call(f, 500);
    mock_call(large, 1000);
    cr_assert_eq(em_settings_set(host->manager, "threshold.entry=600"), EM_OK);
    cr_assert_eq(mock_calls_until_compile(host, f, 5000), 100);
    cr_assert_eq(em_collector_set_thresholds(host->counts[0], 200, 0, 0), EM_OK);
    cr_assert_eq(mock_calls_until_compile(host, large, 5000), 1000);
    mock_host_destroy(host);
}

Test(policy, a_lowered_limit_reaches_the_jobs_that_are_waiting)
{
    static const char *const limits[] = {"tier.max=0", "tier.filter=-name=f"};
    for (size_t i = 0; i < 2; i++) {
        mock_host *host = mock_host_create(&(mock_options){.threshold = 10});
        mock_method *f = mock_add(host, "f", 0, NULL), *g = mock_add(host, "g", 0, NULL);
        mock_call(f, 10);
        mock_call(g, 10);
        cr_assert_eq(em_settings_set(host->manager, limits[i]), EM_OK);
        mock_settle(host);
        cr_assert(f->attempts == 0 && mock_tier(g) == i, "%s", limits[i]);
        cr_assert_eq(em_settings_set(host->manager, "tier.max=1, tier.filter="), EM_OK);
        cr_assert_eq(mock_calls_until_compile(host, f, 100), 1);
        mock_host_destroy(host);
    }
}

Test(policy, heat_that_is_given_late_in_a_run_counts_in_full_and_then_decays)
{
    mock_host *host = mock_host_create(&(mock_options){0});
    mock_method *f = mock_add(host, "f", 0, NULL);
    host->now_ns += 3600 * MOCK_SECOND;
    em_method_heat(f->method, 800);
    host->now_ns += 30 * MOCK_SECOND;
    em_method_heat(f->method, 599);
    cr_assert_eq(mock_explain(f).state, EM_STATE_COUNTING);
    em_method_heat(f->method, 1);
    cr_assert_eq(mock_explain(f).state, EM_STATE_QUEUED);
    mock_host_destroy(host);
}

Test(policy, explain_says_that_a_method_without_code_is_yet_to_be_prepared)
{
    mock_host *host = mock_host_create(&(mock_options){.compiles_tier_0 = true});
    cr_assert_str_eq(mock_explain(mock_add(host, "f", 0, NULL)).text,
                     "no code: it waits for em_method_prepare()");
    mock_host_destroy(host);
}

Test(policy, explain_gives_the_counts_the_threshold_and_the_next_trigger)
{
    mock_host *host = mock_host_create(&(mock_options){.threshold = 100});
    mock_method *f = mock_add(host, "f", 400, NULL);
    mock_call(f, 130);
    em_explanation why = mock_explain(f);
    cr_assert(why.entries == 130 && why.entry_threshold == 100 && why.next_tier == 1);
    cr_assert_str_eq(why.text, "tier 0: past its threshold, but not yet chosen for tier 1, with "
                               "130 entries and 0 backedges; next looked at after 200 entries or "
                               "100 backedges");
    mock_call(f, 70);
    cr_assert_str_eq(mock_explain(f).text, "tier 0: queued for tier 1, in place 1; there are no "
                                           "workers, so it waits for em_manager_poll()");
    em_manager_stop(host->manager);
    cr_assert_str_eq(mock_explain(f).text, "tier 0: the manager has stopped");
    emi_outcome outcome;
    emi_method_outcome(f->method, &outcome);
    cr_assert(outcome.end.state == EM_STATE_QUEUED && outcome.wanted_tier == 1);
    mock_host_destroy(host);
}

Test(policy, the_scanner_slows_down_to_stay_within_its_budget)
{
    enum { PERIOD_NS = 1000000 };
    for (uint64_t cost_ns = 1000; cost_ns <= 100000000; cost_ns *= 10) {
        double credit_ns = 0;
        uint64_t wall_ns = 0, cpu_ns = 0, sleep_ns = PERIOD_NS;
        for (int scan = 0; scan < 1000; scan++) {
            sleep_ns = emi_scan_pace(&credit_ns, sleep_ns, cost_ns, 0.01, PERIOD_NS);
            wall_ns += sleep_ns;
            cpu_ns += cost_ns;
        }
        cr_assert_lt(cpu_ns * 100, wall_ns);
        cr_assert_leq(sleep_ns, emi_max(PERIOD_NS, cost_ns * 125));
    }
}

Test(policy, a_cooled_method_earns_its_job_again)
{
    mock_host *host = mock_host_create(&(mock_options){.threshold = 100});
    mock_method *f = mock_add(host, "f", 0, NULL), *asked_for = mock_add(host, "g", 0, NULL);
    mock_call(f, 1000);
    mock_call(asked_for, 1000);
    cr_assert_eq(em_method_request(asked_for->method, 1, EM_URGENCY_IDLE), EM_OK);
    em_method_cool(f->method);
    em_method_cool(asked_for->method);
    mock_settle(host);
    cr_assert(mock_tier(f) == 0 && mock_tier(asked_for) == 1);
    cr_assert_eq(mock_explain(f).hot_ns, 0);
    cr_assert_eq(mock_calls_until_compile(host, f, 1000), 100);
    mock_host_destroy(host);
}

static em_decision never_at_a_site(void *context, const em_policy_input *input)
{
    (void)context;
    return input->site == EM_SITE_NONE ? em_policy_default(input) : (em_decision){1, 0};
}

Test(policy, a_site_that_is_made_to_wait_still_heats_its_method)
{
    mock_host *host =
        mock_host_create(&(mock_options){.threshold = 100, .osr = true, .policy = never_at_a_site});
    mock_method *f = mock_add(host, "f", 0, NULL);
    mock_call(f, 2);
    cr_assert_null(mock_loop(f, 3, 100));
    mock_settle(host);
    cr_assert(mock_tier(f) == 1 && f->attempts == 1);
    mock_host_destroy(host);
}

static uint64_t run_under_stress(const char *settings, em_stats *stats)
{
    mock_host *host = mock_host_create(&(mock_options){
        .settings = settings, .tiers = 3, .compiles_tier_0 = true, .trigger = EM_TRIGGER_SYNC});
    uint64_t outcome = 0;
    for (int i = 0; i < 100; i++) {
        mock_method *f = mock_add(host, "f", 0, NULL);
        mock_call(f, 500);
        cr_assert_not_null(mock_entry(f));
        outcome = outcome * 31 + (uint64_t)f->attempts;
    }
    *stats = mock_stats(host);
    mock_host_destroy(host);
    return outcome;
}

Test(policy, stress_promotes_early_fails_and_invalidates_as_its_seed_says)
{
    em_stats stats;
    uint64_t outcome = run_under_stress("stress=on, stress.seed=7", &stats);
    cr_assert(stats.compiled > 300 && stats.failed > 10 && stats.invalidated > 10);
    cr_assert_eq(run_under_stress("stress=on, stress.seed=7", &stats), outcome);
    cr_assert_neq(run_under_stress("stress=on, stress.seed=8", &stats), outcome);
    run_under_stress("", &stats);
    cr_assert(stats.compiled == 100 && stats.failed + stats.invalidated == 0);
}
