#include "jit_iface/llvm/ir/graph.h"

typedef struct visit {
    LLVMBasicBlockRef block;
    unsigned successors_left;
} visit;

static visit begin_visit(emi_graph *graph, LLVMBasicBlockRef block)
{
    emi_map_put_number(&graph->numbers, block, 0);
    return (visit){block, LLVMGetNumSuccessors(LLVMGetBasicBlockTerminator(block))};
}

/* Successors are visited last first, which leaves the blocks close to their order in the source. */
static void number_blocks(emi_graph *graph, emi_pool *pool, emi_pool *scratch)
{
    uint32_t most = LLVMCountBasicBlocks(graph->function), depth = 0, left = most;
    emi_basic_block *blocks = emi_take(pool, emi_basic_block, most);
    visit *stack = emi_take(scratch, visit, most);
    emi_map_reserve(&graph->numbers, most);
    stack[depth++] = begin_visit(graph, LLVMGetEntryBasicBlock(graph->function));
    while (depth) {
        visit *top = &stack[depth - 1];
        if (!top->successors_left) {
            blocks[--left].ref = top->block;
            depth--;
            continue;
        }
        LLVMBasicBlockRef next =
            LLVMGetSuccessor(LLVMGetBasicBlockTerminator(top->block), --top->successors_left);
        if (emi_block_number(graph, next) == EMI_NONE)
            stack[depth++] = begin_visit(graph, next);
    }
    graph->blocks = blocks + left;
    graph->count = most - left;
    for (uint32_t b = 0; b < graph->count; b++)
        emi_map_put_number(&graph->numbers, graph->blocks[b].ref, b);
}

void emi_graph_build(emi_graph *graph, LLVMValueRef function, emi_pool *pool, emi_pool *scratch)
{
    *graph = (emi_graph){.function = function, .numbers = {.pool = pool}};
    number_blocks(graph, pool, scratch);
    for (uint32_t b = 0; b < graph->count; b++) {
        emi_basic_block *block = &graph->blocks[b];
        LLVMValueRef terminator = LLVMGetBasicBlockTerminator(block->ref);
        block->first_edge = graph->edge_count;
        for (unsigned i = 0, count = LLVMGetNumSuccessors(terminator); i < count; i++) {
            uint32_t to = emi_block_number(graph, LLVMGetSuccessor(terminator, i));
            emi_numbers *into = &graph->blocks[to].predecessors;
            if (into->count && into->items[into->count - 1] == b)
                continue;
            emi_append(pool, into, b);
            emi_append(pool, &block->successors, to);
            graph->edge_count++;
        }
    }
}

static uint32_t common_dominator(const emi_basic_block *blocks, uint32_t a, uint32_t b)
{
    while (a != b) {
        if (a > b)
            a = blocks[a].dominator;
        else
            b = blocks[b].dominator;
    }
    return a;
}

/* The iteration of Cooper, Harvey and Kennedy. Predecessors are listed in increasing order, so a
 * block's first one already has a dominator. Taking the last first walks up a chain only once. */
static void find_dominators(emi_graph *graph)
{
    emi_basic_block *blocks = graph->blocks;
    for (uint32_t b = 1; b < graph->count; b++)
        blocks[b].dominator = EMI_NONE;
    for (bool changed = true; changed;) {
        changed = false;
        for (uint32_t b = 1; b < graph->count; b++) {
            const emi_numbers *from = &blocks[b].predecessors;
            uint32_t dominator = EMI_NONE;
            for (uint32_t i = from->count; i--;) {
                uint32_t each = from->items[i];
                if (blocks[each].dominator != EMI_NONE)
                    dominator =
                        dominator == EMI_NONE ? each : common_dominator(blocks, dominator, each);
            }
            changed |= blocks[b].dominator != dominator;
            blocks[b].dominator = dominator;
        }
    }
}

static void order_dominator_tree(emi_graph *graph, emi_pool *scratch)
{
    emi_basic_block *blocks = graph->blocks;
    uint32_t *placed = emi_take(scratch, uint32_t, graph->count);
    for (uint32_t b = graph->count; b--;) {
        blocks[b].reach++;
        if (b)
            blocks[blocks[b].dominator].reach += blocks[b].reach;
    }
    for (uint32_t b = 1; b < graph->count; b++) {
        uint32_t above = blocks[b].dominator;
        blocks[b].order = blocks[above].order + 1 + placed[above];
        placed[above] += blocks[b].reach;
    }
}

/* Walks back from the latches of `header`. Inner loops are known already, and are stepped over. */
static void gather_loop(emi_graph *graph, uint32_t header, emi_numbers *work, emi_pool *scratch)
{
    emi_basic_block *blocks = graph->blocks;
    for (uint32_t i = 0; i < blocks[header].predecessors.count; i++)
        if (emi_dominates(graph, header, blocks[header].predecessors.items[i]))
            emi_append(scratch, work, blocks[header].predecessors.items[i]);
    if (work->count)
        blocks[header].loop = header;
    while (work->count) {
        uint32_t b = work->items[--work->count];
        if (blocks[b].loop == EMI_NONE) {
            blocks[b].loop = header;
        } else {
            for (b = blocks[b].loop; blocks[b].outer != EMI_NONE;)
                b = blocks[b].outer;
            if (b == header)
                continue;
            blocks[b].outer = header;
        }
        for (uint32_t i = 0; i < blocks[b].predecessors.count; i++)
            emi_append(scratch, work, blocks[b].predecessors.items[i]);
    }
}

void emi_graph_analyse(emi_graph *graph, emi_pool *scratch)
{
    emi_basic_block *blocks = graph->blocks;
    find_dominators(graph);
    order_dominator_tree(graph, scratch);
    for (uint32_t b = 0; b < graph->count; b++)
        blocks[b].loop = blocks[b].outer = EMI_NONE;
    emi_numbers work = {0};
    for (uint32_t b = graph->count; b--;)
        gather_loop(graph, b, &work, scratch);
    for (uint32_t b = 0; b < graph->count; b++) {
        uint32_t around = blocks[b].loop == b ? blocks[b].outer : blocks[b].loop;
        blocks[b].depth = (around == EMI_NONE ? 0 : blocks[around].depth) + (blocks[b].loop == b);
    }
}

uint32_t emi_block_before_loop(const emi_graph *graph, uint32_t header)
{
    uint32_t before = graph->blocks[header].dominator;
    while (before && graph->blocks[before].loop != graph->blocks[header].outer)
        before = graph->blocks[before].dominator;
    return before;
}

void emi_graph_spread(const emi_graph *graph, bool *marked, emi_direction direction,
                      emi_pool *scratch)
{
    uint32_t *work = emi_take(scratch, uint32_t, graph->count), count = 0;
    for (uint32_t b = 0; b < graph->count; b++)
        if (marked[b])
            work[count++] = b;
    while (count) {
        const emi_basic_block *block = &graph->blocks[work[--count]];
        if (direction == EMI_BACK_TO_PADS && emi_is_landing_pad(block->ref))
            continue;
        const emi_numbers *next =
            direction == EMI_FORWARD ? &block->successors : &block->predecessors;
        for (uint32_t i = 0; i < next->count; i++) {
            if (!marked[next->items[i]])
                work[count++] = next->items[i];
            marked[next->items[i]] = true;
        }
    }
}

bool *emi_graph_reachable(const emi_graph *graph, uint32_t start, emi_direction direction,
                          emi_pool *scratch)
{
    bool *reached = emi_take(scratch, bool, graph->count);
    reached[start] = true;
    emi_graph_spread(graph, reached, direction, scratch);
    return reached;
}

/* An instruction's uses are an array, so two of them give the stride. */
unsigned emi_operand_number(LLVMValueRef user, LLVMUseRef use)
{
    uintptr_t first = (uintptr_t)LLVMGetOperandUse(user, 0), offset = (uintptr_t)use - first;
    return offset ? (unsigned)(offset / ((uintptr_t)LLVMGetOperandUse(user, 1) - first)) : 0;
}

LLVMBasicBlockRef emi_block_of_use(LLVMValueRef user, LLVMUseRef use)
{
    return LLVMIsAPHINode(user) ? LLVMGetIncomingBlock(user, emi_operand_number(user, use))
                                : LLVMGetInstructionParent(user);
}

LLVMValueRef emi_first_after_phis(LLVMBasicBlockRef block)
{
    LLVMValueRef first = LLVMGetFirstInstruction(block);
    while (LLVMIsAPHINode(first))
        first = LLVMGetNextInstruction(first);
    return first;
}
