#include "jit_iface/llvm/optimize/outline.h"

#include "base/arith.h"

#include <math.h>

enum {
    LEAST_COUNT = 50,    /* in a method's busiest block, to believe that others are cold */
    COLD_ONE_IN = 20000, /* of that block's count */
    REGION_OVERHEAD = 6  /* the instructions that a call of one takes, besides its operands */
};

static void read_counts(emi_compiler *compiler, emi_outline *outline)
{
    const emi_body *body = outline->body;
    const emi_options *options = &compiler->engine->options;
    size_t edge_count = 0, block_count = 0;
    const em_block_count *blocks = em_snapshot_blocks(outline->snapshot, &block_count);
    if (em_snapshot_edges(outline->snapshot, body->checksum, &outline->edges, &edge_count) != EM_OK)
        outline->snapshot = NULL;
    if (!options->edges || !outline->snapshot || block_count < body->graph.count ||
        edge_count != emi_loop_key(body, body->loops.count))
        outline->edges = NULL;
    outline->counts = emi_take(&compiler->scratch, double, body->graph.count);
    for (uint32_t b = 0; b < body->graph.count; b++) {
        outline->counts[b] =
            outline->edges ? (double)blocks[b].count : pow(8, body->graph.blocks[b].depth);
        outline->busiest = fmax(outline->busiest, outline->counts[b]);
    }
}

/* A few bursts miss many paths that do run. So if the profile is an estimate, a block also stays if
 * it has been warm in the run as a whole. */
static void keep_formerly_warm(emi_compiler *compiler, const emi_outline *outline, bool *warm)
{
    emi_append(&compiler->scratch, &compiler->snapshots, NULL);
    em_snapshot **whole = &compiler->snapshots.items[compiler->snapshots.count - 1];
    emi_require(&compiler->scratch, em_snapshot_take(outline->body->routine->method, whole));
    size_t count = 0;
    const em_block_count *blocks = em_snapshot_blocks(*whole, &count);
    count = emi_min(count, outline->body->graph.count);
    uint64_t busiest = 0;
    for (size_t b = 0; b < count; b++)
        busiest = emi_max(busiest, blocks[b].count);
    for (size_t b = 0; b < count; b++)
        warm[b] = blocks[b].count > busiest / COLD_ONE_IN;
}

/* An interpreter's loop comes to a new case now and then for as long as it runs. Once a few parts
 * that were left out have been called, more will be, and each would cost another compile. */
static bool keeps_surprising(emi_compiler *compiler, const emi_body *body)
{
    enum { LEAST_SURPRISES = 3 };
    return !compiler->engine->options.verify && body->loops.count &&
           emi_regions_reached(body) >= LEAST_SURPRISES;
}

/* Marks the blocks that dominate anything which has to stay. */
static bool *find_warm_blocks(emi_compiler *compiler, const emi_outline *outline, uint32_t entered)
{
    const emi_graph *graph = &outline->body->graph;
    bool *warm = emi_take(&compiler->scratch, bool, graph->count);
    bool believed = outline->edges && outline->busiest >= (double)LEAST_COUNT &&
                    compiler->engine->options.outlining;
    double cold = outline->busiest / (compiler->engine->options.verify ? 4 : COLD_ONE_IN);
    if (believed && em_snapshot_is_estimated(outline->snapshot) &&
        !compiler->engine->options.verify)
        keep_formerly_warm(compiler, outline, warm);
    bool whole_loops = believed && keeps_surprising(compiler, outline->body);
    for (uint32_t b = graph->count; b--;) {
        warm[b] |= !believed || (whole_loops && graph->blocks[b].depth) || b == 0 || b == entered ||
                   outline->body->facts[b].pinned || outline->counts[b] > cold;
        warm[graph->blocks[b].dominator] |= warm[b];
    }
    return warm;
}

static void choose_blocks(emi_compiler *compiler, emi_outline *outline)
{
    const emi_loop *loop = outline->start;
    const emi_body *body = outline->body;
    emi_pool *pool = &compiler->scratch;
    const bool *warm = find_warm_blocks(compiler, outline, loop ? loop->header : 0);
    const bool *reachable =
        loop ? emi_graph_reachable(&body->graph, loop->header, EMI_FORWARD, pool) : NULL;
    outline->copied = emi_take(pool, bool, body->graph.count);
    outline->regions = emi_take(pool, emi_region *, body->graph.count);
    for (uint32_t order = 0; order < body->graph.count; order++) {
        uint32_t b = body->by_order[order];
        if (reachable && !reachable[b])
            continue;
        outline->copied[b] = true;
        uint32_t size = body->facts[b].size;
        if (!warm[b]) {
            emi_region *region = emi_take(pool, emi_region, 1);
            emi_region_survey(compiler, region, body, b);
            uint32_t cost =
                REGION_OVERHEAD + region->inputs.count + 2 * region->exits.count + region->outputs;
            if (region->size > cost) {
                outline->regions[b] = region;
                outline->out_bytes =
                    region->out_bytes > outline->out_bytes ? region->out_bytes : outline->out_bytes;
                order += body->graph.blocks[b].reach - 1;
                size = cost;
            }
        }
        outline->size += size;
    }
}

emi_outline *emi_outline_make(emi_compiler *compiler, emi_routine *routine,
                              const em_snapshot *snapshot, uint32_t site)
{
    emi_outline *made = emi_take(&compiler->scratch, emi_outline, 1);
    made->body = emi_body_of(compiler, routine);
    made->snapshot = snapshot;
    uint32_t loop = site - emi_loop_key(made->body, 0);
    if (site != EM_SITE_NONE && loop >= made->body->loops.count)
        emi_abandon(&compiler->scratch, EM_ERR_UNSUPPORTED, "no loop has key %u", site);
    made->start = site == EM_SITE_NONE ? NULL : &made->body->loops.items[loop];
    read_counts(compiler, made);
    choose_blocks(compiler, made);
    return made;
}
