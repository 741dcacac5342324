#include "jit_iface/llvm/optimize/specialise.h"

#include "jit_iface/llvm/memory/stubs.h"

bool emi_has_guarded_argument(const em_plan_node *node)
{
    for (uint32_t i = 0; i < node->body->parameter_count; i++)
        if (node->arguments[i].kind == EM_OPERAND_GUARDED)
            return true;
    return false;
}

/* NULL unless the parameter is guarded. A library's function has another address in the next run,
 * so cached code could not test for it, and it is left as it is. */
static LLVMValueRef constant_of(emi_copy *copy, const em_plan_node *node, uint32_t parameter)
{
    em_operand argument = node->arguments[parameter];
    LLVMTypeRef type = LLVMTypeOf(LLVMGetParam(copy->function, parameter));
    if (argument.kind != EM_OPERAND_GUARDED)
        return NULL;
    if (type != copy->compiler->pointer)
        return LLVMConstInt(type, argument.value, false);
    emi_routine *target = emi_routine_at(copy->unit->owner, argument.value);
    return target ? emi_unit_routine(copy->unit, target) : NULL;
}

void emi_specialise_begin(emi_copy *copy, const em_plan_node *node)
{
    for (uint32_t i = 0; i < node->body->parameter_count; i++) {
        LLVMValueRef constant = constant_of(copy, node, i);
        if (constant)
            emi_map_put(&copy->values, LLVMGetParam(copy->graph->function, i), constant);
    }
}

/* A local has a fixed place in the frame only if it is in the first block. */
static void hoist_locals(LLVMBuilderRef builder, LLVMBasicBlockRef from)
{
    for (LLVMValueRef each = LLVMGetFirstInstruction(from), next; each; each = next) {
        next = LLVMGetNextInstruction(each);
        if (LLVMIsAAllocaInst(each) && LLVMIsAConstant(LLVMGetOperand(each, 0))) {
            LLVMInstructionRemoveFromParent(each);
            LLVMInsertIntoBuilder(builder, each);
        }
    }
}

static void pass_on(emi_copy *copy, emi_routine *general)
{
    emi_compiler *compiler = copy->compiler;
    unsigned count = LLVMCountParams(copy->function);
    LLVMValueRef *arguments = emi_take(&compiler->scratch, LLVMValueRef, count);
    LLVMGetParams(copy->function, arguments);
    LLVMValueRef call = LLVMBuildCall2(compiler->builder, LLVMGlobalGetValueType(copy->function),
                                       emi_unit_routine(copy->unit, general), arguments, count, "");
    LLVMSetInstructionCallConv(call, LLVMGetFunctionCallConv(copy->function));
    for (unsigned i = 0; i <= count; i++) {
        unsigned attribute_count = LLVMGetAttributeCountAtIndex(copy->function, i);
        LLVMAttributeRef *attributes =
            emi_take(&compiler->scratch, LLVMAttributeRef, attribute_count);
        LLVMGetAttributesAtIndex(copy->function, i, attributes);
        for (unsigned k = 0; k < attribute_count; k++)
            LLVMAddCallSiteAttribute(call, i, attributes[k]);
    }
    LLVMSetTailCall(call, true);
    emi_return(compiler, call);
}

void emi_specialise_finish(emi_copy *copy, const em_plan_node *node, emi_routine *general)
{
    emi_compiler *compiler = copy->compiler;
    LLVMBuilderRef builder = compiler->builder;
    LLVMBasicBlockRef body = LLVMGetEntryBasicBlock(copy->function);
    LLVMBasicBlockRef test = emi_copy_foreign(copy), miss = emi_copy_foreign(copy);
    LLVMMoveBasicBlockBefore(test, body);
    emi_copy_move_to(copy, test);
    hoist_locals(builder, body);
    LLVMValueRef usual = LLVMConstInt(compiler->i1, true, false);
    for (uint32_t i = 0; i < node->body->parameter_count; i++) {
        LLVMValueRef constant = constant_of(copy, node, i);
        if (!constant)
            continue;
        LLVMValueRef given = LLVMBuildFreeze(builder, LLVMGetParam(copy->function, i), "");
        usual = LLVMBuildAnd(builder, LLVMBuildICmp(builder, LLVMIntEQ, given, constant, ""), usual,
                             "");
    }
    emi_set_weights(compiler, LLVMBuildCondBr(builder, usual, body, miss), (uint32_t[]){100, 1}, 2);
    emi_copy_move_to(copy, miss);
    pass_on(copy, general);
}
