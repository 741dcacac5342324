#include "em/core/method_table.h"

void emi_table_add_module_locked(emi_module *module)
{
    module->holds = 1;
    DL_APPEND(module->manager->table->modules, module);
}

void emi_table_release_module_locked(emi_module *module)
{
    if (--module->holds)
        return;
    DL_DELETE(module->manager->table->modules, module);
    emi_free(&module->manager->allocator, module);
}

emi_method *emi_method_find_locked(em_manager *manager, const void *handle)
{
    emi_method *method;
    HASH_FIND_PTR(manager->table->methods, &handle, method);
    return method;
}

bool emi_table_add_locked(em_manager *manager, emi_method *method)
{
    const em_allocator *allocator = &manager->allocator;
    HASH_ADD_PTR(manager->table->methods, base.handle, method);
    if (emi_hash_added(method))
        DL_APPEND(((emi_module *)method->base.module)->methods, method);
    return emi_hash_added(method);
}

/* The methods are indexed by name only when somebody asks for one. */
typedef struct emi_method_name {
    UT_hash_handle hh;
    emi_method *method;
} emi_method_name;

static emi_method_name *table_name_locked(const em_manager *manager, const char *name)
{
    emi_method_name *found;
    HASH_FIND_STR(manager->table->names, name, found);
    return found;
}

static bool table_index_name_locked(em_manager *manager, emi_method *method)
{
    const em_allocator *allocator = &manager->allocator;
    if (table_name_locked(manager, method->name))
        return true;
    emi_method_name *entry = emi_new(allocator, emi_method_name, 1);
    if (!entry)
        return false;
    entry->method = method;
    HASH_ADD_KEYPTR(hh, manager->table->names, method->name, strlen(method->name), entry);
    if (emi_hash_added(entry))
        return true;
    emi_free(allocator, entry);
    return false;
}

emi_method *emi_method_named_locked(em_manager *manager, const char *name)
{
    emi_method_table *table = manager->table;
    for (emi_method *next;
         (next = table->last_named ? table->last_named->hh.next : table->methods) &&
         table_index_name_locked(manager, next);)
        table->last_named = next;
    const emi_method_name *found = table_name_locked(manager, name);
    return found ? found->method : NULL;
}

void emi_table_forget_name_locked(em_manager *manager, const emi_method *method)
{
    const em_allocator *allocator = &manager->allocator;
    emi_method_name *entry = table_name_locked(manager, method->name);
    if (!entry || entry->method != method)
        return;
    HASH_DEL(manager->table->names, entry);
    emi_free(allocator, entry);
}

void emi_table_remove_locked(em_manager *manager, emi_method *method)
{
    const em_allocator *allocator = &manager->allocator;
    for (emi_cursor *cursor = manager->table->cursors; cursor; cursor = cursor->next)
        if (cursor->at == method)
            cursor->at = method->hh.next;
    if (manager->table->last_named == method)
        manager->table->last_named = method->hh.prev;
    emi_table_forget_name_locked(manager, method);
    DL_DELETE(((emi_module *)method->base.module)->methods, method);
    HASH_DEL(manager->table->methods, method);
}

/* The methods that await a reclaim are indexed only when somebody asks for one. */
typedef struct emi_tombstone {
    UT_hash_handle hh;
    emi_method *method;
} emi_tombstone;

void emi_table_forget_dead_locked(em_manager *manager, emi_method *method)
{
    const em_allocator *allocator = &manager->allocator;
    emi_tombstone *tombstone = method->dead.tombstone;
    if (!tombstone)
        return;
    HASH_DEL(manager->table->tombstones, tombstone);
    emi_free(allocator, tombstone);
    method->dead.tombstone = NULL;
}

static emi_method *table_entombed_locked(const em_manager *manager, const void *handle)
{
    emi_tombstone *found;
    HASH_FIND(hh, manager->table->tombstones, &handle, sizeof handle, found);
    return found ? found->method : NULL;
}

static bool table_entomb_locked(em_manager *manager, emi_method *method)
{
    const em_allocator *allocator = &manager->allocator;
    emi_method *older = table_entombed_locked(manager, method->base.handle);
    if (older)
        emi_table_forget_dead_locked(manager, older);
    emi_tombstone *tombstone = emi_new(allocator, emi_tombstone, 1);
    if (!tombstone)
        return false;
    tombstone->method = method;
    HASH_ADD_KEYPTR(hh, manager->table->tombstones, &method->base.handle, sizeof(void *),
                    tombstone);
    if (!emi_hash_added(tombstone)) {
        emi_free(allocator, tombstone);
        return false;
    }
    method->dead.tombstone = tombstone;
    manager->table->entombed_mark = method->dead.mark;
    return true;
}

emi_method *emi_table_find_dead_locked(em_manager *manager, const void *handle)
{
    emi_method *first = manager->retired->methods, *fresh = NULL;
    while (fresh != first &&
           (fresh ? fresh : first)->prev->dead.mark > manager->table->entombed_mark)
        fresh = (fresh ? fresh : first)->prev;
    while (fresh && table_entomb_locked(manager, fresh))
        fresh = fresh->next;
    emi_method *found = table_entombed_locked(manager, handle);
    for (; fresh; fresh = fresh->next) /* there was no memory for these */
        found = fresh->base.handle == handle ? fresh : found;
    return found;
}
