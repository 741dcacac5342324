#include "jit_iface/llvm/optimize/lowering.h"

#include <math.h>

/* ---- Short copies ----
 *
 * LLVM copies a small struct with one vector load. If its fields were just stored one by one, that
 * load stalls until the stores reach the cache. So the copy is made of narrower loads, which are
 * volatile so that the code generator does not join them again. */

enum { MOST_FIELDS = 4, PARTS_PER_FIELD = 3 /* in !tbaa.struct: offset, size and type */ };

/* The sizes of the fields that `copy` moves, if it is of a small struct with no gaps; or none. */
static unsigned read_fields(const emi_compiler *compiler, LLVMValueRef copy, uint64_t length,
                            unsigned sizes[MOST_FIELDS])
{
    static const char kind[] = "tbaa.struct";
    LLVMValueRef layout =
        LLVMGetMetadata(copy, LLVMGetMDKindIDInContext(compiler->context, kind, sizeof kind - 1));
    unsigned count = layout ? LLVMGetMDNodeNumOperands(layout) / PARTS_PER_FIELD : 0;
    if (count > MOST_FIELDS)
        return 0;
    uint64_t end = 0;
    for (unsigned i = 0; i < count; i++) {
        LLVMValueRef offset = LLVMIsAConstantInt(LLVMGetOperand(layout, i * PARTS_PER_FIELD));
        LLVMValueRef size = LLVMIsAConstantInt(LLVMGetOperand(layout, i * PARTS_PER_FIELD + 1));
        uint64_t bytes = size ? LLVMConstIntGetZExtValue(size) : 0;
        if (!offset || LLVMConstIntGetZExtValue(offset) != end || (bytes != 4 && bytes != 8))
            return 0;
        sizes[i] = (unsigned)bytes;
        end += bytes;
    }
    return end == length ? count : 0;
}

static LLVMValueRef load_part(emi_compiler *compiler, LLVMValueRef copy, unsigned offset,
                              LLVMTypeRef type)
{
    LLVMValueRef from = emi_offset(compiler, LLVMGetOperand(copy, 1), emi_word(compiler, offset));
    LLVMValueRef load = LLVMBuildLoad2(compiler->builder, type, from, "");
    LLVMSetVolatile(load, true);
    LLVMSetAlignment(load, 1);
    return load;
}

static void store_part(emi_compiler *compiler, LLVMValueRef copy, unsigned offset,
                       LLVMValueRef part)
{
    LLVMValueRef to = emi_offset(compiler, LLVMGetOperand(copy, 0), emi_word(compiler, offset));
    LLVMSetAlignment(LLVMBuildStore(compiler->builder, part, to), 1);
}

static bool copy_by_field(emi_compiler *compiler, LLVMValueRef copy, uint64_t length)
{
    unsigned sizes[MOST_FIELDS], count = read_fields(compiler, copy, length, sizes);
    for (unsigned i = 0, offset = 0; i < count; offset += sizes[i++])
        store_part(
            compiler, copy, offset,
            load_part(compiler, copy, offset, sizes[i] == 4 ? compiler->i32 : compiler->i64));
    return count;
}

/* A move has no layout. Loading halves and storing words suits fields of either size. */
static bool move_by_word(emi_compiler *compiler, LLVMValueRef move, uint64_t length)
{
    enum { WORDS = 2, HALF_BITS = 32 };
    if (length != WORDS * sizeof(uint64_t))
        return false;
    LLVMBuilderRef builder = compiler->builder;
    LLVMValueRef halves[2 * WORDS];
    for (unsigned i = 0; i < 2 * WORDS; i++)
        halves[i] = LLVMBuildZExt(builder, load_part(compiler, move, 4 * i, compiler->i32),
                                  compiler->i64, "");
    for (unsigned i = 0; i < 2 * WORDS; i += 2) {
        LLVMValueRef high = LLVMBuildShl(builder, halves[i + 1], emi_word(compiler, HALF_BITS), "");
        store_part(compiler, move, 4 * i, LLVMBuildOr(builder, halves[i], high, ""));
    }
    return true;
}

static void narrow_copy(emi_compiler *compiler, LLVMValueRef copy)
{
    enum { LENGTH = 2, VOLATILE = 3 };
    if (!LLVMIsAConstantInt(LLVMGetOperand(copy, LENGTH)) ||
        !LLVMIsNull(LLVMGetOperand(copy, VOLATILE)))
        return;
    uint64_t length = LLVMConstIntGetZExtValue(LLVMGetOperand(copy, LENGTH));
    LLVMPositionBuilderBefore(compiler->builder, copy);
    if (LLVMIsAMemMoveInst(copy) ? move_by_word(compiler, copy, length)
                                 : copy_by_field(compiler, copy, length))
        LLVMInstructionEraseFromParent(copy);
}

/* ---- Square roots ----
 *
 * Through the C API the code generator knows no library function, so it would call one even where
 * LLVM's passes have found that it cannot set errno. */

static bool is_plain_root(LLVMValueRef call)
{
    LLVMValueRef callee = LLVMIsAFunction(LLVMGetCalledValue(call));
    LLVMAttributeRef memory =
        LLVMGetCallSiteEnumAttribute(call, EMI_FUNCTION_INDEX, emi_attribute_kind("memory"));
    if (!callee || !memory || LLVMGetEnumAttributeValue(memory) ||
        LLVMGetNumArgOperands(call) != 1 || LLVMTypeOf(LLVMGetOperand(call, 0)) != LLVMTypeOf(call))
        return false;
    const char *name = LLVMGetValueName2(callee, &(size_t){0});
    LLVMTypeKind kind = LLVMGetTypeKind(LLVMTypeOf(call));
    return (kind == LLVMDoubleTypeKind && strcmp(name, "sqrt") == 0) ||
           (kind == LLVMFloatTypeKind && strcmp(name, "sqrtf") == 0);
}

/* ---- Remainders ----
 *
 * LLVM finds a remainder by way of the quotient, in five to nine instructions. For 32 bits, two
 * multiplications give it directly: the first leaves the quotient's fraction in 64 bits, and the
 * second scales that by the divisor. This is the method of Lemire, Kaser and Kurz. */

static bool has_quotient(LLVMValueRef dividend, LLVMValueRef divisor)
{
    for (LLVMUseRef use = LLVMGetFirstUse(dividend); use; use = LLVMGetNextUse(use))
        if (LLVMGetInstructionOpcode(LLVMGetUser(use)) == LLVMUDiv &&
            LLVMGetOperand(LLVMGetUser(use), 1) == divisor)
            return true;
    return false;
}

static void multiply_for_remainder(emi_compiler *compiler, LLVMValueRef remainder)
{
    enum { WORD_BITS = 64 };
    LLVMValueRef dividend = LLVMGetOperand(remainder, 0), divisor = LLVMGetOperand(remainder, 1);
    uint64_t by = LLVMTypeOf(divisor) == compiler->i32 && LLVMIsAConstantInt(divisor)
                      ? LLVMConstIntGetZExtValue(divisor)
                      : 0;
    if (!(by & (by - 1)) || has_quotient(dividend, divisor))
        return;
    LLVMBuilderRef builder = compiler->builder;
    LLVMTypeRef wide = LLVMInt128TypeInContext(compiler->context);
    LLVMPositionBuilderBefore(builder, remainder);
    LLVMValueRef fraction =
        LLVMBuildMul(builder, LLVMBuildZExt(builder, dividend, compiler->i64, ""),
                     emi_word(compiler, UINT64_MAX / by + 1), "");
    LLVMValueRef scaled = LLVMBuildMul(builder, LLVMBuildZExt(builder, fraction, wide, ""),
                                       LLVMConstInt(wide, by, false), "");
    LLVMValueRef whole = LLVMBuildLShr(builder, scaled, LLVMConstInt(wide, WORD_BITS, false), "");
    LLVMReplaceAllUsesWith(remainder, LLVMBuildTrunc(builder, whole, compiler->i32, ""));
    LLVMInstructionEraseFromParent(remainder);
}

/* ---- Switches ----
 *
 * A jump through a table takes as long as several comparisons, even when it is predicted. Without a
 * table LLVM builds a tree that is balanced by the weights, so its mean depth is their entropy. */

static double entropy_of(emi_compiler *compiler, LLVMValueRef choice)
{
    LLVMValueRef weights =
        LLVMGetMetadata(choice, LLVMGetMDKindIDInContext(compiler->context, "prof", 4));
    if (!weights)
        return log2(LLVMGetNumSuccessors(choice));
    double total = 1, sum = 0;
    for (unsigned i = 0, count = LLVMGetMDNodeNumOperands(weights); i < count; i++) {
        LLVMValueRef part = LLVMIsAConstantInt(LLVMGetOperand(weights, i));
        double weight = part ? (double)LLVMConstIntGetZExtValue(part) : 0;
        total += weight;
        sum += weight * log2(fmax(weight, 1));
    }
    return log2(total) - sum / total;
}

void emi_lower(emi_compiler *compiler, LLVMValueRef function)
{
    static const double most_comparisons = 3;
    bool needs_table = false;
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
         block = LLVMGetNextBasicBlock(block)) {
        for (LLVMValueRef each = LLVMGetFirstInstruction(block), next; each; each = next) {
            next = LLVMGetNextInstruction(each);
            if (LLVMIsAMemCpyInst(each) || LLVMIsAMemMoveInst(each))
                narrow_copy(compiler, each);
            else if (LLVMIsACallInst(each) && is_plain_root(each))
                emi_set_callee(each, emi_intrinsic_named(function, "llvm.sqrt", LLVMTypeOf(each)));
            else if (LLVMGetInstructionOpcode(each) == LLVMURem)
                multiply_for_remainder(compiler, each);
            else if (LLVMIsASwitchInst(each))
                needs_table |= entropy_of(compiler, each) > most_comparisons;
        }
    }
    if (!needs_table)
        LLVMAddTargetDependentFunctionAttr(function, "no-jump-tables", "true");
}
