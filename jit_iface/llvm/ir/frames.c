#include "jit_iface/llvm/ir/frames.h"

/* Whether coming from `from`, `block` only returns, and that with `value` if with anything. */
static bool only_returns(LLVMBasicBlockRef block, LLVMBasicBlockRef from, LLVMValueRef value)
{
    LLVMValueRef first = LLVMGetFirstInstruction(block), last = LLVMGetLastInstruction(block);
    if (!LLVMIsAReturnInst(last))
        return false;
    if (first == last)
        return !LLVMGetNumOperands(last);
    if (!LLVMIsAPHINode(first) || LLVMGetNextInstruction(first) != last ||
        !LLVMGetNumOperands(last) || LLVMGetOperand(last, 0) != first)
        return false;
    for (LLVMUseRef use = LLVMGetFirstUse(value); use; use = LLVMGetNextUse(use))
        if (LLVMGetUser(use) == first && emi_block_of_use(first, use) == from)
            return true;
    return false;
}

LLVMValueRef emi_tail_call_of(emi_compiler *compiler, LLVMBasicBlockRef block)
{
    LLVMValueRef last = LLVMGetLastInstruction(block), call = LLVMGetPreviousInstruction(last);
    if (!LLVMIsACallInst(call) || LLVMGetTailCallKind(call) != LLVMTailCallKindTail)
        return NULL;
    LLVMValueRef callee = LLVMGetCalledValue(call);
    if (LLVMIsAInlineAsm(callee) || (LLVMIsAFunction(callee) && !emi_direct_callee(compiler, call)))
        return NULL;
    if (LLVMIsAReturnInst(last))
        return !LLVMGetNumOperands(last) || LLVMGetOperand(last, 0) == call ? call : NULL;
    return LLVMIsABranchInst(last) && !LLVMIsConditional(last) &&
                   only_returns(LLVMGetSuccessor(last, 0), block, call)
               ? call
               : NULL;
}

static bool has_lifetime(LLVMValueRef local)
{
    for (LLVMUseRef use = LLVMGetFirstUse(local); use; use = LLVMGetNextUse(use))
        if (emi_intrinsic_of(LLVMGetUser(use)) == EMI_INTRINSIC_LIFETIME)
            return true;
    return false;
}

bool emi_shares_slots(const emi_compiler *compiler, LLVMValueRef function)
{
    enum { LEAST_LOCAL_BYTES = 32, LEAST_SAVED_BYTES = 2048 };
    uint64_t total = 0, largest = 0;
    for (LLVMValueRef each = LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(function));
         LLVMIsAAllocaInst(each); each = LLVMGetNextInstruction(each)) {
        uint64_t bytes = LLVMABISizeOfType(compiler->layout, LLVMGetAllocatedType(each));
        if (bytes < LEAST_LOCAL_BYTES || !has_lifetime(each))
            continue;
        total += bytes;
        largest = bytes > largest ? bytes : largest;
    }
    return total - largest >= LEAST_SAVED_BYTES;
}
