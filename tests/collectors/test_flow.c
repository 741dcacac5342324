/* Spanning-tree counting against full counting. */
#include "base/arith.h"
#include "tests/support/bare_store.h"

#include <criterion/criterion.h>

enum { MOST_BLOCKS = 24, MOST_EDGES = 4 * MOST_BLOCKS };

static bare_store *bare;

static void set_up(void)
{
    bare = bare_store_create(EM_TRIGGER_NONE);
}

static void tear_down(void)
{
    bare_store_destroy(bare);
}

TestSuite(flow, .init = set_up, .fini = tear_down);

typedef struct graph {
    uint32_t blocks, edge_count;
    em_flow_edge edges[MOST_EDGES];
    uint32_t first[MOST_BLOCKS + 1]; /* a block's edges are together */
    uint64_t taken[MOST_EDGES], visits[MOST_BLOCKS];
    em_profile *profile;
} graph;

/* Any block may go anywhere, so there are irreducible loops, self-loops, parallel edges, dead
 * blocks and several exits. Each block's first edge goes forwards, so that every walk can end. */
static graph random_graph(uint64_t *seed, bool lists_every_exit)
{
    graph made = {.blocks = 1 + (uint32_t)emi_random_below(seed, MOST_BLOCKS)};
    for (uint32_t block = 0; block < made.blocks; block++) {
        bool exits = block == made.blocks - 1 || emi_random_below(seed, 10) == 0;
        for (uint64_t i = 0, count = exits ? 0 : 1 + emi_random_below(seed, 4); i < count; i++) {
            uint32_t least = i ? 0 : block + 1;
            uint32_t to = least + (uint32_t)emi_random_below(seed, made.blocks + 1 - least);
            made.edges[made.edge_count++] = (em_flow_edge){
                block, to == made.blocks ? EM_FLOW_EXIT : to, (uint32_t)emi_random_below(seed, 5),
                emi_random_below(seed, 12) ? EM_FLOW_ANY : EM_FLOW_COUNTED};
        }
        made.first[block + 1] = made.edge_count;
    }
    emi_profiles_free(&bare->methods[0]);
    made.profile = bare_edge(bare, 0,
                             (em_edge_desc){.lists_every_exit = lists_every_exit,
                                            .count = made.edge_count,
                                            .edges = made.edges,
                                            .block_count = made.blocks});
    return made;
}

/* Leaves in the middle of a block after `steps`, as longjmp does. */
static void walk(graph *g, uint64_t *seed, uint64_t steps)
{
    em_count(em_profile_entry(g->profile), EM_LANE_SHARED);
    for (uint32_t block = 0; block != EM_FLOW_EXIT && steps-- > 0;) {
        g->visits[block]++;
        uint32_t ways = g->first[block + 1] - g->first[block];
        if (!ways)
            return;
        uint32_t edge = g->first[block] + (uint32_t)emi_random_below(seed, ways);
        em_counter *counter = em_profile_counter(g->profile, edge);
        if (counter)
            em_count(counter, EM_LANE_SHARED);
        g->taken[edge]++;
        block = g->edges[edge].to;
    }
}

Test(flow, derived_counts_equal_full_counts_on_random_graphs)
{
    uint64_t seed = 1, edges = 0, counters = 0, wrong = 0;
    for (int round = 0; round < 2000; round++) {
        graph g = random_graph(&seed, true);
        for (int i = 0; i < 20; i++)
            walk(&g, &seed, UINT64_MAX);
        em_snapshot *snapshot = bare_snapshot(bare, 0);
        for (uint32_t key = 0; key < g.edge_count; key++, edges++) {
            const em_edge_count *edge = em_snapshot_edge(snapshot, key);
            bool counted = em_profile_counter(g.profile, key) != NULL;
            counters += counted;
            wrong += edge->count != g.taken[key] || edge->flags != (counted ? 0 : EM_COUNT_DERIVED);
            wrong += g.edges[key].placement == EM_FLOW_COUNTED && !counted;
        }
        for (uint32_t block = 0; block < g.blocks; block++)
            wrong += em_snapshot_blocks(snapshot, NULL)[block].count != g.visits[block];
        cr_assert_eq(wrong, 0, "graph %d", round);
        em_snapshot_release(snapshot);
    }
    cr_assert_lt(counters * 100, edges * 65);
}

Test(flow, by_default_leaving_in_mid_block_invents_no_count)
{
    uint64_t seed = 3, wrong = 0;
    for (int round = 0; round < 2000; round++) {
        graph g = random_graph(&seed, false);
        for (int i = 0; i < 20; i++)
            walk(&g, &seed, 1 + emi_random_below(&seed, 12));
        em_snapshot *snapshot = bare_snapshot(bare, 0);
        uint64_t in[MOST_BLOCKS] = {20};
        for (uint32_t key = 0; key < g.edge_count; key++) {
            wrong += em_snapshot_edge(snapshot, key)->count != g.taken[key];
            wrong += !g.taken[key] != (em_advise_edge(snapshot, key) == EM_HEAT_NEVER);
            if (g.edges[key].to != EM_FLOW_EXIT)
                in[g.edges[key].to] += g.taken[key];
        }
        for (uint32_t block = 0; block < g.blocks; block++)
            wrong += em_snapshot_blocks(snapshot, NULL)[block].count != in[block];
        cr_assert_eq(wrong, 0, "graph %d", round);
        em_snapshot_release(snapshot);
    }
}

Test(flow, broken_flows_are_repaired_without_lowering_a_count)
{
    uint64_t seed = 2, repaired = 0, wrong = 0;
    for (int round = 0; round < 2000; round++) {
        graph g = random_graph(&seed, true);
        for (int i = 0; i < 20; i++)
            walk(&g, &seed, 1 + emi_random_below(&seed, 12));
        em_snapshot *snapshot = bare_snapshot(bare, 0);
        uint64_t in[MOST_BLOCKS] = {0}, out[MOST_BLOCKS] = {0};
        for (uint32_t key = 0; key < g.edge_count; key++) {
            const em_edge_count *edge = em_snapshot_edge(snapshot, key);
            repaired += (edge->flags & EM_COUNT_REPAIRED) != 0;
            if (!(edge->flags & EM_COUNT_DERIVED))
                wrong += edge->measured != g.taken[key] || edge->count < edge->measured;
            wrong += g.taken[key] && em_advise_edge(snapshot, key) == EM_HEAT_NEVER;
            out[edge->from] += edge->count;
            if (edge->to != EM_FLOW_EXIT)
                in[edge->to] += edge->count;
        }
        const em_block_count *blocks = em_snapshot_blocks(snapshot, NULL);
        wrong += blocks[0].count < in[0] + 20;
        for (uint32_t block = 0; block < g.blocks; block++) {
            wrong += block > 0 && g.visits[block] && blocks[block].count != in[block];
            wrong += g.first[block] != g.first[block + 1] && blocks[block].count != out[block];
        }
        cr_assert_eq(wrong, 0, "graph %d", round);
        em_snapshot_release(snapshot);
    }
    cr_assert_gt(repaired, 100);
}

Test(flow, an_arm_that_exceeds_the_entry_leaves_the_other_zero_and_repaired)
{
    em_flow_edge diamond[] = {{0, 1, 1, EM_FLOW_ANY},
                              {0, 2, 9, EM_FLOW_ANY},
                              {1, 3, 5, EM_FLOW_ANY},
                              {2, 3, 9, EM_FLOW_ANY}};
    em_profile *profile = bare_edge(
        bare, 0,
        (em_edge_desc){.lists_every_exit = true, .count = 4, .edges = diamond, .block_count = 4});
    cr_assert(!em_profile_counter(profile, 1) && !em_profile_counter(profile, 2) &&
              !em_profile_counter(profile, 3));
    em_count_by(em_profile_entry(profile), EM_LANE_SHARED, 100);
    em_count_by(em_profile_counter(profile, 0), EM_LANE_SHARED, 103);
    em_snapshot *snapshot = bare_snapshot(bare, 0);
    cr_assert_eq(em_snapshot_entries(snapshot), 100);
    cr_assert_eq(em_snapshot_edge(snapshot, 0)->count, 103);
    cr_assert_eq(em_snapshot_edge(snapshot, 1)->count, 0);
    cr_assert_eq(em_snapshot_edge(snapshot, 1)->flags, EM_COUNT_DERIVED | EM_COUNT_REPAIRED);
    cr_assert_eq(em_advise_edge(snapshot, 1), EM_HEAT_COLD);
    cr_assert_eq(em_snapshot_blocks(snapshot, NULL)[3].count, 103);
}

Test(flow, uncountable_edges_get_no_counter_and_endless_loops_still_count)
{
    em_flow_edge edges[] = {{0, 1, 9, EM_FLOW_ANY},
                            {0, 2, 0, EM_FLOW_UNCOUNTABLE},
                            {0, 2, 0, EM_FLOW_UNCOUNTABLE},
                            {1, 1, 9, EM_FLOW_ANY},
                            {1, 2, 9, EM_FLOW_ANY}};
    em_profile *profile = bare_edge(
        bare, 0,
        (em_edge_desc){.lists_every_exit = true, .count = 5, .edges = edges, .block_count = 3});
    cr_assert(!em_profile_counter(profile, 1) && !em_profile_counter(profile, 2));

    em_flow_edge spin[] = {{0, 1, 1, EM_FLOW_ANY}, {1, 1, 9, EM_FLOW_ANY}};
    profile = bare_edge(
        bare, 1,
        (em_edge_desc){.lists_every_exit = true, .count = 2, .edges = spin, .block_count = 2});
    em_count(em_profile_entry(profile), EM_LANE_SHARED);
    em_count_by(em_profile_counter(profile, 1), EM_LANE_SHARED, 50);
    cr_assert_eq(em_snapshot_edge(bare_snapshot(bare, 1), 0)->count, 1);
    cr_assert_eq(em_snapshot_blocks(bare_snapshot(bare, 1), NULL)[1].count, 51);
}

Test(flow, a_chain_of_a_million_blocks_needs_no_recursion)
{
    enum { LENGTH = 1000000 };
    em_flow_edge *chain = calloc(LENGTH, sizeof *chain);
    cr_assert_not_null(chain);
    for (uint32_t i = 0; chain && i < LENGTH; i++)
        chain[i] = (em_flow_edge){.from = i, .to = i + 1};
    em_profile *profile = bare_edge(
        bare, 0,
        (em_edge_desc){
            .lists_every_exit = true, .count = LENGTH, .edges = chain, .block_count = LENGTH + 1});
    free(chain);
    em_count_by(em_profile_entry(profile), EM_LANE_SHARED, UINT64_MAX);
    cr_assert_eq(em_snapshot_blocks(bare_snapshot(bare, 0), NULL)[LENGTH].count, UINT64_MAX);
}
