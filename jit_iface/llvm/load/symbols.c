#include "jit_iface/llvm/load/symbols.h"

#include "jit_iface/llvm/ir/ir.h"
#include "jit_iface/llvm/load/assembly.h"
#include "jit_iface/llvm/load/startup.h"
#include "jit_iface/llvm/memory/libraries.h"
#include "jit_iface/llvm/memory/stubs.h"
#include "jit_iface/llvm/state/lifetime.h"

/* ---- Describing ---- */

/* A library's variable is the only one, but we compile our own copy of its inline functions. */
static bool is_borrowed(LLVMValueRef global)
{
    return LLVMGetLinkage(global) == LLVMAvailableExternallyLinkage && !LLVMIsAFunction(global);
}

static emi_strength strength_of(LLVMValueRef global)
{
    switch (LLVMGetLinkage(global)) {
    case LLVMInternalLinkage:
    case LLVMPrivateLinkage:
        return EMI_PRIVATE;
    case LLVMLinkOnceODRLinkage:
    case LLVMWeakODRLinkage:
    case LLVMAvailableExternallyLinkage:
        return EMI_EQUIVALENT;
    case LLVMExternalLinkage:
        return EMI_STRONG;
    default:
        return EMI_WEAK;
    }
}

static void describe_locked(const emi_source *source, uint32_t index)
{
    em_llvm_module *module = source->module;
    emi_symbol *symbol = &module->symbols[index];
    LLVMValueRef global = source->globals[index];
    LLVMLinkage linkage = LLVMGetLinkage(global);
    const char *name = LLVMGetValueName2(global, &(size_t){0});
    name += name[0] == '\1'; /* the mark of a name that asm("...") gave */
    bool variable = LLVMIsAGlobalVariable(global);
    *symbol = (emi_symbol){.module = module,
                           .name = *name ? emi_pool_print(&module->pool, "%s", name)
                                         : emi_pool_print(&module->pool, "%u", index),
                           .index = index,
                           .strength = (uint8_t)strength_of(global),
                           .defined = !LLVMIsDeclaration(global) && !is_borrowed(global),
                           .local = strength_of(global) == EMI_PRIVATE,
                           .weak = linkage == LLVMExternalWeakLinkage,
                           .borrowed = is_borrowed(global),
                           .writable = variable && !LLVMIsGlobalConstant(global),
                           .thread_local = variable && LLVMIsThreadLocal(global)};
    symbol->folds = LLVMIsAFunction(global) && (symbol->strength == EMI_EQUIVALENT ||
                                                emi_has_attribute(global, "inlinehint") ||
                                                emi_has_attribute(global, "alwaysinline"));
    symbol->exported = symbol->defined && !symbol->local &&
                       linkage != LLVMAvailableExternallyLinkage &&
                       LLVMGetVisibility(global) != LLVMHiddenVisibility;
    module->is_program |= symbol->defined && !symbol->local && strcmp(name, "main") == 0;
    emi_names_add(&module->names, &module->pool, symbol);
    if (symbol->defined && !symbol->local && strcmp(name, "free") == 0)
        emi_abandon(&module->pool, EM_ERR_UNSUPPORTED,
                    "the module replaces malloc and free, which it has to share with the process");
}

/* Assembly may name a static that is marked as used. */
static void expose_used(const emi_source *source, const char *table)
{
    LLVMValueRef used = emi_table_named(source, table);
    for (int i = 0; used && i < LLVMGetNumOperands(used); i++) {
        emi_symbol *symbol =
            emi_map_get(&source->compiler->symbols, LLVMGetOperand(used, (unsigned)i));
        if (symbol)
            symbol->local = false;
    }
}

/* ---- Binding ---- */

static emi_symbol *published_locked(const emi_symbol *symbol)
{
    emi_symbol *found = symbol->strength == EMI_PRIVATE
                            ? NULL
                            : emi_names_find(symbol->module->engine->definitions, symbol->name);
    return found && found->module->loaded ? found : NULL;
}

/* What a module needs indirectly stays in any case. A few such modules are listed all the same, so
 * that guards and cached code can refer to them. */
static void hold_locked(em_llvm_module *module, const em_llvm_module *needed)
{
    enum { MOST_WITH_INDIRECT = 16 };
    for (uint32_t i = 0;
         i < needed->needs.count && (!i || module->needs.count < MOST_WITH_INDIRECT); i++) {
        if (emi_place_among_needs(module, needed->needs.items[i]) != EMI_NONE)
            continue;
        emi_append(&module->pool, &module->needs, needed->needs.items[i]);
        needed->needs.items[i]->dependents++;
    }
}

static void bind_locked(emi_symbol *symbol, emi_symbol *definition)
{
    if (symbol->thread_local != definition->thread_local)
        emi_abandon(&symbol->module->pool, EM_ERR_MISMATCH,
                    "%s is thread-local in only one of two modules", symbol->name);
    hold_locked(symbol->module, definition->module);
    symbol->definition = definition;
    symbol->address = definition->address;
    symbol->given = true;
    symbol->defined = symbol->exported = false;
}

static void redefine_locked(emi_symbol *symbol, emi_symbol *first, LLVMValueRef global)
{
    emi_pool *pool = &symbol->module->pool;
    if (!LLVMIsAFunction(global) || !first->routine)
        emi_abandon(pool, EM_ERR_EXISTS,
                    "%s is already defined, and only a function can be redefined", symbol->name);
    if (symbol->folds || first->folds)
        emi_abandon(pool, EM_ERR_UNSUPPORTED, "%s cannot be redefined, since it is declared inline",
                    symbol->name);
    bind_locked(symbol, first);
    symbol->defined = true;
}

/* Each module has its own copy of a named struct, so types are compared by their parts. */
static bool is_same_type(emi_pool *pool, LLVMTypeRef one, LLVMTypeRef other)
{
    unsigned count = LLVMGetNumContainedTypes(one);
    LLVMTypeKind kind = LLVMGetTypeKind(one);
    if (one == other || kind != LLVMGetTypeKind(other) || count != LLVMGetNumContainedTypes(other))
        return one == other;
    bool same = kind == LLVMFunctionTypeKind
                    ? LLVMIsFunctionVarArg(one) == LLVMIsFunctionVarArg(other)
                : kind == LLVMArrayTypeKind ? LLVMGetArrayLength2(one) == LLVMGetArrayLength2(other)
                                            : kind == LLVMStructTypeKind;
    LLVMTypeRef *parts = emi_take(pool, LLVMTypeRef, 2 * (size_t)count);
    LLVMGetSubtypes(one, parts);
    LLVMGetSubtypes(other, parts + count);
    for (unsigned i = 0; same && i < count; i++)
        same = is_same_type(pool, parts[i], parts[count + i]);
    return same;
}

static void check_redefinition(const emi_source *source, const emi_symbol *symbol)
{
    emi_compiler *compiler = source->compiler;
    LLVMValueRef later = source->globals[symbol->index];
    LLVMValueRef first = emi_global_of(compiler, symbol->definition);
    if (LLVMGetFunctionCallConv(later) != LLVMGetFunctionCallConv(first) ||
        !is_same_type(&compiler->scratch, LLVMGlobalGetValueType(later),
                      LLVMGlobalGetValueType(first)))
        emi_abandon(&compiler->scratch, EM_ERR_MISMATCH,
                    "%s cannot be redefined with another type or calling convention", symbol->name);
}

static void read_functions(emi_source *source)
{
    for (uint32_t i = 0; !source->wholly_read && i < source->global_count; i++)
        if (LLVMIsAFunction(source->globals[i]))
            emi_read_function(source->compiler, source->globals[i]);
    source->wholly_read = true;
}

/* Whether nothing could tell this copy of an equivalent definition from another. */
static bool is_anonymous(emi_source *source, const emi_symbol *symbol)
{
    LLVMValueRef global = source->globals[symbol->index];
    if (symbol->writable || LLVMGetUnnamedAddress(global) == LLVMGlobalUnnamedAddr)
        return !symbol->writable;
    if (!LLVMIsAFunction(global))
        return false;
    read_functions(source);
    for (LLVMUseRef use = LLVMGetFirstUse(global); use; use = LLVMGetNextUse(use)) {
        LLVMValueRef user = LLVMGetUser(use);
        if (!LLVMIsAInstruction(user) || !emi_is_call(user) ||
            use != LLVMGetOperandUse(user, (unsigned)LLVMGetNumOperands(user) - 1))
            return false;
    }
    return true;
}

/* A module keeps its own copy of an inline function where it can, and so needs no other for it. */
static void settle_definition(emi_source *source, emi_symbol *symbol)
{
    em_llvm_module *module = source->module;
    emi_module_lock(module, &source->compiler->scratch);
    emi_symbol *other = published_locked(symbol);
    if (other && (symbol->strength == EMI_EQUIVALENT ||
                  (other->strength == EMI_EQUIVALENT && !module->redefines))) {
        emi_engine_unlock(module->engine);
        bool anonymous = is_anonymous(source, symbol);
        emi_module_lock(module, &source->compiler->scratch);
        if (anonymous)
            symbol->strength = EMI_PRIVATE;
        other = published_locked(symbol);
    }
    if (other && (symbol->strength != EMI_STRONG ||
                  (other->strength == EMI_EQUIVALENT && !module->redefines && other->routine)))
        bind_locked(symbol, other);
    else if (other && (module->redefines || (other->strength == EMI_WEAK && !other->overriders)))
        redefine_locked(symbol, other, source->globals[symbol->index]);
    else if (other)
        emi_abandon(&module->pool, EM_ERR_EXISTS, "%s is already defined", symbol->name);
    emi_engine_unlock(module->engine);
    if (module->redefines && symbol->defined && symbol->definition)
        check_redefinition(source, symbol);
}

static void count_global(void *context, LLVMValueRef global)
{
    (void)global;
    ++*(uint32_t *)context;
}

void emi_symbols_create(emi_source *source)
{
    em_llvm_module *module = source->module;
    uint32_t count = 0;
    emi_each_global(source->ir, count_global, &count);
    emi_module_lock(module, &source->compiler->scratch);
    emi_append(&module->pool, &module->needs, module);
    module->symbols = emi_take(&module->pool, emi_symbol, count);
    module->symbol_count = count;
    emi_source_index(source);
    for (uint32_t i = 0; i < count; i++)
        describe_locked(source, i);
    emi_assembly_read_versions_locked(source);
    emi_engine_unlock(module->engine);
    for (uint32_t i = 0; i < count; i++)
        if (module->symbols[i].defined && !module->symbols[i].local)
            settle_definition(source, &module->symbols[i]);
    expose_used(source, "llvm.used");
    expose_used(source, "llvm.compiler.used");
}

/* Binds it to another module's definition, or to the host's, if there is one. */
static em_status bind_in_engine(emi_symbol *symbol)
{
    em_llvm *engine = symbol->module->engine;
    jmp_buf escape;
    int status = setjmp(escape);
    if (!status) {
        emi_module_lock(symbol->module, &(emi_pool){.escape = &escape});
        emi_symbol *definition = published_locked(symbol);
        const emi_symbol *given = emi_names_find(engine->given, symbol->name);
        if (definition)
            bind_locked(symbol, definition);
        else if (given)
            symbol->address = given->address;
        symbol->given = symbol->address;
    }
    emi_engine_unlock(engine);
    return (em_status)status;
}

static em_status import(emi_symbol *symbol)
{
    em_llvm *engine = symbol->module->engine;
    EMI_TRY(bind_in_engine(symbol));
    if (!symbol->given && engine->resolve) {
        symbol->address = engine->resolve(engine->context, engine, symbol->name);
        EMI_TRY(bind_in_engine(symbol)); /* it may have loaded a module */
    }
    if (!symbol->definition)
        EMI_TRY(emi_symbol_import(symbol));
    if (symbol->borrowed && !symbol->address) {
        symbol->defined = true;
        symbol->strength = EMI_PRIVATE;
    }
    return EM_OK;
}

/* A library that has the same inline variable has already bound its own code to it. */
static em_status share_with_library(emi_symbol *symbol)
{
    symbol->address = emi_find_in_added(symbol->module->engine, symbol->name);
    if (!symbol->address)
        return EM_OK;
    symbol->defined = symbol->exported = false;
    symbol->given = true;
    return emi_symbol_import(symbol);
}

em_status emi_symbols_import(em_llvm_module *module)
{
    for (uint32_t i = 0; i < module->symbol_count; i++) {
        emi_symbol *symbol = &module->symbols[i];
        if (!symbol->defined && !symbol->definition)
            EMI_TRY(import(symbol));
        else if (symbol->exported && symbol->writable && symbol->strength == EMI_EQUIVALENT)
            EMI_TRY(share_with_library(symbol));
    }
    return EM_OK;
}

/* A declaration that nothing uses is no error, and only the bodies can tell. */
void emi_symbols_check(emi_source *source)
{
    emi_pool *pool = &source->compiler->scratch;
    const char *first = NULL;
    uint32_t count = 0;
    for (uint32_t i = 0; i < source->global_count; i++) {
        const emi_symbol *symbol = &source->module->symbols[i];
        if (symbol->defined || symbol->weak || symbol->address)
            continue;
        read_functions(source);
        if (LLVMGetFirstUse(source->globals[i]) && !count++)
            first = symbol->versioned ? symbol->versioned : symbol->name;
    }
    if (count > 1)
        emi_abandon(pool, EM_ERR_NOT_FOUND, "undefined symbol %s, and %u more", first, count - 1);
    if (count)
        emi_abandon(pool, EM_ERR_NOT_FOUND, "undefined symbol %s", first);
}

/* ---- Publishing ---- */

/* Top-level assembly defines what the IR only declares. */
static bool is_public(const emi_symbol *symbol)
{
    return (symbol->defined || symbol->assembled) && symbol->address &&
           symbol->strength != EMI_PRIVATE && !symbol->definition;
}

static bool is_redefinition(const emi_symbol *symbol)
{
    return symbol->routine && symbol->definition;
}

static void publish_locked(em_llvm_module *module)
{
    em_llvm *engine = module->engine;
    for (uint32_t i = 0; i < module->symbol_count; i++) {
        emi_symbol *symbol = &module->symbols[i];
        const emi_symbol *other =
            is_public(symbol) ? emi_names_find(engine->definitions, symbol->name) : NULL;
        if (other && (symbol->assembled || other->module == module))
            emi_abandon(&module->pool, EM_ERR_EXISTS, "%s is already defined", symbol->name);
        if (other ||
            (is_redefinition(symbol) && !module->redefines && symbol->definition->overriders))
            emi_abandon(&module->pool, EM_ERR_BUSY, "%s was defined meanwhile", symbol->name);
        if (is_public(symbol))
            emi_names_add(&engine->definitions, &module->pool, symbol);
        else if (is_redefinition(symbol))
            symbol->definition->overriders++;
        symbol->published = is_public(symbol) || is_redefinition(symbol);
    }
    if (module->is_first)
        engine->first = module;
    module->loaded = true;
    engine->has_loaded = true;
}

em_status emi_symbols_publish(em_llvm_module *module)
{
    jmp_buf escape;
    int status = setjmp(escape);
    if (status) {
        emi_symbols_withdraw_locked(module);
    } else {
        emi_module_lock(module, &(emi_pool){.escape = &escape});
        publish_locked(module);
    }
    emi_engine_unlock(module->engine);
    return (em_status)status;
}

void emi_symbols_withdraw_locked(em_llvm_module *module)
{
    em_llvm *engine = module->engine;
    for (uint32_t i = 0; i < module->symbol_count; i++) {
        emi_symbol *symbol = &module->symbols[i];
        if (symbol->published && symbol->definition)
            symbol->definition->overriders--;
        else if (symbol->published)
            emi_names_remove(&engine->definitions, &engine->allocator, symbol->name);
        symbol->published = false;
    }
    if (engine->first == module)
        engine->first = NULL;
}

/* ---- Redefining ---- */

/* The manager passes the invalidation on to all code that has inlined the old definition. */
void emi_redefinitions_apply(em_llvm_module *module)
{
    EMI_VISIT(module->engine);
    for (uint32_t i = 0; i < module->symbol_count; i++) {
        const emi_symbol *symbol = &module->symbols[i];
        if (!is_redefinition(symbol))
            continue;
        emi_routine *first = symbol->definition->routine;
        emi_engine_lock(module->engine, NULL);
        const emi_routine *old = emi_present_routine(symbol);
        symbol->routine->replaced = first->replacement;
        emi_routine_replace_locked(first, symbol->routine);
        emi_engine_unlock(module->engine);
        em_method_invalidate(old->method, EM_VERSION_ALL, EM_SITE_NONE, "it was redefined");
        em_manager_await_installs(module->engine->manager);
    }
}

/* Unloading the methods then invalidates the code that has inlined them. */
void emi_redefinitions_withdraw_locked(em_llvm_module *module)
{
    for (uint32_t i = 0; i < module->symbol_count; i++) {
        const emi_symbol *symbol = &module->symbols[i];
        if (!is_redefinition(symbol))
            continue;
        emi_routine *first = symbol->definition->routine, *later = first->replacement;
        if (later == symbol->routine)
            emi_routine_replace_locked(first, later->replaced);
        for (; later; later = later->replaced)
            if (later->replaced == symbol->routine)
                later->replaced = symbol->routine->replaced;
    }
}
