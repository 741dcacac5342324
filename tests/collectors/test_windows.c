/* The recent profile and the whole run's. The method is a diamond with one integer site. */
#include "base/arith.h"
#include "collectors/divergence.h"
#include "collectors/saved/saved.h"
#include "collectors/windows.h"
#include "tests/support/bare_store.h"
#include "tests/support/check.h"

#include <criterion/criterion.h>
#include <pthread.h>

enum { LEFT, RIGHT, LEFT_OUT, RIGHT_OUT };

static bare_store *bare;
static em_method *method;
static em_profile *backedges, *edges, *values;

static void set_up(void)
{
    static const em_flow_edge diamond[] = {{0, 1, 0, EM_FLOW_COUNTED},
                                           {0, 2, 0, EM_FLOW_COUNTED},
                                           {1, 3, 0, EM_FLOW_ANY},
                                           {2, 3, 0, EM_FLOW_ANY}};
    bare = bare_store_create(EM_TRIGGER_NONE);
    method = &bare->methods[0];
    backedges = bare_backedge(bare, 0, 1);
    edges = bare_edge(
        bare, 0,
        (em_edge_desc){.count = 4, .edges = diamond, .block_count = 4, .lists_every_exit = true});
    values = bare_values(bare, 0, 1, EM_VALUE_OBJECT);
}

static void tear_down(void)
{
    bare_store_destroy(bare);
}

TestSuite(windows, .init = set_up, .fini = tear_down);

static void run(uint64_t times, uint32_t arm, uint64_t value)
{
    for (em_lane lane = em_lane_current(); times; times--) {
        em_count(em_profile_entry(backedges), lane);
        em_count_by(em_profile_counter(backedges, 0), lane, 2);
        em_count(em_profile_entry(edges), lane);
        em_count(em_profile_counter(edges, arm), lane);
        em_record(em_profile_value_site(values, 0), lane, value);
    }
}

static em_snapshot *close_window(double keep)
{
    em_snapshot *window;
    CHECK_OK(emi_window_close(method, keep, &window));
    return window;
}

static em_snapshot *recent(void)
{
    em_snapshot *snapshot;
    CHECK_OK(emi_snapshot_take_recent(method, NULL, 0, true, &snapshot));
    return snapshot;
}

static em_snapshot *whole(void)
{
    return bare_snapshot(bare, 0);
}

static uint64_t count_of(const em_snapshot *snapshot, uint64_t value)
{
    const em_value_counts *site = em_snapshot_value(snapshot, 0);
    for (size_t i = 0; i < site->count; i++)
        if (site->top[i].value == value)
            return site->top[i].count;
    return 0;
}

/* Calls that went left saw 'L', and the others 'R'. */
static bool reads(const em_snapshot *snapshot, uint64_t left, uint64_t right)
{
    return em_snapshot_entries(snapshot) == left + right &&
           em_snapshot_backedges(snapshot) == 2 * (left + right) &&
           em_snapshot_sites(snapshot, NULL)->count == 2 * (left + right) &&
           em_snapshot_edge(snapshot, LEFT_OUT)->count == left &&
           em_snapshot_edge(snapshot, RIGHT_OUT)->count == right &&
           em_snapshot_blocks(snapshot, NULL)[3].count == left + right &&
           count_of(snapshot, 'L') == left && count_of(snapshot, 'R') == right;
}

Test(windows, closing_changes_nothing_of_the_whole_run_and_lets_the_recent_profile_fade)
{
    run(800, LEFT, 'L');
    cr_assert(reads(close_window(0.5), 800, 0));
    run(100, RIGHT, 'R');
    cr_assert(reads(whole(), 800, 100) && reads(recent(), 800, 100));
    cr_assert(reads(close_window(0.25), 0, 100));
    run(5, RIGHT, 'R');
    cr_assert(reads(whole(), 800, 105) && reads(recent(), 200, 105));
    cr_assert(!em_snapshot_is_estimated(whole()) && !em_snapshot_is_estimated(recent()));
}

Test(windows, a_burst_is_weighted_up_and_says_so)
{
    run(1000, LEFT, 'L');
    close_window(1);
    cr_assert_eq(em_advise_edge(whole(), RIGHT), EM_HEAT_NEVER);
    run(10, LEFT, 'L');
    CHECK_OK(emi_window_extrapolate(method, close_window(1), 99, 990));
    cr_assert(reads(whole(), 2000, 0) && reads(recent(), 1010, 0));
    cr_assert_eq(em_snapshot_edge(whole(), LEFT)->measured, 1010);
    const em_value_count *top = em_snapshot_value(whole(), 0)->top;
    cr_assert(top->low == 1010 && top->high == 2000);
    em_snapshot *views[] = {whole(), recent()};
    for (size_t i = 0; i < 2; i++) {
        cr_assert(em_snapshot_is_estimated(views[i]));
        cr_assert(em_snapshot_edge(views[i], RIGHT)->flags & EM_COUNT_ESTIMATED);
        cr_assert_eq(em_advise_edge(views[i], RIGHT), EM_HEAT_COLD);
    }
}

Test(windows, an_edge_that_ran_never_fades_to_zero)
{
    run(1, RIGHT, 'R');
    for (int i = 0; i < 100; i++) {
        run(50, LEFT, 'L');
        close_window(i % 2 ? 0.1 : 0);
    }
    cr_assert_eq(em_snapshot_edge(recent(), RIGHT)->count, 1);
}

Test(windows, a_callee_that_never_closed_a_window_can_be_credited)
{
    run(30, LEFT, 'L'), run(10, RIGHT, 'R');
    CHECK_OK(emi_window_extrapolate(method, recent(), 2.5, 100));
    cr_assert(reads(whole(), 105, 35) && reads(recent(), 30, 10));
    CHECK_OK(emi_window_extrapolate(method, recent(), 1e300, 1e300));
    cr_assert_eq(em_snapshot_entries(whole()), UINT64_MAX);
}

Test(windows, a_renewal_keeps_the_whole_run_and_a_reset_does_not)
{
    run(100, LEFT, 'L');
    CHECK_OK(emi_window_extrapolate(method, close_window(1), 1, 100));
    run(7, LEFT, 'L');
    emi_profiles_renew(method);
    run(3, RIGHT, 'R');
    cr_assert(reads(whole(), 207, 3) && reads(recent(), 0, 3) &&
              !em_snapshot_is_estimated(recent()));
    cr_assert_eq(em_counter_total(em_profile_entry(edges)), 3);

    CHECK_OK(em_profile_reset(values));
    cr_assert(em_snapshot_value(whole(), 0)->total == 0 && em_snapshot_entries(whole()) == 210);
    CHECK_OK(em_profile_reset(edges));
    CHECK_OK(em_profile_reset(backedges));
    run(2, LEFT, 'L');
    cr_assert(reads(whole(), 2, 0) && !em_snapshot_is_estimated(whole()));
    cr_assert(reads(close_window(1), 2, 0) && reads(whole(), 2, 0));
}

static bool move_left(void *host, em_value_kind kind, uint64_t *value)
{
    (void)host, (void)kind;
    *value = *value == 'X' ? 'L' : *value;
    return true;
}

Test(windows, a_garbage_collection_reaches_closed_windows)
{
    run(10, LEFT, 'X');
    close_window(1);
    emi_store_visit_values(bare->module.store, move_left, NULL);
    run(1, LEFT, 'L');
    cr_assert(reads(whole(), 11, 0) && reads(recent(), 11, 0));
}

Test(windows, each_profile_is_saved_with_its_estimates_and_the_mark_survives_a_merge)
{
    em_snapshot *parts[2];
    run(10, LEFT, 'L');
    CHECK_OK(emi_snapshot_take(method, &bare->edge, 1, false, &parts[0]));
    CHECK_OK(emi_window_extrapolate(method, close_window(1), 9, 90));
    CHECK_OK(emi_snapshot_take(method, &bare->edge, 1, false, &parts[1]));
    for (size_t first = 0; first < 2; first++) {
        em_saved *saved;
        CHECK_OK(emi_saved_create(NULL, &saved));
        for (size_t i = 0; i < 2; i++) {
            static const uint8_t no_history[5];
            emi_packer record = {.allocator = &saved->allocator};
            emi_method_record_pack(&record,
                                   &(emi_method_record){.key = {"", "f", 0},
                                                        .runs = 1,
                                                        .status = {no_history, no_history + 5},
                                                        .part_count = 1});
            emi_part_pack(&record, parts[first ^ i], edges, NULL);
            CHECK_OK(emi_saved_add_method(saved, emi_packed(&record), 1));
            free(record.bytes);
        }
        em_saved_method *opened;
        CHECK_OK(em_saved_method_open(saved, 0, &opened));
        const em_edge_count *left = em_snapshot_edge(opened->snapshot, LEFT);
        cr_assert(em_snapshot_is_estimated(opened->snapshot) && left->count == 110 &&
                  left->measured == 20);
        cr_assert_eq(em_advise_edge(opened->snapshot, RIGHT), EM_HEAT_COLD);
        em_saved_method_close(opened);
        em_saved_destroy(saved);
    }
}

Test(windows, a_close_that_fails_leaves_the_window_open)
{
    em_snapshot *window = NULL;
    run(40, LEFT, 'L');
    emi_store_freeze(bare->module.store, true);
    cr_assert_eq(emi_window_close(method, 1, &window), EM_ERR_STATE);
    emi_store_freeze(bare->module.store, false);
    for (long call = 1; !window; call++) {
        bare->allocator.failing_call = bare->allocator.calls + call;
        em_status status = emi_window_close(method, 1, &window);
        bare->allocator.failing_call = 0;
        cr_assert_eq(status, window ? EM_OK : EM_ERR_MEMORY);
        cr_assert(reads(whole(), 40, 0));
    }
    cr_assert(reads(window, 40, 0));
}

static atomic_bool finished;

static void *run_for_long(void *unused)
{
    run(300000, LEFT, 'L');
    finished = true;
    return unused;
}

Test(windows, no_count_is_lost_or_repeated_while_probes_run)
{
    pthread_t thread;
    uint64_t sum = 0;
    cr_assert_eq(pthread_create(&thread, NULL, run_for_long, NULL), 0);
    for (bool last = false; !last;) {
        last = finished;
        em_snapshot *window = close_window(0.5);
        sum += em_snapshot_edge(window, LEFT)->measured;
        em_snapshot_release(window);
    }
    pthread_join(thread, NULL);
    cr_assert(sum == 300000 && em_snapshot_edge(whole(), LEFT)->count == sum);
}

Test(windows, many_steady_backedges_do_not_hide_a_change_of_edges)
{
    em_profile *loops = bare_backedge(bare, 1, 1);
    em_profile *arms = bare_edge(bare, 1, (em_edge_desc){.count = 2});
    em_snapshot *phases[2];
    for (uint32_t arm = 0; arm < 2; arm++) {
        cr_assert(em_profile_reset(loops) == EM_OK && em_profile_reset(arms) == EM_OK);
        em_count_by(em_profile_entry(loops), em_lane_current(), 1000);
        em_count_by(em_profile_counter(loops, 0), em_lane_current(), 10000000);
        em_count_by(em_profile_counter(arms, arm), em_lane_current(), 1000);
        phases[arm] = bare_snapshot(bare, 1);
    }
    emi_divergence change = emi_snapshot_divergence(bare->module.store, phases[0], phases[1]);
    cr_assert(change.loss > 1 && change.key == 1, "%g at %u", change.loss, change.key);
}

/* Block 1 loops on itself. Then blocks 2 to 4 are a loop, in which block 3 loops on itself. */
Test(windows, polled_iterations_go_to_the_nest_of_loops_that_ran_them)
{
    enum { ENTER, FIRST, BETWEEN, INTO_INNER, INNER, OUT_OF_INNER, OUTER, LEAVE, EDGES };
    static const uint32_t ends[EDGES][2] = {{0, 1}, {1, 1}, {1, 2}, {2, 3},
                                            {3, 3}, {3, 4}, {4, 2}, {4, 5}};
    static const uint64_t counts[EDGES] = {1, 6000, 1, 101, 900, 101, 100, 1};
    static const struct {
        uint64_t polled_first, polled_outer, first, inner, outer;
    } cases[] = {{0, 50000, 0, 900, 100}, {50000, 0, 6000, 0, 0}, {100, 600, 1000, 5400, 600}};
    em_flow_edge graph[EDGES];
    for (size_t i = 0; i < EDGES; i++)
        graph[i] = (em_flow_edge){ends[i][0], ends[i][1], 1, EM_FLOW_COUNTED};
    em_profile *profile = bare_edge(bare, 1,
                                    (em_edge_desc){.count = EDGES,
                                                   .edges = graph,
                                                   .block_count = 6,
                                                   .site_keys = (uint32_t[]){FIRST, INNER, OUTER},
                                                   .site_count = 3});
    em_count(em_profile_entry(profile), em_lane_current());
    for (uint32_t key = 0; key < EDGES; key++)
        em_count_by(em_profile_counter(profile, key), em_lane_current(), counts[key]);
    em_snapshot *shape;
    CHECK_OK(emi_window_close(&bare->methods[1], 1, &shape));

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        em_site_count polled[] = {{FIRST, cases[i].polled_first}, {OUTER, cases[i].polled_outer}};
        em_snapshot *loops = emi_window_loops(&bare->methods[1], shape, polled, 2);
        cr_assert_eq(em_snapshot_edge(loops, FIRST)->measured, cases[i].first);
        cr_assert_eq(em_snapshot_edge(loops, INNER)->measured, cases[i].inner);
        cr_assert_eq(em_snapshot_edge(loops, OUTER)->measured, cases[i].outer);
        cr_assert_eq((uint64_t)emi_snapshot_iterations(loops),
                     cases[i].first + cases[i].inner + cases[i].outer);
        em_snapshot_release(loops);
    }
    em_snapshot_release(shape);
}
