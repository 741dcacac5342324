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
        if (here > reach)
            reach = here;
    }
    return reach;
}

/* The symbol's global, if only the module's IR can name it and that is short enough to read. */
static LLVMValueRef private_global(emi_compiler *compiler, const emi_symbol *symbol)
{
    if (!symbol->local || !symbol->defined || symbol->module->bitcode_bytes > MOST_BITCODE_BYTES)
        return NULL;
    emi_source *source = emi_source_of(compiler, symbol->module);
    LLVMValueRef global = source->globals[symbol->index];
    const char *section = LLVMGetSection(global);
    return (section && *section) || *LLVMGetModuleInlineAsm(source->ir, &(size_t){0}) ? NULL
                                                                                      : global;
}

static void read_wholly(emi_compiler *compiler, em_llvm_module *module)
{
    emi_source *source = emi_source_of(compiler, module);
    for (LLVMValueRef each = LLVMGetFirstFunction(source->ir); each && !source->wholly_read;
         each = LLVMGetNextFunction(each))
        if (!LLVMIsDeclaration(each))
            emi_read_function(compiler, each);
    source->wholly_read = true;
}

/* The note comes before the test, as emi_statics_expose() does the reverse. */
static bool may_assume(em_llvm_module *module)
{
    module->statics_assumed = true;
    return !module->statics_exposed;
}

emi_reach emi_reach_of(emi_compiler *compiler, const emi_symbol *variable)
{
    LLVMValueRef global = private_global(compiler, variable);
    bool computed = false;
    if (!global || LLVMIsExternallyInitialized(global) ||
        reach_of_uses(global, &computed) == EMI_REACH_ANY) /* by what has been read so far */
        return EMI_REACH_ANY;
    read_wholly(compiler, variable->module);

    /* An address that an instruction computes may be passed to a region or a loop entry. */
    emi_reach reach = reach_of_uses(global, &computed);
    if (reach == EMI_REACH_ANY || (reach == EMI_REACH_BY_NAME && computed) ||
        !may_assume(variable->module))
        return EMI_REACH_ANY;
    return reach;
}

static bool is_same_everywhere(LLVMValueRef value)
{
    return LLVMIsAConstantInt(value) || LLVMIsAConstantFP(value) || LLVMIsAFunction(value) ||
           (LLVMIsAGlobalVariable(value) && !LLVMIsThreadLocal(value));
}

/* Whether each use that has been read is a call that passes `*constant`. The first sets it. */
static bool calls_agree(LLVMValueRef function, unsigned parameter, LLVMValueRef *constant)
{
    for (LLVMUseRef use = LLVMGetFirstUse(function); use; use = LLVMGetNextUse(use)) {
        LLVMValueRef call = LLVMGetUser(use);
        if (!LLVMIsAInstruction(call) || !emi_is_call(call) ||
            use != LLVMGetOperandUse(call, (unsigned)LLVMGetNumOperands(call) - 1) ||
            LLVMGetCalledFunctionType(call) != LLVMGlobalGetValueType(function))
            return false;
        LLVMValueRef argument = LLVMGetOperand(call, parameter);
        if (!is_same_everywhere(argument) || (*constant && argument != *constant))
            return false;
        *constant = argument;
    }
    return true;
}

LLVMValueRef emi_sole_argument(emi_compiler *compiler, const emi_symbol *callee, unsigned parameter)
{
    LLVMValueRef function = callee->module->is_program ? private_global(compiler, callee) : NULL;
    LLVMValueRef constant = NULL;
    if (!function ||
        LLVMGetEnumAttributeAtIndex(function, parameter + 1, emi_attribute_kind("byval")) ||
        !calls_agree(function, parameter, &constant))
        return NULL;
    read_wholly(compiler, callee->module);
    return calls_agree(function, parameter, &constant) && may_assume(callee->module) ? constant
                                                                                     : NULL;
}

static bool invalidate_if_of(void *module, em_method *method)
{
    if (em_method_module(method) == module)
        em_method_invalidate(method, EM_VERSION_ALL, EM_SITE_NONE, "the host looked up a static");
    return true;
}

void emi_statics_expose(const emi_symbol *symbol)
{
    em_llvm_module *module = symbol->module;
    if (symbol->local && (!symbol->routine || module->is_program) &&
        !atomic_exchange(&module->statics_exposed, true) && module->statics_assumed)
        em_method_each(module->engine->manager, invalidate_if_of, module->methods);
}
