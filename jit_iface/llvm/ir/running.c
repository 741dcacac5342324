#include "jit_iface/llvm/ir/running.h"

#include <em/watch.h>

#include <llvm-c/DebugInfo.h>

enum {
    THREAD_SEGMENT = 257, /* LLVM's address space for FS */
    BRIEF = 4,            /* so many instructions may be charged to the code that ran before */
    BRIEF_IN_TIER_0 = 12  /* with its probes */
};

/* Quick code generation cannot address a segment, and falling back would slow a short run by a
 * quarter. So tier 0 calls the lane's stub, which makes the store; it begins with such a call. */
static void store_before(const emi_unit *unit, LLVMValueRef function, LLVMValueRef place)
{
    emi_compiler *compiler = unit->compiler;
    LLVMPositionBuilderBefore(compiler->builder, place);
    LLVMSetCurrentDebugLocation2(compiler->builder, LLVMInstructionGetDebugLoc(place));
    if (unit->tier == EMI_BASELINE) {
        emi_build_call(compiler, compiler->i64,
                       emi_map_get(&unit->declarations, &unit->owner->lane), NULL, 0);
        return;
    }
    LLVMValueRef word =
        LLVMConstIntToPtr(emi_word(compiler, (uint64_t)em_running_word_offset()),
                          LLVMPointerTypeInContext(compiler->context, THREAD_SEGMENT));
    LLVMSetVolatile(LLVMBuildStore(compiler->builder, function, word), true);
}

/* A library's time is charged to its caller, so a call of one changes nothing. */
static bool calls_our_code(const emi_unit *unit, LLVMValueRef instruction)
{
    if (!emi_is_call(instruction))
        return false;
    LLVMValueRef callee = LLVMGetCalledValue(instruction);
    if (!LLVMIsAFunction(callee))
        return !LLVMIsAConstant(callee) && !LLVMIsAInlineAsm(callee);
    const char *name = LLVMGetValueName2(callee, &(size_t){0});
    return strncmp(name, EMI_SYMBOL_PREFIX, strlen(EMI_SYMBOL_PREFIX)) == 0 &&
           callee != emi_map_get(&unit->declarations, &unit->owner->lane);
}

/* Whether the function soon returns or makes such a call, from `each` on. This also keeps a store
 * from coming between a tail call and its return. */
static bool soon_leaves(const emi_unit *unit, LLVMValueRef each)
{
    for (unsigned steps = 0;
         each && steps <= (unit->tier == EMI_BASELINE ? BRIEF_IN_TIER_0 : BRIEF);) {
        if (LLVMIsAReturnInst(each) || LLVMIsAUnreachableInst(each) || calls_our_code(unit, each))
            return true;
        bool hint = emi_is_hint(each);
        if (emi_is_call(each) && !hint)
            return false;
        steps += !hint && !LLVMIsAPHINode(each);
        each = LLVMIsABranchInst(each) && !LLVMIsConditional(each)
                   ? LLVMGetFirstInstruction(LLVMGetSuccessor(each, 0))
                   : LLVMGetNextInstruction(each);
    }
    return false;
}

static void mark_from(emi_unit *unit, LLVMValueRef function, LLVMValueRef place)
{
    while (LLVMIsAPHINode(place) || LLVMIsALandingPadInst(place) || LLVMIsAAllocaInst(place))
        place = LLVMGetNextInstruction(place);
    if (!soon_leaves(unit, place))
        store_before(unit, function, place);
}

static void mark_function(emi_unit *unit, LLVMValueRef function)
{
    if (unit->tier != EMI_BASELINE)
        store_before(unit, function, LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(function)));
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
         block = LLVMGetNextBasicBlock(block)) {
        if (emi_is_landing_pad(block))
            mark_from(unit, function, LLVMGetFirstInstruction(block));
        EMI_EACH_INSTRUCTION (each, block)
            if (calls_our_code(unit, each))
                mark_from(unit, function,
                          LLVMIsAInvokeInst(each) ? LLVMGetFirstInstruction(LLVMGetNormalDest(each))
                                                  : LLVMGetNextInstruction(each));
    }
}

void emi_mark_running(emi_unit *unit)
{
    for (uint32_t i = 0; i < unit->products.count && unit->compiler->engine->options.timing; i++)
        if (!emi_has_attribute(unit->products.items[i].function, "naked"))
            mark_function(unit, unit->products.items[i].function);
}
