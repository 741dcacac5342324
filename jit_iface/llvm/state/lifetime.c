#include "jit_iface/llvm/state/lifetime.h"

#include "base/hash.h"

#include <utlist.h>

typedef struct emi_module_record {
    em_llvm_module module;
    struct emi_module_record *prev, *next; /* in `list`, unless that is NULL */
    struct emi_module_record **list;
    uint64_t retired_at, mark; /* by our clock, and the manager's */
    bool hashed;
    UT_hash_handle hh;
} record;

void emi_visit_begin(emi_visit *visit, em_llvm *engine)
{
    emi_engine_lock(engine, NULL);
    *visit = (emi_visit){.engine = engine, .began = ++engine->modules->clock};
    DL_APPEND(engine->modules->visits, visit);
    emi_engine_unlock(engine);
}

void emi_visit_end(emi_visit *visit)
{
    emi_engine_lock(visit->engine, NULL);
    DL_DELETE(visit->engine->modules->visits, visit);
    emi_engine_unlock(visit->engine);
}

static record *find_locked(const em_llvm *engine, const em_module *methods)
{
    record *found;
    HASH_FIND_PTR(engine->modules->by_methods, (const void *)&methods, found);
    return found;
}

emi_routine *emi_routine_of_locked(const em_llvm *engine, const em_method *method)
{
    return find_locked(engine, em_method_module(method)) ? em_method_handle(method) : NULL;
}

emi_routine *emi_loaded_routine_of(em_llvm *engine, const em_method *method)
{
    emi_engine_lock(engine, NULL);
    const record *found = find_locked(engine, em_method_module(method));
    bool loaded = found && !found->module.unloaded;
    emi_engine_unlock(engine);
    return loaded ? em_method_handle(method) : NULL;
}

static void unhash_locked(record *entry)
{
    em_llvm *engine = entry->module.engine;
    const em_allocator *allocator = &engine->allocator;
    if (entry->hashed)
        HASH_DEL(engine->modules->by_methods, entry);
    entry->hashed = false;
}

static void move_locked(record *entry, record **list)
{
    if (entry->list)
        DL_DELETE(*entry->list, entry);
    entry->list = list;
    if (list)
        DL_APPEND(*list, entry);
}

em_status emi_module_create(em_llvm *engine, const char *name, em_llvm_module **out)
{
    const em_allocator *allocator = &engine->allocator;
    record *entry = emi_new(allocator, record, 1);
    *out = NULL;
    em_status status =
        entry ? em_module_register(engine->manager, name, engine, &entry->module.methods)
              : EM_ERR_MEMORY;
    if (status != EM_OK) {
        emi_free(allocator, entry);
        return status;
    }
    em_llvm_module *module = *out = &entry->module;
    module->engine = engine;
    module->record = entry;
    module->memory = engine->memory;
    module->pool.allocator = allocator;
    emi_engine_lock(engine, NULL);
    record *stale = find_locked(engine, module->methods); /* reclaimed, but not yet freed */
    if (stale)
        unhash_locked(stale);
    HASH_ADD_PTR(engine->modules->by_methods, module.methods, entry);
    entry->hashed = emi_hash_added(entry);
    status = entry->hashed ? EM_OK : emi_fail_memory();
    move_locked(entry, &engine->modules->live);
    emi_engine_unlock(engine);
    return status;
}

void emi_module_set_bitcode(em_llvm_module *module, char *bitcode, size_t bytes)
{
    emi_free(&module->engine->allocator, module->bitcode);
    module->bitcode = bitcode;
    module->bitcode_bytes = bytes;
    emi_engine_lock(module->engine, NULL);
    module->serial = ++module->engine->modules->clock;
    emi_engine_unlock(module->engine);
}

em_llvm_module *emi_module_before_locked(const em_llvm *engine, const em_llvm_module *module)
{
    record *oldest = engine->modules->live;
    if (!oldest || (module && module->record == oldest))
        return NULL;
    return &(module && module->record->list == &engine->modules->live ? module->record : oldest)
                ->prev->module;
}

em_llvm_module *emi_loaded_module_before(em_llvm *engine, em_llvm_module *module)
{
    emi_engine_lock(engine, NULL);
    do
        module = emi_module_before_locked(engine, module);
    while (module && (!module->loaded || module->unloaded));
    emi_engine_unlock(engine);
    return module;
}

/* The mark may cover other modules too. It is taken first, so that no later visit reaches those. */
void emi_module_retire(em_llvm_module *module)
{
    em_llvm *engine = module->engine;
    em_module_unload(module->methods);
    em_manager_await_installs(engine->manager); /* of code that had inlined its redefinitions */
    module->record->mark = em_manager_mark(engine->manager);
    emi_engine_lock(engine, NULL);
    module->record->retired_at = ++engine->modules->clock;
    engine->modules->retired_bytes += module->bitcode_bytes;
    move_locked(module->record, &engine->modules->retired);
    for (uint32_t i = 1; i < module->needs.count; i++)
        module->needs.items[i]->dependents--;
    emi_engine_unlock(engine);
}

em_llvm_module *emi_module_take_unreachable(em_llvm *engine)
{
    emi_engine_lock(engine, NULL);
    record *oldest = engine->modules->retired;
    const emi_visit *visit = engine->modules->visits;
    bool unreachable = oldest && (!visit || visit->began > oldest->retired_at);
    if (unreachable)
        move_locked(oldest, NULL);
    emi_engine_unlock(engine);
    if (!unreachable)
        return NULL;
    em_manager_reclaim(engine->manager, oldest->mark);
    return &oldest->module;
}

void emi_module_free(em_llvm_module *module)
{
    em_llvm *engine = module->engine;
    emi_engine_lock(engine, NULL);
    unhash_locked(module->record);
    move_locked(module->record, NULL);
    emi_engine_unlock(engine);
    emi_names_clear(&module->names, &engine->allocator);
    emi_pool_clear(&module->pool);
    emi_free(&engine->allocator, module->bitcode);
    emi_free(&engine->allocator, module->record);
}
