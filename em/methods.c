/* Methods and modules: registering, finding, unloading and freeing. */
#include "base/error.h"
#include "em/core.h"
#include "observe/hooks.h"

#include <utlist.h>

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
    module->holds = 1;
    emi_lock(manager);
    DL_APPEND(manager->modules, module);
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
    EMI_CALL;
    if (!manager)
        return NULL;
    emi_lock(manager);
    emi_method *method = emi_method_find_locked(manager, handle);
    emi_mutex_unlock(&manager->lock);
    return method ? &method->base : NULL;
}

static emi_method *methods_new(em_manager *manager, const em_method_desc *desc, const char *name)
{
    size_t name_bytes = strlen(name) + 1;
    emi_method *method = emi_alloc(
        &manager->allocator, 1, emi_max(offsetof(emi_method, name) + name_bytes, sizeof *method));
    if (!method)
        return NULL;
    method->base.handle = desc->handle;
    method->base.name = memcpy(method->name, name, name_bytes);
    method->base.module = desc->module ? desc->module : &manager->own_module->base;
    atomic_init(&method->base.size, desc->code_size);
    atomic_init(&method->base.checksum, desc->checksum);
    return method;
}

/* Old code may tick until it is reclaimed. A function that has taken over its handle meanwhile is
 * told apart by its description. */
static bool methods_is_unloaded_locked(em_manager *manager, const emi_method *method)
{
    const emi_method *dead = emi_table_find_dead_locked(manager, method->base.handle);
    const em_method *asked = &method->base;
    return dead && dead->base.module == asked->module && strcmp(dead->name, method->name) == 0 &&
           (!asked->size || dead->base.size == asked->size) &&
           (!asked->checksum || dead->base.checksum == asked->checksum);
}

static em_status methods_add_locked(em_manager *manager, emi_method *method, bool by_tick)
{
    if (by_tick && methods_is_unloaded_locked(manager, method))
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
    method->ordinal = (uint32_t)manager->registered++;
    method->chain = emi_chain_choose_locked(method, 0);
    atomic_init(&method->tier, emi_chain_ground(emi_chain_locked(method)));
    return EM_OK;
}

static void methods_tell_registered(em_manager *manager, em_method *method)
{
    for (emi_plugin *plugin = manager->plugins; plugin; plugin = plugin->next)
        if (plugin->registered)
            plugin->registered(plugin, method);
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
    if (!desc || desc->size != sizeof whole) { /* the copy would be a tenth of this call */
        em_status status = emi_read_sized(&whole, sizeof whole, desc, "em_method_desc");
        if (status != EM_OK)
            return status;
        desc = &whole;
    }
    const char *name = desc->name ? desc->name : "";
    if (!desc->handle)
        return emi_fail(EM_ERR_ARGUMENT, "the method '%s' needs a handle", name);
    if (desc->module && ((emi_module *)desc->module)->manager != manager)
        return emi_fail(EM_ERR_ARGUMENT, "the module of '%s' has another manager", name);

    emi_lock(manager);
    emi_table_prefetch_locked(manager, desc->handle); /* arrives while the allocator works */
    emi_method *method = methods_new(manager, desc, name);
    em_status status = method ? methods_add_locked(manager, method, by_tick) : EM_ERR_MEMORY;
    bool first = manager->registered == 1;
    if (manager->short_of_threads)
        emi_workers_wake_locked(manager, 0);
    emi_unlock(manager);
    if (status != EM_OK) {
        emi_free(&manager->allocator, method);
        return status;
    }
    if (out)
        *out = &method->base;
    if (first)
        em_raise_start(manager->observer, (em_runtime_event){NULL});
    methods_tell_registered(manager, &method->base);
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
    methods_tell_registered(emi_manager_of(emi_method_of(method)), method);
    return EM_OK;
}

uint32_t em_method_ordinal(const em_method *method)
{
    return method ? emi_method_of(method)->ordinal : 0;
}

typedef struct methods_walk {
    em_manager *manager;
    em_method **all;
} methods_walk;

static void methods_walk_end(void *argument)
{
    methods_walk *walk = argument;
    emi_mutex_regain(&walk->manager->lock);
    walk->manager->walkers--;
    emi_mutex_unlock(&walk->manager->lock);
    emi_free(&walk->manager->allocator, walk->all);
}

em_status emi_method_each(em_manager *manager, bool with_unloaded,
                          bool (*visit)(void *context, em_method *method), void *context)
{
    EMI_CALL;
    methods_walk walk = {manager, NULL};
    emi_lock(manager);
    manager->walkers++;
    pthread_cleanup_push(methods_walk_end, &walk);
    size_t count = 0, room = HASH_COUNT(manager->methods) + manager->stats.unreclaimed;
    em_method **all = walk.all = emi_new(&manager->allocator, em_method *, room);
    for (emi_method *method = manager->methods; all && method; method = method->hh.next)
        all[count++] = &method->base;
    emi_method *const dead[] = {manager->frozen_dead, manager->reclaimed, manager->dead_methods};
    for (size_t list = 0; all && with_unloaded && list < 3; list++)
        for (emi_method *method = dead[list]; method; method = method->dead.next)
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

_Atomic uint64_t *emi_method_kept(em_method *method)
{
    return emi_method_of(method)->unloaded ? &emi_method_of(method)->dead.kept : NULL;
}

em_status em_method_each(em_manager *manager, bool (*visit)(void *context, em_method *method),
                         void *context)
{
    return manager && visit ? emi_method_each(manager, false, visit, context) : emi_fail_null();
}

static void methods_review_unwound(void *argument)
{
    emi_cursor *cursor = argument;
    emi_mutex_regain(&cursor->manager->lock);
    for (; cursor->at; cursor->at = cursor->at->hh.next)
        emi_method_review_locked(cursor->at);
    LL_DELETE(cursor->manager->cursors, cursor);
    emi_unlock_unwinding(cursor->manager);
}

void emi_methods_review_locked(em_manager *manager)
{
    emi_cursor cursor = {.manager = manager, .at = manager->methods};
    emi_stint stint = {0};
    LL_PREPEND(manager->cursors, &cursor);
    pthread_cleanup_push(methods_review_unwound, &cursor);
    for (emi_method *method; (method = cursor.at);) {
        cursor.at = method->hh.next;
        emi_method_review_locked(method);
        emi_give_way_locked(manager, &stint);
    }
    pthread_cleanup_pop(false);
    LL_DELETE(manager->cursors, &cursor);
}

static void methods_unload_locked(em_manager *manager, emi_method *method)
{
    for (emi_cursor *cursor = manager->cursors; cursor; cursor = cursor->next)
        if (cursor->at == method)
            cursor->at = method->hh.next;
    emi_table_remove_locked(manager, method);
    method->dead.mark = ++manager->last_mark;
    atomic_init(&method->dead.kept, 0);
    method->dead.tombstone = NULL;
    method->dead.telling = false;
    DL_APPEND2(manager->dead_methods, method, dead.prev, dead.next);
    manager->stats.unreclaimed++;
    emi_method_end_locked(method);
}

em_status em_method_unload(em_method *public_method)
{
    EMI_CALL;
    if (!public_method)
        return emi_fail_null();
    emi_method *method = emi_method_of(public_method);
    em_manager *manager = emi_manager_of(method);
    em_status status = EM_OK;
    emi_lock(manager);
    if (method->unloaded)
        status = emi_fail(EM_ERR_STATE, "%s is already unloaded", method->name);
    else
        methods_unload_locked(manager, method);
    emi_unlock(manager);
    return status;
}

static void methods_module_release_locked(emi_module *module)
{
    if (--module->holds)
        return;
    DL_DELETE(module->manager->modules, module);
    emi_free(&module->manager->allocator, module);
}

static void methods_module_mark_locked(emi_module *module)
{
    module->mark = ++module->manager->last_mark;
    DL_APPEND2(module->manager->dead_modules, module, prev_dead, next_dead);
}

/* Finishes an unloading that was cut short. */
static void methods_module_unload_end(void *argument)
{
    emi_module *module = argument;
    em_manager *manager = module->manager;
    emi_mutex_regain(&manager->lock);
    while (module->first)
        methods_unload_locked(manager, module->first);
    if (module->mark == UINT64_MAX)
        methods_module_mark_locked(module);
    methods_module_release_locked(module);
    emi_mutex_unlock(&manager->lock);
}

em_status em_module_unload(em_module *public_module)
{
    EMI_CALL;
    if (!public_module)
        return emi_fail_null();
    emi_module *module = (emi_module *)public_module;
    em_manager *manager = module->manager;
    if (module == manager->own_module)
        return emi_fail(EM_ERR_ARGUMENT, "methods that were given no module are unloaded singly");
    emi_lock(manager);
    if (module->mark) {
        em_status status = emi_fail(EM_ERR_STATE, "%s is already unloaded", module->name);
        emi_unlock(manager);
        return status;
    }
    module->mark = UINT64_MAX; /* it takes no new method, and no reclaim covers it yet */
    module->holds++;
    pthread_cleanup_push(methods_module_unload_end, module);
    for (emi_stint stint = {0}; module->first; emi_give_way_locked(manager, &stint))
        methods_unload_locked(manager, module->first);
    methods_module_mark_locked(module);
    emi_unlock(manager);
    emi_observer_remove_module(manager->observer, public_module);
    pthread_cleanup_pop(true);
    return EM_OK;
}

static void methods_discard(const em_jit *jit, emi_method *method, void *code)
{
    if (jit->desc.discard)
        jit->desc.discard(jit->desc.context, &method->base, code);
}

/* Nothing else can reach the method now, so this needs no lock. If it is cut short, the next call
 * goes on from there. */
static void methods_discard_all(emi_method *method)
{
    if (!method->life && method->entry && !method->discarded) {
        method->discarded = true;
        methods_discard(emi_chain_locked(method)->jits[0], method, method->entry);
    }
    for (emi_version *version = method->life ? method->life->versions : NULL; version;
         version = version->next) {
        void *code = version->code;
        version->code = NULL;
        if (code)
            methods_discard(version->jit, method, code);
    }
}

static void methods_free_one(em_manager *manager, emi_method *method)
{
    emi_profiles_free(&method->base);
    emi_life_free(method);
    emi_free(&manager->allocator, method);
}

static void methods_version_end(void *argument)
{
    emi_version *version = argument;
    em_manager *manager = version->jit->manager;
    emi_mutex_regain(&manager->lock);
    version->notice.method->life->pins--;
    emi_mutex_unlock(&manager->lock);
    emi_free(&manager->allocator, version);
}

/* Lets go of the lock, as do the next three. */
static void methods_sweep_versions_locked(em_manager *manager)
{
    emi_version *version;
    while ((version = manager->retired) && version->mark <= manager->safe_mark) {
        DL_DELETE(manager->retired, version);
        manager->stats.unreclaimed--;
        pthread_cleanup_push(methods_version_end, version);
        emi_mutex_unlock(&manager->lock);
        methods_discard(version->jit, version->notice.method, version->code);
        pthread_cleanup_pop(true);
        emi_lock(manager);
    }
}

static void methods_telling_unwound(void *argument)
{
    emi_method *method = argument;
    em_manager *manager = emi_manager_of(method);
    emi_mutex_regain(&manager->lock);
    method->dead.telling = false;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the method is in the list */
    DL_DELETE2(manager->reclaimed, method, dead.prev, dead.next);
    DL_PREPEND2(manager->dead_methods, method, dead.prev, dead.next);
    emi_unlock_unwinding(manager);
}

/* Plugins hear inside the host's own call, even of a method that is freed later, because they name
 * its values, which only the host can keep from moving. */
static void methods_reclaim_locked(em_manager *manager, emi_method *method)
{
    DL_DELETE2(manager->dead_methods, method, dead.prev, dead.next);
    emi_table_forget_dead_locked(manager, method);
    DL_APPEND2(manager->reclaimed, method, dead.prev, dead.next);
    if (!manager->plugins)
        return;
    method->dead.telling = true;
    pthread_cleanup_push(methods_telling_unwound, method);
    emi_unlock(manager);
    for (emi_plugin *plugin = manager->plugins; plugin; plugin = plugin->next)
        if (plugin->reclaiming)
            plugin->reclaiming(plugin, &method->base);
    pthread_cleanup_pop(false);
    emi_lock(manager);
    method->dead.telling = false;
}

static void methods_freeing_unwound(void *argument)
{
    emi_method *method = argument;
    em_manager *manager = emi_manager_of(method);
    emi_mutex_regain(&manager->lock);
    DL_PREPEND2(manager->reclaimed, method, dead.prev, dead.next);
    manager->stats.unreclaimed++;
    manager->freers--;
    emi_unlock_unwinding(manager);
}

static void methods_free_locked(em_manager *manager, emi_method *method)
{
    emi_module *module = (emi_module *)method->base.module;
    manager->stats.unreclaimed--;
    manager->freers++;
    pthread_cleanup_push(methods_freeing_unwound, method);
    emi_unlock(manager);
    methods_discard_all(method);
    emi_observer_forget_method(manager->observer, &method->base);
    pthread_cleanup_pop(false);
    methods_free_one(manager, method);
    emi_lock(manager);
    methods_module_release_locked(module);
    manager->freers--;
    emi_cond_broadcast(&manager->changed);
}

/* The first method that the host has given up and libem no longer holds. */
static emi_method *methods_next_to_free_locked(const em_manager *manager)
{
    emi_method *method = manager->walkers || manager->scanning ? NULL : manager->reclaimed;
    while (method && (method->dead.telling || (method->life && method->life->pins)))
        method = method->dead.next;
    return method;
}

void emi_sweep_locked(em_manager *manager)
{
    methods_sweep_versions_locked(manager);
    if (manager->frozen_dead && !manager->frozen) {
        DL_CONCAT2(manager->reclaimed, manager->frozen_dead, dead.prev, dead.next);
        manager->frozen_dead = NULL;
    }
    for (emi_method *method; (method = methods_next_to_free_locked(manager));) {
        DL_DELETE2(manager->reclaimed, method, dead.prev, dead.next);
        if (manager->frozen && emi_profile_first(&method->base)) /* freeing zeroes counters */
            DL_APPEND2(manager->frozen_dead, method, dead.prev, dead.next);
        else
            methods_free_locked(manager, method);
    }
}

uint64_t em_manager_mark(em_manager *manager)
{
    EMI_CALL;
    if (!manager)
        return 0;
    emi_lock(manager);
    uint64_t mark = manager->last_mark;
    emi_unlock(manager);
    return mark;
}

void em_manager_reclaim(em_manager *manager, uint64_t mark)
{
    EMI_CALL;
    if (!manager)
        return;
    emi_lock(manager);
    manager->safe_mark = emi_max(manager->safe_mark, emi_min(mark, manager->last_mark));
    emi_sweep_locked(manager);
    for (emi_stint stint = {0};
         manager->dead_methods && manager->dead_methods->dead.mark <= manager->safe_mark;
         emi_give_way_locked(manager, &stint)) {
        methods_reclaim_locked(manager, manager->dead_methods);
        emi_sweep_locked(manager);
    }
    for (emi_module *module;
         (module = manager->dead_modules) && module->mark <= manager->safe_mark;) {
        DL_DELETE2(manager->dead_modules, module, prev_dead, next_dead);
        methods_module_release_locked(module);
    }
    emi_unlock(manager);
}

/* The next two are for a manager that is being destroyed, and has no threads left. */
void emi_methods_discard_code(em_manager *manager)
{
    /* Whatever a `discard` asks for is refused, so the lists stay as they are. */
    for (emi_method *method = manager->methods; method; method = method->hh.next)
        method->unloaded = true;
    for (emi_module *module = manager->modules; module; module = module->next)
        module->mark = module->mark ? module->mark : ++manager->last_mark;
    manager->frozen = false;
    em_manager_reclaim(manager, EM_MARK_NOW);
    for (emi_method *method = manager->methods; method; method = method->hh.next)
        methods_discard_all(method);
}

void emi_methods_free(em_manager *manager)
{
    const em_allocator *allocator = &manager->allocator;
    emi_method *method = manager->methods;
    HASH_CLEAR(hh, manager->methods);
    for (emi_method *next; method; method = next) {
        next = method->hh.next;
        methods_free_one(manager, method);
    }
    /* These are left only in a forked child, where a thread that held one is gone. */
    while ((method = manager->reclaimed)) {
        manager->reclaimed = method->dead.next;
        methods_free_one(manager, method);
    }
    for (emi_module *module; (module = manager->modules);) {
        manager->modules = module->next;
        emi_free(allocator, module);
    }
}
