/* Rebuilds a graph's counts in linear time, in two steps.
 *
 * Derive: a block with one tree edge left gives that edge whatever balances the block. Races,
 * longjmp and frames that are still running can make that negative; it is then taken as zero.
 *
 * Repair: a block that gives more than it gets draws the difference from the entry, and one that
 * gets more passes it on to an exit, along paths that are known to have run wherever there are any.
 * Counts only rise, so an edge that ran never reads zero. Where no path exists, as in an endless
 * loop or a handler that no edge leads to, the flow simply ends or begins there. So it does at
 * any block of a graph that may have other exits than its edges, and that is not repaired. */
#include "base/alloc.h"
#include "base/arith.h"
#include "collectors/flow/flow.h"
#include "collectors/snapshot.h"
#include "collectors/store.h"

enum { FLOW_OUT, FLOW_IN };

#define FLOW_NONE UINT32_MAX

typedef struct flow_node {
    __int128_t surplus; /* in less out */
    uint32_t first[2];  /* edge out, and edge in */
    uint32_t tree_edges;
    uint32_t tree_xor; /* of their indexes, and so the last one's index */
    uint32_t via;      /* the edge by which a search came here */
    bool reached;
} flow_node;

typedef struct flow_link {
    uint32_t next[2]; /* edge out of the same node, and edge into the same node */
} flow_link;

typedef struct flow_graph {
    em_edge_count *edges;
    flow_link *links;
    flow_node *nodes; /* the blocks, then the outside */
    uint32_t *queue;
    uint32_t edge_count, outside;
} flow_graph;

/* The node that `edge` is an edge out of, or an edge into. */
static uint32_t flow_end(const flow_graph *graph, uint32_t edge, int side)
{
    uint32_t block = side == FLOW_OUT ? graph->edges[edge].from : graph->edges[edge].to;
    return block == EM_FLOW_EXIT ? graph->outside : block;
}

static bool flow_is_exit(const flow_node *node)
{
    return node->first[FLOW_OUT] == FLOW_NONE;
}

static void flow_move(flow_graph *graph, uint32_t edge, __int128_t amount)
{
    graph->nodes[flow_end(graph, edge, FLOW_OUT)].surplus -= amount;
    graph->nodes[flow_end(graph, edge, FLOW_IN)].surplus += amount;
}

static uint64_t flow_clamp(__int128_t amount)
{
    return amount < 0 ? 0 : amount > UINT64_MAX ? UINT64_MAX : (uint64_t)amount;
}

static void flow_tally(flow_graph *graph, uint64_t entries)
{
    for (uint32_t node = 0; node <= graph->outside; node++)
        graph->nodes[node].surplus = node == 0 ? entries : 0;
    for (uint32_t edge = 0; edge < graph->edge_count; edge++)
        flow_move(graph, edge, graph->edges[edge].count);
}

static void flow_connect(flow_graph *graph, const uint32_t *cells)
{
    for (uint32_t node = 0; node <= graph->outside; node++)
        graph->nodes[node].first[FLOW_OUT] = graph->nodes[node].first[FLOW_IN] = FLOW_NONE;
    for (uint32_t edge = graph->edge_count; edge-- > 0;) {
        for (int side = FLOW_OUT; side <= FLOW_IN; side++) {
            flow_node *node = &graph->nodes[flow_end(graph, edge, side)];
            graph->links[edge].next[side] = node->first[side];
            node->first[side] = edge;
            if (cells[edge] == EMI_DERIVED) {
                node->tree_edges++;
                node->tree_xor ^= edge;
            }
        }
    }
}

static void flow_derive(flow_graph *graph)
{
    for (uint32_t start = 0; start < graph->outside; start++) {
        uint32_t at = start;
        while (graph->nodes[at].tree_edges == 1 && !flow_is_exit(&graph->nodes[at])) {
            flow_node *leaf = &graph->nodes[at];
            uint32_t edge = leaf->tree_xor;
            bool outgoing = flow_end(graph, edge, FLOW_OUT) == at;
            __int128_t amount = outgoing ? leaf->surplus : -leaf->surplus;
            flow_move(graph, edge, amount);
            graph->edges[edge].count = flow_clamp(amount);
            if (amount < 0)
                graph->edges[edge].flags |= EM_COUNT_REPAIRED;
            leaf->tree_edges = 0;
            at = flow_end(graph, edge, outgoing ? FLOW_IN : FLOW_OUT);
            graph->nodes[at].tree_edges--;
            graph->nodes[at].tree_xor ^= edge;
        }
    }
}

/* Edges that ran make the best paths, then those that may have; a counted zero is the last resort.
 */
static int flow_doubt(const em_edge_count *edge)
{
    return edge->count ? 0 : edge->flags & EM_COUNT_DERIVED ? 1 : 2;
}

/* Searches from the entry along edges out, or from the exits along edges in. Leaves the nodes in
 * the queue, each after the one that it was reached from, and returns how many there are. */
static uint32_t flow_search(flow_graph *graph, int side)
{
    uint32_t length = 0;
    for (uint32_t at = 0; at <= graph->outside; at++) {
        flow_node *node = &graph->nodes[at];
        node->via = FLOW_NONE;
        node->reached = side == FLOW_OUT ? at == 0 : flow_is_exit(node);
        if (node->reached)
            graph->queue[length++] = at;
    }
    for (int doubt = 0; doubt <= 2; doubt++) {
        for (uint32_t head = 0; head < length; head++) {
            uint32_t edge = graph->nodes[graph->queue[head]].first[side];
            for (; edge != FLOW_NONE; edge = graph->links[edge].next[side]) {
                uint32_t far = flow_end(graph, edge, !side);
                if (graph->nodes[far].reached || flow_doubt(&graph->edges[edge]) > doubt)
                    continue;
                graph->nodes[far].reached = true;
                graph->nodes[far].via = edge;
                graph->queue[length++] = far;
            }
        }
    }
    return length;
}

static void flow_repair(flow_graph *graph, int side)
{
    for (uint32_t i = flow_search(graph, side); i-- > 0;) {
        const flow_node *node = &graph->nodes[graph->queue[i]];
        uint64_t amount = flow_clamp(side == FLOW_OUT ? -node->surplus : node->surplus);
        if (amount == 0 || node->via == FLOW_NONE)
            continue;
        em_edge_count *edge = &graph->edges[node->via];
        edge->count = emi_add_sat(edge->count, amount);
        edge->flags |= EM_COUNT_REPAIRED;
        flow_move(graph, node->via, amount);
    }
}

static void flow_count_blocks(const flow_graph *graph, em_block_count *blocks)
{
    for (uint32_t at = 0; at < graph->outside; at++) {
        const flow_node *node = &graph->nodes[at];
        uint64_t count = flow_clamp(node->surplus);
        for (uint32_t edge = node->first[FLOW_OUT]; edge != FLOW_NONE;
             edge = graph->links[edge].next[FLOW_OUT])
            count = emi_add_sat(count, graph->edges[edge].count);
        blocks[at].count = count;
    }
}

em_status emi_flow_solve(em_snapshot *snapshot, const uint32_t *cells, bool conserved)
{
    const em_allocator *allocator = snapshot->allocator;
    size_t node_count = snapshot->sizes.blocks + 1;
    flow_graph graph = {
        .edges = snapshot->edges,
        .links = emi_new(allocator, flow_link, snapshot->sizes.edges),
        .nodes = emi_new(allocator, flow_node, node_count),
        .queue = emi_new(allocator, uint32_t, node_count),
        .edge_count = (uint32_t)snapshot->sizes.edges,
        .outside = (uint32_t)snapshot->sizes.blocks,
    };
    uint64_t entries = snapshot->entries - snapshot->entries_without_edges;
    bool allocated = graph.links && graph.nodes && graph.queue;
    if (allocated) {
        flow_connect(&graph, cells);
        flow_tally(&graph, entries);
        flow_derive(&graph);
        flow_tally(&graph, entries);
        if (conserved) {
            flow_repair(&graph, FLOW_IN);
            flow_repair(&graph, FLOW_OUT);
        }
        flow_count_blocks(&graph, snapshot->blocks);
    }
    emi_free(allocator, graph.links);
    emi_free(allocator, graph.nodes);
    emi_free(allocator, graph.queue);
    return allocated ? EM_OK : EM_ERR_MEMORY;
}
