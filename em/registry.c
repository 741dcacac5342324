#include "em/registry.h"
#include "base/error.h"
#include "em/core/method_table.h"
#include "em/core/plugin.h"
#include "em/core/state.h"
#include "em/core/threads.h"
#include "em/notice.h"
#include "em/reclaim.h"
#include "observe/hooks.h"

emi_module *emi_module_new(em_manager *manager, const char *name, void *handle)
{
    size_t name_bytes = strlen(name) + 1;
    emi_module *module = emi_alloc(&manager->allocator, 1, sizeof *module + name_bytes);
    if (!module)
        return NULL;
    module->base.name = memcpy(module->name, name, name_bytes);
    module->base.handle = handle;
    module->base.store = manager->store;
    module->manager = manager;
    emi_lock(manager);
    emi_table_add_module_locked(module);
    emi_unlock(manager);
    return module;
}

em_status em_module_register(em_manager *manager, const char *name, void *handle, em_module **out)
{
    EMI_CALL;
    if (out)
        *out = NULL;
    if (!manager || !name || !out)
        return emi_fail_null();
    emi_module *module = emi_module_new(manager, name, handle);
    if (!module)
        return EM_ERR_MEMORY;
    emi_observer_add_module(manager->observer, &module->base);
    *out = &module->base;
    return EM_OK;
}

em_method *em_method_find(em_manager *manager, const void *handle)
{
    EMI_BRIEF_CALL;
    if (!manager)
        return NULL;
    emi_lock(manager);
    emi_method *method = emi_method_find_locked(manager, handle);
    emi_mutex_unlock(&manager->lock);
    return method ? &method->base : NULL;
}

static emi_method *registry_new(em_manager *manager, const em_method_desc *desc, const char *name)
{
    size_t name_bytes = strlen(name) + 1;
    emi_method *method = emi_alloc(
        &manager->allocator, 1, emi_max(offsetof(emi_method, name) + name_bytes, sizeof *method));
    if (!method)
        return NULL;
    method->base.handle = desc->handle;
    method->base.name = memcpy(method->name, name, name_bytes);
    method->base.module = desc->module ? desc->module : &manager->table->own_module->base;
    atomic_init(&method->base.size, desc->code_size);
    atomic_init(&method->base.checksum, desc->checksum);
    return method;
}

/* Old code may tick until it is reclaimed. A function that has taken over its handle meanwhile is
 * told apart by its description. */
static bool registry_is_unloaded_locked(em_manager *manager, const emi_method *method)
{
    const emi_method *dead = emi_table_find_dead_locked(manager, method->base.handle);
    const em_method *asked = &method->base;
    return dead && dead->base.module == asked->module && strcmp(dead->name, method->name) == 0 &&
           (!asked->size || dead->base.size == asked->size) &&
           (!asked->checksum || dead->base.checksum == asked->checksum);
}

static em_status registry_add_locked(em_manager *manager, emi_method *method, bool by_tick)
{
    if (by_tick && registry_is_unloaded_locked(manager, method))
        return emi_fail(EM_ERR_STATE, "%s has been unloaded, and not yet reclaimed", method->name);
    emi_module *module = (emi_module *)method->base.module;
    if (module->mark)
        return emi_fail(EM_ERR_STATE, "the module %s has been unloaded", module->name);
    const emi_method *twin = emi_method_find_locked(manager, method->base.handle);
    if (twin)
        return emi_fail(EM_ERR_EXISTS, "the handle of %s is already that of %s", method->name,
                        twin->name);
    if (!emi_table_add_locked(manager, method))
        return emi_fail_memory();
    module->holds++;
    method->ordinal = (uint32_t)manager->table->registered++;
    emi_method_begin_locked(method);
    return EM_OK;
}

em_status emi_method_register(em_manager *manager, const em_method_desc *desc, bool by_tick,
                              em_method **out)
{
    EMI_CALL;
    if (out)
        *out = NULL;
    if (!manager)
        return emi_fail(EM_ERR_ARGUMENT, "em_method_register: a required argument is NULL");
    em_method_desc whole;
    EMI_TRY(emi_read_sized(&whole, sizeof whole, desc, "em_method_desc"));
    desc = &whole;
    const char *name = desc->name ? desc->name : "";
    if (!desc->handle)
        return emi_fail(EM_ERR_ARGUMENT, "the method '%s' needs a handle", name);
    if (desc->module && ((emi_module *)desc->module)->manager != manager)
        return emi_fail(EM_ERR_ARGUMENT, "the module of '%s' has another manager", name);

    emi_lock(manager);
    emi_method *method = registry_new(manager, desc, name);
    em_status status = method ? registry_add_locked(manager, method, by_tick) : EM_ERR_MEMORY;
    bool first = manager->table->registered == 1;
    if (manager->threads->short_of_threads)
        emi_workers_wake_locked(manager, 0);
    emi_unlock(manager);
    if (status != EM_OK) {
        emi_free(&manager->allocator, method);
        return status;
    }
    if (out)
        *out = &method->base;
    if (first)
        em_observer_raise(manager->observer, &(em_event){.kind = EM_EVENT_START});
    EMI_PLUGINS_TELL(manager, registered, &method->base);
    return EM_OK;
}

em_status em_method_register(em_manager *manager, const em_method_desc *desc, em_method **out)
{
    return emi_method_register(manager, desc, false, out);
}

em_status em_method_set_body(em_method *method, uint32_t code_size, uint32_t checksum)
{
    EMI_CALL;
    if (!method)
        return emi_fail_null();
    method->size = code_size;
    method->checksum = checksum;
    EMI_PLUGINS_TELL(emi_manager_of(emi_method_of(method)), registered, method);
    return EM_OK;
}

uint32_t em_method_ordinal(const em_method *method)
{
    return method ? emi_method_of(method)->ordinal : 0;
}

typedef struct registry_walk {
    em_manager *manager;
    em_method **all;
} registry_walk;

static void registry_walk_end(void *argument)
{
    registry_walk *walk = argument;
    emi_mutex_regain(&walk->manager->lock);
    walk->manager->retired->walkers--;
    emi_mutex_unlock(&walk->manager->lock);
    emi_free(&walk->manager->allocator, walk->all);
}

em_status emi_method_each(em_manager *manager, bool with_unloaded,
                          bool (*visit)(void *context, em_method *method), void *context)
{
    EMI_CALL;
    registry_walk walk = {manager, NULL};
    emi_lock(manager);
    manager->retired->walkers++;
    pthread_cleanup_push(registry_walk_end, &walk);
    size_t count = 0, room = HASH_COUNT(manager->table->methods) + manager->retired->count;
    em_method **all = walk.all = emi_new(&manager->allocator, em_method *, room);
    for (emi_module *module = manager->table->modules; all && module; module = module->next)
        for (emi_method *method = module->methods; method; method = method->next)
            all[count++] = &method->base;
    emi_method *const dead[] = {manager->retired->frozen, manager->retired->reclaimed,
                                manager->retired->methods};
    for (size_t list = 0; all && with_unloaded && list < 3; list++)
        for (emi_method *method = dead[list]; method; method = method->next)
            all[count++] = &method->base;
    emi_unlock(manager);
    for (size_t i = 0; i < count && visit(context, all[i]); i++)
        continue;
    pthread_cleanup_pop(true);

    emi_lock(manager);
    emi_sweep_locked(manager);
    emi_unlock(manager);
    return walk.all ? EM_OK : emi_fail_memory();
}

typedef struct registry_visitor {
    bool (*visit)(void *context, em_method *method);
    void *context;
} registry_visitor;

static bool registry_visit_host(void *visitor, em_method *method)
{
    const registry_visitor *host = visitor;
    bool more;
    EMI_CALL_HOST(more = host->visit(host->context, method));
    return more;
}

em_status em_method_each(em_manager *manager, bool (*visit)(void *context, em_method *method),
                         void *context)
{
    if (!manager || !visit)
        return emi_fail_null();
    return emi_method_each(manager, false, registry_visit_host,
                           &(registry_visitor){visit, context});
}

static void registry_review_unwound(void *argument)
{
    emi_cursor *cursor = argument;
    emi_mutex_regain(&cursor->manager->lock);
    for (; cursor->at; cursor->at = cursor->at->hh.next)
        emi_method_review_locked(cursor->at);
    LL_DELETE(cursor->manager->table->cursors, cursor);
    emi_unlock_unwinding(cursor->manager);
}

void emi_methods_review_locked(em_manager *manager)
{
    emi_cursor cursor = {.manager = manager, .at = manager->table->methods};
    emi_stint stint = {0};
    LL_PREPEND(manager->table->cursors, &cursor);
    pthread_cleanup_push(registry_review_unwound, &cursor);
    for (emi_method *method; (method = cursor.at);) {
        cursor.at = method->hh.next;
        emi_method_review_locked(method);
        emi_give_way_locked(manager, &stint);
    }
    pthread_cleanup_pop(false);
    LL_DELETE(manager->table->cursors, &cursor);
}
