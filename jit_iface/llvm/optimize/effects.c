#include "jit_iface/llvm/optimize/effects.h"

/* As LLVM's MemoryEffects packs them. The callee's probes write too, but the program cannot tell.
 */
enum { READS_ARGUMENTS = 1, READS_HIDDEN = 1 << 2, READS_OTHER = 1 << 4, WRITES = 2 };

static unsigned effects_of_call(emi_compiler *compiler, const emi_body *body, LLVMValueRef call,
                                bool *ends)
{
    if (emi_is_hint(call) || emi_marked_entry(compiler, call))
        return 0;
    if (emi_direct_callee(compiler, call) == emi_function_of(body->routine)) {
        *ends = false;
        return READS_ARGUMENTS | READS_OTHER;
    }
    LLVMValueRef callee = LLVMIsAFunction(LLVMGetCalledValue(call));
    LLVMAttributeRef memory = callee ? LLVMGetEnumAttributeAtIndex(callee, EMI_FUNCTION_INDEX,
                                                                   emi_attribute_kind("memory"))
                                     : NULL;
    enum { ANY_WRITE = 0x2a };
    if (!memory || LLVMGetEnumAttributeValue(memory) & ANY_WRITE ||
        !emi_has_attribute(callee, "nounwind"))
        return WRITES;
    *ends &= emi_has_attribute(callee, "willreturn");
    unsigned reads = (unsigned)LLVMGetEnumAttributeValue(memory);
    return reads ? READS_ARGUMENTS | READS_OTHER | (reads & READS_HIDDEN) : 0;
}

static unsigned effects_of(emi_compiler *compiler, const emi_body *body, LLVMValueRef instruction,
                           bool *ends)
{
    switch (LLVMGetInstructionOpcode(instruction)) {
    case LLVMLoad:
    case LLVMStore: {
        bool load = LLVMIsALoadInst(instruction);
        LLVMValueRef base = emi_base_of(LLVMGetOperand(instruction, load ? 0 : 1));
        if (LLVMGetVolatile(instruction) || LLVMGetOrdering(instruction))
            return WRITES;
        if (LLVMIsAAllocaInst(base))
            return 0;
        return !load                   ? WRITES
               : LLVMIsAArgument(base) ? READS_ARGUMENTS
                                       : READS_ARGUMENTS | READS_OTHER;
    }
    case LLVMCall:
        return effects_of_call(compiler, body, instruction, ends);
    case LLVMInvoke:
    case LLVMCallBr:
    case LLVMResume:
    case LLVMFence:
    case LLVMAtomicRMW:
    case LLVMAtomicCmpXchg:
    case LLVMVAArg:
        return WRITES;
    default:
        return 0;
    }
}

bool emi_describe_effects(emi_compiler *compiler, LLVMValueRef call, const emi_body *callee)
{
    const emi_graph *graph = &callee->graph;
    unsigned effects = callee->asks_for_frame ? WRITES : 0;
    bool ends = true;
    for (uint32_t b = 0; b < graph->count && !(effects & WRITES); b++) {
        for (uint32_t i = 0; i < graph->blocks[b].successors.count; i++)
            ends &= graph->blocks[b].successors.items[i] > b;
        EMI_EACH_INSTRUCTION (each, graph->blocks[b].ref)
            effects |= effects_of(compiler, callee, each, &ends);
    }
    if (effects & WRITES)
        return false;
    LLVMAddCallSiteAttribute(call, EMI_FUNCTION_INDEX, emi_attribute(compiler, "memory", effects));
    LLVMAddCallSiteAttribute(call, EMI_FUNCTION_INDEX, emi_attribute(compiler, "nounwind", 0));
    if (ends || emi_has_attribute(graph->function, "mustprogress"))
        LLVMAddCallSiteAttribute(call, EMI_FUNCTION_INDEX,
                                 emi_attribute(compiler, "willreturn", 0));
    return true;
}
