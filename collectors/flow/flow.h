/* Counting a graph with few probes, and working out the rest. */
#ifndef EMI_COLLECTORS_FLOW_FLOW_H
#define EMI_COLLECTORS_FLOW_FLOW_H

#include <em/snapshot.h>

/* Names the set that `node` is in, among sets that are joined by giving one's root a parent. */
static inline uint32_t emi_flow_root(uint32_t *parents, uint32_t node)
{
    while (parents[node] != node)
        node = parents[node] = parents[parents[node]];
    return node;
}

/* Sets `cells[i]` to EMI_DERIVED for the edges of a maximum spanning tree, and to EMI_UNCOUNTED for
 * other edges that cannot be counted. Leaves the rest alone. */
em_status emi_flow_plan(const em_allocator *allocator, const em_flow_edge *edges, size_t edge_count,
                        size_t block_count, uint32_t *cells);

/* Given a snapshot's measured counts and the plan's `cells`, fills in every edge and block count.
 * Repairs the flow if it is known to be `conserved`. */
em_status emi_flow_solve(em_snapshot *snapshot, const uint32_t *cells, bool conserved);

#endif
