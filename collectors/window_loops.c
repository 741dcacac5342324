/* Once the counts that do not exceed the calls are gone, the edges that remain join the blocks of
 * each outermost loop, and no others. Such a set of blocks is a nest. */
#include "collectors/windows.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "collectors/flow/flow.h"
#include "collectors/snapshot_read.h"
#include "collectors/store.h"

#include <math.h>

typedef struct loop_nest {
    double polled, counted; /* iterations */
} loop_nest;

typedef struct loop_nests {
    em_snapshot *loops;
    uint32_t *parents; /* by block, and one more for what is in no block */
    loop_nest *by_root;
} loop_nests;

static void nests_drop_calls(em_snapshot *loops)
{
    uint64_t calls = loops->entries;
    loops->entries = loops->entries_without_edges = 0;
    for (size_t i = 0; i < loops->sizes.edges; i++)
        if (loops->edges[i].count <= calls)
            loops->edges[i].count = loops->edges[i].measured = 0;
    for (size_t i = 0; i < loops->sizes.blocks; i++)
        if (loops->blocks[i].count <= calls)
            loops->blocks[i].count = 0;
    for (size_t i = 0; i < loops->sizes.sites; i++)
        if (loops->sites[i].count <= calls)
            loops->sites[i].count = 0;
}

/* Loop sites may instead be those of an entry-backedge profile, whose keys are not the graph's. */
static bool nests_can_be_found(const em_method *method, const em_snapshot *shape)
{
    const em_profile *edges = emi_sources_choose(method, NULL, 0).profiles[EM_PROFILE_EDGE];
    return edges && emi_profile_site_count(edges) && shape->sizes.blocks;
}

static uint32_t nests_root(const loop_nests *nests, size_t block)
{
    return emi_flow_root(nests->parents, (uint32_t)emi_min(block, nests->loops->sizes.blocks));
}

static loop_nest *nests_at_edge(const loop_nests *nests, uint32_t key)
{
    const em_edge_count *edge = em_snapshot_edge(nests->loops, key);
    return &nests->by_root[nests_root(nests, edge ? edge->to : EM_FLOW_EXIT)];
}

static void nests_scale(uint64_t *count, const loop_nest *nest)
{
    double scaled = nest->counted > 0 ? round((double)*count * nest->polled / nest->counted) : 0;
    *count = scaled < 0x1p64 ? (uint64_t)scaled : UINT64_MAX;
}

static void nests_weigh(const loop_nests *nests, const em_site_count *polled, size_t polled_count)
{
    em_snapshot *loops = nests->loops;
    for (uint32_t block = 0; block <= loops->sizes.blocks; block++)
        nests->parents[block] = block;
    for (size_t i = 0; i < loops->sizes.edges; i++)
        if (loops->edges[i].count)
            nests->parents[nests_root(nests, loops->edges[i].from)] =
                nests_root(nests, loops->edges[i].to);
    for (size_t i = 0; i < polled_count; i++)
        nests_at_edge(nests, polled[i].key)->polled += (double)polled[i].count;
    for (size_t i = 0; i < loops->sizes.sites; i++)
        nests_at_edge(nests, loops->sites[i].key)->counted += (double)loops->sites[i].count;

    /* The polled nests keep their sum, since value sites are in no block and cannot be scaled. */
    loop_nest all = {0};
    for (size_t root = 0; root <= loops->sizes.blocks; root++) {
        if (nests->by_root[root].polled > 0 && nests->by_root[root].counted > 0) {
            all.polled += nests->by_root[root].polled;
            all.counted += nests->by_root[root].counted;
        }
    }
    for (size_t root = 0; root <= loops->sizes.blocks; root++)
        nests->by_root[root].polled *= all.polled > 0 ? all.counted / all.polled : 0;
    loops->backedges = emi_min(loops->backedges, (uint64_t)fmin(all.counted, 0x1p63));

    for (size_t i = 0; i < loops->sizes.edges; i++) {
        const loop_nest *nest = &nests->by_root[nests_root(nests, loops->edges[i].to)];
        nests_scale(&loops->edges[i].count, nest);
        nests_scale(&loops->edges[i].measured, nest);
    }
    for (size_t i = 0; i < loops->sizes.blocks; i++)
        nests_scale(&loops->blocks[i].count, &nests->by_root[nests_root(nests, i)]);
    for (size_t i = 0; i < loops->sizes.sites; i++)
        nests_scale(&loops->sites[i].count, nests_at_edge(nests, loops->sites[i].key));
}

em_snapshot *emi_window_loops(em_method *method, const em_snapshot *shape,
                              const em_site_count *polled, size_t polled_count)
{
    em_snapshot *loops = emi_window_sum(method, shape, NULL);
    if (!loops)
        return NULL;
    nests_drop_calls(loops);
    if (!nests_can_be_found(method, shape))
        return loops;
    const em_allocator *allocator = loops->allocator;
    loop_nests nests = {loops, emi_new(allocator, uint32_t, loops->sizes.blocks + 1),
                        emi_new(allocator, loop_nest, loops->sizes.blocks + 1)};
    if (nests.parents && nests.by_root) {
        nests_weigh(&nests, polled, polled_count);
    } else {
        em_snapshot_release(loops);
        loops = NULL;
    }
    emi_free(allocator, nests.parents);
    emi_free(allocator, nests.by_root);
    return loops;
}
