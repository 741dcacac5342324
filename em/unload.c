#include "em/unload.h"
#include "base/error.h"
#include "em/core/inlining.h"
#include "em/core/method_table.h"
#include "em/core/state.h"
#include "em/notice.h"
#include "observe/hooks.h"

void emi_method_unload_locked(emi_method *method)
{
    em_manager *manager = emi_manager_of(method);
    if (method->tiering) {
        emi_invalidate_copies_locked(method, 0, "unloaded");
        while (method->tiering->contexts)
            emi_method_unload_locked(method->tiering->contexts);
        if (method->tiering->origin)
            emi_context_unlink_locked(method);
    }
    emi_table_remove_locked(manager, method);
    emi_retire_method(manager->retired, method);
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
        emi_method_unload_locked(method);
    emi_unlock(manager);
    return status;
}

/* Finishes an unloading that was cut short. */
static void unload_module_end(void *argument)
{
    emi_module *module = argument;
    em_manager *manager = module->manager;
    emi_mutex_regain(&manager->lock);
    while (module->methods)
        emi_method_unload_locked(module->methods);
    if (module->mark == UINT64_MAX)
        emi_retire_module(manager->retired, module);
    emi_table_release_module_locked(module);
    emi_mutex_unlock(&manager->lock);
}

em_status em_module_unload(em_module *public_module)
{
    EMI_CALL;
    if (!public_module)
        return emi_fail_null();
    emi_module *module = (emi_module *)public_module;
    em_manager *manager = module->manager;
    if (module == manager->table->own_module)
        return emi_fail(EM_ERR_ARGUMENT, "methods that were given no module are unloaded singly");
    emi_lock(manager);
    if (module->mark) {
        em_status status = emi_fail(EM_ERR_STATE, "%s is already unloaded", module->name);
        emi_unlock(manager);
        return status;
    }
    module->mark = UINT64_MAX; /* it takes no new method, and no reclaim covers it yet */
    module->holds++;
    pthread_cleanup_push(unload_module_end, module);
    for (emi_stint stint = {0}; module->methods; emi_give_way_locked(manager, &stint))
        emi_method_unload_locked(module->methods);
    emi_retire_module(manager->retired, module);
    emi_unlock(manager);
    emi_observer_remove_module(manager->observer, public_module);
    pthread_cleanup_pop(true);
    return EM_OK;
}
