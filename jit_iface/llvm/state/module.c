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

void emi_names_clear(struct emi_name **names, const em_allocator *allocator)
{
    HASH_CLEAR(hh, *names);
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
