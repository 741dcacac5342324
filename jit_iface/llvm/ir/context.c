#include "jit_iface/llvm/ir/context.h"

#include "jit_iface/llvm/memory/stubs.h"

#include <em/inline.h>

static emi_routine *find_locked(const emi_routine *origin, const emi_routine *caller, uint32_t key)
{
    for (uint32_t i = 0; i < origin->contexts.count; i++) {
        emi_routine *each = origin->contexts.items[i];
        if (each->caller == caller && each->call_key == key)
            return each;
    }
    return NULL;
}

emi_routine *emi_context_find(emi_routine *origin, emi_routine *caller, uint32_t key)
{
    em_llvm *engine = emi_module_of(origin)->engine;
    emi_engine_lock(engine, NULL);
    emi_routine *context = find_locked(origin, caller, key);
    emi_engine_unlock(engine);
    return context && context->registered ? context : origin;
}

emi_routine *emi_context_make(emi_compiler *compiler, emi_routine *origin, emi_routine *caller,
                              uint32_t key)
{
    em_llvm_module *module = emi_module_of(origin);
    if (emi_module_of(caller) != module) /* which may be unloaded first */
        return origin;
    emi_module_lock(module, &compiler->scratch);
    emi_routine *made = NULL;
    if (!find_locked(origin, caller, key)) {
        made = emi_routine_add_locked(module, emi_pool_print(&module->pool, "%s@%s:%u",
                                                             origin->symbol->name,
                                                             caller->symbol->name, key));
        made->origin = origin;
        made->caller = caller;
        made->call_key = key;
        emi_append(&module->pool, &origin->contexts, made);
    }
    emi_engine_unlock(module->engine);
    if (made) /* a region has no method until its first call */
        made->registered =
            em_method_split(origin->method,
                            caller->method ? caller->method : emi_function_of(caller)->method, key,
                            made, &made->method) == EM_OK;
    return emi_context_find(origin, caller, key);
}
