#include "jit_iface/llvm/upkeep.h"

#include "jit_iface/llvm/baseline/baseline.h"
#include "jit_iface/llvm/link/link.h"
#include "jit_iface/llvm/watch/versions.h"

static void compile_probed_entries(emi_compiler *compiler, void *context)
{
    emi_routine *routine = context;
    em_llvm_module *module = emi_module_of(routine);
    const emi_body *body = emi_body_of(compiler, routine);
    emi_loop_state *loops = atomic_load(&routine->loops);
    emi_unit unit;
    emi_unit_begin(&unit, compiler, module, EMI_BASELINE);
    for (uint32_t i = 0; i < body->loops.count; i++)
        if (atomic_exchange(&loops[i].wants_probed, false))
            emi_emit_probed_entry(&unit, body, i);
    if (!unit.products.count)
        return;
    emi_verify(compiler);
    emi_unit_link(&unit);
    emi_module_lock(module, unit.pool);
    for (uint32_t i = 0; i < unit.products.count; i++)
        emi_loop_set_probed_locked(emi_version_create_locked(routine, unit.products.items[i].code),
                                   unit.products.items[i].site - emi_loop_key(body, 0));
    emi_engine_unlock(module->engine);
}

void emi_serve_upkeep(emi_task *task)
{
    emi_routine *routine = (emi_routine *)((char *)task - offsetof(emi_routine, upkeep));
    atomic_store(&routine->upkeep_posted, false);
    emi_with_compiler(emi_module_of(routine)->engine, EMI_BASELINE, compile_probed_entries,
                      routine);
}
