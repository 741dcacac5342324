#include "jit_iface/llvm/ir/survey.h"

#include "base/arith.h"
#include "jit_iface/llvm/ir/frames.h"
#include "jit_iface/llvm/ir/parameters.h"
#include "jit_iface/llvm/ir/trivial.h"

#include <stdlib.h>

/* Tier 0 passes every live value at every loop, which must not grow as their product. */
enum { MOST_LIVE_VALUES = 512 };

typedef struct surveyor {
    emi_compiler *compiler;
    emi_body *body;
    /* These are by block. */
    bool *needs_frame;    /* it cannot move to a loop entry */
    bool *tests_selector; /* which means something only in the function whose landing pad gave it */
    bool *keeps_frame;    /* it calls setjmp() or alloca(), so its frame cannot be left */
    LLVMValueRef *live_in; /* the last value that was found live there */
    emi_numbers work;      /* blocks that the search for that value has yet to go back from */
} surveyor;

/* ---- Phis. One may join thousands of cold cases, each of which is a region. ---- */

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
    qsort(all->items, all->count, sizeof *all->items, emi_compare_u32);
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

static bool fits_word(LLVMTypeRef type)
{
    return LLVMGetTypeKind(type) == LLVMIntegerTypeKind && LLVMGetIntTypeWidth(type) <= 64;
}

static void note_site(emi_compiler *compiler, emi_body *body, LLVMValueRef instruction,
                      unsigned operand, em_value_kind kind)
{
    LLVMValueRef value = LLVMGetOperand(instruction, operand);
    bool fits = kind == EM_VALUE_TARGET || fits_word(LLVMTypeOf(value));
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

static void survey_call(surveyor *self, uint32_t block, LLVMValueRef call)
{
    emi_compiler *compiler = self->compiler;
    emi_body *body = self->body;
    emi_intrinsic role = emi_intrinsic_of(call);
    bool twice = emi_returns_twice(compiler, call);
    bool own_frame = role == EMI_INTRINSIC_OWN_FRAME || emi_is_forced_tail_call(call);
    /* An always_inline function that asks about its frame means that of its caller. */
    body->inlinable &= !twice && !emi_is_forced_tail_call(call) &&
                       (!own_frame || emi_must_be_inlined(compiler, body->routine));
    body->facts[block].pinned |= twice || own_frame || role == EMI_INTRINSIC_STACK_SAVE ||
                                 role == EMI_INTRINSIC_STACK_RESTORE ||
                                 role == EMI_INTRINSIC_TYPE_ID;
    body->leaves_at_calls = body->leaves_at_calls || may_leave_at(call);
    self->keeps_frame[block] |= twice;
    body->asks_for_frame |= own_frame;
    body->calls_setjmp |= twice;
    self->tests_selector[block] |= role == EMI_INTRINSIC_TYPE_ID;
    /* A loop entry saves its own stack pointer in place of one that it can see was saved. */
    self->needs_frame[block] |=
        own_frame || (role == EMI_INTRINSIC_STACK_RESTORE &&
                      emi_intrinsic_of(LLVMGetOperand(call, 0)) != EMI_INTRINSIC_STACK_SAVE);
    if (role == EMI_INTRINSIC_MEMORY)
        note_site(compiler, body, call, 2, EM_VALUE_INTEGER);
    else if (!twice && !own_frame)
        note_site(compiler, body, call, (unsigned)LLVMGetNumOperands(call) - 1, EM_VALUE_TARGET);
}

static uint32_t survey_instruction(surveyor *self, uint32_t block, LLVMValueRef instruction)
{
    emi_compiler *compiler = self->compiler;
    emi_body *body = self->body;
    emi_block_facts *facts = &body->facts[block];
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
        survey_call(self, block, instruction);
        return 1 + (uint32_t)LLVMGetNumOperands(instruction) / 2;
    case LLVMAlloca:
        body->local_bytes += LLVMABISizeOfType(compiler->layout, LLVMGetAllocatedType(instruction));
        facts->pinned = self->keeps_frame[block] = body->has_locals = true;
        return 1;
    case LLVMCallBr:
        self->needs_frame[block] = true;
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

static uint64_t survey_block(surveyor *self, uint32_t b, uint64_t hash)
{
    emi_body *body = self->body;
    const emi_basic_block *block = &body->graph.blocks[b];
    emi_block_facts *facts = &body->facts[b];
    EMI_EACH_INSTRUCTION (each, block->ref) {
        facts->size += survey_instruction(self, b, each);
        hash = hash * 131 + LLVMGetInstructionOpcode(each);
    }
    for (uint32_t i = 0; i < block->successors.count; i++)
        hash = hash * 131 + block->successors.items[i];
    if (emi_tail_call_of(self->compiler, block->ref))
        facts->pinned = body->makes_tail_calls = true;
    if (LLVMGetGC(body->graph.function)) /* our own calls would have no stack map */
        facts->pinned = self->needs_frame[b] = true;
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
        if (!(target || fits_word(type)) || emi_gain_of(&body->graph, parameter, NULL) == 0)
            continue;
        emi_map_put_number(&body->site_numbers, parameter, body->sites.count);
        emi_append(&compiler->lasting, &body->sites,
                   {NULL, i, target ? EM_VALUE_TARGET : EM_VALUE_INTEGER});
    }
}

/* ---- Loops ---- */

static void mark_live(surveyor *self, LLVMValueRef value, uint32_t home, uint32_t block)
{
    if (block == home || block == EMI_NONE || self->live_in[block] == value)
        return;
    self->live_in[block] = value;
    emi_append(&self->compiler->scratch, &self->work, block);
}

static void add_live(surveyor *self, uint32_t block, LLVMValueRef value)
{
    uint32_t loop = self->body->facts[block].loop;
    if (loop != EMI_NONE && self->body->loops.items[loop].live.count <= MOST_LIVE_VALUES)
        emi_append(&self->compiler->lasting, &self->body->loops.items[loop].live, value);
}

/* Walks back from each use to the definition in block `home`. */
static void trace_value(surveyor *self, LLVMValueRef value, uint32_t home)
{
    const emi_graph *graph = &self->body->graph;
    for (LLVMUseRef use = LLVMGetFirstUse(value); use; use = LLVMGetNextUse(use)) {
        LLVMValueRef user = LLVMGetUser(use);
        mark_live(self, value, home, emi_block_number(graph, emi_block_of_use(user, use)));
    }
    while (self->work.count) {
        uint32_t block = self->work.items[--self->work.count];
        const emi_numbers *before = &graph->blocks[block].predecessors;
        add_live(self, block, value);
        for (uint32_t i = 0; i < before->count; i++)
            mark_live(self, value, home, before->items[i]);
    }
}

static void find_live_values(surveyor *self)
{
    const emi_body *body = self->body;
    const emi_graph *graph = &body->graph;
    bool *above_loop = emi_take(&self->compiler->scratch, bool, graph->count);
    for (uint32_t i = 0; i < body->loops.count; i++)
        for (uint32_t b = body->loops.items[i].header; !above_loop[b];
             b = graph->blocks[b].dominator)
            above_loop[b] = true;

    for (unsigned i = 0; i < LLVMCountParams(graph->function); i++)
        trace_value(self, LLVMGetParam(graph->function, i), 0);
    for (uint32_t b = 0; b < graph->count; b++) {
        if (!above_loop[b])
            continue;
        EMI_EACH_PHI (phi, graph->blocks[b].ref)
            add_live(self, b, phi);
        EMI_EACH_INSTRUCTION (each, graph->blocks[b].ref)
            trace_value(self, each, b);
    }
}

static bool can_enter(const surveyor *self, uint32_t header)
{
    const emi_basic_block *blocks = self->body->graph.blocks;
    for (uint32_t b = header; b != EMI_NONE; b = blocks[b].outer)
        if (emi_is_landing_pad(blocks[b].ref))
            return false;
    return !self->needs_frame[header] && !self->tests_selector[header];
}

/* What holds for a block holds for a loop that leads to it. */
static void find_loops(surveyor *self)
{
    emi_compiler *compiler = self->compiler;
    emi_body *body = self->body;
    emi_graph_spread(&body->graph, self->needs_frame, EMI_BACKWARD, &compiler->scratch);
    emi_graph_spread(&body->graph, self->tests_selector, EMI_BACK_TO_PADS, &compiler->scratch);
    for (uint32_t b = 0; b < body->graph.count; b++) {
        if (body->graph.blocks[b].loop != b || !can_enter(self, b))
            continue;
        body->facts[b].loop = body->loops.count;
        emi_append(&compiler->lasting, &body->loops, {.header = b});
    }
    if (!body->loops.count)
        return;
    find_live_values(self);
    emi_graph_spread(&body->graph, self->keeps_frame, EMI_BACKWARD, &compiler->scratch);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < body->loops.count; i++) {
        emi_loop loop = body->loops.items[i];
        loop.movable = !self->keeps_frame[loop.header];
        bool keep = loop.live.count <= MOST_LIVE_VALUES;
        body->facts[loop.header].loop = keep ? kept : EMI_NONE;
        if (keep)
            body->loops.items[kept++] = loop;
    }
    body->loops.count = kept;
}

void emi_survey(emi_compiler *compiler, emi_body *body, LLVMValueRef function)
{
    emi_pool *pool = &compiler->lasting, *scratch = &compiler->scratch;
    emi_graph_build(&body->graph, function, pool, scratch);
    emi_graph_analyse(&body->graph, scratch);
    uint32_t count = body->graph.count;
    surveyor self = {.compiler = compiler,
                     .body = body,
                     .needs_frame = emi_take(scratch, bool, count),
                     .tests_selector = emi_take(scratch, bool, count),
                     .keeps_frame = emi_take(scratch, bool, count),
                     .live_in = emi_take(scratch, LLVMValueRef, count)};
    body->facts = emi_take(pool, emi_block_facts, count);
    body->by_order = emi_take(pool, uint32_t, count);
    body->site_numbers.pool = body->arrivals.pool = pool;
    body->inlinable = !emi_has_attribute(function, "noinline") &&
                      !emi_has_attribute(function, "naked") &&
                      !LLVMIsFunctionVarArg(LLVMGlobalGetValueType(function));
    for (unsigned i = 1; i <= LLVMCountParams(function); i++)
        body->has_locals = body->has_copied_arguments |=
            LLVMGetEnumAttributeAtIndex(function, i, emi_attribute_kind("byval")) != NULL;
    body->shares_slots = emi_shares_slots(compiler, function);
    uint64_t hash = 0;
    for (uint32_t b = 0; b < count; b++)
        hash = survey_block(&self, b, hash);
    note_parameters(compiler, body);
    find_loops(&self);
    for (uint32_t i = 0; i < body->loops.count; i++)
        hash = emi_mix(hash + body->loops.items[i].live.count);
    body->checksum = (uint32_t)hash | 1;
}
