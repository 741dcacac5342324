#include "jit_iface/llvm/ir/region.h"

#include "jit_iface/llvm/memory/stubs.h"

static bool defined_inside(const emi_region *region, LLVMValueRef value)
{
    return LLVMIsAInstruction(value) &&
           emi_region_holds(region, emi_instruction_block(&region->body->graph, value));
}

static emi_arrivals from_inside(const emi_region *region, LLVMValueRef phi)
{
    const emi_basic_block *root = &region->body->graph.blocks[region->root];
    return emi_arrivals_between(region->body, phi, root->order, root->order + root->reach);
}

/* What an exit's phi gets whichever way the region is left, if the caller knows that; or NULL. */
static LLVMValueRef known_outside(const emi_region *region, LLVMValueRef phi)
{
    emi_arrivals arrivals = from_inside(region, phi);
    LLVMValueRef known = arrivals.items[0].value;
    for (uint32_t i = 1; i < arrivals.count; i++)
        if (arrivals.items[i].value != known)
            return NULL;
    return defined_inside(region, known) ? NULL : known;
}

/* ---- Inputs and exits ---- */

typedef struct region_survey {
    emi_compiler *compiler;
    emi_region *region;
    emi_map seen; /* inputs, and the blocks of exits */
} region_survey;

static bool first_sight(region_survey *survey, const void *key)
{
    size_t before = survey->seen.count;
    emi_map_put(&survey->seen, key, NULL);
    return survey->seen.count != before;
}

static void note_use(region_survey *survey, LLVMValueRef value)
{
    bool local = LLVMIsAArgument(value) || LLVMIsAInstruction(value);
    if (local && !defined_inside(survey->region, value) && first_sight(survey, value))
        emi_append(&survey->compiler->scratch, &survey->region->inputs, value);
}

static void note_phi(region_survey *survey, LLVMValueRef phi)
{
    emi_arrivals arrivals = from_inside(survey->region, phi);
    for (uint32_t i = 0; i < arrivals.count; i++)
        note_use(survey, arrivals.items[i].value);
}

static void note_exit(region_survey *survey, uint32_t target)
{
    emi_region *region = survey->region;
    const emi_graph *graph = &region->body->graph;
    if (!first_sight(survey, target == EMI_NONE ? (void *)region : graph->blocks[target].ref))
        return;
    emi_append(&survey->compiler->scratch, &region->exits, target);
    uint32_t bytes = 0;
    if (target != EMI_NONE) {
        EMI_EACH_PHI (phi, graph->blocks[target].ref) {
            if (known_outside(region, phi))
                continue;
            note_phi(survey, phi);
            region->outputs++;
            bytes += emi_slot_bytes(survey->compiler, LLVMTypeOf(phi));
        }
    } else if (emi_result_type(graph->function) != survey->compiler->nothing) {
        bytes = emi_slot_bytes(survey->compiler, emi_result_type(graph->function));
    }
    region->out_bytes = bytes > region->out_bytes ? bytes : region->out_bytes;
}

void emi_region_survey(emi_compiler *compiler, emi_region *region, const emi_body *body,
                       uint32_t root)
{
    const emi_basic_block *first = &body->graph.blocks[root];
    *region = (emi_region){.body = body,
                           .root = root,
                           .blocks = body->by_order + first->order,
                           .block_count = first->reach};
    region_survey survey = {compiler, region, {.pool = &compiler->scratch}};
    EMI_EACH_PHI (phi, first->ref)
        emi_append(&compiler->scratch, &region->inputs, phi);
    for (uint32_t i = 0; i < region->block_count; i++) {
        const emi_basic_block *block = &body->graph.blocks[region->blocks[i]];
        region->size += body->facts[region->blocks[i]].size;
        EMI_EACH_INSTRUCTION (each, block->ref) {
            if (LLVMIsAPHINode(each))
                note_phi(&survey, each);
            else
                for (int k = 0, count = LLVMGetNumOperands(each); k < count; k++)
                    note_use(&survey, LLVMGetOperand(each, (unsigned)k));
            if (LLVMIsAReturnInst(each))
                note_exit(&survey, EMI_NONE);
        }
        for (uint32_t k = 0; k < block->successors.count; k++)
            if (!emi_region_holds(region, block->successors.items[k]))
                note_exit(&survey, block->successors.items[k]);
    }
}

static LLVMTypeRef type_of(emi_compiler *compiler, const emi_region *region)
{
    uint32_t count = region->inputs.count;
    LLVMTypeRef *types = emi_take(&compiler->scratch, LLVMTypeRef, count + 1);
    for (uint32_t i = 0; i < count; i++)
        types[i] = LLVMTypeOf(region->inputs.items[i]);
    types[count] = compiler->pointer;
    return LLVMFunctionType(compiler->i32, types, count + 1, false);
}

/* ---- The region's own function ---- */

static void write_output(emi_copy *copy, uint32_t *offset, LLVMValueRef value)
{
    emi_store_slot(copy->compiler, LLVMGetLastParam(copy->function), offset,
                   emi_copy_value(copy, value));
}

static void return_exit(emi_copy *copy, const emi_region *region, uint32_t target)
{
    uint32_t exit = 0;
    while (exit + 1 < region->exits.count && region->exits.items[exit] != target)
        exit++;
    LLVMBuildRet(copy->compiler->builder, LLVMConstInt(copy->compiler->i32, exit, false));
}

static void leave_to(emi_copy *copy, const emi_region *region, uint32_t target)
{
    uint32_t offset = 0, order = copy->graph->blocks[copy->block].order;
    EMI_EACH_PHI (phi, copy->graph->blocks[target].ref) {
        if (known_outside(region, phi))
            continue;
        write_output(copy, &offset,
                     emi_arrivals_between(region->body, phi, order, order + 1).items[0].value);
    }
    return_exit(copy, region, target);
}

static void extract_terminator(emi_copy *copy, const emi_region *region, LLVMValueRef terminator)
{
    if (LLVMIsAReturnInst(terminator)) {
        if (LLVMGetNumOperands(terminator))
            write_output(copy, &(uint32_t){0}, LLVMGetOperand(terminator, 0));
        return_exit(copy, region, EMI_NONE);
        return;
    }
    const emi_numbers *successors = &copy->graph->blocks[copy->block].successors;
    for (uint32_t i = 0; i < successors->count; i++)
        if (!emi_region_holds(region, successors->items[i]))
            copy->targets[successors->items[i]] = emi_copy_foreign(copy);
    emi_copy_instruction(copy, terminator);
    for (uint32_t i = 0; i < successors->count; i++) {
        uint32_t target = successors->items[i];
        if (emi_region_holds(region, target))
            continue;
        emi_copy_move_to(copy, copy->targets[target]);
        copy->targets[target] = NULL;
        leave_to(copy, region, target);
    }
}

LLVMValueRef emi_region_extract(emi_compiler *compiler, LLVMModuleRef module,
                                const emi_body *parent, uint32_t root)
{
    emi_region region;
    emi_region_survey(compiler, &region, parent, root);
    LLVMValueRef function = LLVMAddFunction(module, "em.body", type_of(compiler, &region));
    LLVMBasicBlockRef entry = LLVMAppendBasicBlockInContext(compiler->context, function, "");
    bool *wanted = emi_take(&compiler->scratch, bool, parent->graph.count);
    for (uint32_t i = 0; i < region.block_count; i++)
        wanted[region.blocks[i]] = true;

    emi_copy copy;
    emi_copy_begin(&copy, compiler, NULL, &parent->graph, function, wanted);
    emi_copy_attributes(compiler, function, parent->graph.function, EMI_FRAGMENT);
    for (uint32_t i = 0; i < region.inputs.count; i++)
        emi_map_put(&copy.values, region.inputs.items[i], LLVMGetParam(function, i));
    emi_copy_move_to(&copy, entry);
    LLVMBuildBr(compiler->builder, copy.targets[region.root]);
    for (uint32_t i = 0; i < region.block_count; i++) {
        LLVMValueRef each = emi_copy_enter(&copy, region.blocks[i]);
        for (; LLVMGetNextInstruction(each); each = LLVMGetNextInstruction(each))
            emi_copy_instruction(&copy, each);
        extract_terminator(&copy, &region, each);
    }
    unsigned input = 0;
    EMI_EACH_PHI (phi, copy.targets[region.root])
        emi_add_incoming(phi, LLVMGetParam(function, input++), entry);
    emi_copy_finish(&copy);
    return function;
}

/* ---- Its caller ---- */

emi_routine *emi_region_routine(emi_compiler *compiler, emi_routine *parent, uint32_t root)
{
    em_llvm_module *module = emi_module_of(parent);
    const void *key = (void *)((uintptr_t)root + 1);
    emi_module_lock(module, &compiler->scratch);
    emi_routine *routine = emi_map_get(&parent->regions, key);
    if (!routine) {
        routine = emi_routine_add_locked(
            module, emi_pool_print(&module->pool, "%s.cold.%u", parent->symbol->name, root));
        routine->parent = parent;
        routine->root = root;
        emi_map_put(&parent->regions, key, routine);
    }
    emi_engine_unlock(module->engine);
    return routine;
}

static void resume_at(emi_copy *copy, const emi_region *region, uint32_t target, LLVMValueRef out)
{
    emi_compiler *compiler = copy->compiler;
    uint32_t offset = 0;
    if (target == EMI_NONE) {
        LLVMTypeRef type = emi_result_type(copy->function);
        emi_return(compiler,
                   type == compiler->nothing ? NULL : emi_load_slot(compiler, out, &offset, type));
        return;
    }
    EMI_EACH_PHI (phi, copy->graph->blocks[target].ref) {
        LLVMValueRef known = known_outside(region, phi);
        LLVMValueRef value = known ? emi_copy_value(copy, known)
                                   : emi_load_slot(compiler, out, &offset, LLVMTypeOf(phi));
        emi_add_incoming(emi_copy_value(copy, phi), value, LLVMGetInsertBlock(compiler->builder));
    }
    LLVMBuildBr(compiler->builder, copy->targets[target]);
}

LLVMValueRef emi_region_call(emi_copy *copy, const emi_region *region, LLVMValueRef out)
{
    emi_compiler *compiler = copy->compiler;
    uint32_t count = region->inputs.count;
    LLVMValueRef *arguments = emi_take(&compiler->scratch, LLVMValueRef, count + 1);
    for (uint32_t i = 0; i < count; i++)
        arguments[i] = emi_copy_value(copy, region->inputs.items[i]);
    arguments[count] = region->out_bytes ? out : LLVMGetUndef(compiler->pointer);
    emi_routine *routine = emi_region_routine(compiler, region->body->routine, region->root);
    LLVMValueRef callee =
        emi_unit_function(copy->unit, routine->symbol, type_of(compiler, region), "cold");
    emi_copy_move_to(copy, copy->targets[region->root]);
    LLVMValueRef exit = emi_build_call(compiler, compiler->i32, callee, arguments, count + 1);
    LLVMAddCallSiteAttribute(exit, count + 1, emi_attribute(compiler, "nocapture", 0));
    if (!region->exits.count)
        LLVMBuildUnreachable(compiler->builder);

    LLVMValueRef choice = NULL;
    for (uint32_t i = 0; i < region->exits.count; i++) {
        LLVMBasicBlockRef block = emi_copy_foreign(copy);
        if (choice)
            LLVMAddCase(choice, LLVMConstInt(compiler->i32, i, false), block);
        else
            choice = LLVMBuildSwitch(compiler->builder, exit, block, region->exits.count - 1);
        emi_copy_move_to(copy, block);
        resume_at(copy, region, region->exits.items[i], out);
    }
    return exit;
}

uint32_t emi_regions_reached(const emi_body *body)
{
    em_llvm *engine = emi_module_of(body->routine)->engine;
    uint32_t reached = 0;
    emi_engine_lock(engine, NULL);
    for (uintptr_t root = 0; root < body->graph.count; root++) {
        const emi_routine *region = emi_map_get(&body->routine->regions, (void *)(root + 1));
        reached += region && atomic_load(&region->runnable);
    }
    emi_engine_unlock(engine);
    return reached;
}
