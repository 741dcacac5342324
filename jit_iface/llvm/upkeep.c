#include "jit_iface/llvm/upkeep.h"

#include "jit_iface/llvm/baseline/baseline.h"
#include "jit_iface/llvm/ir/running.h"
#include "jit_iface/llvm/link/link.h"
#include "jit_iface/llvm/watch/versions.h"

static bool wants_code(const emi_routine *routine)
{
    const emi_loop_state *loops = atomic_load(&routine->loops);
    bool wanted = !loops || (routine->wants_probed && !routine->probed_code);
    for (uint32_t i = 0; loops && i < routine->loop_count; i++)
        wanted |= loops[i].wants_probed && !loops[i].probed;
    return wanted;
}

/* This code is no version of the manager's, which has optimised code for all of these places. */
static void compile_probed_code(emi_compiler *compiler, void *context)
{
    emi_routine *routine = context;
    em_llvm_module *module = emi_module_of(routine);
    const emi_body *body = emi_body_of(compiler, routine);
    const emi_loop_state *loops = atomic_load(&routine->loops);
    emi_unit unit;
    emi_unit_begin(&unit, compiler, module, EMI_BASELINE);
    if (routine->wants_probed && !routine->probed_code)
        emi_emit_baseline(&unit, body);
    for (uint32_t i = 0; i < body->loops.count; i++)
        if (loops[i].wants_probed && !loops[i].probed)
            emi_emit_probed_entry(&unit, body, i);
    if (!unit.products.count)
        return;
    emi_mark_running(&unit);
    emi_verify(compiler);
    emi_unit_link(&unit);
    emi_module_lock(module, unit.pool);
    for (uint32_t i = 0; i < unit.products.count; i++) {
        const emi_product *product = &unit.products.items[i];
        if (product->site == EM_SITE_NONE)
            atomic_store(&routine->probed_code, product->code);
        else
            emi_loop_set_probed_locked(emi_version_create_locked(routine, product->code),
                                       product->site - emi_loop_key(body, 0));
    }
    emi_engine_unlock(module->engine);
}

void emi_serve_upkeep(emi_task *task)
{
    emi_routine *routine = (emi_routine *)((char *)task - offsetof(emi_routine, upkeep));
    em_llvm_module *module = emi_module_of(routine);
    atomic_store(&routine->upkeep_posted, false);
    if (atomic_load(&module->unloaded))
        return;
    emi_versions_free_unheld(routine);
    if (wants_code(routine))
        emi_with_compiler(module->engine, EMI_BASELINE, compile_probed_code, routine);
}
