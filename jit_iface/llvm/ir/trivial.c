#include "jit_iface/llvm/ir/trivial.h"

enum { MOST_SOURCE_INSTRUCTIONS = 80 }; /* of which most only move locals about */

typedef enum verdict { UNKNOWN, UNSUITED, RECURSIVE, SUITED } verdict;

bool emi_must_be_inlined(emi_compiler *compiler, const emi_routine *routine)
{
    return emi_function_of(routine) == routine &&
           LLVMGetEnumAttributeAtIndex(emi_global_of(compiler, routine->symbol), EMI_FUNCTION_INDEX,
                                       compiler->always_inline);
}

static bool is_declared_inline(LLVMValueRef function)
{
    LLVMLinkage linkage = LLVMGetLinkage(function);
    return linkage == LLVMLinkOnceODRLinkage || linkage == LLVMAvailableExternallyLinkage ||
           emi_has_attribute(function, "inlinehint");
}

static bool is_short(emi_compiler *compiler, LLVMValueRef function)
{
    emi_read_function(compiler, function);
    uint32_t size = 0;
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
         block = LLVMGetNextBasicBlock(block))
        EMI_EACH_INSTRUCTION (each, block)
            if (++size > MOST_SOURCE_INSTRUCTIONS)
                return false;
    return true;
}

static emi_routines direct_callees(emi_compiler *compiler, const emi_routine *routine)
{
    LLVMValueRef function = emi_global_of(compiler, routine->symbol);
    emi_read_function(compiler, function);
    emi_routines callees = {0};
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
         block = LLVMGetNextBasicBlock(block)) {
        EMI_EACH_INSTRUCTION (each, block) {
            emi_routine *callee = emi_direct_callee(compiler, each);
            if (callee)
                emi_append(&compiler->scratch, &callees, callee);
        }
    }
    return callees;
}

static verdict judge(emi_compiler *compiler, const emi_routine *routine)
{
    uint8_t *known =
        &emi_source_of(compiler, emi_module_of(routine))->verdicts[routine->symbol->index];
    if (*known != UNKNOWN)
        return *known;
    LLVMValueRef function = emi_global_of(compiler, routine->symbol);
    if (!emi_must_be_inlined(compiler, routine) &&
        (!is_declared_inline(function) || emi_has_attribute(function, "noinline") ||
         !is_short(compiler, function)))
        return *known = UNSUITED;
    *known = RECURSIVE; /* if the search comes back here */
    emi_routines callees = direct_callees(compiler, routine);
    for (uint32_t i = 0; i < callees.count; i++)
        if (judge(compiler, callees.items[i]) == RECURSIVE)
            return RECURSIVE;
    return *known = SUITED;
}

/* Whether inlining what must be inlined into `from` comes to `target`. */
static bool must_reach(emi_compiler *compiler, const emi_routine *from, const emi_routine *target,
                       emi_map *seen)
{
    emi_routines callees = direct_callees(compiler, from);
    for (uint32_t i = 0; i < callees.count; i++) {
        emi_routine *callee = callees.items[i];
        if (!emi_must_be_inlined(compiler, callee) || emi_map_get(seen, callee))
            continue;
        emi_map_put(seen, callee, callee);
        if (callee == target || must_reach(compiler, callee, target, seen))
            return true;
    }
    return false;
}

bool emi_may_be_trivial(emi_compiler *compiler, const emi_routine *routine)
{
    verdict found = judge(compiler, routine);
    if (found == RECURSIVE && emi_must_be_inlined(compiler, routine))
        return !must_reach(compiler, routine, routine, &(emi_map){.pool = &compiler->scratch});
    return found == SUITED;
}
