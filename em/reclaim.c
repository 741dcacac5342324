#include "em/reclaim.h"
#include "em/core/method_table.h"
#include "em/core/plugin.h"
#include "em/core/state.h"
#include "em/core/threads.h"
#include "em/core/watch.h"
#include "em/notice.h"
#include "observe/hooks.h"

static void reclaim_discard(const em_jit *jit, emi_method *method, void *code)
{
    if (jit->desc.discard)
        EMI_CALL_HOST(jit->desc.discard(jit->desc.context, &method->base, code));
}

/* Nothing else can reach the method now, so this needs no lock. If it is cut short, the next call
 * goes on from there. */
static void reclaim_discard_all(emi_method *method)
{
    if (!method->tiering && method->entry && !method->discarded) {
        method->discarded = true;
        reclaim_discard(emi_chain_locked(method)->jits[0], method, method->entry);
    }
    for (emi_version *version = method->tiering ? method->tiering->versions : NULL; version;
         version = version->next) {
        void *code = version->code;
        version->code = NULL;
        if (code)
            reclaim_discard(version->jit, method, code);
    }
}

static void reclaim_free_one(em_manager *manager, emi_method *method)
{
    emi_profiles_free(&method->base);
    emi_tiering_free(method);
    emi_free(&manager->allocator, method);
}

static void reclaim_version_end(void *argument)
{
    emi_version *version = argument;
    em_manager *manager = version->jit->manager;
    emi_mutex_regain(&manager->lock);
    emi_version_free_locked(version);
    emi_mutex_unlock(&manager->lock);
}

/* Releases the lock, as do the next three. */
static void reclaim_sweep_versions_locked(em_manager *manager)
{
    emi_version *version;
    while ((version = manager->retired->versions) && version->mark <= manager->retired->safe_mark) {
        DL_DELETE(manager->retired->versions, version);
        manager->retired->count--;
        pthread_cleanup_push(reclaim_version_end, version);
        emi_mutex_unlock(&manager->lock);
        reclaim_discard(version->jit, version->notice.method, version->code);
        pthread_cleanup_pop(true);
        emi_lock(manager);
    }
}

static void reclaim_telling_unwound(void *argument)
{
    emi_method *method = argument;
    em_manager *manager = emi_manager_of(method);
    emi_mutex_regain(&manager->lock);
    method->dead.telling = false;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the method is in the list */
    DL_DELETE(manager->retired->reclaimed, method);
    DL_PREPEND(manager->retired->methods, method);
    emi_unlock_unwinding(manager);
}

/* Plugins hear inside the host's own call, even of a method that is freed later, because they name
 * its values, which only the host can keep from moving. */
static void reclaim_method_locked(em_manager *manager, emi_method *method)
{
    DL_DELETE(manager->retired->methods, method);
    emi_table_forget_dead_locked(manager, method);
    DL_APPEND(manager->retired->reclaimed, method);
    if (!manager->plugins)
        return;
    method->dead.telling = true;
    pthread_cleanup_push(reclaim_telling_unwound, method);
    emi_unlock(manager);
    EMI_PLUGINS_TELL(manager, reclaiming, &method->base);
    pthread_cleanup_pop(false);
    emi_lock(manager);
    method->dead.telling = false;
}

static void reclaim_freeing_unwound(void *argument)
{
    emi_method *method = argument;
    em_manager *manager = emi_manager_of(method);
    emi_mutex_regain(&manager->lock);
    DL_PREPEND(manager->retired->reclaimed, method);
    manager->retired->count++;
    manager->retired->freers--;
    emi_unlock_unwinding(manager);
}

static void reclaim_free_locked(em_manager *manager, emi_method *method)
{
    emi_module *module = (emi_module *)method->base.module;
    manager->retired->count--;
    manager->retired->freers++;
    emi_watch_free_locked(method->tiering ? method->tiering->watch : NULL);
    pthread_cleanup_push(reclaim_freeing_unwound, method);
    emi_unlock(manager);
    reclaim_discard_all(method);
    emi_observer_forget_method(manager->observer, &method->base);
    pthread_cleanup_pop(false);
    reclaim_free_one(manager, method);
    emi_lock(manager);
    emi_table_release_module_locked(module);
    manager->retired->freers--;
    emi_cond_broadcast(&manager->changed);
}

/* The first method that the host has given up and libem no longer holds. */
static emi_method *reclaim_next_to_free_locked(const em_manager *manager)
{
    emi_method *method = manager->retired->walkers || manager->threads->scanning
                             ? NULL
                             : manager->retired->reclaimed;
    while (method && (method->dead.telling || (method->tiering && method->tiering->pins)))
        method = method->next;
    return method;
}

void emi_sweep_locked(em_manager *manager)
{
    reclaim_sweep_versions_locked(manager);
    if (manager->retired->frozen && !manager->frozen) {
        DL_CONCAT(manager->retired->reclaimed, manager->retired->frozen);
        manager->retired->frozen = NULL;
    }
    for (emi_method *method; (method = reclaim_next_to_free_locked(manager));) {
        DL_DELETE(manager->retired->reclaimed, method);
        if (manager->frozen && emi_profile_first(&method->base)) /* freeing zeroes counters */
            DL_APPEND(manager->retired->frozen, method);
        else
            reclaim_free_locked(manager, method);
    }
}

uint64_t em_manager_mark(em_manager *manager)
{
    EMI_CALL;
    if (!manager)
        return 0;
    emi_lock(manager);
    uint64_t mark = manager->retired->last_mark;
    emi_unlock(manager);
    return mark;
}

void em_manager_reclaim(em_manager *manager, uint64_t mark)
{
    EMI_CALL;
    if (!manager)
        return;
    emi_lock(manager);
    manager->retired->safe_mark =
        emi_max(manager->retired->safe_mark, emi_min(mark, manager->retired->last_mark));
    emi_sweep_locked(manager);
    for (emi_stint stint = {0}; manager->retired->methods &&
                                manager->retired->methods->dead.mark <= manager->retired->safe_mark;
         emi_give_way_locked(manager, &stint)) {
        reclaim_method_locked(manager, manager->retired->methods);
        emi_sweep_locked(manager);
    }
    for (emi_module *module;
         (module = manager->retired->modules) && module->mark <= manager->retired->safe_mark;) {
        DL_DELETE2(manager->retired->modules, module, prev_dead, next_dead);
        emi_table_release_module_locked(module);
    }
    emi_unlock(manager);
}

/* The next two are for a manager that is being destroyed, and has no threads left. */
void emi_methods_discard_code(em_manager *manager)
{
    /* Whatever a `discard` asks for is refused, so the lists stay as they are. */
    for (emi_method *method = manager->table->methods; method; method = method->hh.next)
        emi_method_end_locked(method);
    for (emi_module *module = manager->table->modules; module; module = module->next)
        module->mark = module->mark ? module->mark : ++manager->retired->last_mark;
    em_manager_reclaim(manager, EM_MARK_NOW);
    for (emi_method *method = manager->table->methods; method; method = method->hh.next)
        reclaim_discard_all(method);
}

void emi_methods_free(em_manager *manager)
{
    const em_allocator *allocator = &manager->allocator;
    emi_method *method = manager->table->methods;
    HASH_CLEAR(hh, manager->table->methods);
    for (emi_method *next; method; method = next) {
        next = method->hh.next;
        emi_table_forget_name_locked(manager, method);
        reclaim_free_one(manager, method);
    }
    /* These are left only in a forked child, where a thread that held one is gone. */
    while ((method = manager->retired->reclaimed)) {
        manager->retired->reclaimed = method->next;
        reclaim_free_one(manager, method);
    }
    for (emi_module *module = manager->table->modules, *next; module; module = next) {
        next = module->next;
        emi_free(allocator, module);
    }
}
