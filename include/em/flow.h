/* Control-flow graphs. Given one, an edge profile's snapshots count blocks as well. If the graph
 * lists every exit, only the edges off a maximum spanning tree have counters, and the rest are
 * derived. */
#ifndef EM_FLOW_H
#define EM_FLOW_H

#include <em/base.h>

/* As an edge's target: the edge leaves the method. A block with no edge out needs no such edge. */
#define EM_FLOW_EXIT UINT32_MAX

typedef enum em_flow_placement {
    EM_FLOW_ANY,        /* libem chooses */
    EM_FLOW_COUNTED,    /* always gets a counter */
    EM_FLOW_UNCOUNTABLE /* never does, as on an unwind edge; a cycle of these is only estimated */
} em_flow_placement;

/* Blocks are numbered from 0, which is the entry. */
typedef struct em_flow_edge {
    uint32_t from;
    uint32_t to;
    uint32_t weight; /* a guess at frequency or probe cost: heavy edges go without counters */
    em_flow_placement placement;
} em_flow_edge;

#endif
