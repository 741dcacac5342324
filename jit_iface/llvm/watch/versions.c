#include "jit_iface/llvm/watch/versions.h"

#include "jit_iface/llvm/memory/stubs.h"
#include "jit_iface/llvm/state/lifetime.h"
#include "jit_iface/llvm/threads/threads.h"

#include <em/code.h>

enum {
    POLL_PERIOD = 2048,
    STRESSED_POLL_PERIOD = 3,
    UNPOLLED_PERIODS = 16, /* that a frame with probes spends in a loop whose entry has no poll */
    MOST_MOVED_FRAMES = 128
};

uint32_t emi_poll_period(const em_llvm *engine)
{
    return engine->options.verify ? STRESSED_POLL_PERIOD : POLL_PERIOD;
}

/* ---- Which loops can be entered ---- */

/* A frame that has moved cannot be given up by a tail call, so a chain of those would pile up. */
bool emi_frames_may_move(const emi_routine *routine)
{
    return atomic_load(&routine->moved_frames) < MOST_MOVED_FRAMES;
}

emi_version *emi_valid_entry(const emi_loop_state *loop)
{
    emi_version *entry = atomic_load(&loop->optimized);
    return entry && !atomic_load(&entry->retired) ? entry : NULL;
}

static uint64_t limit_of(const emi_routine *routine, const emi_loop_state *loop)
{
    const emi_version *entry = emi_valid_entry(loop);
    uint64_t period = emi_poll_period(emi_module_of(routine)->engine);
    if (!entry || !emi_frames_may_move(routine))
        return UINT64_MAX;
    return entry->polls_at_start ? period : UNPOLLED_PERIODS * period;
}

/* Threads race here with no lock, so each checks that what it stored is still right. */
static void update_limits(const emi_routine *routine)
{
    emi_loop_state *loops = atomic_load(&routine->loops);
    for (uint32_t i = 0; i < routine->loop_count; i++)
        for (uint64_t limit; (limit = limit_of(routine, &loops[i])) != loops[i].limit;)
            atomic_store(&loops[i].limit, limit);
}

void emi_loops_create_locked(emi_routine *routine, uint32_t count)
{
    emi_loop_state *loops = emi_take(&emi_module_of(routine)->pool, emi_loop_state, count);
    for (uint32_t i = 0; i < count; i++)
        loops[i].limit = UINT64_MAX;
    routine->loop_count = count;
    atomic_store(&routine->loops, loops);
}

/* ---- Versions ---- */

emi_version *emi_version_create_locked(emi_routine *routine, uint8_t *code)
{
    emi_version *version = emi_take(&emi_module_of(routine)->pool, emi_version, 1);
    *version = (emi_version){.older = routine->versions, .routine = routine, .holders = 1};
    version->code = code;
    return routine->versions = version;
}

void emi_loop_set_probed_locked(emi_version *version, uint32_t loop)
{
    atomic_store(&atomic_load(&version->routine->loops)[loop].probed, version);
}

void emi_upkeep_post(emi_routine *routine)
{
    if (!atomic_exchange(&routine->upkeep_posted, true))
        emi_task_post(emi_module_of(routine)->engine, &routine->upkeep);
}

static void release(emi_version *version)
{
    if (version && atomic_fetch_sub(&version->holders, 1) == 1)
        emi_upkeep_post(version->routine);
}

/* If the destination still has the version after we have counted ourselves, it had not let go. */
static emi_version *acquire(emi_destination *destination)
{
    for (;;) {
        emi_version *version = atomic_load(destination);
        atomic_fetch_add(&version->holders, 1);
        if (atomic_load(destination) == version)
            return version;
        release(version);
    }
}

/* Returns the version that the loop's state no longer holds, or NULL. */
static emi_version *install_loop_entry_locked(emi_routine *routine, uint32_t loop,
                                              emi_version *version)
{
    emi_destination *entry = &atomic_load(&routine->loops)[loop].optimized;
    emi_version *old = atomic_load(entry);
    if (old == version)
        return NULL;
    if (version)
        atomic_store(entry, version);
    if (old)
        atomic_store(&old->retired, true);
    update_limits(routine);
    return version ? old : NULL;
}

/* Returns the version that it replaces, or NULL. */
static emi_version *install_entry_locked(emi_routine *routine, emi_version *version, void *code)
{
    emi_version *old = atomic_exchange(&routine->version, version);
    if (code && !version)
        atomic_store(&routine->probed_code, code);
    if (!old || old == version)
        return NULL;
    atomic_store(&old->retired, true);
    return old;
}

/* No call is aimed at it any more. */
static void await_reclaim(emi_version *version)
{
    em_llvm_module *module = emi_module_of(version->routine);
    emi_engine_lock(module->engine, NULL);
    version->replaced_at = ++module->engine->modules->clock;
    version->next_replaced = module->replaced;
    module->replaced = version;
    emi_engine_unlock(module->engine);
}

void emi_version_install(emi_routine *routine, uint32_t site, void *code)
{
    em_llvm *engine = emi_module_of(routine)->engine;
    emi_engine_lock(engine, NULL);
    emi_version *version = routine->versions, *replaced = NULL, *dropped = NULL;
    while (version && version->code != code)
        version = version->older;
    if (site == EM_SITE_NONE)
        replaced = install_entry_locked(routine, version, code);
    else if (site - routine->edge_count < routine->loop_count)
        dropped = install_loop_entry_locked(routine, site - routine->edge_count, version);
    emi_engine_unlock(engine);
    release(dropped);
    if (site == EM_SITE_NONE)
        emi_routine_install(routine, code);
    if (replaced)
        await_reclaim(replaced);
}

/* ---- Frames ---- */

static void count_moved_frame(emi_routine *routine, int change)
{
    if (!routine->makes_tail_calls)
        return;
    int before = atomic_fetch_add(&routine->moved_frames, change);
    if ((before < MOST_MOVED_FRAMES) != (before + change < MOST_MOVED_FRAMES))
        update_limits(routine);
}

void *emi_next_code(emi_transfer *transfer)
{
    emi_version *left = transfer->held, *next = transfer->to ? acquire(transfer->to) : NULL;
    *transfer = (emi_transfer){.held = next};
    release(left);
    if (left && !next)
        count_moved_frame(left->routine, -1);
    if (next && !left)
        count_moved_frame(next->routine, 1);
    return next ? next->code : NULL;
}

/* ---- Freeing ---- */

/* The functions of one unit share their room, which goes with the last of them. */
static void free_code(emi_version *version)
{
    em_llvm_module *module = emi_module_of(version->routine);
    emi_engine_lock(module->engine, NULL);
    emi_allocation *allocation = version->allocation;
    version->allocation = NULL;
    emi_engine_unlock(module->engine);
    if (!allocation)
        return;
    em_code_unregister(em_manager_observer(module->engine->manager), version->code);
    emi_engine_lock(module->engine, NULL);
    if (--allocation->functions == 0)
        emi_code_free_locked(module, allocation);
    emi_engine_unlock(module->engine);
}

/* A frame that counts itself in such a version finds that it is too late, and never runs it. */
void emi_versions_free_unheld(emi_routine *routine)
{
    em_llvm *engine = emi_module_of(routine)->engine;
    emi_engine_lock(engine, NULL);
    emi_version *newest = routine->versions;
    emi_engine_unlock(engine);
    for (emi_version *version = newest; version; version = version->older)
        if (!atomic_load(&version->holders))
            free_code(version);
}

void emi_versions_free_replaced(em_llvm_module *module, uint64_t mark)
{
    emi_engine_lock(module->engine, NULL);
    emi_version **rest = &module->replaced;
    while (*rest && (*rest)->replaced_at > mark)
        rest = &(*rest)->next_replaced;
    emi_version *version = *rest;
    *rest = NULL;
    if (!module->replaced && !module->engine->stack_maps) /* no old code is left */
        module->recompiled_bytes = 0;
    emi_engine_unlock(module->engine);
    for (; version; version = version->next_replaced)
        free_code(version);
}
