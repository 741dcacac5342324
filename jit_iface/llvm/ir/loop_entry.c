#include "jit_iface/llvm/ir/loop_entry.h"

#include "jit_iface/llvm/watch/versions.h"

/* The header just inside `outer` on the way to `target`; for EMI_NONE, the outermost. */
static uint32_t next_header(const emi_graph *graph, uint32_t outer, uint32_t target)
{
    while (graph->blocks[target].outer != outer)
        target = graph->blocks[target].outer;
    return target;
}

static void describe_load(const emi_compiler *compiler, LLVMValueRef load, const char *kind,
                          uint64_t number)
{
    LLVMMetadataRef part = LLVMValueAsMetadata(emi_word(compiler, number));
    LLVMSetMetadata(
        load, LLVMGetMDKindIDInContext(compiler->context, kind, (unsigned)strlen(kind)),
        LLVMMetadataAsValue(compiler->context, LLVMMDNodeInContext2(compiler->context, &part, 1)));
}

/* Without these the optimiser could not hoist a load from one of the frame's locals. */
static void describe_local(const emi_compiler *compiler, LLVMValueRef load, LLVMValueRef local)
{
    uint64_t bytes = LLVMABISizeOfType(compiler->layout, LLVMGetAllocatedType(local));
    describe_load(compiler, load, "align", LLVMGetAlignment(local));
    LLVMValueRef count = LLVMIsAConstantInt(LLVMGetOperand(local, 0));
    if (bytes && count && LLVMConstIntGetZExtValue(count) == 1)
        describe_load(compiler, load, "dereferenceable", bytes);
}

void emi_loop_entry_begin(emi_loop_entry *entry, emi_copy *copy, const emi_loop *loop)
{
    emi_compiler *compiler = copy->compiler;
    *entry = (emi_loop_entry){.copy = copy,
                              .loop = loop,
                              .arguments = {.pool = &compiler->scratch},
                              .from = emi_copy_foreign(copy),
                              .next = next_header(copy->graph, EMI_NONE, loop->header)};
    LLVMMoveBasicBlockBefore(entry->from, LLVMGetFirstBasicBlock(copy->function));
    emi_copy_move_to(copy, entry->from);
    uint32_t offset = sizeof(emi_transfer);
    for (uint32_t i = 0; i < loop->live.count; i++) {
        LLVMValueRef live = loop->live.items[i];
        LLVMValueRef argument =
            emi_load_slot(compiler, LLVMGetParam(copy->function, 0), &offset, LLVMTypeOf(live));
        if (LLVMIsAAllocaInst(live))
            describe_local(compiler, argument, live);
        /* Restoring the caller's stack pointer would free this frame. */
        if (emi_intrinsic_of(live) == EMI_INTRINSIC_STACK_SAVE)
            argument = emi_copy_instruction(copy, live);
        emi_map_put(&entry->arguments, live, argument);
        emi_map_put(&copy->values, live, argument); /* until its definition is copied, if it is */
    }
    LLVMBuildBr(compiler->builder, copy->targets[entry->next]);
}

void emi_loop_entry_pass(emi_loop_entry *entry)
{
    emi_copy *copy = entry->copy;
    emi_compiler *compiler = copy->compiler;
    if (copy->block != entry->next)
        return;
    EMI_EACH_PHI (phi, copy->graph->blocks[copy->block].ref) {
        LLVMValueRef argument = emi_map_get(&entry->arguments, phi);
        emi_add_incoming(emi_copy_value(copy, phi),
                         argument ? argument : LLVMGetPoison(LLVMTypeOf(phi)), entry->from);
    }
    if (copy->block == entry->loop->header)
        return;
    /* Only the way in has filled the flag's phi yet; emi_loop_entry_finish() adds the rest. */
    LLVMValueRef entering = LLVMBuildPhi(compiler->builder, compiler->i1, "");
    emi_add_incoming(entering, LLVMConstInt(compiler->i1, true, false), entry->from);
    emi_append(&compiler->scratch, &entry->flags, entering);

    LLVMBasicBlockRef rest = emi_copy_split(copy);
    entry->from = emi_copy_foreign(copy);
    entry->next = next_header(copy->graph, copy->block, entry->loop->header);
    emi_set_weights(compiler, LLVMBuildCondBr(compiler->builder, entering, entry->from, rest),
                    (uint32_t[]){1, 1000}, 2);
    emi_copy_move_to(copy, entry->from);
    LLVMBuildBr(compiler->builder, copy->targets[entry->next]);
    emi_copy_move_to(copy, rest);
}

static void finish_flag(const emi_compiler *compiler, LLVMValueRef flag)
{
    LLVMBasicBlockRef way_in = LLVMGetIncomingBlock(flag, 0);
    for (LLVMUseRef edge = LLVMGetFirstUse(LLVMBasicBlockAsValue(LLVMGetInstructionParent(flag)));
         edge; edge = LLVMGetNextUse(edge)) {
        LLVMBasicBlockRef from = LLVMGetInstructionParent(LLVMGetUser(edge));
        if (from != way_in)
            emi_add_incoming(flag, LLVMConstNull(compiler->i1), from);
    }
}

/* An invoke may lead straight to a loop's header, which the way in reaches without it. */
void emi_loop_entry_leave(emi_loop_entry *entry)
{
    emi_copy *copy = entry->copy;
    LLVMBuilderRef builder = copy->compiler->builder;
    LLVMValueRef last = LLVMGetLastInstruction(LLVMGetInsertBlock(builder));
    if (!LLVMIsAInvokeInst(last))
        return;
    LLVMBasicBlockRef next = LLVMGetNormalDest(last), own = emi_copy_split(copy);
    LLVMSetNormalDest(last, own);
    emi_copy_move_to(copy, own);
    LLVMBuildBr(builder, next);
}

/* Where a value can first be stored. An invoke has its successor to itself. */
static LLVMValueRef just_after(LLVMValueRef definition)
{
    if (LLVMIsAInvokeInst(definition))
        return emi_first_after_phis(LLVMGetNormalDest(definition));
    LLVMValueRef next = LLVMGetNextInstruction(definition);
    while (LLVMIsAPHINode(next) || LLVMIsALandingPadInst(next))
        next = LLVMGetNextInstruction(next);
    return next;
}

/* The value now has two definitions. It goes through memory, and LLVM places the phis. */
static void merge_definitions(emi_copy *copy, LLVMValueRef definition, LLVMValueRef argument)
{
    emi_compiler *compiler = copy->compiler;
    LLVMBuilderRef builder = compiler->builder;
    LLVMTypeRef type = LLVMTypeOf(definition);
    LLVMPositionBuilderBefore(builder,
                              LLVMGetBasicBlockTerminator(LLVMGetEntryBasicBlock(copy->function)));
    LLVMValueRef slot = LLVMBuildAlloca(builder, type, "");
    LLVMBuildStore(builder, argument, slot);

    emi_map loads = {.pool = &compiler->scratch}; /* for phis, from the block that they read in */
    for (LLVMUseRef use = LLVMGetFirstUse(definition), next; use; use = next) {
        next = LLVMGetNextUse(use);
        LLVMValueRef user = LLVMGetUser(use);
        LLVMBasicBlockRef block = emi_block_of_use(user, use);
        if (block == LLVMGetInstructionParent(definition))
            continue;
        bool phi = LLVMIsAPHINode(user);
        LLVMValueRef load = phi ? emi_map_get(&loads, block) : NULL;
        if (!load) {
            LLVMPositionBuilderBefore(builder, phi ? LLVMGetBasicBlockTerminator(block) : user);
            load = LLVMBuildLoad2(builder, type, slot, "");
        }
        if (phi)
            emi_map_put(&loads, block, load);
        LLVMSetOperand(user, emi_operand_number(user, use), load);
    }
    LLVMPositionBuilderBefore(builder, just_after(definition));
    LLVMBuildStore(builder, definition, slot);
}

void emi_loop_entry_finish(emi_loop_entry *entry)
{
    emi_copy *copy = entry->copy;
    for (uint32_t i = 0; i < entry->flags.count; i++)
        finish_flag(copy->compiler, entry->flags.items[i]);
    for (uint32_t i = 0; i < entry->loop->live.count; i++) {
        LLVMValueRef live = entry->loop->live.items[i], ours = emi_copy_value(copy, live);
        LLVMValueRef argument = emi_map_get(&entry->arguments, live);
        if (LLVMIsAInstruction(live) && ours != argument &&
            emi_instruction_block(copy->graph, live) != entry->loop->header)
            merge_definitions(copy, ours, argument);
    }
}
