#include "jit_iface/llvm/ir/target.h"

#include <llvm-c/DebugInfo.h>

#define FEATURES "target-features"
#define PORTABLE_FEATURES "+cmov,+cx8,+fxsr,+mmx,+sse,+sse2,+x87"

/* Equal features are one string. NULL stands for this machine's. */
const char *emi_features_of(LLVMValueRef function)
{
    LLVMAttributeRef features =
        LLVMGetStringAttributeAtIndex(function, EMI_FUNCTION_INDEX, FEATURES, sizeof FEATURES - 1);
    return features ? LLVMGetStringAttributeValue(features, &(unsigned){0}) : NULL;
}

/* ---- Calling conventions ---- */

/* Such a vector travels in one register with AVX, and in several without. */
static bool has_wide_vector(const emi_compiler *compiler, LLVMTypeRef type)
{
    enum { SSE_BYTES = 16 };
    switch (LLVMGetTypeKind(type)) {
    case LLVMVectorTypeKind:
        return LLVMGetVectorSize(type) > SSE_BYTES ||
               LLVMStoreSizeOfType(compiler->layout, type) > SSE_BYTES;
    case LLVMArrayTypeKind:
        return has_wide_vector(compiler, LLVMGetElementType(type));
    case LLVMStructTypeKind:
        for (unsigned i = 0; i < LLVMCountStructElementTypes(type); i++)
            if (has_wide_vector(compiler, LLVMStructGetTypeAtIndex(type, i)))
                return true;
        return false;
    default:
        return false;
    }
}

/* Others may have the callee keep vector registers, at whatever width it knows of. */
static bool is_ordinary(unsigned convention)
{
    return convention == LLVMCCallConv || convention == LLVMFastCallConv;
}

static bool call_depends_on_features(const emi_compiler *compiler, LLVMValueRef call)
{
    bool depends = !is_ordinary(LLVMGetInstructionCallConv(call)) ||
                   has_wide_vector(compiler, LLVMTypeOf(call));
    for (unsigned i = 0, count = LLVMGetNumArgOperands(call); i < count && !depends; i++)
        depends = has_wide_vector(compiler, LLVMTypeOf(LLVMGetOperand(call, i)));
    return depends && !LLVMGetIntrinsicID(LLVMGetCalledValue(call));
}

static bool depends_on_features(const emi_compiler *compiler, LLVMValueRef function)
{
    if (!is_ordinary(LLVMGetFunctionCallConv(function)) ||
        has_wide_vector(compiler, emi_result_type(function)))
        return true;
    for (LLVMValueRef each = LLVMGetFirstParam(function); each; each = LLVMGetNextParam(each))
        if (has_wide_vector(compiler, LLVMTypeOf(each)))
            return true;
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
         block = LLVMGetNextBasicBlock(block))
        EMI_EACH_INSTRUCTION (each, block)
            if (emi_is_call(each) && call_depends_on_features(compiler, each))
                return true;
    return false;
}

void emi_choose_features(const emi_compiler *compiler, LLVMValueRef function)
{
    const char *features = emi_features_of(function);
    if (features && strcmp(features, PORTABLE_FEATURES) != 0)
        return;
    if (depends_on_features(compiler, function))
        LLVMAddTargetDependentFunctionAttr(function, FEATURES, PORTABLE_FEATURES);
    else
        emi_remove_text_attribute(function, FEATURES);
}

/* ---- Contraction ----
 *
 * Where a multiplication and an addition may be fused, LLVM's optimising code generator fuses them
 * and its quick one does not, and constants are folded as if fused on any processor. So the body
 * makes the choice, by the optimising code generator's rules, and leaves none to the tiers. */

static bool has_feature(const char *features, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = features; at && (at = strstr(at, name)); at += length)
        if (at[length] == ',' || at[length] == '\0')
            return true;
    return false;
}

static bool is_fusable_type(LLVMTypeRef type)
{
    LLVMTypeKind kind = LLVMGetTypeKind(
        LLVMGetTypeKind(type) == LLVMVectorTypeKind ? LLVMGetElementType(type) : type);
    return kind == LLVMFloatTypeKind || kind == LLVMDoubleTypeKind;
}

static bool may_contract(LLVMValueRef instruction)
{
    return LLVMGetFastMathFlags(instruction) & LLVMFastMathAllowContract;
}

static bool is_fusable_product(LLVMValueRef value, LLVMValueRef sum)
{
    return LLVMGetInstructionOpcode(value) == LLVMFMul && may_contract(value) &&
           !LLVMGetNextUse(LLVMGetFirstUse(value)) &&
           LLVMGetInstructionParent(value) == LLVMGetInstructionParent(sum);
}

/* Gives `value` the other liberties of the instruction that it stands in for. */
static LLVMValueRef settled(LLVMValueRef value, LLVMValueRef old)
{
    if (LLVMIsAInstruction(value)) {
        LLVMSetFastMathFlags(value,
                             LLVMGetFastMathFlags(old) & ~(unsigned)LLVMFastMathAllowContract);
        LLVMInstructionSetDebugLoc(value, LLVMInstructionGetDebugLoc(old));
    }
    return value;
}

static void replace(LLVMValueRef old, LLVMValueRef value)
{
    LLVMReplaceAllUsesWith(old, settled(value, old));
    LLVMInstructionEraseFromParent(old);
}

static void split(emi_compiler *compiler, LLVMValueRef call)
{
    LLVMBuilderRef builder = compiler->builder;
    LLVMPositionBuilderBefore(builder, call);
    LLVMValueRef product =
        LLVMBuildFMul(builder, LLVMGetOperand(call, 0), LLVMGetOperand(call, 1), "");
    replace(call, LLVMBuildFAdd(builder, settled(product, call), LLVMGetOperand(call, 2), ""));
}

/* `sum` adds or subtracts. A flag cannot be cleared, so one that is not fused is built anew. */
static void fuse(emi_compiler *compiler, LLVMValueRef function, LLVMValueRef sum)
{
    LLVMBuilderRef builder = compiler->builder;
    LLVMPositionBuilderBefore(builder, sum);
    LLVMOpcode opcode = LLVMGetInstructionOpcode(sum);
    LLVMValueRef left = LLVMGetOperand(sum, 0), right = LLVMGetOperand(sum, 1);
    bool first = is_fusable_product(left, sum);
    if (!first && !is_fusable_product(right, sum)) {
        replace(sum, LLVMBuildBinOp(builder, opcode, left, right, ""));
        return;
    }
    LLVMValueRef product = first ? left : right;
    LLVMValueRef operands[] = {LLVMGetOperand(product, 0), LLVMGetOperand(product, 1),
                               first ? right : left};
    LLVMValueRef *subtracted = &operands[first ? 2 : 0];
    if (opcode == LLVMFSub)
        *subtracted = LLVMBuildFNeg(builder, *subtracted, "");
    LLVMTypeRef type = LLVMTypeOf(sum);
    LLVMValueRef fused = emi_intrinsic_named(function, "llvm.fmuladd", type);
    replace(sum, emi_build_call(compiler, type, fused, operands, 3));
    LLVMInstructionEraseFromParent(product);
}

void emi_settle_contraction(emi_compiler *compiler, LLVMValueRef function)
{
    const char *features = emi_features_of(function);
    bool fuses = has_feature(features, "+fma") || has_feature(features, "+fma4");
    if (fuses)
        emi_remove_text_attribute(function, "unsafe-fp-math"); /* it fuses without the flags */
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
         block = LLVMGetNextBasicBlock(block)) {
        for (LLVMValueRef each = LLVMGetFirstInstruction(block), next; each; each = next) {
            next = LLVMGetNextInstruction(each);
            LLVMOpcode opcode = LLVMGetInstructionOpcode(each);
            bool fusable = fuses && is_fusable_type(LLVMTypeOf(each));
            if (fusable && (opcode == LLVMFAdd || opcode == LLVMFSub) && may_contract(each))
                fuse(compiler, function, each);
            else if (!fusable && opcode == LLVMCall &&
                     emi_intrinsic_of(each) == EMI_INTRINSIC_MULTIPLY_ADD)
                split(compiler, each);
        }
    }
}
