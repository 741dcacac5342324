#include "jit_iface/llvm/ir/statics.h"

enum { MOST_BITCODE_BYTES = 2 << 20 }; /* which take about a tenth of a second to read */

static emi_reach reach_of_uses(LLVMValueRef pointer, bool *computed)
{
    emi_reach reach = EMI_REACH_UNWRITTEN;
    for (LLVMUseRef use = LLVMGetFirstUse(pointer); use && reach != EMI_REACH_ANY;
         use = LLVMGetNextUse(use)) {
        LLVMValueRef user = LLVMGetUser(use);
        bool fixed_part =
            LLVMIsAConstantExpr(user) && LLVMGetConstOpcode(user) == LLVMGetElementPtr;
        emi_reach here = EMI_REACH_ANY;
        *computed |= LLVMIsAGetElementPtrInst(user) != NULL;
        if (fixed_part || LLVMIsAGetElementPtrInst(user))
            here = reach_of_uses(user, computed);
        else if (LLVMIsALoadInst(user) && !LLVMGetVolatile(user))
            here = EMI_REACH_UNWRITTEN;
        else if (LLVMIsAStoreInst(user) && LLVMGetOperand(user, 0) != pointer)
            here = EMI_REACH_BY_NAME;
        reach = here > reach ? here : reach;
    }
    return reach;
}

emi_reach emi_reach_of(emi_compiler *compiler, const emi_symbol *variable)
{
    em_llvm_module *module = variable->module;
    if (!variable->local || !variable->defined || module->bitcode_bytes > MOST_BITCODE_BYTES)
        return EMI_REACH_ANY;
    emi_source *source = emi_source_of(compiler, module);
    LLVMValueRef global = source->globals[variable->index];
    const char *section = LLVMGetSection(global);
    if ((section && *section) || LLVMIsExternallyInitialized(global) ||
        *LLVMGetModuleInlineAsm(source->ir, &(size_t){0}))
        return EMI_REACH_ANY;
    bool computed = false;
    if (reach_of_uses(global, &computed) == EMI_REACH_ANY) /* by what has been read so far */
        return EMI_REACH_ANY;
    for (LLVMValueRef each = LLVMGetFirstFunction(source->ir); each && !source->wholly_read;
         each = LLVMGetNextFunction(each))
        if (!LLVMIsDeclaration(each))
            emi_read_function(compiler, each);
    source->wholly_read = true;

    /* An address that an instruction computes may be passed to a region or a loop entry. */
    emi_reach reach = reach_of_uses(global, &computed);
    if (reach == EMI_REACH_ANY || (reach == EMI_REACH_BY_NAME && computed))
        return EMI_REACH_ANY;
    /* This comes before the test, as emi_statics_expose() does the reverse. */
    module->statics_assumed = true;
    if (module->statics_exposed)
        return EMI_REACH_ANY;
    return reach;
}

static bool invalidate_if_of(void *module, em_method *method)
{
    if (em_method_module(method) == module)
        em_method_invalidate(method, EM_VERSION_ALL, EM_SITE_NONE,
                             "the host looked up a static variable");
    return true;
}

void emi_statics_expose(const emi_symbol *symbol)
{
    em_llvm_module *module = symbol->module;
    if (symbol->local && !symbol->routine && !atomic_exchange(&module->statics_exposed, true) &&
        module->statics_assumed)
        em_method_each(module->engine->manager, invalidate_if_of, module->methods);
}
