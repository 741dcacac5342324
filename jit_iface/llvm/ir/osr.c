#include "jit_iface/llvm/ir/osr.h"

#include "jit_iface/llvm/watch/versions.h"

typedef struct emi_osr {
    emi_map arguments;      /* of a loop entry, from live value */
    emi_values flags;       /* phis, in the enclosing headers */
    LLVMBasicBlockRef from; /* the block that leads to the next header on the way in */
    uint32_t next;          /* that header */

    LLVMValueRef buffer;      /* which all the exits fill */
    LLVMBasicBlockRef onward; /* where they go after that */
} emi_osr;

/* ---- Entering ---- */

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

static void begin_entry(emi_copy *copy, const emi_loop *loop)
{
    emi_compiler *compiler = copy->compiler;
    emi_osr *osr = copy->osr;
    osr->arguments.pool = &compiler->scratch;
    osr->from = emi_copy_foreign(copy);
    osr->next = next_header(copy->graph, EMI_NONE, loop->header);
    LLVMMoveBasicBlockBefore(osr->from, LLVMGetFirstBasicBlock(copy->function));
    emi_copy_move_to(copy, osr->from);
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
        emi_map_put(&osr->arguments, live, argument);
        emi_map_put(&copy->values, live, argument); /* until its definition is copied, if it is */
    }
    LLVMBuildBr(compiler->builder, copy->targets[osr->next]);
}

/* A loop entry takes the buffer, and returns what its function does. */
static LLVMValueRef add_product(emi_unit *unit, const emi_body *body, const emi_loop *start)
{
    LLVMValueRef original = body->graph.function;
    if (!start)
        return emi_unit_product(unit, body->routine, EM_SITE_NONE,
                                LLVMGlobalGetValueType(original));
    return emi_unit_product(
        unit, body->routine, emi_loop_key(body, body->facts[start->header].loop),
        LLVMFunctionType(emi_result_type(original), &unit->compiler->pointer, 1, false));
}

void emi_osr_begin(emi_copy *copy, emi_unit *unit, const emi_body *body, const emi_loop *start,
                   LLVMValueRef inlinee, const bool *wanted)
{
    emi_copy_begin(copy, unit->compiler, unit, &body->graph,
                   inlinee ? inlinee : add_product(unit, body, start), wanted);
    emi_copy_header(copy, start ? EMI_FRAGMENT : EMI_DEFINITION);
    copy->body = body;
    copy->start = start;
    copy->osr = emi_take(unit->pool, emi_osr, 1);
    if (start)
        begin_entry(copy, start);
}

static void pass_header(emi_copy *copy)
{
    emi_compiler *compiler = copy->compiler;
    emi_osr *osr = copy->osr;
    EMI_EACH_PHI (phi, copy->graph->blocks[copy->block].ref) {
        LLVMValueRef argument = emi_map_get(&osr->arguments, phi);
        emi_add_incoming(emi_copy_value(copy, phi),
                         argument ? argument : LLVMGetPoison(LLVMTypeOf(phi)), osr->from);
    }
    if (copy->block == copy->start->header)
        return;
    /* Only the way in has filled the flag's phi yet; emi_osr_finish() adds the rest. */
    LLVMValueRef entering = LLVMBuildPhi(compiler->builder, compiler->i1, "");
    emi_add_incoming(entering, LLVMConstInt(compiler->i1, true, false), osr->from);
    emi_append(&compiler->scratch, &osr->flags, entering);

    LLVMBasicBlockRef rest = emi_copy_split(copy);
    osr->from = emi_copy_foreign(copy);
    osr->next = next_header(copy->graph, copy->block, copy->start->header);
    emi_set_weights(compiler, LLVMBuildCondBr(compiler->builder, entering, osr->from, rest),
                    (uint32_t[]){1, 1000}, 2);
    emi_copy_move_to(copy, osr->from);
    LLVMBuildBr(compiler->builder, copy->targets[osr->next]);
    emi_copy_move_to(copy, rest);
}

LLVMValueRef emi_osr_enter(emi_copy *copy, uint32_t block)
{
    LLVMValueRef first = emi_copy_enter(copy, block);
    if (copy->start && block == copy->osr->next)
        pass_header(copy);
    return first;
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
void emi_osr_leave(emi_copy *copy)
{
    LLVMBuilderRef builder = copy->compiler->builder;
    LLVMValueRef last = LLVMGetLastInstruction(LLVMGetInsertBlock(builder));
    if (!copy->start || !LLVMIsAInvokeInst(last))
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

void emi_osr_finish(emi_copy *copy)
{
    const emi_osr *osr = copy->osr;
    for (uint32_t i = 0; i < osr->flags.count; i++)
        finish_flag(copy->compiler, osr->flags.items[i]);
    for (uint32_t i = 0; copy->start && i < copy->start->live.count; i++) {
        LLVMValueRef live = copy->start->live.items[i], ours = emi_copy_value(copy, live);
        LLVMValueRef argument = emi_map_get(&osr->arguments, live);
        if (LLVMIsAInstruction(live) && ours != argument &&
            emi_instruction_block(copy->graph, live) != copy->start->header)
            merge_definitions(copy, ours, argument);
    }
}

/* ---- Leaving ---- */

static uint32_t buffer_bytes(const emi_compiler *compiler, const emi_body *body)
{
    uint32_t most = 0;
    for (uint32_t i = 0; i < body->loops.count; i++) {
        const emi_values *live = &body->loops.items[i].live;
        uint32_t bytes = 0;
        for (uint32_t k = 0; k < live->count; k++)
            bytes += emi_slot_bytes(compiler, LLVMTypeOf(live->items[k]));
        most = bytes > most ? bytes : most;
    }
    return sizeof(emi_transfer) + most;
}

/*     held = NULL; code = next(buffer);
 *     do result = code(buffer); while ((code = next(buffer)));
 *     return result; */
static void emit_loop_over_entries(emi_copy *copy)
{
    emi_osr *osr = copy->osr;
    emi_compiler *compiler = copy->compiler;
    LLVMBuilderRef builder = compiler->builder;
    LLVMBasicBlockRef again = emi_copy_foreign(copy), done = emi_copy_foreign(copy);
    emi_store_slot(compiler, osr->buffer, &(uint32_t){offsetof(emi_transfer, held)},
                   LLVMConstNull(compiler->pointer));
    LLVMValueRef first =
        emi_call_runtime(copy->unit, compiler->pointer, "em.next_code", &osr->buffer, 1);
    LLVMBuildBr(builder, again);

    emi_copy_move_to(copy, again);
    LLVMValueRef code = LLVMBuildPhi(builder, compiler->pointer, "");
    LLVMValueRef result =
        emi_build_call(compiler, emi_result_type(copy->function), code, &osr->buffer, 1);
    LLVMValueRef next =
        emi_call_runtime(copy->unit, compiler->pointer, "em.next_code", &osr->buffer, 1);
    LLVMBuildCondBr(builder, LLVMBuildIsNotNull(builder, next, ""), again, done);
    emi_add_incoming(code, first, osr->onward);
    emi_add_incoming(code, next, again);

    emi_copy_move_to(copy, done);
    emi_return(compiler, result);
}

static void begin_exits(emi_copy *copy)
{
    emi_osr *osr = copy->osr;
    emi_compiler *compiler = copy->compiler;
    LLVMBasicBlockRef here = LLVMGetInsertBlock(compiler->builder);
    osr->buffer =
        copy->start ? LLVMGetParam(copy->function, 0)
                    : emi_add_buffer(compiler, copy->function, buffer_bytes(compiler, copy->body));
    /* After a longjmp() this frame goes on, and must find what the loop did to its locals. */
    if (!copy->start && !copy->body->calls_setjmp && !copy->body->asks_for_frame)
        emi_unit_last_product(copy->unit)->exit_buffer = osr->buffer;
    osr->onward = emi_copy_foreign(copy);
    emi_copy_move_to(copy, osr->onward);
    if (copy->start)
        emi_return(compiler, emi_result_type(copy->function) == compiler->nothing
                                 ? NULL
                                 : LLVMGetUndef(emi_result_type(copy->function)));
    else
        emit_loop_over_entries(copy);
    emi_copy_move_to(copy, here);
}

void emi_osr_exit(emi_copy *copy, const emi_loop *loop, const emi_map *newer,
                  LLVMValueRef destination)
{
    emi_osr *osr = copy->osr;
    emi_compiler *compiler = copy->compiler;
    if (!osr->onward)
        begin_exits(copy);
    emi_store_slot(compiler, osr->buffer, &(uint32_t){offsetof(emi_transfer, to)}, destination);
    uint32_t offset = sizeof(emi_transfer);
    for (uint32_t i = 0; i < loop->live.count; i++) {
        LLVMValueRef live = loop->live.items[i], value = emi_map_get(newer, live);
        emi_store_slot(compiler, osr->buffer, &offset, value ? value : emi_copy_value(copy, live));
    }
    LLVMBuildBr(compiler->builder, osr->onward);
}
