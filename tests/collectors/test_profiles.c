/* Creating, finding and freeing profiles, with good input and bad. */
#include "base/arith.h"
#include "tests/support/bare_store.h"

#include <criterion/criterion.h>
#include <em/policy.h>
#include <string.h>

static bare_store *bare;

static void set_up(void)
{
    bare = bare_store_create(EM_TRIGGER_NOTIFY);
}

static void tear_down(void)
{
    bare_store_destroy(bare);
}

TestSuite(profiles, .init = set_up, .fini = tear_down);

static em_status try_edge(em_edge_desc desc)
{
    em_profile *profile;
    desc.size = sizeof desc;
    em_status status = em_edge_create(bare->edge, &bare->methods[0], &desc, &profile);
    bool gives_one = status == EM_OK || status == EM_ERR_EXISTS;
    cr_assert_eq(profile, gives_one ? em_profile_find(bare->edge, &bare->methods[0]) : NULL);
    cr_assert(profile || status != EM_OK);
    return status;
}

Test(profiles, keys_in_any_order_get_their_own_counters)
{
    uint32_t keys[] = {900, UINT32_MAX, 0, 17};
    em_profile *profile =
        bare_edge(bare, 0, (em_edge_desc){.keys = keys, .count = 4, .checksum = 9});
    for (size_t i = 0; i < 4; i++)
        em_count_by(em_profile_counter(profile, keys[i]), em_lane_current(), i + 1);
    em_snapshot *snapshot = bare_snapshot(bare, 0);
    for (size_t i = 0; i < 4; i++)
        cr_assert_eq(em_snapshot_edge(snapshot, keys[i])->count, i + 1);
    cr_assert_null(em_profile_counter(profile, 18));
    cr_assert_null(em_snapshot_edge(snapshot, 18));
    cr_assert_eq(em_profile_find(bare->edge, &bare->methods[0]), profile);
    cr_assert_null(em_profile_find(bare->value, &bare->methods[0]));
}

Test(profiles, keys_of_every_width_are_found_and_their_neighbours_are_not)
{
    static const uint32_t cases[][3] = {
        {0, 1, 2}, {1, 2, 3}, {0, 7, UINT16_MAX}, {0, 7, UINT16_MAX + 1}, {UINT32_MAX, 0, 1}};
    for (size_t method = 0; method < sizeof cases / sizeof *cases; method++) {
        const uint32_t *keys = cases[method];
        em_profile *profile = bare_edge(bare, method, (em_edge_desc){.keys = keys, .count = 3});
        for (size_t i = 0; i < 3; i++)
            em_count_by(em_profile_counter(profile, keys[i]), EM_LANE_SHARED, i + 1);
        for (size_t i = 0; i < 3; i++)
            cr_assert_eq(em_snapshot_edge(bare_snapshot(bare, method), keys[i])->count, i + 1);
        cr_assert_null(em_profile_counter(profile, 4));
        cr_assert_null(em_profile_counter(profile, UINT16_MAX + 8));
    }
}

Test(profiles, a_wrong_checksum_gives_no_edges)
{
    bare_edge(bare, 0, (em_edge_desc){.count = 2, .checksum = 9});
    const em_edge_count *edges;
    size_t count;
    cr_assert_eq(em_snapshot_edges(bare_snapshot(bare, 0), 9, &edges, &count), EM_OK);
    cr_assert_eq(count, 2);
    cr_assert_eq(em_snapshot_edges(bare_snapshot(bare, 0), 8, &edges, &count), EM_ERR_MISMATCH);
    cr_assert(count == 0 && !edges);
    cr_assert_eq(em_snapshot_edges(bare_snapshot(bare, 1), 0, &edges, &count), EM_ERR_NOT_FOUND);
}

Test(profiles, bad_descriptions_are_refused_and_leave_the_method_free)
{
    uint32_t twice[] = {4, 2, 4}, site = 7;
    em_flow_edge stray = {.from = 0, .to = 2};
    cr_assert_eq(try_edge((em_edge_desc){.keys = twice, .count = 3}), EM_ERR_EXISTS);
    cr_assert_str_eq(em_last_error(), "method f: key 4 is given twice");
    cr_assert_eq(try_edge((em_edge_desc){.count = 3, .site_keys = &site, .site_count = 1}),
                 EM_ERR_NOT_FOUND);
    cr_assert_eq(try_edge((em_edge_desc){.count = 5, .site_keys = twice, .site_count = 3}),
                 EM_ERR_EXISTS);
    cr_assert_eq(try_edge((em_edge_desc){.count = 1, .edges = &stray, .block_count = 2}),
                 EM_ERR_ARGUMENT);
    cr_assert_eq(try_edge((em_edge_desc){.count = 1, .block_count = 2}), EM_ERR_ARGUMENT);
    cr_assert_eq(try_edge((em_edge_desc){.count = (size_t)EM_MAX_KEYS + 1}), EM_ERR_LIMIT);
    cr_assert_eq(try_edge((em_edge_desc){.count = 1}), EM_OK);
    cr_assert_eq(try_edge((em_edge_desc){.count = 1}), EM_ERR_EXISTS);
}

Test(profiles, null_and_mistyped_handles_give_defined_results)
{
    em_profile *profile, *values = bare_values(bare, 0, 1, EM_VALUE_INTEGER);
    em_profile *backedge = bare_backedge(bare, 0, 0);
    bare_store *other = bare_store_create(EM_TRIGGER_NONE);
    cr_assert_eq(em_backedge_create(NULL, &bare->methods[1], NULL, &profile), EM_ERR_ARGUMENT);
    cr_assert_eq(em_backedge_create(bare->backedge, NULL, NULL, &profile), EM_ERR_ARGUMENT);
    cr_assert_eq(em_backedge_create(bare->edge, &bare->methods[1], NULL, &profile),
                 EM_ERR_ARGUMENT);
    cr_assert_eq(em_backedge_create(other->backedge, &bare->methods[1], NULL, &profile),
                 EM_ERR_ARGUMENT);
    cr_assert_eq(em_edge_create(bare->edge, &bare->methods[1], NULL, &profile), EM_ERR_ARGUMENT);
    cr_assert(!em_profile_entry(values) && !em_profile_entry(NULL) && !em_profile_backedge(values));
    cr_assert(!em_profile_counter(values, 0) && !em_profile_counter(backedge, 0));
    cr_assert(!em_profile_value_site(backedge, 0) && !em_profile_value_site(values, 1));
    cr_assert_eq(em_profile_reset(NULL), EM_ERR_ARGUMENT);
    cr_assert_eq(em_value_dump(backedge, stdout), EM_ERR_ARGUMENT);
    cr_assert(em_snapshot_entries(NULL) == 0 && !em_snapshot_value(NULL, 0) &&
              !em_advise_guards(NULL));
    bare_store_destroy(other);
}

Test(profiles, a_retired_method_takes_no_profile)
{
    emi_profiles_retire(&bare->methods[0]);
    cr_assert_eq(try_edge((em_edge_desc){.count = 1}), EM_ERR_STATE);
    emi_profiles_free(&bare->methods[0]);
    bare_backedge(bare, 0, 0);
    emi_profiles_retire(&bare->methods[0]);
    cr_assert_eq(try_edge((em_edge_desc){.count = 1}), EM_ERR_STATE);
}

Test(profiles, each_allocation_can_fail)
{
    em_flow_edge edges[] = {{0, 1, 1, EM_FLOW_ANY}, {1, 1, 9, EM_FLOW_ANY}, {1, 2, 1, EM_FLOW_ANY}};
    uint32_t lines[] = {1, 2, 3}, site = 1;
    em_edge_desc desc = {.count = 3,
                         .site_keys = &site,
                         .site_count = 1,
                         .edges = edges,
                         .block_count = 3,
                         .file = "a.c",
                         .lines = lines};
    em_snapshot *snapshot = NULL;
    long failures = 0;
    for (;; failures++) {
        bare->allocator.failing_call = bare->allocator.calls + failures + 1;
        em_status status = try_edge(desc);
        if (status == EM_OK)
            status = em_snapshot_take(&bare->methods[0], &snapshot);
        if (status == EM_OK)
            break;
        cr_assert_eq(status, EM_ERR_MEMORY);
        emi_profiles_free(&bare->methods[0]);
    }
    cr_assert_gt(failures, 10);
    cr_assert_str_eq(em_snapshot_file(snapshot), "a.c");
    cr_assert_eq(em_snapshot_blocks(snapshot, NULL)[2].line, 3);
}

/* Sizes from one cell to several blocks, created and freed at random. */
Test(profiles, counters_start_at_zero_and_never_overlap)
{
    enum { LIVE = 16 };
    size_t counts[LIVE] = {0};
    uint64_t seed = 1;
    for (int round = 0; round < 400; round++) {
        size_t method = emi_random_below(&seed, LIVE);
        em_profile *profile = em_profile_find(bare->edge, &bare->methods[method]);
        size_t wrong = 0;
        for (uint32_t key = 0; key < counts[method]; key++)
            wrong += em_counter_total(em_profile_counter(profile, key)) != method + key + 1;
        cr_assert_eq(wrong, 0);
        emi_profiles_free(&bare->methods[method]);
        counts[method] = emi_random_below(&seed, (uint64_t)2 << emi_random_below(&seed, 14));
        profile = bare_edge(bare, method, (em_edge_desc){.count = counts[method]});
        for (uint32_t key = 0; key < counts[method]; key++)
            em_count_by(em_profile_counter(profile, key), key % 2 ? em_lane_current() : 0,
                        method + key + 1);
    }
}

Test(profiles, freed_counters_are_reused)
{
    em_counter *first = em_profile_entry(bare_edge(bare, 0, (em_edge_desc){.count = 100}));
    emi_profiles_free(&bare->methods[0]);
    cr_assert_eq(em_profile_entry(bare_edge(bare, 1, (em_edge_desc){.count = 99})), first);
}

Test(profiles, sums_saturate)
{
    em_profile *profile = bare_backedge(bare, 0, 1);
    em_count_by(em_profile_entry(profile), EM_LANE_SHARED, UINT64_MAX - 5);
    em_count_by(em_profile_entry(profile), em_lane_current(), 10);
    em_count_by(em_profile_backedge(profile), em_lane_current(), UINT64_MAX - 5);
    em_count_by(em_profile_counter(profile, 0), em_lane_current(), 10);
    cr_assert_eq(em_snapshot_entries(bare_snapshot(bare, 0)), UINT64_MAX);
    cr_assert_eq(em_snapshot_backedges(bare_snapshot(bare, 0)), UINT64_MAX);
}

Test(profiles, weights_keep_their_ratio_and_never_become_zero)
{
    uint64_t counts[] = {9000000000000, 1000000000000, 1, 0, UINT64_MAX, UINT64_MAX};
    uint32_t keys[] = {0, 1, 2, 3, 4, 5, 6};
    em_profile *profile = bare_edge(bare, 0, (em_edge_desc){.count = 6});
    for (uint32_t key = 0; key < 6; key++)
        em_count_by(em_profile_counter(profile, key), EM_LANE_SHARED, counts[key]);
    em_snapshot *snapshot = bare_snapshot(bare, 0);
    em_branch_arm arms[7];
    cr_assert_eq(em_advise_branch(snapshot, keys, 4, arms), EM_OK);
    cr_assert_float_eq((double)arms[0].weight / arms[1].weight, 9, 1e-6);
    cr_assert_float_eq(arms[0].probability, 0.9, 1e-9);
    cr_assert(arms[2].weight == 1 && arms[3].weight == 0);
    cr_assert_eq(em_advise_branch(snapshot, keys + 2, 4, arms), EM_OK);
    cr_assert(arms[0].weight == 1 && arms[2].weight > 1U << 30);
    cr_assert_leq(1ULL + arms[2].weight + arms[3].weight, UINT32_MAX);
    cr_assert_eq(em_advise_branch(snapshot, keys, 7, arms), EM_ERR_NOT_FOUND);
}

Test(profiles, heat_is_relative_to_entries)
{
    uint64_t counts[] = {0, 9, 10, 500};
    em_heat heats[] = {EM_HEAT_NEVER, EM_HEAT_COLD, EM_HEAT_WARM, EM_HEAT_HOT, EM_HEAT_UNKNOWN};
    em_profile *profile = bare_edge(bare, 0, (em_edge_desc){.count = 4});
    cr_assert_eq(em_advise_edge(bare_snapshot(bare, 0), 0), EM_HEAT_UNKNOWN);
    em_count_by(em_profile_entry(profile), EM_LANE_SHARED, 1000);
    for (uint32_t key = 0; key < 4; key++)
        em_count_by(em_profile_counter(profile, key), EM_LANE_SHARED, counts[key]);
    for (uint32_t key = 0; key < 5; key++)
        cr_assert_eq(em_advise_edge(bare_snapshot(bare, 0), key), heats[key]);
}

Test(profiles, heat_ignores_entries_that_only_an_earlier_tier_counted)
{
    em_count_by(em_profile_entry(bare_backedge(bare, 0, 0)), EM_LANE_SHARED, 100000);
    em_profile *profile = bare_edge(bare, 0, (em_edge_desc){.count = 2});
    cr_assert_eq(em_advise_edge(bare_snapshot(bare, 0), 0), EM_HEAT_UNKNOWN);
    em_count_by(em_profile_entry(profile), EM_LANE_SHARED, 100);
    em_count_by(em_profile_counter(profile, 0), EM_LANE_SHARED, 100);
    em_snapshot *snapshot = bare_snapshot(bare, 0);
    cr_assert_eq(em_advise_edge(snapshot, 0), EM_HEAT_HOT);
    cr_assert_eq(em_advise_edge(snapshot, 1), EM_HEAT_NEVER);
    cr_assert_eq(em_snapshot_entries(snapshot), 100000);
}

Test(profiles, the_key_that_means_no_site_is_refused_as_one)
{
    uint32_t keys[] = {EM_SITE_NONE, 3};
    em_backedge_desc desc = {.size = sizeof desc, .site_keys = keys, .site_count = 2};
    em_profile *profile;
    cr_assert_eq(em_backedge_create(bare->backedge, &bare->methods[0], &desc, &profile),
                 EM_ERR_ARGUMENT);
    em_edge_desc edges = {.keys = keys, .count = 2, .site_keys = keys, .site_count = 1};
    cr_assert_eq(try_edge(edges), EM_ERR_ARGUMENT);
    edges.site_keys = &keys[1];
    cr_assert_eq(try_edge(edges), EM_OK);
}
