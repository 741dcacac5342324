#include "jit_iface/llvm/state/module.h"

#include "base/hash.h"

void emi_module_lock(em_llvm_module *module, const emi_pool *borrower)
{
    emi_engine_lock(module->engine, borrower);
    module->pool.escape = borrower->escape;
}

struct emi_name {
    emi_symbol *symbol;
    UT_hash_handle hh;
};

emi_symbol *emi_names_find(struct emi_name *names, const char *name)
{
    struct emi_name *found;
    HASH_FIND_STR(names, name, found);
    return found ? found->symbol : NULL;
}

void emi_names_add(struct emi_name **names, emi_pool *pool, emi_symbol *symbol)
{
    const em_allocator *allocator = pool->allocator;
    struct emi_name *entry = emi_take(pool, struct emi_name, 1);
    entry->symbol = symbol;
    HASH_ADD_KEYPTR(hh, *names, symbol->name, (unsigned)strlen(symbol->name), entry);
    emi_require(pool, emi_hash_added(entry) ? EM_OK : emi_fail_memory());
}

void emi_names_remove(struct emi_name **names, const em_allocator *allocator, const char *name)
{
    struct emi_name *found;
    HASH_FIND_STR(*names, name, found);
    if (found)
        HASH_DEL(*names, found);
}

void emi_names_clear(struct emi_name **names, const em_allocator *allocator)
{
    HASH_CLEAR(hh, *names);
}

uint32_t emi_place_among_needs(const em_llvm_module *module, const em_llvm_module *other)
{
    for (uint32_t i = 0; i < module->needs.count; i++)
        if (module->needs.items[i] == other)
            return i;
    return EMI_NONE;
}

/* Only a module that it needs is sure to stay, so it sees no other's names. */
emi_symbol *emi_symbol_named_locked(const em_llvm_module *module, const char *name)
{
    emi_symbol *symbol = emi_names_find(module->names, name);
    if (symbol)
        return symbol->local ? NULL : symbol;
    symbol = emi_names_find(module->engine->definitions, name);
    return symbol && emi_place_among_needs(module, symbol->module) != EMI_NONE
               ? symbol
               : emi_names_find(module->engine->given, name);
}

emi_symbol *emi_any_symbol_locked(const em_llvm *engine, const em_llvm_module *module,
                                  const char *name)
{
    emi_symbol *symbol = NULL;
    for (uint32_t i = 0; module && !symbol && i < module->needs.count; i++)
        symbol = emi_names_find(module->needs.items[i]->names, name);
    if (!symbol)
        symbol = emi_names_find(engine->definitions, name);
    return symbol || !engine->first ? symbol : emi_names_find(engine->first->names, name);
}

em_status emi_routine_register(emi_routine *routine)
{
    const em_llvm_module *module = emi_module_of(routine);
    em_method_desc desc = {.size = sizeof desc,
                           .handle = routine,
                           .name = routine->symbol->name,
                           .module = module->methods};
    return em_method_register(module->engine->manager, &desc, &routine->method);
}
