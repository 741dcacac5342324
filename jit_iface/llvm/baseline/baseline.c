#include "jit_iface/llvm/baseline/baseline.h"

#include "jit_iface/llvm/ir/frames.h"
#include "jit_iface/llvm/ir/loop_entry.h"
#include "jit_iface/llvm/ir/transfer.h"
#include "jit_iface/llvm/watch/versions.h"

typedef struct baseline {
    emi_copy copy;
    emi_compiler *compiler;
    const emi_body *body;
    em_profile *edges, *values;
    em_counter **at_start; /* by block: the counter of the one edge into it, or NULL */
    LLVMValueRef lane;
    LLVMValueRef base;       /* this lane's copy of the entry counter */
    LLVMValueRef iterations; /* a local, which counts those of all its loops; or NULL */
    emi_exits exits;
    emi_loop_entry *entry; /* or NULL if this is the whole function */
} baseline;

/* ---- Profiles ---- */

static bool ends_in(const emi_basic_block *block, LLVMOpcode opcode)
{
    return LLVMGetInstructionOpcode(LLVMGetBasicBlockTerminator(block->ref)) == opcode;
}

/* An unwind edge cannot carry code. A landing pad counts itself, on behalf of its first edge. */
static em_flow_edge describe_edge(const emi_body *body, uint32_t from, uint32_t to)
{
    const emi_basic_block *source = &body->graph.blocks[from], *target = &body->graph.blocks[to];
    uint32_t loop = body->facts[to].loop;
    uint32_t depth = source->depth < target->depth ? source->depth : target->depth;
    bool needs_block = source->successors.count > 1 && target->predecessors.count > 1;
    em_flow_edge edge = {from, loop == EMI_NONE ? to : body->graph.count + loop,
                         (2U + needs_block) << 3 * (depth < 8 ? depth : 8), EM_FLOW_ANY};
    if (ends_in(target, LLVMUnreachable))
        edge.weight = 1;
    if (emi_is_landing_pad(target->ref))
        edge.placement = EM_FLOW_COUNTED;
    else if (ends_in(source, LLVMCallBr))
        edge.placement = EM_FLOW_UNCOUNTABLE;
    return edge;
}

/* A profile has one file. That is the function's own, and not one that its body begins by
 * including, unless it has no code there. */
static const char *file_of_body(emi_compiler *compiler, const emi_body *body)
{
    const emi_graph *graph = &body->graph;
    const emi_routine *routine = emi_function_of(body->routine);
    em_line own, place;
    const char *first = NULL;
    bool declared =
        emi_place_of(&compiler->scratch, emi_global_of(compiler, routine->symbol), &own);
    for (uint32_t b = 0; b < graph->count; b++) {
        EMI_EACH_INSTRUCTION (each, graph->blocks[b].ref) {
            if (!emi_place_of(&compiler->scratch, each, &place))
                continue;
            if (!declared || strcmp(place.file, own.file) == 0)
                return place.file;
            first = first ? first : place.file;
        }
    }
    return first;
}

static void describe_lines(emi_compiler *compiler, const emi_body *body, em_edge_desc *desc)
{
    desc->file = file_of_body(compiler, body);
    if (!desc->file)
        return;
    uint32_t *lines = emi_take(&compiler->scratch, uint32_t, desc->block_count);
    for (uint32_t b = 0; b < body->graph.count; b++) {
        em_line place;
        EMI_EACH_INSTRUCTION (each, body->graph.blocks[b].ref) {
            if (emi_place_of(&compiler->scratch, each, &place) &&
                strcmp(place.file, desc->file) == 0) {
                lines[b] = place.line;
                break;
            }
        }
    }
    for (uint32_t i = 0; i < body->loops.count; i++)
        lines[body->graph.count + i] = lines[body->loops.items[i].header];
    desc->lines = lines;
}

/* Another thread may have made the same profile, which the call has then given. */
static void require_profile(const emi_compiler *compiler, em_status status)
{
    emi_require(&compiler->scratch, status == EM_ERR_EXISTS ? EM_OK : status);
}

static em_profile *edge_profile(emi_compiler *compiler, const emi_body *body)
{
    em_collector *collector = compiler->engine->edges;
    em_profile *profile = em_profile_find(collector, body->routine->method);
    if (profile)
        return profile;
    const emi_graph *graph = &body->graph;
    uint32_t count = graph->edge_count + body->loops.count;
    em_flow_edge *edges = emi_take(&compiler->scratch, em_flow_edge, count);
    uint32_t *site_keys = emi_take(&compiler->scratch, uint32_t, body->loops.count);
    for (uint32_t b = 0; b < graph->count; b++)
        for (uint32_t i = 0; i < graph->blocks[b].successors.count; i++)
            edges[graph->blocks[b].first_edge + i] =
                describe_edge(body, b, graph->blocks[b].successors.items[i]);
    for (uint32_t i = 0; i < body->loops.count; i++) {
        site_keys[i] = emi_loop_key(body, i);
        edges[site_keys[i]] =
            (em_flow_edge){graph->count + i, body->loops.items[i].header, 0, EM_FLOW_COUNTED};
    }
    em_edge_desc desc = {.size = sizeof desc,
                         .count = count,
                         .checksum = body->checksum,
                         .site_keys = site_keys,
                         .site_count = body->loops.count,
                         .edges = edges,
                         .block_count = graph->count + body->loops.count,
                         .lists_every_exit = !body->leaves_at_calls};
    if (emi_module_of(body->routine)->has_debug_info)
        describe_lines(compiler, body, &desc);
    require_profile(compiler, em_edge_create(collector, body->routine->method, &desc, &profile));
    return profile;
}

static em_profile *value_profile(emi_compiler *compiler, const emi_body *body)
{
    if (!body->sites.count || !compiler->engine->options.values)
        return NULL;
    em_value_kind *kinds = emi_take(&compiler->scratch, em_value_kind, body->sites.count);
    for (uint32_t i = 0; i < body->sites.count; i++)
        kinds[i] = body->sites.items[i].kind;
    em_value_desc desc = {.size = sizeof desc, .count = body->sites.count, .kinds = kinds};
    em_collector *collector = compiler->engine->values;
    em_profile *profile;
    require_profile(compiler, em_value_create(collector, body->routine->method, &desc, &profile));
    return profile;
}

/* ---- Probes ---- */

/* Adds `step` to this lane's copy of the word at `address`. */
static LLVMValueRef add_in_lane(baseline *tier, LLVMTypeRef type, const void *address,
                                long long step)
{
    emi_compiler *compiler = tier->compiler;
    uint64_t offset = (uintptr_t)address - (uintptr_t)em_profile_entry(tier->edges);
    LLVMValueRef mine =
        offset ? emi_offset(compiler, tier->base, emi_word(compiler, offset)) : tier->base;
    LLVMValueRef sum =
        LLVMBuildAdd(compiler->builder, LLVMBuildLoad2(compiler->builder, type, mine, ""),
                     LLVMConstInt(type, (unsigned long long)step, true), "");
    LLVMBuildStore(compiler->builder, sum, mine);
    return sum;
}

static void count(baseline *tier, em_counter *counter)
{
    if (counter)
        add_in_lane(tier, tier->compiler->i64, counter, 1);
}

static void begin_frame(baseline *tier)
{
    emi_compiler *compiler = tier->compiler;
    em_counter *entry = em_profile_entry(tier->edges);
    LLVMValueRef stub =
        emi_unit_function(tier->copy.unit, &tier->copy.unit->owner->lane,
                          LLVMFunctionType(compiler->i64, NULL, 0, false), "nounwind");
    tier->lane = emi_build_call(compiler, compiler->i64, stub, NULL, 0);
    LLVMValueRef base =
        LLVMBuildAdd(compiler->builder, tier->lane, emi_word(compiler, (uintptr_t)entry), "");
    tier->base = LLVMBuildIntToPtr(compiler->builder, base, compiler->pointer, "");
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
    em_value_site *address = em_profile_value_site(tier->values, number);
    LLVMValueRef left = add_in_lane(tier, compiler->i32, &address->countdown, -1);
    LLVMBasicBlockRef slow = emi_copy_aside(&tier->copy), rest = emi_copy_split(&tier->copy);
    LLVMBuildCondBr(builder,
                    LLVMBuildICmp(builder, LLVMIntSLT, left, LLVMConstNull(compiler->i32), ""),
                    slow, rest);

    emi_copy_move_to(&tier->copy, slow);
    LLVMValueRef value = emi_copy_value(
        &tier->copy, site->instruction ? emi_site_operand(site)
                                       : LLVMGetParam(tier->body->graph.function, site->operand));
    LLVMValueRef arguments[] = {emi_address(compiler, address), tier->lane,
                                site->kind == EM_VALUE_TARGET
                                    ? value
                                    : LLVMBuildZExtOrBitCast(builder, value, compiler->i64, "")};
    emi_call_helper(compiler, compiler->nothing, (uintptr_t)em_value_trip, arguments, 3);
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
    count(tier, em_profile_counter(tier->edges, emi_loop_key(tier->body, number)));
    if (!tier->iterations)
        return;
    emi_loop_state *state = &atomic_load(&tier->body->routine->loops)[number];
    LLVMValueRef done =
        LLVMBuildAdd(builder, LLVMBuildLoad2(builder, compiler->i64, tier->iterations, ""),
                     emi_word(compiler, 1), "");
    LLVMBuildStore(builder, done, tier->iterations);
    LLVMValueRef limit =
        LLVMBuildLoad2(builder, compiler->i64, emi_address(compiler, &state->limit), "");
    LLVMSetVolatile(limit, true);
    LLVMBasicBlockRef leave = emi_copy_aside(&tier->copy), rest = emi_copy_split(&tier->copy);
    LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntUGT, done, limit, ""), leave, rest);

    emi_copy_move_to(&tier->copy, leave);
    const emi_loop *loop = &tier->body->loops.items[number];
    LLVMValueRef *values = emi_take(&compiler->scratch, LLVMValueRef, loop->live.count);
    for (uint32_t i = 0; i < loop->live.count; i++)
        values[i] = emi_copy_value(&tier->copy, loop->live.items[i]);
    emi_emit_exit(&tier->exits, loop, values, emi_address(compiler, &state->optimized));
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
        em_counter *counter = tier->compiler->engine->options.edges
                                  ? em_profile_counter(tier->edges, block->first_edge + i)
                                  : NULL;
        targets[i] = copy->targets[to];
        if (!counter)
            continue;
        if (block->successors.count == 1) {
            count(tier, counter);
        } else if (blocks[to].predecessors.count == 1 || emi_is_landing_pad(blocks[to].ref)) {
            if (blocks[to].predecessors.items[0] == copy->block)
                tier->at_start[to] = counter;
        } else {
            copy->targets[to] = emi_copy_split(copy);
            emi_copy_move_to(copy, copy->targets[to]);
            count(tier, counter);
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
        count(tier, em_profile_counter(tier->edges, block->first_edge));
    LLVMValueRef result = emi_copy_instruction(&tier->copy, call);
    emi_return(compiler, emi_result_type(tier->copy.function) == compiler->nothing ? NULL : result);
}

static void emit_block(baseline *tier, uint32_t block)
{
    emi_compiler *compiler = tier->compiler;
    LLVMValueRef each = emi_copy_enter(&tier->copy, block);
    if (tier->entry)
        emi_loop_entry_pass(tier->entry);
    if (block == 0) {
        begin_frame(tier);
        count(tier, em_profile_entry(tier->edges));
    }
    count(tier, tier->at_start[block]);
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
            count(tier, em_profile_entry(edge_profile(compiler, emi_body_of(compiler, inlined))));
        else if (!LLVMGetNextInstruction(each))
            emit_terminator(tier, each);
        else if (!inlined && !divide_by_shifting(&tier->copy, each))
            emi_copy_instruction(&tier->copy, each);
    }
}

/* `wanted` is as for emi_copy_begin(). */
static void begin_product(baseline *tier, emi_unit *unit, const emi_body *body, uint32_t site,
                          const bool *wanted)
{
    emi_compiler *compiler = unit->compiler;
    bool whole = site == EM_SITE_NONE;
    *tier = (baseline){.compiler = compiler,
                       .body = body,
                       .edges = edge_profile(compiler, body),
                       .values = value_profile(compiler, body),
                       .at_start = emi_take(unit->pool, em_counter *, body->graph.count),
                       .exits = {&tier->copy, body, !whole}};
    LLVMTypeRef type =
        whole ? LLVMGlobalGetValueType(body->graph.function) : emi_loop_entry_type(compiler, body);
    emi_copy_begin(&tier->copy, compiler, unit, &body->graph,
                   emi_unit_product(unit, body->routine, site, type), wanted);
    emi_copy_header(&tier->copy, whole ? EMI_DEFINITION : EMI_FRAGMENT);
    compiler->shares_slots |= whole && body->shares_slots;
}

void emi_emit_baseline(emi_unit *unit, const emi_body *body)
{
    baseline tier;
    begin_product(&tier, unit, body, EM_SITE_NONE, NULL);
    if (emi_has_attribute(body->graph.function, "naked")) {
        emi_copy_blocks(&tier.copy); /* it has no frame for probes to use */
        return;
    }
    for (uint32_t b = 0; b < body->graph.count; b++)
        emit_block(&tier, b);
    emi_copy_finish(&tier.copy);
}

void emi_emit_probed_entry(emi_unit *unit, const emi_body *body, uint32_t loop)
{
    const emi_loop *start = &body->loops.items[loop];
    const bool *wanted = emi_graph_reachable(&body->graph, start->header, unit->pool);
    baseline tier;
    emi_loop_entry entry;
    begin_product(&tier, unit, body, emi_loop_key(body, loop), wanted);
    emi_loop_entry_begin(&entry, &tier.copy, start);
    LLVMPositionBuilderBefore(unit->compiler->builder, LLVMGetBasicBlockTerminator(entry.from));
    begin_frame(&tier);
    tier.entry = &entry;
    for (uint32_t b = 0; b < body->graph.count; b++) {
        if (!wanted[b])
            continue;
        emit_block(&tier, b);
        emi_loop_entry_leave(&entry);
    }
    emi_copy_finish(&tier.copy);
    emi_loop_entry_finish(&entry);
}
