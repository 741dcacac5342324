#include "jit_iface/llvm/ir/survey.h"

#include "base/arith.h"
#include "jit_iface/llvm/ir/frames.h"
#include "jit_iface/llvm/ir/parameters.h"
#include "jit_iface/llvm/ir/trivial.h"

#include <stdlib.h>

/* Tier 0 passes every live value at every loop, which must not grow as their product. */
enum { MOST_LIVE_VALUES = 512 };

/* ---- Phis. One may join thousands of cold cases, each of which is a region. ---- */

static int by_order(const void *left, const void *right)
{
    const emi_arrival *a = left, *b = right;
    return (a->order > b->order) - (a->order < b->order);
}

static void sort_arrivals(emi_compiler *compiler, emi_body *body, LLVMValueRef phi)
{
    unsigned count = LLVMCountIncoming(phi);
    emi_arrivals *all = emi_take(&compiler->lasting, emi_arrivals, 1);
    all->items = emi_take(&compiler->lasting, emi_arrival, count);
    for (unsigned i = 0; i < count; i++) {
        uint32_t from = emi_block_number(&body->graph, LLVMGetIncomingBlock(phi, i));
        if (from != EMI_NONE)
            all->items[all->count++] =
                (emi_arrival){body->graph.blocks[from].order, LLVMGetIncomingValue(phi, i)};
    }
    qsort(all->items, all->count, sizeof *all->items, by_order);
    emi_map_put(&body->arrivals, phi, all);
}

static uint32_t count_before(const emi_arrivals *all, uint32_t order)
{
    uint32_t low = 0;
    for (uint32_t high = all->count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (all->items[middle].order < order)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

emi_arrivals emi_arrivals_between(const emi_body *body, LLVMValueRef phi, uint32_t low,
                                  uint32_t high)
{
    const emi_arrivals *all = emi_map_get(&body->arrivals, phi);
    uint32_t first = count_before(all, low);
    return (emi_arrivals){all->items + first, count_before(all, high) - first};
}

/* ---- Instructions ---- */

emi_routine *emi_marked_entry(const emi_compiler *compiler, LLVMValueRef instruction)
{
    if (!LLVMIsACallInst(instruction) || LLVMGetCalledValue(instruction) != compiler->entered)
        return NULL;
    return (emi_routine *)LLVMConstIntGetZExtValue(LLVMGetOperand(instruction, 0));
}

static void note_site(emi_compiler *compiler, emi_body *body, LLVMValueRef instruction,
                      unsigned operand, em_value_kind kind)
{
    LLVMValueRef value = LLVMGetOperand(instruction, operand);
    LLVMTypeRef type = LLVMTypeOf(value);
    bool fits = kind == EM_VALUE_TARGET ||
                (LLVMGetTypeKind(type) == LLVMIntegerTypeKind && LLVMGetIntTypeWidth(type) <= 64);
    if (!fits || LLVMIsAConstant(value) || LLVMIsAInlineAsm(value))
        return;
    emi_map_put_number(&body->site_numbers, instruction, body->sites.count);
    emi_append(&compiler->lasting, &body->sites, {instruction, operand, kind});
}

static bool call_has(LLVMValueRef call, const char *attribute)
{
    LLVMValueRef callee = LLVMIsAFunction(LLVMGetCalledValue(call));
    return LLVMGetCallSiteEnumAttribute(call, EMI_FUNCTION_INDEX, emi_attribute_kind(attribute)) ||
           (callee && emi_has_attribute(callee, attribute));
}

static bool may_leave_at(LLVMValueRef call)
{
    return LLVMGetNumSuccessors(LLVMGetLastInstruction(LLVMGetInstructionParent(call))) &&
           !(call_has(call, "willreturn") && call_has(call, "nounwind"));
}

static void survey_call(emi_compiler *compiler, emi_body *body, emi_block_facts *facts,
                        LLVMValueRef call)
{
    emi_intrinsic role = emi_intrinsic_of(call);
    bool twice = emi_returns_twice(compiler, call);
    bool own_frame = role == EMI_INTRINSIC_OWN_FRAME || emi_is_forced_tail_call(call);
    /* An always_inline function that asks about its frame means that of its caller. */
    body->inlinable &= !twice && !emi_is_forced_tail_call(call) &&
                       (!own_frame || emi_must_be_inlined(compiler, body->routine));
    facts->pinned |= twice || own_frame || role == EMI_INTRINSIC_STACK_SAVE ||
                     role == EMI_INTRINSIC_STACK_RESTORE || role == EMI_INTRINSIC_TYPE_ID;
    body->leaves_at_calls = body->leaves_at_calls || may_leave_at(call);
    facts->keeps_frame |= twice;
    body->asks_for_frame |= own_frame;
    body->calls_setjmp |= twice;
    facts->tests_selector |= role == EMI_INTRINSIC_TYPE_ID;
    /* A loop entry saves its own stack pointer in place of one that it can see was saved. */
    facts->needs_frame |=
        own_frame || (role == EMI_INTRINSIC_STACK_RESTORE &&
                      emi_intrinsic_of(LLVMGetOperand(call, 0)) != EMI_INTRINSIC_STACK_SAVE);
    if (role == EMI_INTRINSIC_MEMORY)
        note_site(compiler, body, call, 2, EM_VALUE_INTEGER);
    else if (!twice && !own_frame)
        note_site(compiler, body, call, (unsigned)LLVMGetNumOperands(call) - 1, EM_VALUE_TARGET);
}

static uint32_t survey_instruction(emi_compiler *compiler, emi_body *body, emi_block_facts *facts,
                                   LLVMValueRef instruction)
{
    switch (LLVMGetInstructionOpcode(instruction)) {
    case LLVMInvoke:
        facts->pinned = true;
        /* fall through */
    case LLVMCall:
        body->marks += emi_marked_entry(compiler, instruction) != NULL;
        facts->pinned |=
            body->shares_slots && emi_intrinsic_of(instruction) == EMI_INTRINSIC_LIFETIME;
        if (emi_marked_entry(compiler, instruction) || emi_is_hint(instruction))
            return 0;
        survey_call(compiler, body, facts, instruction);
        return 1 + (uint32_t)LLVMGetNumOperands(instruction) / 2;
    case LLVMAlloca:
        body->local_bytes += LLVMABISizeOfType(compiler->layout, LLVMGetAllocatedType(instruction));
        facts->pinned = facts->keeps_frame = body->has_locals = true;
        return 1;
    case LLVMCallBr:
        facts->needs_frame = true;
        /* fall through */
    case LLVMLandingPad:
    case LLVMResume:
        facts->pinned = true;
        return 1;
    case LLVMUDiv:
    case LLVMSDiv:
    case LLVMURem:
    case LLVMSRem:
        note_site(compiler, body, instruction, 1, EM_VALUE_INTEGER);
        return 1;
    case LLVMPHI:
        sort_arrivals(compiler, body, instruction);
        return 0;
    case LLVMGetElementPtr:
    case LLVMTrunc:
    case LLVMZExt:
    case LLVMBitCast:
    case LLVMPtrToInt:
    case LLVMIntToPtr:
    case LLVMExtractValue:
        return 0;
    default:
        return 1;
    }
}

static uint64_t survey_block(emi_compiler *compiler, emi_body *body, uint32_t b, uint64_t hash)
{
    const emi_basic_block *block = &body->graph.blocks[b];
    emi_block_facts *facts = &body->facts[b];
    EMI_EACH_INSTRUCTION (each, block->ref) {
        facts->size += survey_instruction(compiler, body, facts, each);
        hash = hash * 131 + LLVMGetInstructionOpcode(each);
    }
    for (uint32_t i = 0; i < block->successors.count; i++)
        hash = hash * 131 + block->successors.items[i];
    if (emi_tail_call_of(compiler, block->ref))
        facts->pinned = body->makes_tail_calls = true;
    if (LLVMGetGC(body->graph.function)) /* our own calls would have no stack map */
        facts->pinned = facts->needs_frame = true;
    facts->loop = EMI_NONE;
    body->size += facts->size;
    body->by_order[block->order] = b;
    return emi_mix(hash);
}

static bool is_called(LLVMValueRef value)
{
    for (LLVMUseRef use = LLVMGetFirstUse(value); use; use = LLVMGetNextUse(use))
        if (emi_is_call(LLVMGetUser(use)) && LLVMGetCalledValue(LLVMGetUser(use)) == value)
            return true;
    return false;
}

/* Only a function that can pass its arguments on to another, unseen, can be specialised. */
static void note_parameters(emi_compiler *compiler, emi_body *body)
{
    LLVMValueRef function = body->graph.function;
    if (body->has_copied_arguments || body->asks_for_frame || body->routine->parent ||
        LLVMIsFunctionVarArg(LLVMGlobalGetValueType(function)))
        return;
    for (unsigned i = 0; i < LLVMCountParams(function); i++) {
        LLVMValueRef parameter = LLVMGetParam(function, i);
        LLVMTypeRef type = LLVMTypeOf(parameter);
        bool target = type == compiler->pointer && is_called(parameter);
        bool integer =
            LLVMGetTypeKind(type) == LLVMIntegerTypeKind && LLVMGetIntTypeWidth(type) <= 64;
        if (!(target || integer) || emi_gain_of(&body->graph, parameter, NULL) == 0)
            continue;
        emi_map_put_number(&body->site_numbers, parameter, body->sites.count);
        emi_append(&compiler->lasting, &body->sites,
                   {NULL, i, target ? EM_VALUE_TARGET : EM_VALUE_INTEGER});
    }
}

/* ---- Loops ---- */

typedef struct liveness {
    emi_compiler *compiler;
    emi_body *body;
    LLVMValueRef *live_in; /* by block: the last value that was found live there */
    emi_numbers work;
} liveness;

static void mark_live(liveness *search, LLVMValueRef value, uint32_t home, uint32_t block)
{
    if (block == home || block == EMI_NONE || search->live_in[block] == value)
        return;
    search->live_in[block] = value;
    emi_append(&search->compiler->scratch, &search->work, block);
}

static void add_live(liveness *search, uint32_t block, LLVMValueRef value)
{
    uint32_t loop = search->body->facts[block].loop;
    if (loop != EMI_NONE && search->body->loops.items[loop].live.count <= MOST_LIVE_VALUES)
        emi_append(&search->compiler->lasting, &search->body->loops.items[loop].live, value);
}

/* Walks back from each use to the definition in block `home`. */
static void trace_value(liveness *search, LLVMValueRef value, uint32_t home)
{
    const emi_graph *graph = &search->body->graph;
    for (LLVMUseRef use = LLVMGetFirstUse(value); use; use = LLVMGetNextUse(use)) {
        LLVMValueRef user = LLVMGetUser(use);
        mark_live(search, value, home, emi_block_number(graph, emi_block_of_use(user, use)));
    }
    while (search->work.count) {
        uint32_t block = search->work.items[--search->work.count];
        const emi_numbers *before = &graph->blocks[block].predecessors;
        add_live(search, block, value);
        for (uint32_t i = 0; i < before->count; i++)
            mark_live(search, value, home, before->items[i]);
    }
}

static void find_live_values(emi_compiler *compiler, emi_body *body)
{
    const emi_graph *graph = &body->graph;
    liveness search = {
        compiler, body, emi_take(&compiler->scratch, LLVMValueRef, graph->count), {0}};
    bool *above_loop = emi_take(&compiler->scratch, bool, graph->count);
    for (uint32_t i = 0; i < body->loops.count; i++)
        for (uint32_t b = body->loops.items[i].header; !above_loop[b];
             b = graph->blocks[b].dominator)
            above_loop[b] = true;

    for (unsigned i = 0; i < LLVMCountParams(graph->function); i++)
        trace_value(&search, LLVMGetParam(graph->function, i), 0);
    for (uint32_t b = 0; b < graph->count; b++) {
        if (!above_loop[b])
            continue;
        EMI_EACH_PHI (phi, graph->blocks[b].ref)
            add_live(&search, b, phi);
        EMI_EACH_INSTRUCTION (each, graph->blocks[b].ref)
            trace_value(&search, each, b);
    }
}

static void need_frame(emi_compiler *compiler, emi_body *body, emi_numbers *work, uint32_t block)
{
    if (!body->facts[block].needs_frame)
        emi_append(&compiler->scratch, work, block);
    body->facts[block].needs_frame = true;
}

static void spread_back(emi_compiler *compiler, emi_body *body, emi_numbers *work, bool past_pads)
{
    while (work->count) {
        const emi_basic_block *block = &body->graph.blocks[work->items[--work->count]];
        if (past_pads || !emi_is_landing_pad(block->ref))
            for (uint32_t i = 0; i < block->predecessors.count; i++)
                need_frame(compiler, body, work, block->predecessors.items[i]);
    }
}

/* A selector, too, means something only in the function whose landing pad gave it. */
static void spread_needs_frame(emi_compiler *compiler, emi_body *body)
{
    emi_numbers work = {0};
    for (uint32_t b = 0; b < body->graph.count; b++)
        if (body->facts[b].needs_frame)
            emi_append(&compiler->scratch, &work, b);
    spread_back(compiler, body, &work, true);
    for (uint32_t b = 0; b < body->graph.count; b++)
        if (body->facts[b].tests_selector)
            need_frame(compiler, body, &work, b);
    spread_back(compiler, body, &work, false);
}

/* Marks each block that can reach one which keeps its frame. */
static void spread_keeps_frame(emi_body *body)
{
    for (bool changed = true; changed;) {
        changed = false;
        for (uint32_t b = body->graph.count; b--;) {
            const emi_numbers *next = &body->graph.blocks[b].successors;
            for (uint32_t i = 0; i < next->count && !body->facts[b].keeps_frame; i++)
                changed |= body->facts[b].keeps_frame = body->facts[next->items[i]].keeps_frame;
        }
    }
}

static bool can_enter(const emi_body *body, uint32_t header)
{
    for (uint32_t b = header; b != EMI_NONE; b = body->graph.blocks[b].outer)
        if (emi_is_landing_pad(body->graph.blocks[b].ref))
            return false;
    return !body->facts[header].needs_frame;
}

static void find_loops(emi_compiler *compiler, emi_body *body)
{
    spread_needs_frame(compiler, body);
    for (uint32_t b = 0; b < body->graph.count; b++) {
        if (body->graph.blocks[b].loop != b || !can_enter(body, b))
            continue;
        body->facts[b].loop = body->loops.count;
        emi_append(&compiler->lasting, &body->loops, {.header = b});
    }
    if (!body->loops.count)
        return;
    find_live_values(compiler, body);
    spread_keeps_frame(body);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < body->loops.count; i++) {
        emi_loop loop = body->loops.items[i];
        loop.movable = !body->facts[loop.header].keeps_frame;
        bool keep = loop.live.count <= MOST_LIVE_VALUES;
        body->facts[loop.header].loop = keep ? kept : EMI_NONE;
        if (keep)
            body->loops.items[kept++] = loop;
    }
    body->loops.count = kept;
}

void emi_survey(emi_compiler *compiler, emi_body *body, LLVMValueRef function)
{
    emi_pool *pool = &compiler->lasting;
    emi_graph_build(&body->graph, function, pool, &compiler->scratch);
    emi_graph_analyse(&body->graph, &compiler->scratch);
    body->facts = emi_take(pool, emi_block_facts, body->graph.count);
    body->by_order = emi_take(pool, uint32_t, body->graph.count);
    body->site_numbers.pool = body->arrivals.pool = pool;
    body->inlinable = !emi_has_attribute(function, "noinline") &&
                      !emi_has_attribute(function, "naked") &&
                      !LLVMIsFunctionVarArg(LLVMGlobalGetValueType(function));
    for (unsigned i = 1; i <= LLVMCountParams(function); i++)
        body->has_locals = body->has_copied_arguments |=
            LLVMGetEnumAttributeAtIndex(function, i, emi_attribute_kind("byval")) != NULL;
    body->shares_slots = emi_shares_slots(compiler, function);
    uint64_t hash = 0;
    for (uint32_t b = 0; b < body->graph.count; b++)
        hash = survey_block(compiler, body, b, hash);
    note_parameters(compiler, body);
    find_loops(compiler, body);
    for (uint32_t i = 0; i < body->loops.count; i++)
        hash = emi_mix(hash + body->loops.items[i].live.count);
    body->checksum = (uint32_t)hash | 1;
}
