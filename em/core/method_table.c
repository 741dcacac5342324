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

/* A method's place in an index, which is filled only when somebody asks it for a method. */
typedef struct emi_indexed {
    UT_hash_handle hh;
    emi_method *method;
} emi_indexed;

static emi_indexed *index_find(emi_indexed *index, const void *key, size_t bytes)
{
    emi_indexed *found;
    HASH_FIND(hh, index, key, bytes, found);
    return found;
}

/* `key` is part of the method. NULL without memory. */
static emi_indexed *index_add(emi_indexed **index, emi_method *method, const void *key,
                              size_t bytes)
{
    const em_allocator *allocator = &emi_manager_of(method)->allocator;
    emi_indexed *entry = emi_new(allocator, emi_indexed, 1);
    if (!entry)
        return NULL;
    entry->method = method;
    HASH_ADD_KEYPTR(hh, *index, key, bytes, entry);
    if (emi_hash_added(entry))
        return entry;
    emi_free(allocator, entry);
    return NULL;
}

static void index_remove(emi_indexed **index, emi_indexed *entry)
{
    const em_allocator *allocator = &emi_manager_of(entry->method)->allocator;
    HASH_DEL(*index, entry);
    emi_free(allocator, entry);
}

emi_method *emi_method_named_locked(em_manager *manager, const char *name)
{
    emi_method_table *table = manager->table;
    for (emi_method *next; (next = table->last_named ? table->last_named->hh.next : table->methods);
         table->last_named = next) {
        size_t bytes = strlen(next->name);
        if (!index_find(table->names, next->name, bytes) &&
            !index_add(&table->names, next, next->name, bytes))
            break;
    }
    const emi_indexed *found = index_find(table->names, name, strlen(name));
    return found ? found->method : NULL;
}

void emi_table_forget_name_locked(em_manager *manager, const emi_method *method)
{
    emi_indexed **names = &manager->table->names;
    emi_indexed *entry = *names ? index_find(*names, method->name, strlen(method->name)) : NULL;
    if (entry && entry->method == method)
        index_remove(names, entry);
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

void emi_table_forget_dead_locked(em_manager *manager, emi_method *method)
{
    if (method->dead.tombstone)
        index_remove(&manager->table->tombstones, method->dead.tombstone);
    method->dead.tombstone = NULL;
}

static emi_method *table_entombed_locked(const em_manager *manager, const void *handle)
{
    const emi_indexed *found = index_find(manager->table->tombstones, &handle, sizeof handle);
    return found ? found->method : NULL;
}

static bool table_entomb_locked(em_manager *manager, emi_method *method)
{
    emi_method *older = table_entombed_locked(manager, method->base.handle);
    if (older)
        emi_table_forget_dead_locked(manager, older);
    method->dead.tombstone =
        index_add(&manager->table->tombstones, method, &method->base.handle, sizeof(void *));
    if (method->dead.tombstone)
        manager->table->entombed_mark = method->dead.mark;
    return method->dead.tombstone;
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
