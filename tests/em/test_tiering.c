/* Promotion: triggers, tiers, sites, requests, batches and ticks. */
#include "tests/support/mock_host.h"

#include <criterion/criterion.h>
#include <errno.h>

Test(tiering, each_trigger_compiles_once_at_the_threshold)
{
    for (em_trigger trigger = EM_TRIGGER_NOTIFY; trigger <= EM_TRIGGER_ASYNC; trigger++) {
        mock_host *host = mock_host_create(&(mock_options){.threshold = 100, .trigger = trigger});
        mock_method *f = mock_add(host, "f", 0, NULL);
        mock_call(f, 99);
        mock_settle(host);
        cr_assert_eq(f->attempts, 0);
        mock_call(f, 1);
        cr_assert_eq(mock_tier(f), trigger == EM_TRIGGER_SYNC);
        mock_settle(host);
        mock_call(f, 1000);
        mock_settle(host);
        cr_assert_eq(f->attempts, 1);
        cr_assert_eq(mock_tier(f), 1);
        cr_assert_eq(f->installed, mock_entry(f));
        cr_assert_eq(*em_method_entry_slot(f->method), mock_entry(f));
        cr_assert_eq(host->profiles_ready, 1);
        cr_assert_eq(host->events[EM_EVENT_TIER_CHANGE], 1);
        cr_assert_eq(host->wakes, trigger != EM_TRIGGER_SYNC);
        mock_host_destroy(host);
    }
}

Test(tiering, the_sync_setting_compiles_inside_a_checking_probe_but_not_a_scan)
{
    for (em_trigger trigger = EM_TRIGGER_NOTIFY; trigger <= EM_TRIGGER_ASYNC; trigger++) {
        mock_host *host = mock_host_create(
            &(mock_options){.settings = "sync=on", .threshold = 100, .trigger = trigger});
        mock_method *f = mock_add(host, "f", 0, NULL);
        mock_call(f, 100);
        em_manager_poll(host->manager, 0);
        cr_assert_eq(mock_tier(f), trigger != EM_TRIGGER_ASYNC);
        mock_host_destroy(host);
    }
}

Test(tiering, a_collector_without_a_trigger_only_counts)
{
    mock_host *host = mock_host_create(&(mock_options){.threshold = 1, .trigger = EM_TRIGGER_NONE});
    mock_method *f = mock_add(host, "f", 0, NULL);
    cr_assert_eq(mock_calls_until_compile(host, f, 100), 0);
    cr_assert(strstr(mock_explain(f).text, "no profile with a trigger"));
    mock_host_destroy(host);
}

Test(tiering, a_method_climbs_one_tier_for_each_threshold)
{
    mock_host *host =
        mock_host_create(&(mock_options){.threshold = 50, .tiers = 4, .compiles_tier_0 = true});
    mock_method *f = mock_add(host, "f", 0, NULL);
    void *code;
    cr_assert_eq(mock_tier(f), EM_TIER_NONE);
    cr_assert_eq(em_method_prepare(f->method, &code), EM_OK);
    cr_assert(code && code == f->installed);
    for (uint32_t tier = 1; tier < 4; tier++) {
        cr_assert_eq(mock_calls_until_compile(host, f, 1000), 50);
        cr_assert_eq(mock_entry(f)->tier, tier);
    }
    em_history history[EM_MAX_HISTORY];
    cr_assert_eq(em_method_history(f->method, history), 3);
    cr_assert(history[2].tier == 3 && history[2].entries == 50);
    cr_assert_str_eq(history[2].reason, "hot entries");
    cr_assert_eq(mock_explain(f).state, EM_STATE_FINAL);
    mock_host_destroy(host);
}

Test(tiering, old_frames_of_a_lower_tier_promote_nothing)
{
    mock_host *host = mock_host_create(&(mock_options){.threshold = 10, .tiers = 3});
    mock_method *f = mock_add(host, "f", 0, NULL);
    cr_assert_eq(em_method_request(f->method, 1, EM_URGENCY_NOW), EM_OK);
    for (int i = 0; i < 1000; i++)
        em_check(em_profile_backedge(f->counts[0]), em_lane_current());
    mock_settle(host);
    cr_assert_eq(mock_tier(f), 1);
    mock_host_destroy(host);
}

Test(tiering, a_frame_that_spins_gets_one_entry_at_that_loop)
{
    mock_host *host = mock_host_create(&(mock_options){.threshold = 100, .osr = true});
    mock_method *f = mock_add(host, "f", 0, NULL);
    mock_call(f, 1);
    for (uint32_t loop = 0; loop < 6; loop++)
        cr_assert_null(mock_loop(f, loop, 50));
    cr_assert_null(mock_loop(f, 6, 100000));
    mock_settle(host);
    const mock_code *code = mock_loop(f, 6, 1);
    cr_assert(code && code->site == 6);
    cr_assert(code == f->installed_at[6] && code == em_method_site_entry(f->method, 6));
    cr_assert_eq(f->attempts, 1);
    cr_assert_eq(mock_tier(f), 0, "a method that is entered once needs no other code");

    cr_assert_eq(mock_calls_until_compile(host, f, 10), 1);
    cr_assert_eq(mock_tier(f), 1);
    mock_host_destroy(host);
}

Test(tiering, a_hot_loop_in_a_method_called_again_compiles_both_at_once)
{
    mock_host *host = mock_host_create(
        &(mock_options){.threshold = 100, .osr = true, .trigger = EM_TRIGGER_SYNC});
    mock_method *f = mock_add(host, "f", 0, NULL);
    mock_call(f, 2);
    cr_assert_null(mock_loop(f, 3, 99));
    cr_assert_not_null(mock_loop(f, 3, 1));
    cr_assert(mock_tier(f) == 1 && f->attempts == 2);
    mock_host_destroy(host);
}

Test(tiering, without_a_jit_that_enters_loops_a_hot_loop_promotes_its_method)
{
    mock_host *host = mock_host_create(&(mock_options){.threshold = 100});
    mock_method *f = mock_add(host, "f", 0, NULL);
    cr_assert_null(mock_loop(f, 0, 100));
    mock_settle(host);
    cr_assert_null(mock_loop(f, 0, 10000));
    cr_assert(mock_tier(f) == 1 && f->attempts == 1);
    mock_host_destroy(host);
}

Test(tiering, a_site_that_is_refused_leaves_the_others_alone)
{
    mock_host *host = mock_host_create(&(mock_options){.threshold = 10,
                                                       .osr = true,
                                                       .trigger = EM_TRIGGER_SYNC,
                                                       .failing_compiles = 1,
                                                       .failure = EM_FAILURE_UNSUPPORTED});
    mock_method *f = mock_add(host, "f", 0, NULL);
    cr_assert_null(mock_loop(f, 0, 10000));
    cr_assert_eq(mock_tier(f), 1);
    cr_assert_not_null(mock_loop(f, 1, 10));
    cr_assert_eq(f->attempts, 3);
    mock_host_destroy(host);
}

static const mock_code *spin_in_tier_1(mock_method *f, uint32_t site)
{
    const mock_code *code = NULL;
    for (int i = 0; i < 1000 && !code; i++)
        code = em_check(em_profile_counter(f->counts[1], site), em_lane_current());
    return code;
}

Test(tiering, a_loop_is_never_given_the_code_that_it_runs_in)
{
    mock_host *host = mock_host_create(&(mock_options){.settings = "tier.max=1",
                                                       .threshold = 10,
                                                       .tiers = 3,
                                                       .osr = true,
                                                       .trigger = EM_TRIGGER_SYNC});
    mock_method *f = mock_add(host, "f", 0, NULL);
    cr_assert_eq(mock_loop(f, 0, 10)->tier, 1);
    cr_assert_null(spin_in_tier_1(f, 0));
    cr_assert_eq(em_settings_set(host->manager, "decay=1h"), EM_OK);
    cr_assert_null(spin_in_tier_1(f, 0));
    cr_assert_eq(em_settings_set(host->manager, "tier.max=2"), EM_OK);
    cr_assert_eq(spin_in_tier_1(f, 0)->tier, 2);
    mock_host_destroy(host);
}

Test(tiering, a_jit_can_compile_the_side_exits_of_its_own_code)
{
    mock_host *host = mock_host_create(&(mock_options){
        .threshold = 10, .tiers = 3, .osr = true, .side_exits = true, .trigger = EM_TRIGGER_SYNC});
    const mock_code *code = spin_in_tier_1(mock_add(host, "f", 0, NULL), 4);
    cr_assert(code && code->tier == 1 && code->site == 4);
    mock_host_destroy(host);
}

Test(tiering, the_last_of_many_queued_jobs_can_be_demanded)
{
    enum { COUNT = 10000 };
    mock_host *host = mock_host_create(&(mock_options){0});
    static mock_method *all[COUNT];
    for (int i = 0; i < COUNT; i++) {
        all[i] = mock_add(host, "m", 0, NULL);
        cr_assert_eq(em_method_request(all[i]->method, EM_TIER_TOP, EM_URGENCY_IDLE), EM_OK);
    }
    cr_assert_eq(mock_explain(all[COUNT - 1]).queue_place, COUNT);
    cr_assert_eq(em_method_request(all[COUNT - 1]->method, 1, EM_URGENCY_NOW), EM_OK);
    cr_assert_eq(em_method_request(all[COUNT - 2]->method, 1, EM_URGENCY_NEXT), EM_OK);
    mock_call(all[500], 1000);
    mock_settle(host);
    const mock_method *order[] = {all[COUNT - 1], all[COUNT - 2], all[500], all[0], all[1]};
    for (size_t i = 0; i < sizeof order / sizeof(mock_method *); i++)
        cr_assert_eq(host->log[i], order[i], "place %zu", i);
    cr_assert_eq(host->attempts, COUNT);
    mock_host_destroy(host);
}

Test(tiering, a_first_call_does_not_wait_for_a_queued_top_tier)
{
    mock_host *host = mock_host_create(&(mock_options){.compiles_tier_0 = true});
    mock_method *f = mock_add(host, "f", 0, NULL), *g = mock_add(host, "g", 0, NULL);
    cr_assert_eq(em_method_request(f->method, 1, EM_URGENCY_IDLE), EM_OK);
    cr_assert_eq(em_method_request(g->method, 1, EM_URGENCY_IDLE), EM_OK);
    mock_call(f, 1);
    cr_assert_eq(mock_tier(f), 0);
    mock_settle(host);
    mock_call(g, 1);
    cr_assert(mock_tier(f) == 1 && mock_tier(g) == 1 && g->attempts == 1);
    mock_host_destroy(host);
}

Test(tiering, forcing_moves_a_method_either_way_and_holds_it)
{
    mock_host *host = mock_host_create(&(mock_options){.threshold = 10, .tiers = 3});
    mock_method *f = mock_add(host, "f", 0, NULL);
    cr_assert_eq(em_method_force(f->method, 2), EM_OK);
    cr_assert_eq(em_method_force(f->method, 1), EM_OK);
    cr_assert_eq(mock_entry(f)->tier, 1);
    cr_assert_eq(mock_calls_until_compile(host, f, 100), 0);
    cr_assert(strstr(mock_explain(f).text, "forced"));
    cr_assert_eq(em_method_request(f->method, 2, EM_URGENCY_NOW), EM_ERR_STATE);
    cr_assert_eq(em_method_force(f->method, 3), EM_ERR_ARGUMENT);
    cr_assert_eq(em_method_force(f->method, EM_TIER_NONE), EM_OK);
    cr_assert_eq(mock_calls_until_compile(host, f, 100), 1);
    cr_assert_eq(mock_tier(f), 2);
    mock_host_destroy(host);
}

Test(tiering, forcing_to_the_top_overrides_an_earlier_hold)
{
    mock_host *host = mock_host_create(&(mock_options){.settings = "tier.max=2", .tiers = 4});
    mock_method *f = mock_add(host, "f", 0, NULL);
    cr_assert_eq(em_method_force(f->method, 0), EM_OK);
    cr_assert_eq(em_method_force(f->method, EM_TIER_TOP), EM_OK);
    cr_assert_eq(mock_tier(f), 2);
    mock_host_destroy(host);
}

Test(tiering, forcing_to_a_tier_that_refused_the_method_changes_nothing)
{
    mock_host *host = mock_host_create(
        &(mock_options){.tiers = 3, .failing_compiles = 1, .failure = EM_FAILURE_UNSUPPORTED});
    mock_method *f = mock_add(host, "f", 0, NULL);
    cr_assert_eq(em_method_request(f->method, 1, EM_URGENCY_NOW), EM_ERR_UNSUPPORTED);
    cr_assert_eq(em_method_request(f->method, 2, EM_URGENCY_NOW), EM_OK);
    cr_assert_eq(em_method_force(f->method, 1), EM_ERR_UNSUPPORTED);
    cr_assert_eq(mock_tier(f), 2);
    mock_host_destroy(host);
}

static bool end_its_own_job(mock_host *host, em_job *job)
{
    em_job_finish(job, host);
    em_job_put_back(job);
    cr_assert(strstr(em_last_error(), "was not taken"));
    return true;
}

Test(tiering, only_a_job_that_was_taken_can_be_finished_or_put_back)
{
    mock_host *host = mock_host_create(&(mock_options){.in_compile = end_its_own_job});
    mock_method *f = mock_add(host, "f", 0, NULL);
    cr_assert_eq(em_method_request(f->method, 1, EM_URGENCY_IDLE), EM_OK);
    em_job_put_back(em_job_take_next(host->jits[1]));
    mock_settle(host);
    cr_assert(f->attempts == 1 && mock_entry(f)->tier == 1);
    mock_host_destroy(host);
}

static bool take_the_rest(mock_host *host, em_job *job)
{
    mock_method **related = host->options.test;
    host->options.in_compile = NULL;
    cr_assert_null(em_job_take(em_job_method(job), 1), "it is being compiled");
    em_job *cold = em_job_take(related[0]->method, 1),
           *unwanted = em_job_take(related[1]->method, 1);
    em_job *queued = em_job_take_next(em_job_jit(job)), *spare = em_job_take_next(em_job_jit(job));
    cr_assert(cold && unwanted && queued && spare);
    cr_assert_null(em_job_take_next(em_job_jit(job)));
    em_job_finish(cold, mock_compile(host, cold));
    em_job_finish(queued, mock_compile(host, queued));
    em_job_put_back(unwanted);
    em_job_put_back(spare);
    return true;
}

Test(tiering, a_compiler_takes_related_methods_as_one_batch)
{
    mock_method *m[5];
    mock_host *host =
        mock_host_create(&(mock_options){.threshold = 10, .in_compile = take_the_rest, .test = m});
    for (uint64_t i = 0; i < 5; i++)
        mock_call(m[i] = mock_add(host, "m", 0, NULL), i < 2 ? 0 : 10U << i);
    cr_assert_eq(em_manager_poll(host->manager, 1), 1);
    cr_assert(mock_tier(m[4]) == 1 && mock_tier(m[3]) == 1 && mock_tier(m[0]) == 1);
    cr_assert_eq(mock_explain(m[2]).state, EM_STATE_QUEUED);
    cr_assert_eq(mock_explain(m[1]).state, EM_STATE_COUNTING);
    mock_host_destroy(host);
}

static bool prepare_itself(mock_host *host, em_job *job)
{
    (void)host;
    cr_assert_eq(em_method_prepare(em_job_method(job), NULL), EM_ERR_BUSY);
    return true;
}

Test(tiering, a_compile_that_needs_its_own_result_is_refused_not_deadlocked)
{
    mock_host *host =
        mock_host_create(&(mock_options){.compiles_tier_0 = true, .in_compile = prepare_itself});
    cr_assert_eq(em_method_prepare(mock_add(host, "f", 0, NULL)->method, NULL), EM_OK);
    mock_host_destroy(host);
}

Test(tiering, ticks_register_nothing_until_they_trip_and_then_meet_the_threshold)
{
    mock_host *host = mock_host_create(&(mock_options){.settings = "sync=on"});
    for (uint16_t weight = 1; weight < 2000; weight *= 7) {
        static mock_method records[2000];
        em_method_desc desc = {.size = sizeof desc, .handle = &records[weight]};
        int16_t ticks = 0;
        uint32_t total = 0, trips = 0;
        for (void *code = NULL; !code; total += weight) {
            cr_assert_eq(em_method_find(host->manager, desc.handle) != NULL, total >= EM_TICK_TRIP);
            errno = EDOM;
            if (em_tick16(&ticks, weight) && ++trips)
                code = em_tick16_trip(host->manager, &desc, EM_SITE_NONE, &ticks);
            cr_assert_eq(errno, EDOM);
        }
        cr_assert(total >= 1000 && total < 1000U + weight, "%u", total);
        cr_assert_leq(trips, 2);
    }
    mock_host_destroy(host);
}

Test(tiering, a_narrow_tick_reaches_a_threshold_that_it_cannot_hold)
{
    mock_host *host =
        mock_host_create(&(mock_options){.settings = "sync=on, threshold.entry=200000"});
    static mock_method record;
    em_method_desc desc = {.size = sizeof desc, .handle = &record};
    int16_t ticks = 0;
    uint32_t total = 1;
    while (!em_tick16(&ticks, 1) || !em_tick16_trip(host->manager, &desc, EM_SITE_NONE, &ticks))
        total++;
    cr_assert_eq(total, 200000);
    ticks = EM_TICK_TRIP - 1;
    cr_assert(em_tick16(&ticks, UINT16_MAX) && ticks == INT16_MAX);
    mock_host_destroy(host);
}

Test(tiering, a_tick_at_a_loop_is_given_its_entry_on_every_pass)
{
    mock_host *host = mock_host_create(&(mock_options){.tiers = 3, .osr = true});
    static mock_method record;
    em_method_desc desc = {.size = sizeof desc, .handle = &record};
    int32_t ticks = 0;
    cr_assert(em_tick32(&ticks, UINT32_MAX));
    cr_assert_null(em_tick32_trip(host->manager, &desc, 4, &ticks));
    mock_settle(host);
    while (!em_tick32(&ticks, 1))
        continue;
    for (int pass = 0; pass < 3; pass++) {
        const mock_code *code = em_tick32_trip(host->manager, &desc, 4, &ticks);
        cr_assert(code && code->site == 4 && code->tier == 2 && em_tick32(&ticks, 1));
    }
    mock_host_destroy(host);
}

Test(tiering, ticks_back_off_after_an_invalidation)
{
    mock_host *host = mock_host_create(&(mock_options){.settings = "sync=on"});
    static mock_method record;
    em_method_desc desc = {.size = sizeof desc, .handle = &record};
    for (uint32_t least = 1000; least <= 8000; least *= 2) {
        int32_t ticks = 0;
        uint32_t total = 1;
        while (!em_tick32(&ticks, 1) || !em_tick32_trip(host->manager, &desc, EM_SITE_NONE, &ticks))
            total++;
        cr_assert(total >= least && total <= least * 3 / 2 + EM_TICK_TRIP, "%u", total);
        em_method_invalidate(em_method_find(host->manager, &record), EM_VERSION_ALL, 0, NULL);
    }
    mock_host_destroy(host);
}

Test(tiering, samples_promote_code_that_has_no_counters)
{
    mock_host *host = mock_host_create(&(mock_options){.tiers = 3});
    mock_method *f = mock_add(host, "f", 0, NULL);
    for (uint32_t tier = 0; tier < 2; tier++) {
        for (int i = 0; i < 10; i++) {
            mock_settle(host);
            cr_assert_eq(mock_tier(f), tier);
            em_method_heat(f->method, 100);
        }
    }
    mock_settle(host);
    cr_assert_eq(mock_tier(f), 2);
    mock_host_destroy(host);
}
