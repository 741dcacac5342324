/* Kruskal's algorithm over the blocks and one more node, the outside, which every exit joins. The
 * entry count is measured, so the edge from the outside to block 0 is never on the tree. */
#include "base/alloc.h"
#include "base/arith.h"
#include "collectors/flow/flow.h"
#include "collectors/store.h"

#include <stdlib.h>

/* Uncountable edges come first, then the heavy ones; the low bits say which edge it is. */
static uint64_t tree_priority(const em_flow_edge *edge, size_t index)
{
    uint64_t countable = edge->placement != EM_FLOW_UNCOUNTABLE;
    return (countable << 32 | ~edge->weight) * EM_MAX_KEYS + index;
}

em_status emi_flow_plan(const em_allocator *allocator, const em_flow_edge *edges, size_t edge_count,
                        size_t block_count, uint32_t *cells)
{
    uint32_t outside = (uint32_t)block_count;
    uint32_t *parents = emi_new(allocator, uint32_t, block_count + 1);
    uint64_t *order = parents ? emi_new(allocator, uint64_t, edge_count) : NULL;
    if (!order) {
        emi_free(allocator, parents);
        return EM_ERR_MEMORY;
    }
    for (size_t node = 0; node <= block_count; node++)
        parents[node] = outside; /* until an edge out shows that it is no exit */
    for (size_t i = 0; i < edge_count; i++) {
        parents[edges[i].from] = edges[i].from;
        order[i] = tree_priority(&edges[i], i);
    }
    qsort(order, edge_count, sizeof *order, emi_compare_u64);

    for (size_t i = 0; i < edge_count; i++) {
        size_t index = order[i] % EM_MAX_KEYS;
        const em_flow_edge *edge = &edges[index];
        uint32_t from = emi_flow_root(parents, edge->from);
        uint32_t to = emi_flow_root(parents, edge->to == EM_FLOW_EXIT ? outside : edge->to);
        if (from != to && edge->placement != EM_FLOW_COUNTED) {
            parents[from] = to;
            cells[index] = EMI_DERIVED;
        } else if (edge->placement == EM_FLOW_UNCOUNTABLE) {
            cells[index] = EMI_UNCOUNTED;
        }
    }
    emi_free(allocator, parents);
    emi_free(allocator, order);
    return EM_OK;
}
