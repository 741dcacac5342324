#include "jit_iface/llvm/ir/copy.h"

#include "jit_iface/llvm/ir/frames.h"

void emi_copy_header(emi_copy *copy, emi_attribute_use use)
{
    LLVMValueRef original = copy->graph->function;
    emi_copy_attributes(copy->compiler, copy->function, original, use);
    if (use == EMI_DEFINITION)
        for (unsigned i = 0, count = LLVMCountParams(original); i < count; i++)
            emi_map_put(&copy->values, LLVMGetParam(original, i), LLVMGetParam(copy->function, i));
    if (LLVMGetGC(original))
        LLVMSetGC(copy->function, LLVMGetGC(original));
    if (!LLVMHasPersonalityFn(original))
        return;
    LLVMSetPersonalityFn(copy->function, emi_copy_value(copy, LLVMGetPersonalityFn(original)));
    if (copy->unit)
        copy->unit->position_independent = true;
}

/* ---- Blocks ---- */

LLVMBasicBlockRef emi_copy_foreign(emi_copy *copy)
{
    return LLVMAppendBasicBlockInContext(copy->compiler->context, copy->function, "");
}

LLVMBasicBlockRef emi_copy_aside(emi_copy *copy)
{
    LLVMBasicBlockRef block = emi_copy_foreign(copy);
    emi_map_put_number(&copy->origins, block, copy->block);
    return block;
}

LLVMBasicBlockRef emi_copy_split(emi_copy *copy)
{
    LLVMBasicBlockRef block = emi_copy_aside(copy);
    LLVMMoveBasicBlockAfter(block, LLVMGetInsertBlock(copy->compiler->builder));
    return block;
}

void emi_copy_move_to(emi_copy *copy, LLVMBasicBlockRef block)
{
    LLVMPositionBuilderAtEnd(copy->compiler->builder, block);
    LLVMSetCurrentDebugLocation2(copy->compiler->builder, NULL);
}

void emi_copy_begin(emi_copy *copy, emi_compiler *compiler, emi_unit *unit, const emi_graph *graph,
                    LLVMValueRef function, const bool *wanted)
{
    emi_pool *pool = &compiler->scratch;
    *copy = (emi_copy){.compiler = compiler,
                       .unit = unit,
                       .graph = graph,
                       .function = function,
                       .values = {.pool = pool},
                       .origins = {.pool = pool},
                       .targets = emi_take(pool, LLVMBasicBlockRef, graph->count),
                       .keeps_lifetimes = emi_shares_slots(compiler, graph->function)};
    for (copy->block = 0; copy->block < graph->count; copy->block++)
        if (!wanted || wanted[copy->block])
            copy->targets[copy->block] = emi_copy_aside(copy);
    emi_map_reserve(&copy->values, copy->origins.count * 6);
}

LLVMValueRef emi_copy_enter(emi_copy *copy, uint32_t block)
{
    copy->block = block;
    emi_copy_move_to(copy, copy->targets[block]);
    LLVMValueRef next = LLVMGetFirstInstruction(copy->graph->blocks[block].ref);
    for (; LLVMIsAPHINode(next); next = LLVMGetNextInstruction(next))
        emi_map_put(&copy->values, next,
                    LLVMBuildPhi(copy->compiler->builder, LLVMTypeOf(next), ""));
    if (!LLVMIsALandingPadInst(next))
        return next;
    emi_copy_instruction(copy, next);
    return LLVMGetNextInstruction(next);
}

/* ---- Instructions ---- */

LLVMValueRef emi_copy_value(emi_copy *copy, LLVMValueRef value)
{
    switch (LLVMGetValueKind(value)) {
    case LLVMInstructionValueKind:
    case LLVMArgumentValueKind:
        return emi_map_get(&copy->values, value);
    case LLVMBasicBlockValueKind:
        return LLVMBasicBlockAsValue(
            copy->targets[emi_block_number(copy->graph, LLVMValueAsBasicBlock(value))]);
    case LLVMConstantIntValueKind:
    case LLVMMetadataAsValueValueKind:
    case LLVMInlineAsmValueKind:
        return value;
    default:
        return copy->unit ? emi_unit_constant(copy->unit, value) : value;
    }
}

LLVMValueRef emi_copy_instruction(emi_copy *copy, LLVMValueRef instruction)
{
    emi_intrinsic role = emi_intrinsic_of(instruction);
    if (role == EMI_INTRINSIC_EXPECT)
        emi_map_put(&copy->values, instruction,
                    emi_copy_value(copy, LLVMGetOperand(instruction, 0)));
    if (role == EMI_INTRINSIC_EXPECT || role == EMI_INTRINSIC_DROPPED ||
        (role == EMI_INTRINSIC_LIFETIME && !copy->keeps_lifetimes))
        return NULL;
    LLVMValueRef clone = LLVMInstructionClone(instruction);
    LLVMInsertIntoBuilder(copy->compiler->builder, clone);
    for (unsigned i = 0, count = (unsigned)LLVMGetNumOperands(clone); i < count; i++) {
        LLVMValueRef theirs = LLVMGetOperand(clone, i), ours = emi_copy_value(copy, theirs);
        if (!ours)
            emi_abandon(&copy->compiler->scratch, EM_ERR_FORMAT,
                        "invalid bitcode: a value is used where it is not defined");
        if (ours != theirs)
            LLVMSetOperand(clone, i, ours);
    }
    if (LLVMGetFirstUse(instruction))
        emi_map_put(&copy->values, instruction, clone);
    return clone;
}

/* ---- Phis ---- */

static void fill_phi(emi_copy *copy, LLVMValueRef phi, LLVMBasicBlockRef target,
                     LLVMValueRef *by_origin)
{
    LLVMValueRef ours = emi_map_get(&copy->values, phi);
    for (unsigned i = 0, count = LLVMCountIncoming(phi); i < count; i++) {
        uint32_t from = emi_block_number(copy->graph, LLVMGetIncomingBlock(phi, i));
        if (from != EMI_NONE)
            by_origin[from] = LLVMGetIncomingValue(phi, i);
    }
    for (LLVMUseRef edge = LLVMGetFirstUse(LLVMBasicBlockAsValue(target)); edge;
         edge = LLVMGetNextUse(edge)) {
        LLVMBasicBlockRef from = LLVMGetInstructionParent(LLVMGetUser(edge));
        uint32_t origin = emi_map_number(&copy->origins, from);
        if (origin != EMI_NONE)
            emi_add_incoming(ours, emi_copy_value(copy, by_origin[origin]), from);
    }
}

void emi_copy_finish(emi_copy *copy)
{
    const emi_graph *graph = copy->graph;
    LLVMValueRef *by_origin = emi_take(&copy->compiler->scratch, LLVMValueRef, graph->count);
    for (uint32_t b = 0; b < graph->count; b++)
        if (copy->targets[b])
            EMI_EACH_PHI (phi, graph->blocks[b].ref)
                fill_phi(copy, phi, copy->targets[b], by_origin);
}

void emi_copy_blocks(emi_copy *copy)
{
    for (uint32_t b = 0; b < copy->graph->count; b++)
        for (LLVMValueRef each = emi_copy_enter(copy, b); each; each = LLVMGetNextInstruction(each))
            emi_copy_instruction(copy, each);
    emi_copy_finish(copy);
}
