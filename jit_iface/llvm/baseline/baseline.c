#include "jit_iface/llvm/baseline/baseline.h"

#include "jit_iface/llvm/baseline/profiles.h"
#include "jit_iface/llvm/ir/frames.h"
#include "jit_iface/llvm/ir/osr.h"
#include "jit_iface/llvm/watch/versions.h"

#include <assert.h>

typedef struct baseline {
    emi_copy copy;
    emi_compiler *compiler;
    const emi_body *body;
    em_profile *edges, *values;
    uint32_t *at_start; /* by block: 1 + the key of the one edge into it, or 0 */
    LLVMValueRef lane;
    LLVMValueRef base;       /* this lane's copy of the entry counter */
    LLVMValueRef iterations; /* a local, which counts those of all its loops; or NULL */
} baseline;

/* ---- Probes ---- */

static LLVMValueRef anchor(baseline *tier, emi_anchor_kind kind, uint32_t key)
{
    emi_unit *unit = tier->copy.unit;
    emi_symbol *symbol = emi_anchor_create(unit, tier->body->routine, kind, key);
    return unit->owner->cached ? emi_unit_variable(unit, symbol)
                               : emi_address(tier->compiler, symbol->address);
}

static LLVMValueRef in_lane(baseline *tier, LLVMValueRef address)
{
    emi_compiler *compiler = tier->compiler;
    LLVMValueRef sum =
        LLVMBuildAdd(compiler->builder, tier->lane, LLVMConstPtrToInt(address, compiler->i64), "");
    return LLVMBuildIntToPtr(compiler->builder, sum, compiler->pointer, "");
}

static LLVMValueRef add_to(baseline *tier, LLVMTypeRef type, LLVMValueRef word, long long step)
{
    LLVMBuilderRef builder = tier->compiler->builder;
    LLVMValueRef sum = LLVMBuildAdd(builder, LLVMBuildLoad2(builder, type, word, ""),
                                    LLVMConstInt(type, (unsigned long long)step, true), "");
    LLVMBuildStore(builder, sum, word);
    return sum;
}

static void count_at(baseline *tier, LLVMValueRef word)
{
    add_to(tier, tier->compiler->i64, word, 1);
}

/* `key` may be EMI_NONE, or have no counter. */
static void count(baseline *tier, uint32_t key)
{
    emi_compiler *compiler = tier->compiler;
    const em_counter *counter = key == EMI_NONE ? NULL : em_profile_counter(tier->edges, key);
    if (!counter)
        return;
    uint64_t offset =
        emi_counter_offset(tier->edges, counter, emi_loop_key(tier->body, tier->body->loops.count));
    count_at(tier, offset == UINT64_MAX
                       ? in_lane(tier, anchor(tier, EMI_AT_COUNTER, key))
                       : emi_offset(compiler, tier->base, emi_word(compiler, offset)));
}

/* The edges of a folded copy are its caller's, so its calls are not counted with the function's own
 * edges. Its empty edge profile still gives its source line. Such code is never cached. */
static void count_call(baseline *tier, emi_routine *callee)
{
    emi_compiler *compiler = tier->compiler;
    if (!em_profile_find(compiler->engine->edges, callee->method))
        emi_profiles_create(compiler, callee,
                            emi_profiles_describe(compiler, emi_body_of(compiler, callee)));
    em_profile *calls;
    em_status status = em_backedge_create(compiler->engine->calls, callee->method, NULL, &calls);
    emi_require(&compiler->scratch, status == EM_ERR_EXISTS ? EM_OK : status);
    count_at(tier, in_lane(tier, emi_address(compiler, em_profile_entry(calls))));
}

static void begin_frame(baseline *tier)
{
    emi_compiler *compiler = tier->compiler;
    LLVMValueRef stub =
        emi_unit_function(tier->copy.unit, &tier->copy.unit->owner->lane,
                          LLVMFunctionType(compiler->i64, NULL, 0, false), "nounwind");
    tier->lane = emi_build_call(compiler, compiler->i64, stub, NULL, 0);
    tier->base = in_lane(tier, anchor(tier, EMI_AT_ENTRY, 0));
    if (tier->body->loops.count && compiler->engine->options.osr) {
        LLVMValueRef next = LLVMGetNextInstruction(tier->base);
        LLVMBasicBlockRef here = LLVMGetInsertBlock(compiler->builder);
        tier->iterations = emi_add_local(compiler, tier->copy.function, compiler->i64);
        LLVMPositionBuilder(compiler->builder, here, next);
        LLVMBuildStore(compiler->builder, emi_word(compiler, 0), tier->iterations);
    }
}

static void record_value(baseline *tier, uint32_t number)
{
    emi_compiler *compiler = tier->compiler;
    LLVMBuilderRef builder = compiler->builder;
    const emi_site *site = &tier->body->sites.items[number];
    static_assert(offsetof(em_value_site, countdown) == 0, "a site's address is its countdown's");
    LLVMValueRef address = anchor(tier, EMI_AT_VALUE_SITE, number);
    LLVMValueRef left = add_to(tier, compiler->i32, in_lane(tier, address), -1);
    LLVMBasicBlockRef slow = emi_copy_aside(&tier->copy), rest = emi_copy_split(&tier->copy);
    LLVMBuildCondBr(builder,
                    LLVMBuildICmp(builder, LLVMIntSLT, left, LLVMConstNull(compiler->i32), ""),
                    slow, rest);

    emi_copy_move_to(&tier->copy, slow);
    LLVMValueRef value = emi_copy_value(
        &tier->copy, site->instruction ? emi_site_operand(site)
                                       : LLVMGetParam(tier->body->graph.function, site->operand));
    LLVMValueRef arguments[] = {address, tier->lane,
                                site->kind == EM_VALUE_TARGET
                                    ? value
                                    : LLVMBuildZExtOrBitCast(builder, value, compiler->i64, "")};
    emi_call_runtime(tier->copy.unit, compiler->nothing, "em.value_trip", arguments, 3);
    LLVMBuildBr(builder, rest);
    emi_copy_move_to(&tier->copy, rest);
}

static void record_arguments(baseline *tier)
{
    for (uint32_t i = 0; i < tier->body->sites.count && tier->values; i++)
        if (!tier->body->sites.items[i].instruction)
            record_value(tier, i);
}

static void emit_gate(baseline *tier, uint32_t number)
{
    emi_compiler *compiler = tier->compiler;
    LLVMBuilderRef builder = compiler->builder;
    count(tier, emi_loop_key(tier->body, number));
    if (!tier->iterations)
        return;
    LLVMValueRef loops = anchor(tier, EMI_AT_LOOPS, 0);
    size_t state = number * sizeof(emi_loop_state);
    LLVMValueRef done = add_to(tier, compiler->i64, tier->iterations, 1);
    LLVMValueRef limit = LLVMBuildLoad2(
        builder, compiler->i64,
        emi_offset(compiler, loops, emi_word(compiler, state + offsetof(emi_loop_state, limit))),
        "");
    LLVMSetVolatile(limit, true);
    LLVMBasicBlockRef leave = emi_copy_aside(&tier->copy), rest = emi_copy_split(&tier->copy);
    LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntUGT, done, limit, ""), leave, rest);

    emi_copy_move_to(&tier->copy, leave);
    emi_osr_exit(&tier->copy, &tier->body->loops.items[number], &(emi_map){0},
                 emi_offset(compiler, loops,
                            emi_word(compiler, state + offsetof(emi_loop_state, optimized))));
    emi_copy_move_to(&tier->copy, rest);
}

/* ---- Blocks ---- */

/* Unoptimised code generation divides by a power of two with shifts only if it is unsigned. */
static bool divide_by_shifting(emi_copy *copy, LLVMValueRef division)
{
    LLVMOpcode opcode = LLVMGetInstructionOpcode(division);
    LLVMValueRef constant = opcode == LLVMSDiv || opcode == LLVMSRem
                                ? LLVMIsAConstantInt(LLVMGetOperand(division, 1))
                                : NULL;
    LLVMTypeRef type = LLVMTypeOf(division);
    if (!constant || (type != copy->compiler->i32 && type != copy->compiler->i64))
        return false;
    long long divisor = LLVMConstIntGetSExtValue(constant);
    if (divisor < 2 || divisor & (divisor - 1))
        return false;
    LLVMBuilderRef builder = copy->compiler->builder;
    unsigned width = LLVMGetIntTypeWidth(type);
    unsigned shift = (unsigned)__builtin_ctzll((unsigned long long)divisor);
    LLVMValueRef x = emi_copy_value(copy, LLVMGetOperand(division, 0));
    LLVMValueRef sign = LLVMBuildAShr(builder, x, LLVMConstInt(type, width - 1, false), "");
    LLVMValueRef bias = LLVMBuildLShr(builder, sign, LLVMConstInt(type, width - shift, false), "");
    LLVMValueRef bits = LLVMConstInt(type, shift, false);
    LLVMValueRef result = LLVMBuildAShr(builder, LLVMBuildAdd(builder, x, bias, ""), bits, "");
    if (opcode == LLVMSRem)
        result = LLVMBuildSub(builder, x, LLVMBuildShl(builder, result, bits, ""), "");
    emi_map_put(&copy->values, division, result);
    return true;
}

/* Counts each edge at the end of its source, at the start of its target, or in a block between. */
static void emit_terminator(baseline *tier, LLVMValueRef terminator)
{
    emi_copy *copy = &tier->copy;
    const emi_basic_block *blocks = copy->graph->blocks, *block = &blocks[copy->block];
    LLVMBasicBlockRef here = LLVMGetInsertBlock(tier->compiler->builder);
    LLVMBasicBlockRef *targets =
        emi_take(&tier->compiler->scratch, LLVMBasicBlockRef, block->successors.count);
    for (uint32_t i = 0; i < block->successors.count; i++) {
        uint32_t to = block->successors.items[i];
        uint32_t key = block->first_edge + i;
        targets[i] = copy->targets[to];
        if (!tier->compiler->engine->options.edges || !em_profile_counter(tier->edges, key))
            continue;
        if (block->successors.count == 1) {
            count(tier, key);
        } else if (blocks[to].predecessors.count == 1 || emi_is_landing_pad(blocks[to].ref)) {
            if (blocks[to].predecessors.items[0] == copy->block)
                tier->at_start[to] = key + 1;
        } else {
            copy->targets[to] = emi_copy_split(copy);
            emi_copy_move_to(copy, copy->targets[to]);
            count(tier, key);
            LLVMBuildBr(tier->compiler->builder, targets[i]);
            emi_copy_move_to(copy, here);
        }
    }
    emi_copy_instruction(copy, terminator);
    for (uint32_t i = 0; i < block->successors.count; i++)
        copy->targets[block->successors.items[i]] = targets[i];
}

/* Quick code generation makes a jump only of a call that a return follows at once. So the edge to a
 * shared return is counted first, and not taken. */
static void emit_tail_call(baseline *tier, LLVMValueRef call)
{
    emi_compiler *compiler = tier->compiler;
    const emi_basic_block *block = &tier->copy.graph->blocks[tier->copy.block];
    if (block->successors.count && compiler->engine->options.edges)
        count(tier, block->first_edge);
    LLVMValueRef result = emi_copy_instruction(&tier->copy, call);
    emi_return(compiler, emi_result_type(tier->copy.function) == compiler->nothing ? NULL : result);
}

static void emit_block(baseline *tier, uint32_t block)
{
    emi_compiler *compiler = tier->compiler;
    LLVMValueRef each = emi_osr_enter(&tier->copy, block);
    if (block == 0) {
        begin_frame(tier);
        count_at(tier, tier->base);
        if (compiler->engine->options.exact_entries && tier->body->routine->symbol->folds)
            count_call(tier, tier->body->routine);
    }
    count(tier, tier->at_start[block] - 1);
    if (tier->body->facts[block].loop != EMI_NONE)
        emit_gate(tier, tier->body->facts[block].loop);
    LLVMValueRef tail_call = emi_tail_call_of(compiler, tier->body->graph.blocks[block].ref);
    for (; each; each = LLVMGetNextInstruction(each)) {
        emi_routine *inlined = emi_marked_entry(compiler, each);
        uint32_t site = emi_map_number(&tier->body->site_numbers, each);
        if (site != EMI_NONE && tier->values)
            record_value(tier, site);
        if (block == 0 && !LLVMGetNextInstruction(each))
            record_arguments(tier);
        if (each == tail_call) {
            emit_tail_call(tier, each);
            return;
        }
        if (inlined && compiler->engine->options.exact_entries)
            count_call(tier, inlined);
        else if (!LLVMGetNextInstruction(each))
            emit_terminator(tier, each);
        else if (!inlined && !divide_by_shifting(&tier->copy, each))
            emi_copy_instruction(&tier->copy, each);
    }
}

static void emit_product(emi_unit *unit, const emi_body *body, const emi_loop *start)
{
    emi_compiler *compiler = unit->compiler;
    emi_profiles *profiles = emi_profiles_describe(compiler, body);
    profiles->layout = emi_profiles_create(compiler, body->routine, profiles);
    baseline tier = {.compiler = compiler,
                     .body = body,
                     .edges = em_profile_find(compiler->engine->edges, body->routine->method),
                     .values = em_profile_find(compiler->engine->values, body->routine->method),
                     .at_start = emi_take(unit->pool, uint32_t, body->graph.count)};
    const bool *wanted =
        start ? emi_graph_reachable(&body->graph, start->header, EMI_FORWARD, unit->pool) : NULL;
    emi_osr_begin(&tier.copy, unit, body, start, NULL, wanted);
    emi_unit_last_product(unit)->profiles = profiles;
    compiler->shares_slots |= !start && body->shares_slots;
    if (start) {
        LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(tier.copy.function);
        LLVMPositionBuilderBefore(compiler->builder, LLVMGetBasicBlockTerminator(entry));
        begin_frame(&tier);
    } else if (emi_has_attribute(body->graph.function, "naked")) {
        emi_copy_blocks(&tier.copy); /* it has no frame for probes to use */
        return;
    }
    for (uint32_t b = 0; b < body->graph.count; b++) {
        if (wanted && !wanted[b])
            continue;
        emit_block(&tier, b);
        emi_osr_leave(&tier.copy);
    }
    emi_copy_finish(&tier.copy);
    emi_osr_finish(&tier.copy);
}

void emi_emit_baseline(emi_unit *unit, const emi_body *body)
{
    emit_product(unit, body, NULL);
}

void emi_emit_probed_entry(emi_unit *unit, const emi_body *body, uint32_t loop)
{
    emit_product(unit, body, &body->loops.items[loop]);
}
