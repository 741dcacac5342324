/* Trivial functions: declared inline, and no bigger than a few calls. They are inlined into bodies,
 * so that C++'s layers of accessors are never compiled, probed or queued by themselves.
 *
 * Every compiler must decide alike, in whatever order it meets the functions. So one that leads to
 * recursion is ruled out from the source alone, before any body is made. */
#include "jit_iface/llvm/ir/body.h"

enum {
    MOST_SOURCE_INSTRUCTIONS = 80, /* of which most only move locals about */
    MOST_SIZE = 20,
    MOST_MARKS = 64 /* these have no size, and can double with each layer */
};

typedef enum verdict { UNKNOWN, UNSUITED, RECURSIVE, SUITED } verdict;

static LLVMValueRef source_of(const emi_compiler *compiler, const emi_routine *routine)
{
    return compiler->globals[routine->symbol->index];
}

bool emi_must_be_inlined(const emi_compiler *compiler, const emi_routine *routine)
{
    return !routine->parent &&
           LLVMGetEnumAttributeAtIndex(source_of(compiler, routine), EMI_FUNCTION_INDEX,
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
    LLVMValueRef function = source_of(compiler, routine);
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
    uint8_t *known = &compiler->verdicts[routine->symbol->index];
    if (*known != UNKNOWN)
        return *known;
    LLVMValueRef function = source_of(compiler, routine);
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

static bool contains_itself(emi_compiler *compiler, const emi_routine *routine)
{
    return judge(compiler, routine) == RECURSIVE &&
           must_reach(compiler, routine, routine, &(emi_map){.pool = &compiler->scratch});
}

/* Call targets are profiled under the name of the function that makes the call. */
static bool calls_indirectly(const emi_body *body)
{
    for (uint32_t i = 0; i < body->sites.count; i++)
        if (body->sites.items[i].kind == EM_VALUE_TARGET)
            return true;
    return false;
}

const emi_body *emi_trivial_body(emi_compiler *compiler, emi_routine *routine, LLVMValueRef caller)
{
    if (emi_must_be_inlined(compiler, routine))
        return contains_itself(compiler, routine) ? NULL : emi_body_of(compiler, routine);
    if (judge(compiler, routine) != SUITED)
        return NULL;
    const emi_body *body = emi_body_of(compiler, routine);
    bool trivial = body->size <= MOST_SIZE && body->marks <= MOST_MARKS && !body->loops.count &&
                   !calls_indirectly(body);
    return trivial && emi_suits_caller(body, caller) ? body : NULL;
}
