#include "jit_iface/llvm/ir/unit.h"

#include "jit_iface/llvm/ir/statics.h"
#include "jit_iface/llvm/memory/memory.h"

#include <em/inline.h>

/* The optimiser is shown a constant's value unless it is built of more parts than this. */
enum { MOST_VISIBLE_PARTS = 256 };

void emi_unit_begin(emi_unit *unit, emi_compiler *compiler, em_llvm_module *owner, emi_tier tier)
{
    emi_pool *pool = &compiler->scratch;
    compiler->module = emi_ir_create(compiler);
    *unit = (emi_unit){.compiler = compiler,
                       .owner = owner,
                       .pool = pool,
                       .module = compiler->module,
                       .tier = tier,
                       .constants = {.pool = pool},
                       .named_statics = {.pool = pool},
                       .declarations = {.pool = pool}};
}

/* Whether the linker would take the name of another module's import for the same thing. */
static bool suits_owner(const emi_unit *unit, const emi_symbol *symbol)
{
    const emi_symbol *own = emi_names_find(unit->owner->names, symbol->name);
    return own == symbol || !own || own->local ||
           (!own->defined && own->address == symbol->address);
}

/* Only a library's function keeps its name, so that LLVM knows strlen and not a namesake. */
static const char *name_in_unit(emi_unit *unit, emi_symbol *symbol, bool function)
{
    bool named = !symbol->defined &&
                 (function || LLVMGetModuleInlineAsm(unit->module, &(size_t){0})[0]) &&
                 !LLVMGetNamedFunction(unit->module, symbol->name) && suits_owner(unit, symbol);
    if (!named || symbol->module != unit->owner)
        emi_append(unit->pool, &unit->symbols, symbol);
    return named ? symbol->name
                 : emi_pool_print(unit->pool, EMI_SYMBOL_PREFIX "%u", unit->symbols.count - 1);
}

/* Modules that meet in a unit must share one declaration of each variable, or LLVM would take it
 * for two. That of a library is known by its place, which no symbol's address can equal. */
static const void *key_of(const emi_symbol *symbol, bool variable)
{
    if (symbol->defined || !symbol->address || !variable)
        return symbol;
    return symbol->thread_local ? (void *)~(symbol->tls.module << 40 | symbol->tls.offset)
                                : symbol->address;
}

/* Hidden means within reach, or among the owner's thread-locals; the rest go through a pointer. */
static LLVMValueRef declared(emi_unit *unit, emi_symbol *symbol, LLVMValueRef global)
{
    if (symbol->defined && (!symbol->thread_local || symbol->module == unit->owner))
        LLVMSetVisibility(global, LLVMHiddenVisibility);
    if (symbol->weak)
        LLVMSetLinkage(global, LLVMExternalWeakLinkage);
    emi_map_put(&unit->declarations, key_of(symbol, LLVMIsAGlobalVariable(global)), global);
    return global;
}

static LLVMValueRef declare_function(emi_unit *unit, emi_symbol *symbol, LLVMValueRef source)
{
    LLVMValueRef function = LLVMAddFunction(unit->module, name_in_unit(unit, symbol, true),
                                            LLVMGlobalGetValueType(source));
    if (unit->tier == EMI_OPTIMIZED && LLVMIsAFunction(source)) {
        emi_copy_attributes(unit->compiler, function, source, EMI_DECLARATION);
        if (!symbol->defined)
            emi_add_attribute(unit->compiler, function, "nonlazybind");
    }
    emi_map_put(&unit->declarations, function, symbol);
    return declared(unit, symbol, function);
}

static bool is_short(LLVMValueRef constant, int *budget)
{
    if (LLVMIsAGlobalValue(constant) || LLVMIsABlockAddress(constant))
        return true;
    for (int i = 0; i < LLVMGetNumOperands(constant); i++)
        if (--*budget < 0 || !is_short(LLVMGetOperand(constant, (unsigned)i), budget))
            return false;
    return true;
}

static LLVMValueRef declare_variable(emi_unit *unit, emi_symbol *symbol, LLVMValueRef source)
{
    LLVMValueRef variable = LLVMAddGlobal(unit->module, LLVMGlobalGetValueType(source),
                                          name_in_unit(unit, symbol, false));
    LLVMSetAlignment(variable, LLVMGetAlignment(source));
    emi_reach reach = LLVMIsGlobalConstant(source)  ? EMI_REACH_UNWRITTEN
                      : unit->tier == EMI_OPTIMIZED ? emi_reach_of(unit->compiler, symbol)
                                                    : EMI_REACH_ANY;
    LLVMSetGlobalConstant(variable, reach == EMI_REACH_UNWRITTEN);
    if (reach == EMI_REACH_BY_NAME)
        emi_map_put(&unit->named_statics, variable, variable);
    LLVMSetThreadLocal(variable, symbol->thread_local);
    if (symbol->thread_local && symbol->defined && symbol->module == unit->owner &&
        unit->owner->image && unit->owner->image->tls_from_thread)
        LLVMSetThreadLocalMode(variable, LLVMLocalExecTLSModel);
    else
        unit->position_independent |= symbol->thread_local;
    declared(unit, symbol, variable);

    LLVMValueRef value = symbol->defined || !symbol->given ? LLVMGetInitializer(source) : NULL;
    int budget = MOST_VISIBLE_PARTS;
    if (unit->tier == EMI_OPTIMIZED && value && reach == EMI_REACH_UNWRITTEN &&
        unit->initializer_depth < 2 && is_short(value, &budget)) {
        unit->initializer_depth++;
        LLVMSetInitializer(variable, emi_unit_constant(unit, value));
        LLVMSetLinkage(variable, LLVMAvailableExternallyLinkage);
        unit->initializer_depth--;
    }
    return variable;
}

/* The optimiser learns more from a variable's definition than from another module's declaration. */
static LLVMValueRef declare_symbol(emi_unit *unit, emi_symbol *named, LLVMValueRef global)
{
    emi_symbol *symbol = emi_definition_of(named);
    bool variable = LLVMIsAGlobalVariable(global);
    LLVMValueRef known = emi_map_get(&unit->declarations, key_of(symbol, variable));
    LLVMValueRef namesake =
        known || symbol->defined ? NULL : LLVMGetNamedFunction(unit->module, symbol->name);
    const emi_symbol *other = namesake ? emi_map_get(&unit->declarations, namesake) : NULL;
    if (known || (other && other->address == symbol->address))
        return known ? known : namesake;
    if (symbol != named && LLVMIsAGlobalVariable(global) && unit->tier == EMI_OPTIMIZED)
        return emi_unit_constant(unit, emi_global_of(unit->compiler, symbol));
    return variable ? declare_variable(unit, symbol, global)
                    : declare_function(unit, symbol, global);
}

static LLVMValueRef declare(emi_unit *unit, LLVMValueRef global)
{
    emi_symbol *symbol = emi_map_get(&unit->compiler->symbols, global);
    if (symbol)
        return declare_symbol(unit, symbol, global);
    /* An intrinsic, which gets its attributes from its name. */
    const char *name = LLVMGetValueName2(global, &(size_t){0});
    LLVMValueRef known = LLVMGetNamedFunction(unit->module, name);
    return known ? known : LLVMAddFunction(unit->module, name, LLVMGlobalGetValueType(global));
}

LLVMValueRef emi_unit_function(emi_unit *unit, emi_symbol *symbol, LLVMTypeRef type,
                               const char *attribute)
{
    LLVMValueRef function = emi_map_get(&unit->declarations, symbol);
    if (function)
        return function;
    function = LLVMAddFunction(unit->module, name_in_unit(unit, symbol, true), type);
    emi_add_attribute(unit->compiler, function, attribute);
    return declared(unit, symbol, function);
}

LLVMValueRef emi_call_runtime(emi_unit *unit, LLVMTypeRef result, const char *name,
                              LLVMValueRef *arguments, uint32_t count)
{
    LLVMValueRef function = LLVMGetNamedFunction(unit->module, name);
    if (!function) {
        function = LLVMAddFunction(unit->module, name,
                                   emi_function_type(unit->compiler, result, arguments, count));
        emi_add_attribute(unit->compiler, function, "nounwind");
    }
    return emi_build_call(unit->compiler, result, function, arguments, count);
}

LLVMValueRef emi_unit_routine(emi_unit *unit, emi_routine *routine)
{
    LLVMValueRef source = emi_global_of(unit->compiler, emi_function_of(routine)->symbol);
    if (!routine->origin)
        return emi_unit_constant(unit, source);
    LLVMValueRef known = emi_map_get(&unit->declarations, routine->symbol);
    return known ? known : declare_function(unit, routine->symbol, source);
}

LLVMValueRef emi_unit_variable(emi_unit *unit, emi_symbol *symbol)
{
    return LLVMAddGlobal(unit->module, LLVMArrayType2(unit->compiler->i8, 0),
                         name_in_unit(unit, symbol, false));
}

LLVMValueRef emi_unit_product(emi_unit *unit, emi_routine *routine, uint32_t site, LLVMTypeRef type)
{
    const char *name = emi_pool_print(unit->pool, EMI_PRODUCT_PREFIX "%u", unit->products.count);
    LLVMValueRef function = LLVMAddFunction(unit->module, name, type);
    LLVMSetVisibility(function, LLVMHiddenVisibility);
    emi_append(unit->pool, &unit->products,
               {.routine = routine, .site = site, .function = function});
    return function;
}

void emi_unit_inline(emi_unit *unit, em_job *job, emi_routine *callee)
{
    emi_routine *function = emi_function_of(callee)->symbol->routine;
    if (function->symbol->local && emi_module_of(function) == unit->owner)
        return;
    emi_require(unit->pool, em_job_depend(job, function->method));
    emi_append(unit->pool, &emi_unit_last_product(unit)->inlined, function);
}

void emi_unit_define_variable(emi_unit *unit, emi_symbol *symbol)
{
    LLVMValueRef source = emi_global_of(unit->compiler, symbol);
    LLVMValueRef variable = emi_unit_constant(unit, source);
    LLVMSetVisibility(variable, LLVMHiddenVisibility);
    /* Our vectors are wider than those that the bitcode aligned its arrays for. */
    enum { LINE_BYTES = 64, LEAST_ALIGNED_BYTES = 256 };
    const char *section = LLVMGetSection(source);
    if (LLVMABISizeOfType(unit->compiler->layout, LLVMGlobalGetValueType(source)) >=
            LEAST_ALIGNED_BYTES &&
        LLVMGetAlignment(source) && LLVMGetAlignment(source) < LINE_BYTES &&
        !symbol->thread_local && !(section && *section))
        LLVMSetAlignment(variable, LINE_BYTES);
    LLVMSetInitializer(variable, emi_unit_constant(unit, LLVMGetInitializer(source)));
}

/* ---- Constants ---- */

/* A real address would send optimised code back into the tier that the table was made for. The
 * numbers follow the function's indirect branch, whose list does not depend on what else has been
 * read, and are dense, so that the switch which replaces the branch is a table. */
uint32_t emi_label_number(emi_compiler *compiler, LLVMBasicBlockRef block)
{
    uint32_t number = emi_map_number(&compiler->labels, block), next = 1;
    if (number != EMI_NONE)
        return number;
    LLVMBasicBlockRef first = LLVMGetFirstBasicBlock(LLVMGetBasicBlockParent(block));
    for (LLVMBasicBlockRef each = first; each; each = LLVMGetNextBasicBlock(each)) {
        LLVMValueRef branch = LLVMIsAIndirectBrInst(LLVMGetBasicBlockTerminator(each));
        for (unsigned i = 0; branch && i < LLVMGetNumSuccessors(branch); i++)
            if (emi_map_number(&compiler->labels, LLVMGetSuccessor(branch, i)) == EMI_NONE)
                emi_map_put_number(&compiler->labels, LLVMGetSuccessor(branch, i), next++);
    }
    for (LLVMBasicBlockRef each = first; each; each = LLVMGetNextBasicBlock(each), next++)
        if (emi_map_number(&compiler->labels, each) == EMI_NONE)
            emi_map_put_number(&compiler->labels, each, next);
    return emi_map_number(&compiler->labels, block);
}

/* Given only constants, the builder makes a constant and no instruction. */
static LLVMValueRef rebuild_expression(emi_unit *unit, LLVMValueRef old, LLVMValueRef *operands,
                                       unsigned count)
{
    LLVMOpcode opcode = LLVMGetConstOpcode(old);
    switch (opcode) {
    case LLVMGetElementPtr:
        return LLVMConstGEPWithNoWrapFlags(LLVMGetGEPSourceElementType(old), operands[0],
                                           operands + 1, count - 1, LLVMGEPGetNoWrapFlags(old));
    case LLVMPtrToInt:
    case LLVMIntToPtr:
    case LLVMTrunc:
    case LLVMBitCast:
    case LLVMAddrSpaceCast:
        return LLVMBuildCast(unit->compiler->builder, opcode, operands[0], LLVMTypeOf(old), "");
    case LLVMAdd:
    case LLVMSub:
    case LLVMMul:
    case LLVMXor:
        return LLVMBuildBinOp(unit->compiler->builder, opcode, operands[0], operands[1], "");
    default:
        emi_abandon(unit->pool, EM_ERR_UNSUPPORTED, "a constant expression has opcode %d",
                    (int)opcode);
    }
}

static LLVMValueRef rebuild(emi_unit *unit, LLVMValueRef old)
{
    unsigned count = (unsigned)LLVMGetNumOperands(old);
    LLVMValueRef *operands = emi_take(unit->pool, LLVMValueRef, count);
    bool changed = false;
    for (unsigned i = 0; i < count; i++) {
        operands[i] = emi_unit_constant(unit, LLVMGetOperand(old, i));
        changed |= operands[i] != LLVMGetOperand(old, i);
    }
    if (!changed)
        return old;
    switch (LLVMGetValueKind(old)) {
    case LLVMConstantArrayValueKind:
        return LLVMConstArray2(LLVMGetElementType(LLVMTypeOf(old)), operands, count);
    case LLVMConstantStructValueKind:
        return LLVMConstNamedStruct(LLVMTypeOf(old), operands, count);
    case LLVMConstantVectorValueKind:
        return LLVMConstVector(operands, count);
    case LLVMConstantExprValueKind:
        return rebuild_expression(unit, old, operands, count);
    default: /* dso_local_equivalent and no_cfi, which wrap a function */
        return operands[0];
    }
}

LLVMValueRef emi_unit_constant(emi_unit *unit, LLVMValueRef constant)
{
    bool global = LLVMIsAGlobalValue(constant);
    if (!global && LLVMGetNumOperands(constant) == 0)
        return constant;
    LLVMValueRef ours = emi_map_get(&unit->constants, constant);
    if (ours)
        return ours;
    emi_compiler *compiler = unit->compiler;
    const emi_symbol *symbol = global ? emi_map_get(&compiler->symbols, constant) : NULL;
    if (LLVMIsAGlobalAlias(constant) && symbol && symbol->defined)
        ours = emi_unit_constant(unit, LLVMAliasGetAliasee(constant));
    else if (global)
        ours = declare(unit, constant);
    else if (LLVMIsABlockAddress(constant))
        ours = emi_address(compiler, (void *)(uintptr_t)emi_label_number(
                                         compiler, LLVMGetBlockAddressBasicBlock(constant)));
    else
        ours = rebuild(unit, constant);
    emi_map_put(&unit->constants, constant, ours);
    return ours;
}
