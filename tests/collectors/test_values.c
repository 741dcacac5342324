#include "collectors/value/site.h"
#include "tests/support/bare_store.h"
#include "tests/support/value_streams.h"

#include <criterion/criterion.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { SITES = 100 };

static bare_store *bare;
static em_profile *profile;

static void set_up(void)
{
    bare = bare_store_create(EM_TRIGGER_NONE);
    profile = bare_values(bare, 0, SITES, EM_VALUE_OBJECT);
}

static void tear_down(void)
{
    bare_store_destroy(bare);
}

TestSuite(values, .init = set_up, .fini = tear_down);

static void record(uint32_t key, uint64_t value, uint64_t times)
{
    for (em_value_site *site = em_profile_value_site(profile, key); times > 0; times--)
        em_record(site, em_lane_current(), value);
}

static const em_value_counts *read_site(uint32_t key)
{
    return em_snapshot_value(bare_snapshot(bare, 0), key);
}

static void *claim_lane(void *out)
{
    *(em_lane *)out = em_lane_current();
    return NULL;
}

Test(values, short_runs_are_exact_and_zero_is_a_value)
{
    record(0, 5, 100);
    record(0, 0, 700);
    const em_value_counts *site = read_site(0);
    cr_assert(site->total == 800 && site->count == 2 && site->unknown == 0);
    cr_assert_arr_eq(site->top, ((em_value_count[]){{0, 700, 700, 700}, {5, 100, 100, 100}}),
                     2 * sizeof *site->top);
    cr_assert(read_site(1)->total == 0 && read_site(1)->count == 0);
}

/* Lanes stand in for threads. */
Test(values, young_sites_are_exact_in_any_order_of_values_and_lanes)
{
    uint64_t seed = 1;
    em_lane lanes[] = {em_lane_current(), EM_LANE_SHARED, 0};
    pthread_t thread;
    cr_assert(!pthread_create(&thread, NULL, claim_lane, &lanes[2]) && !pthread_join(thread, NULL));
    for (int round = 0; round < 20; round++) {
        cr_assert_eq(em_profile_reset(profile), EM_OK);
        uint64_t truth[SITES][EM_MAX_VALUES] = {0};
        for (uint32_t key = 0; key < SITES; key++) {
            uint64_t kinds = 1 + key % EM_MAX_VALUES, value = 0, stickiness = 1 + key % 37;
            for (uint64_t left = emi_random_below(&seed, EMI_EXACT_EVENTS); left; left--) {
                value =
                    emi_random_below(&seed, stickiness) ? value : emi_random_below(&seed, kinds);
                em_record(em_profile_value_site(profile, key),
                          lanes[emi_random_below(&seed, 1 + key % 3)], value);
                truth[key][value]++;
            }
        }
        const em_value_counts *site = read_site(0);
        for (uint32_t key = 0; key < SITES; key++, site++) {
            cr_assert_eq(site->unknown, 0);
            for (const em_value_count *top = site->top; top < site->top + site->count; top++) {
                cr_assert(top->low == truth[key][top->value] && top->high == top->low);
                truth[key][top->value] = 0;
            }
            cr_assert_arr_eq(truth[key], (uint64_t[EM_MAX_VALUES]){0}, sizeof *truth);
        }
    }
}

Test(values, a_young_site_needs_no_table_for_two_values)
{
    record(0, 'B', 1), record(0, 'A', 100), record(0, 'B', 5), record(0, 'A', 10);
    cr_assert(read_site(0)->top[0].low == 110 && read_site(0)->top[1].low == 6);
    cr_assert_null(atomic_load(&bare->module.store->tables.slab));
}

Test(values, the_total_is_exact_however_long_the_run)
{
    record(0, 9, 5000011);
    cr_assert(read_site(0)->total == 5000011 && read_site(0)->top[0].count == 5000011);
}

Test(values, a_late_value_wins)
{
    for (uint64_t early = 1; early <= 4; early++)
        record(0, early, 250);
    record(0, 77, 9000);
    cr_assert_eq(read_site(0)->top[0].value, 77);
    cr_assert_float_eq((double)read_site(0)->top[0].count, 9000, 50);
}

Test(values, an_early_value_outlasts_two_that_alternate)
{
    record(0, 'A', 600);
    for (int i = 0; i < 800; i++)
        record(0, i % 2 ? 'B' : 'C', 1);
    cr_assert_eq(read_site(0)->top[0].value, 'A');
}

Test(values, a_million_distinct_values_take_no_memory_and_deserve_no_guard)
{
    record(0, 0, 1), record(0, 1, 1), record(0, 2, 1);
    emi_table_pool before = bare->module.store->tables;
    for (uint64_t value = 3; value < 1000000; value++)
        record(0, value, 1);
    cr_assert_arr_eq(&bare->module.store->tables, &before, sizeof before);
    const em_value_counts *site = read_site(0);
    cr_assert(site->total == 1000000 && site->count <= EM_MAX_VALUES && site->unknown > 950000);
    cr_assert_eq(em_advise_guards(site), 0);
}

Test(values, reading_changes_nothing)
{
    uint64_t counts[2];
    for (int reading = 0; reading < 2; reading++) {
        cr_assert_eq(em_profile_reset(profile), EM_OK);
        for (uint64_t i = 0; i < 30000; i++) {
            record(0, emi_mix(i) % 3 ? 1 : i, 1);
            if (reading && i % 100 == 0)
                em_snapshot_release(bare_snapshot(bare, 0));
        }
        counts[reading] = read_site(0)->top[0].count;
    }
    cr_assert_eq(counts[0], counts[1]);
}

Test(values, hard_streams_give_the_right_value_share_and_bounds)
{
    static uint64_t values[STREAM_LENGTH];
    for (int kind = 0; kind < STREAM_KINDS; kind++) {
        double error = 0;
        int right = 0, bounded = 0;
        cr_assert_eq(em_profile_reset(profile), EM_OK);
        for (uint32_t key = 0; key < SITES; key++) {
            uint64_t truth = stream_fill(kind, key, values);
            for (size_t i = 0; i < STREAM_LENGTH; i++)
                record(key, values[i], 1);
            const em_value_count *top = read_site(key)->top;
            right += top->value == STREAM_TOP;
            bounded += top->low <= truth && truth <= top->high;
            error += fabs((double)top->count - (double)truth) / (STREAM_LENGTH * SITES);
        }
        cr_assert(right >= 99 && bounded >= 99 && error <= 0.015,
                  "%s: %d right, %d bounded, error %g", stream_name(kind), right, bounded, error);
    }
}

Test(values, a_fresh_generation_forgets_the_old_phase)
{
    record(0, 'A', 1000000);
    const em_value_counts *before = read_site(0);
    cr_assert_eq(em_profile_reset(profile), EM_OK);
    record(0, 'B', 10);
    cr_assert(read_site(0)->total == 10 && read_site(0)->count == 1 &&
              read_site(0)->top->value == 'B');
    cr_assert_eq(before->top->value, 'A');
}

static void freeze(bool frozen)
{
    emi_store_freeze(bare->module.store, frozen);
}

/* As a thread does that is preempted in the slow path. */
static void hold_site(bool held)
{
    emi_cell *state = emi_common((emi_cell *)em_profile_value_site(profile, 0));
    *state = held ? emi_site_locked(bare->module.store, *state) : emi_site_unlocked(*state);
}

Test(values, a_backlog_is_not_credited_to_the_value_that_ends_it)
{
    void (*const obstacles[])(bool) = {freeze, hold_site};
    for (size_t i = 0; i < 2; i++) {
        cr_assert_eq(em_profile_reset(profile), EM_OK);
        record(0, 'A', 100000);
        obstacles[i](true);
        record(0, 'A', 1000000);
        obstacles[i](false);
        record(0, 'B', 5000);
        const em_value_counts *site = read_site(0);
        cr_assert(site->total == 1105000 && site->count == 2 && site->top->value == 'A');
        cr_assert(site->top[0].low <= 1100000 && 1100000 <= site->top[0].high);
        cr_assert(site->top[1].low <= 5000 && 5000 <= site->top[1].high);
        cr_assert_gt(site->top->count, 1000000);
    }
}

Test(values, bounds_allow_for_events_that_a_young_site_missed)
{
    record(0, 'A', 10), record(0, 'B', 10);
    hold_site(true);
    record(0, 'A', 3);
    hold_site(false);
    record(0, 'B', 20);
    const em_value_counts *site = read_site(0);
    cr_assert(site->total == 43 && site->top->value == 'B');
    cr_assert(site->top[0].low <= 30 && 30 <= site->top[0].high);
    cr_assert(site->top[1].low <= 13 && 13 <= site->top[1].high);
}

Test(values, one_value_is_all_of_a_site_however_long_sampling_stops)
{
    enum { MORE_THAN_A_LANE_HOLDS = 2 * EMI_MOST_PENDING };
    record(0, 'A', 10);
    hold_site(true);
    record(0, 'A', MORE_THAN_A_LANE_HOLDS);
    const em_value_counts *site = read_site(0);
    cr_assert(site->total == 10 + MORE_THAN_A_LANE_HOLDS && site->top->count == site->total);
    cr_assert(site->top->low >= 10 && site->top->high == site->total);
    hold_site(false);
    cr_assert_eq(em_profile_reset(profile), EM_OK);
    cr_assert_eq(read_site(0)->total, 0);
}

Test(values, a_reset_neither_waits_for_a_held_site_nor_takes_its_lock)
{
    record(0, 'A', 10), record(0, 'B', 10);
    hold_site(true);
    const emi_cell *state = emi_common((emi_cell *)em_profile_value_site(profile, 0));
    uint64_t held = *state;
    cr_assert_eq(em_profile_reset(profile), EM_OK);
    cr_assert(*state == held && read_site(0)->total == 0);
    hold_site(false);
    record(0, 'C', 3);
    cr_assert(read_site(0)->total == 3 && read_site(0)->count == 1 && read_site(0)->top->low == 3);
}

Test(values, a_lock_that_a_fork_left_behind_is_open)
{
    record(0, 'A', 10);
    hold_site(true);
    emi_store_fork_prepare(bare->module.store);
    emi_store_fork_finish(bare->module.store, true);
    record(0, 'B', 20);
    cr_assert(read_site(0)->top[0].low == 20 && read_site(0)->top[1].low == 10);
}

Test(values, a_dump_to_a_closed_pipe_is_an_error_and_not_a_signal)
{
    int ends[2];
    cr_assert_eq(pipe(ends), 0);
    close(ends[0]);
    FILE *stream = fdopen(ends[1], "w");
    if (!stream)
        abort();
    record(0, 'A', 1);
    signal(SIGPIPE, SIG_DFL);
    cr_assert_eq(em_value_dump(profile, stream), EM_ERR_SYSTEM);
    signal(SIGPIPE, SIG_IGN);
    fclose(stream);
}

Test(values, a_freed_table_comes_back_empty)
{
    for (int round = 0; round < 2; round++) {
        for (uint32_t key = 0; key < 2; key++) {
            record(key, 'A', 3), record(key, 'B', 1), record(key, 'C', 1);
            cr_assert(read_site(key)->total == 5 && read_site(key)->top->high == 3);
        }
        emi_profiles_free(&bare->methods[0]);
        profile = bare_values(bare, 0, SITES, EM_VALUE_OBJECT);
    }
    cr_assert_eq(atomic_load(&bare->module.store->tables.slab)->recorded, 2);
}

Test(values, kinds_follow_their_keys_and_a_bad_one_is_refused)
{
    uint32_t keys[] = {70, 5, 31};
    em_value_kind kinds[3] = {EM_VALUE_TARGET, EM_VALUE_OBJECT};
    memset(&kinds[2], 0x7f, sizeof *kinds);
    em_value_desc desc = {.size = sizeof desc, .keys = keys, .count = 3, .kinds = kinds};
    cr_assert_eq(em_value_create(bare->value, &bare->methods[1], &desc, &profile), EM_ERR_ARGUMENT);
    kinds[2] = EM_VALUE_INTEGER;
    for (long call = 1; call <= 4; call++) {
        bare->allocator.failing_call = bare->allocator.calls + call;
        cr_assert_eq(em_value_create(bare->value, &bare->methods[1], &desc, &profile),
                     EM_ERR_MEMORY);
    }
    cr_assert_eq(em_value_create(bare->value, &bare->methods[1], &desc, &profile), EM_OK);
    for (size_t i = 0; i < 3; i++)
        cr_assert_eq(em_snapshot_value(bare_snapshot(bare, 1), keys[i])->kind, kinds[i]);
}

Test(values, guards_stop_where_they_no_longer_pay)
{
    uint64_t shares[][5] = {
        {100}, {60, 30, 10}, {96, 4}, {25, 25, 25, 25}, {40, 17, 16, 14, 13}, {40, 30, 15, 15}};
    size_t guards[] = {1, 3, 1, 0, 1, 3};
    for (uint32_t key = 0; key < 6; key++) {
        for (size_t i = 0; i < 5; i++)
            record(key, i, shares[key][i]);
        cr_assert_eq(em_advise_guards(read_site(key)), guards[key], "site %u", key);
    }
}

static bool move_a_onto_dead_b(void *host, em_value_kind kind, uint64_t *value)
{
    (void)host, (void)kind;
    bool alive = *value != 'B';
    *value = *value == 'A' ? 'B' : *value;
    return alive;
}

Test(values, a_garbage_collection_reaches_profiles_and_snapshots_but_not_integers)
{
    record(0, 'A', 60), record(0, 'B', 30), record(0, 'C', 10), record(1, 'B', 7);
    const em_value_counts *held = read_site(0);
    em_record(em_profile_value_site(bare_values(bare, 1, 1, EM_VALUE_INTEGER), 0), 0, 'B');
    emi_store_visit_values(bare->module.store, move_a_onto_dead_b, NULL);
    const em_value_counts *sites[] = {held, read_site(0)};
    for (int i = 0; i < 2; i++) {
        cr_assert(sites[i]->count == 2 && sites[i]->unknown == 30 && sites[i]->total == 100);
        cr_assert(sites[i]->top[0].value == 'B' && sites[i]->top[0].count == 60);
        cr_assert(sites[i]->top[1].value == 'C' && sites[i]->top[1].count == 10);
    }
    record(1, 'B', 2);
    cr_assert(read_site(1)->unknown == 7 && read_site(1)->top->count == 2);
    cr_assert_eq(em_snapshot_value(bare_snapshot(bare, 1), 0)->count, 1);
}

Test(values, a_value_that_returns_in_a_dead_ones_place_is_still_inside_its_bounds)
{
    record(0, 'X', 5), record(0, 'B', 20);
    for (uint64_t other = 1; other < EM_MAX_VALUES; other++)
        record(0, other, 10); /* the last takes X's row */
    emi_store_visit_values(bare->module.store, move_a_onto_dead_b, NULL);
    record(0, 'X', 50);
    const em_value_count *top = read_site(0)->top;
    cr_assert(top->value == 'X' && top->low <= 55 && top->high >= 55);
}

Test(values, the_dump_shows_shares_and_harmless_names)
{
    char text[512] = "";
    bare->methods[0].name = "two\nlines";
    record(3, 42, 75), record(3, 0xbeef, 25);
    FILE *stream = fmemopen(text, sizeof text, "w");
    cr_assert_eq(em_value_dump(profile, stream), EM_OK);
    fclose(stream);
    cr_assert_str_eq(text, "two\\x0alines site 3: 100 events\n"
                           "   75.0%  ###############                75  answer\\x1b[31m\n"
                           "   25.0%  #####                          25  0xbeef\n");
    stream = fopen("/dev/full", "w");
    cr_assert_eq(em_value_dump(profile, stream), EM_ERR_SYSTEM);
    if (stream)
        fclose(stream);
}
