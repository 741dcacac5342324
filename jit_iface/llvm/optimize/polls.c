#include "jit_iface/llvm/optimize/polls.h"

#include "jit_iface/llvm/ir/osr.h"
#include "jit_iface/llvm/optimize/watching.h"
#include "jit_iface/llvm/watch/versions.h"

#include <math.h>

enum {
    LARGE_LOOP = 200,       /* in instructions: such as an interpreter's, which may run for ever */
    LONG_OUTER_LOOP = 256,  /* in iterations for each entry, with those of the loops inside it */
    LONG_INNER_LOOP = 4096, /* the same, if a loop around it has a poll */
    SHORT_LOOP = 4,
    MOST_UNROLLED = 16 /* the largest bound of a loop that is expected to disappear */
};

/* What is known of one loop of the body, with the loops inside it. */
typedef struct loop_facts {
    uint32_t size;
    double iterations;
    double unpolled; /* those of them that no poll of an inner loop counts */
    bool complex; /* it holds a lasting loop, a call, or something else that is never vectorised */
    bool polled;
} loop_facts;

typedef struct poller {
    emi_copy *copy;
    emi_compiler *compiler;
    const emi_body *body;
    const double *counts;
    loop_facts *loops; /* by the block that is the header */
    emi_graph graph;   /* of the copy */
    LLVMValueRef countdown;
} poller;

/* ---- Which loops ---- */

static bool is_complex(emi_compiler *compiler, LLVMBasicBlockRef block, bool may_unroll);

static bool stays_scalar(LLVMValueRef instruction)
{
    switch (LLVMGetInstructionOpcode(instruction)) {
    case LLVMLoad:
    case LLVMStore:
        return LLVMGetVolatile(instruction) || LLVMGetOrdering(instruction);
    case LLVMSwitch: /* one on an argument leaves the loop, or is decided */
        return !LLVMIsAArgument(LLVMGetOperand(instruction, 0)) &&
               !LLVMIsAConstant(LLVMGetOperand(instruction, 0));
    case LLVMAtomicRMW:
    case LLVMAtomicCmpXchg:
        return true;
    default:
        return false;
    }
}

/* Whether it only reads, as effects.c found, and has the same operands each time round. */
static bool may_be_hoisted(LLVMValueRef call)
{
    for (int i = 0; i < LLVMGetNumOperands(call); i++)
        if (LLVMIsAInstruction(LLVMGetOperand(call, (unsigned)i)))
            return false;
    return LLVMGetCallSiteEnumAttribute(call, EMI_FUNCTION_INDEX, emi_attribute_kind("memory"));
}

static bool is_small_constant(LLVMValueRef value)
{
    return LLVMIsAConstantInt(value) && LLVMGetIntTypeWidth(LLVMTypeOf(value)) <= 64 &&
           LLVMConstIntGetSExtValue(value) >= -MOST_UNROLLED &&
           LLVMConstIntGetSExtValue(value) <= MOST_UNROLLED;
}

/* Whether a loop counts between small constants. LLVM unrolls it, and may then vectorise the loop
 * around it. */
static bool will_be_unrolled(LLVMBasicBlockRef header)
{
    LLVMValueRef branch = LLVMIsABranchInst(LLVMGetBasicBlockTerminator(header));
    LLVMValueRef test =
        branch && LLVMIsConditional(branch) ? LLVMIsAICmpInst(LLVMGetCondition(branch)) : NULL;
    LLVMValueRef index = test ? LLVMIsAPHINode(LLVMGetOperand(test, 0)) : NULL;
    if (!index || LLVMGetInstructionParent(index) != header || LLVMCountIncoming(index) != 2 ||
        !is_small_constant(LLVMGetOperand(test, 1)))
        return false;
    unsigned first = is_small_constant(LLVMGetIncomingValue(index, 0)) ? 0 : 1;
    LLVMValueRef next = LLVMGetIncomingValue(index, 1 - first);
    return is_small_constant(LLVMGetIncomingValue(index, first)) &&
           LLVMGetInstructionOpcode(next) == LLVMAdd && LLVMGetOperand(next, 0) == index &&
           is_small_constant(LLVMGetOperand(next, 1));
}

/* Blocks are numbered in reverse postorder, so a jump to an earlier one closes a loop. */
static bool has_complex_block(emi_compiler *compiler, LLVMValueRef function, bool may_unroll)
{
    emi_graph graph;
    emi_graph_build(&graph, function, &compiler->scratch, &compiler->scratch);
    for (uint32_t b = 0; b < graph.count; b++) {
        const emi_numbers *next = &graph.blocks[b].successors;
        for (uint32_t i = 0; i < next->count; i++)
            if (next->items[i] <= b &&
                !(may_unroll && will_be_unrolled(graph.blocks[next->items[i]].ref)))
                return true;
        if (is_complex(compiler, graph.blocks[b].ref, may_unroll))
            return true;
    }
    return false;
}

/* A block that never comes back, such as that of a failed check, is no part of a loop. */
static bool is_complex(emi_compiler *compiler, LLVMBasicBlockRef block, bool may_unroll)
{
    if (LLVMIsAUnreachableInst(LLVMGetBasicBlockTerminator(block)))
        return false;
    EMI_EACH_INSTRUCTION (each, block) {
        if (stays_scalar(each))
            return true;
        if (!emi_is_call(each) || may_be_hoisted(each))
            continue;
        LLVMValueRef callee = LLVMIsAFunction(LLVMGetCalledValue(each));
        if (callee && emi_is_probe(callee))
            continue;
        bool inlined =
            callee && emi_has_attribute(callee, "alwaysinline") && !LLVMIsDeclaration(callee);
        if (inlined ? has_complex_block(compiler, callee, may_unroll)
                    : !callee || !LLVMGetIntrinsicID(callee))
            return true;
    }
    return false;
}

/* A frame may spend the whole run in the outermost loop of a loop entry. That is worth a poll
 * unless it is plainly a loop for vectors, and holds no other. */
static bool may_unroll_within(const poller *self, uint32_t header)
{
    return !self->copy->start || self->copy->start->header != header ||
           self->body->graph.blocks[header].outer != EMI_NONE;
}

static void survey_loops(poller *self)
{
    const emi_graph *graph = &self->body->graph;
    for (LLVMBasicBlockRef each = LLVMGetFirstBasicBlock(self->copy->function); each;
         each = LLVMGetNextBasicBlock(each)) {
        uint32_t origin = emi_map_number(&self->copy->origins, each);
        uint32_t header = origin == EMI_NONE ? EMI_NONE : graph->blocks[origin].loop;
        if (header != EMI_NONE && !self->loops[header].complex)
            self->loops[header].complex =
                is_complex(self->compiler, each, may_unroll_within(self, header));
    }
    for (uint32_t b = graph->count; b--;) {
        const emi_basic_block *block = &graph->blocks[b];
        if (block->loop == EMI_NONE)
            continue;
        loop_facts *loop = &self->loops[block->loop];
        loop->size += self->body->facts[b].size;
        if (block->loop != b)
            continue;
        loop->iterations += self->counts[b];
        if (block->outer != EMI_NONE) {
            self->loops[block->outer].size += loop->size;
            self->loops[block->outer].iterations += loop->iterations;
            self->loops[block->outer].complex |= loop->complex ||
                                                 !may_unroll_within(self, block->outer) ||
                                                 !will_be_unrolled(block->ref);
        }
    }
}

/* A local whose address an exit passes on can no longer be kept in registers. */
static bool passes_locals(const emi_loop *loop)
{
    for (uint32_t i = 0; i < loop->live.count; i++)
        if (LLVMIsAAllocaInst(loop->live.items[i]))
            return true;
    return false;
}

static bool deserves_poll(const poller *self, const emi_loop *loop)
{
    const emi_loop *start = self->copy->start;
    const emi_graph *graph = &self->body->graph;
    const emi_basic_block *header = &graph->blocks[loop->header];
    const loop_facts *facts = &self->loops[loop->header];
    if (!loop->movable || !self->copy->targets[loop->header])
        return false;
    if (self->compiler->engine->options.verify)
        return true;
    if (!facts->complex)
        return false;
    bool enclosed = false;
    for (uint32_t outer = header->outer; outer != EMI_NONE; outer = graph->blocks[outer].outer)
        enclosed |= self->loops[outer].polled;
    double trips =
        facts->iterations / fmax(self->counts[emi_block_before_loop(graph, loop->header)], 1);
    if (loop == start || trips >= (enclosed ? LONG_INNER_LOOP : LONG_OUTER_LOOP))
        return true;
    return (facts->size >= LARGE_LOOP || (!enclosed && (start || !passes_locals(loop)))) &&
           trips >= (double)SHORT_LOOP;
}

/* Outer loops come first. Returns whether any loop is chosen. */
static bool choose_loops(poller *self)
{
    const emi_body *body = self->body;
    bool any = false;
    for (uint32_t i = 0; i < body->loops.count; i++)
        any |= self->loops[body->loops.items[i].header].polled =
            deserves_poll(self, &body->loops.items[i]);
    for (uint32_t b = body->graph.count; b--;) {
        const emi_basic_block *block = &body->graph.blocks[b];
        if (block->loop != b)
            continue;
        self->loops[b].unpolled += self->counts[b];
        if (block->outer != EMI_NONE && !self->loops[b].polled)
            self->loops[block->outer].unpolled += self->loops[b].unpolled;
    }
    return any;
}

/* ---- The poll. It is on the way back to the header, so that LLVM can still rotate the loop. ----
 */

static bool is_back_edge(const poller *self, LLVMBasicBlockRef from, uint32_t header)
{
    uint32_t source = emi_block_number(&self->graph, from);
    return source != EMI_NONE && emi_dominates(&self->graph, header, source);
}

/* Gives the values that come round the loop to a phi in `latch`, which reaches the header by way of
 * `onward`. Returns that phi. */
static LLVMValueRef split_phi(poller *self, LLVMValueRef original, LLVMBasicBlockRef latch,
                              LLVMBasicBlockRef onward)
{
    LLVMBuilderRef builder = self->compiler->builder;
    LLVMValueRef old = emi_copy_value(self->copy, original);
    uint32_t header = emi_instruction_block(&self->graph, old);
    LLVMPositionBuilderBefore(builder, old);
    LLVMValueRef first = LLVMBuildPhi(builder, LLVMTypeOf(old), "");
    emi_copy_move_to(self->copy, latch);
    LLVMValueRef next = LLVMBuildPhi(builder, LLVMTypeOf(old), "");
    for (unsigned i = 0, count = LLVMCountIncoming(old); i < count; i++) {
        LLVMBasicBlockRef from = LLVMGetIncomingBlock(old, i);
        emi_add_incoming(is_back_edge(self, from, header) ? next : first,
                         LLVMGetIncomingValue(old, i), from);
    }
    emi_add_incoming(first, next, onward);
    LLVMReplaceAllUsesWith(old, first);
    LLVMInstructionEraseFromParent(old);
    emi_map_put(&self->copy->values, original, first);
    return next;
}

/* Returns whether there are any. There are none if the loop was left out as cold. */
static bool redirect_back_edges(poller *self, LLVMBasicBlockRef header, LLVMBasicBlockRef *latch)
{
    uint32_t number = emi_block_number(&self->graph, header);
    const emi_numbers *before =
        number == EMI_NONE ? &(emi_numbers){0} : &self->graph.blocks[number].predecessors;
    for (uint32_t i = 0; i < before->count; i++) {
        LLVMBasicBlockRef from = self->graph.blocks[before->items[i]].ref;
        if (!is_back_edge(self, from, number))
            continue;
        *latch = *latch ? *latch : emi_copy_foreign(self->copy);
        LLVMValueRef jump = LLVMGetBasicBlockTerminator(from);
        for (unsigned k = 0, count = LLVMGetNumSuccessors(jump); k < count; k++)
            if (LLVMGetSuccessor(jump, k) == header)
                LLVMSetSuccessor(jump, k, *latch);
    }
    return *latch;
}

/* What the last step took below zero is carried over, or large steps would poll too seldom. */
static void restart_countdown(const poller *self, LLVMValueRef left)
{
    emi_compiler *compiler = self->compiler;
    LLVMValueRef period = LLVMConstInt(compiler->i32, emi_poll_period(compiler->engine), false);
    LLVMBuildStore(compiler->builder, LLVMBuildAdd(compiler->builder, left, period, ""),
                   self->countdown);
}

/* An iteration counts for those of the inner loops too, as it does in code with probes. */
static void emit_poll(poller *self, uint32_t number)
{
    emi_copy *copy = self->copy;
    emi_compiler *compiler = self->compiler;
    LLVMBuilderRef builder = compiler->builder;
    const emi_loop *loop = &self->body->loops.items[number];
    LLVMBasicBlockRef header = copy->targets[loop->header], latch = NULL;
    if (!redirect_back_edges(self, header, &latch))
        return;
    LLVMBasicBlockRef onward = emi_copy_foreign(copy), slow = emi_copy_foreign(copy);
    LLVMBasicBlockRef leave = emi_copy_foreign(copy);
    emi_map coming_round = {.pool = &compiler->scratch};
    EMI_EACH_PHI (phi, self->body->graph.blocks[loop->header].ref)
        emi_map_put(&coming_round, phi, split_phi(self, phi, latch, onward));

    uint32_t period = emi_poll_period(compiler->engine);
    double worth = self->loops[loop->header].unpolled / fmax(self->counts[loop->header], 1);
    uint32_t step = (uint32_t)fmin(fmax(round(worth), 1), period);
    emi_copy_move_to(copy, latch);
    LLVMValueRef left =
        LLVMBuildSub(builder, LLVMBuildLoad2(builder, compiler->i32, self->countdown, ""),
                     LLVMConstInt(compiler->i32, step, false), "");
    LLVMBuildStore(builder, left, self->countdown);
    LLVMValueRef due = LLVMBuildICmp(builder, LLVMIntSLT, left, LLVMConstNull(compiler->i32), "");
    emi_set_weights(compiler, LLVMBuildCondBr(builder, due, slow, onward),
                    (uint32_t[]){1, 1U << 16}, 2);

    emi_copy_move_to(copy, slow);
    restart_countdown(self, left);
    LLVMValueRef destination =
        emi_emit_probe(copy, (emi_declaration){EMI_POLL, .block = number,
                                               .site = emi_loop_key(self->body, number)});
    LLVMValueRef leaving = LLVMBuildIsNotNull(builder, destination, "");
    emi_set_weights(compiler, LLVMBuildCondBr(builder, leaving, leave, onward),
                    (uint32_t[]){1, 1000}, 2);
    emi_copy_move_to(copy, onward);
    LLVMBuildBr(builder, header);

    emi_copy_move_to(copy, leave);
    emi_osr_exit(copy, loop, &coming_round, destination);
}

void emi_poll_loops(emi_copy *copy, const double *counts)
{
    const emi_body *body = copy->body;
    emi_compiler *compiler = copy->compiler;
    const emi_options *options = &compiler->engine->options;
    if (!body->loops.count || !options->osr || !options->polls ||
        (copy->start && !copy->start->movable))
        return;
    poller self = {.copy = copy,
                   .compiler = compiler,
                   .body = body,
                   .counts = counts,
                   .loops = emi_take(&compiler->scratch, loop_facts, body->graph.count)};
    survey_loops(&self);
    if (!choose_loops(&self))
        return;
    emi_graph_build(&self.graph, copy->function, &compiler->scratch, &compiler->scratch);
    emi_graph_analyse(&self.graph, &compiler->scratch);
    self.countdown = emi_add_local(compiler, copy->function, compiler->i32);
    restart_countdown(&self, LLVMConstNull(compiler->i32));
    for (uint32_t i = 0; i < body->loops.count; i++)
        if (self.loops[body->loops.items[i].header].polled)
            emit_poll(&self, i);
}
