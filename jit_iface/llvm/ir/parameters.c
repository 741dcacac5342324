#include "jit_iface/llvm/ir/parameters.h"

/* What one execution of a use saves. From `strong` up, the operand's values are worth profiling. */
static const double costly = 10, strong = 1, weak = 0.25;

static bool changes_width(LLVMValueRef value)
{
    return LLVMIsASExtInst(value) || LLVMIsAZExtInst(value) || LLVMIsATruncInst(value);
}

uint32_t emi_parameter_of(LLVMValueRef value)
{
    while (changes_width(value))
        value = LLVMGetOperand(value, 0);
    if (!LLVMIsAArgument(value))
        return EMI_NONE;
    uint32_t number = 0;
    while (LLVMGetParam(LLVMGetParamParent(value), number) != value)
        number++;
    return number;
}

bool emi_is_read_through_parameter(LLVMValueRef value)
{
    enum { MOST_LOADS = 3 }; /* as from a field to an object, its class and a method */
    for (unsigned loads = 0; loads <= MOST_LOADS; value = LLVMGetOperand(value, 0)) {
        if (LLVMIsAArgument(value))
            return loads;
        if (!LLVMIsALoadInst(value) && !LLVMIsAGetElementPtrInst(value) && !changes_width(value))
            return false;
        for (int i = 1; i < LLVMGetNumOperands(value); i++)
            if (!LLVMIsAConstant(LLVMGetOperand(value, (unsigned)i)))
                return false;
        loads += LLVMIsALoadInst(value) != NULL;
    }
    return false;
}

static double saving_at(LLVMValueRef user, LLVMValueRef value)
{
    enum { LENGTH = 2 };
    switch (LLVMGetInstructionOpcode(user)) {
    case LLVMCall:
    case LLVMInvoke:
        if (emi_intrinsic_of(user) == EMI_INTRINSIC_MEMORY)
            return LLVMGetOperand(user, LENGTH) == value ? costly : 0;
        return LLVMGetCalledValue(user) == value ? costly : weak;
    case LLVMUDiv:
    case LLVMSDiv:
    case LLVMURem:
    case LLVMSRem:
        return LLVMGetOperand(user, 1) == value ? costly : 0;
    case LLVMMul:
    case LLVMSwitch:
    case LLVMBr:
        return strong;
    case LLVMICmp: /* of a mode, or with a loop's bound */
        if (LLVMGetTypeKind(LLVMTypeOf(value)) != LLVMIntegerTypeKind)
            return weak;
        return LLVMIsAConstant(LLVMGetOperand(user, 1)) ? strong : weak;
    case LLVMGetElementPtr: /* the step of a pointer, or a base that is known to alias no other */
        return LLVMGetOperand(user, 0) != value && LLVMIsAPHINode(LLVMGetOperand(user, 0)) ? strong
                                                                                           : weak;
    default:
        return 0;
    }
}

double emi_gain_of(const emi_graph *graph, LLVMValueRef parameter, const double *counts)
{
    double gain = 0;
    for (LLVMUseRef use = LLVMGetFirstUse(parameter); use; use = LLVMGetNextUse(use)) {
        LLVMValueRef user = LLVMGetUser(use);
        uint32_t block = emi_instruction_block(graph, user);
        if (block == EMI_NONE)
            continue;
        double saving = saving_at(user, parameter);
        if (changes_width(user))
            gain += emi_gain_of(graph, user, counts);
        else if (counts)
            gain += saving * counts[block];
        else if (saving >= strong && graph->blocks[block].depth)
            gain += saving;
    }
    return gain;
}
