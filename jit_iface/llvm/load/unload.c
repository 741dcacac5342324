#include "jit_iface/llvm/load/unload.h"

#include "base/call.h"
#include "jit_iface/llvm/baseline/predict.h"
#include "jit_iface/llvm/cache/cache.h"
#include "jit_iface/llvm/load/symbols.h"
#include "jit_iface/llvm/memory/stubs.h"
#include "jit_iface/llvm/runtime/runtime.h"
#include "jit_iface/llvm/state/lifetime.h"
#include "jit_iface/llvm/threads/threads.h"

static em_status refuse_locked(const em_llvm_module *module)
{
    const em_llvm *engine = module->engine;
    for (em_llvm_module *user = NULL; (user = emi_module_before_locked(engine, user));) {
        for (uint32_t i = 0; user->loaded && i < user->symbol_count; i++) {
            const emi_symbol *used = user->symbols[i].definition;
            if (used && used->module == module)
                return emi_fail(
                    EM_ERR_BUSY, "module %s cannot be unloaded, since module %s needs its %s",
                    em_module_name(module->methods), em_module_name(user->methods), used->name);
        }
    }
    return emi_fail(EM_ERR_BUSY,
                    "module %s cannot be unloaded, since a module that is being loaded needs it",
                    em_module_name(module->methods));
}

em_status emi_unload(em_llvm_module *module)
{
    em_llvm *engine = module->engine;
    emi_engine_lock(engine, NULL);
    em_status status = module->dependents ? refuse_locked(module) : EM_OK;
    if (status == EM_OK) {
        emi_symbols_withdraw_locked(module);
        emi_redefinitions_withdraw_locked(module);
    }
    emi_engine_unlock(engine);
    EMI_TRY(status);
    if (module->loaded) {
        emi_cache_file(module);
        EMI_WINDOW(EMI_OPEN_SIGNALS);
        emi_run_exit_handlers(module);
    }
    emi_engine_lock(engine, NULL);
    module->unloaded = true;
    emi_guesses_withdraw_locked(module);
    emi_tasks_withdraw_locked(module);
    if (module->is_first && !module->loaded)
        engine->has_first = false;
    emi_engine_unlock(engine);
    emi_module_retire(module);
    return EM_OK;
}

static void free_module(em_llvm_module *module)
{
    emi_cache_release(module);
    emi_runtime_stop(module);
    emi_memory_release(module);
    emi_module_free(module);
}

void emi_free_unreachable(em_llvm *engine)
{
    for (em_llvm_module *module; (module = emi_module_take_unreachable(engine));) {
        if (module->stubs)
            em_code_unregister(em_manager_observer(engine->manager), module->stubs);
        emi_engine_lock(engine, NULL); /* for emi_any_routine_at_locked() */
        emi_engine_unlock(engine);
        free_module(module);
    }
}

void emi_free_modules(em_llvm *engine)
{
    emi_names_clear(&engine->definitions, &engine->allocator);
    for (em_llvm_module *module; (module = emi_module_before_locked(engine, NULL)) ||
                                 (module = emi_module_take_unreachable(engine));)
        free_module(module);
}
