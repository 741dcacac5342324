#include "jit_iface/llvm/optimize/labels.h"

/* The number of the first label in `table`, or 0 unless it is a constant array of consecutive ones.
 */
static uint32_t first_label(emi_compiler *compiler, LLVMValueRef table)
{
    LLVMValueRef labels = LLVMIsAGlobalVariable(table) && LLVMIsGlobalConstant(table)
                              ? LLVMGetInitializer(table)
                              : NULL;
    uint32_t first = 0;
    for (unsigned i = 0; LLVMIsAConstantArray(labels) && i < (unsigned)LLVMGetNumOperands(labels);
         i++) {
        LLVMValueRef label = LLVMIsABlockAddress(LLVMGetOperand(labels, i));
        uint32_t number =
            label ? emi_label_number(compiler, LLVMGetBlockAddressBasicBlock(label)) : 0;
        first = i ? first : number;
        if (!label || number != first + i)
            return 0;
    }
    return first;
}

bool emi_compute_label(emi_copy *copy, LLVMValueRef instruction)
{
    emi_compiler *compiler = copy->compiler;
    LLVMValueRef place =
        LLVMIsALoadInst(instruction) && LLVMTypeOf(instruction) == compiler->pointer
            ? LLVMIsAGetElementPtrInst(LLVMGetOperand(instruction, 0))
            : NULL;
    if (!place || LLVMGetNumOperands(place) != 3 ||
        LLVMGetOperand(place, 1) != emi_word(compiler, 0))
        return false;
    LLVMValueRef table = LLVMGetOperand(place, 0), index = LLVMGetOperand(place, 2);
    uint32_t first = first_label(compiler, table);
    if (!first || LLVMGetGEPSourceElementType(place) != LLVMGlobalGetValueType(table) ||
        LLVMTypeOf(index) != compiler->i64)
        return false;
    LLVMValueRef number =
        LLVMBuildAdd(compiler->builder, emi_copy_value(copy, index), emi_word(compiler, first), "");
    emi_map_put(&copy->values, instruction,
                LLVMBuildIntToPtr(compiler->builder, number, compiler->pointer, ""));
    return true;
}
