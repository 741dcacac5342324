#include "jit_iface/llvm/cache/units.h"

#include "base/alloc.h"
#include "jit_iface/llvm/cache/packing.h"
#include "jit_iface/llvm/link/link.h"
#include "jit_iface/llvm/memory/memory.h"
#include "jit_iface/llvm/optimize/watching.h"
#include "jit_iface/llvm/watch/versions.h"

#include <em/inline.h>

#include <utlist.h>

typedef struct emi_cached_unit {
    struct emi_cached_unit *prev, *next; /* engine->lock; the rest is immutable */
    emi_span unit;                       /* it follows the products */
    const emi_allocation *allocation;
    emi_tier tier;
    uint32_t count;
    struct cached_product {
        emi_routine *routine;
        uint32_t site;
        const void *code;
    } products[];
} emi_cached_unit;

static bool is_kept(const emi_unit *unit)
{
    return unit->owner->cached && !unit->owner->engine->options.exact_entries;
}

/* Without memory, the next run compiles it again. */
static void keep(const emi_unit *unit, emi_span packed)
{
    em_llvm *engine = unit->owner->engine;
    uint32_t count = unit->products.count;
    size_t bytes = emi_span_length(packed);
    emi_cached_unit *cached =
        emi_alloc(&engine->allocator, 1, sizeof *cached + count * sizeof *cached->products + bytes);
    if (!cached)
        return;
    const uint8_t *copy = memcpy(cached->products + count, packed.at, bytes);
    cached->unit = (emi_span){copy, copy + bytes};
    cached->allocation = unit->allocation;
    cached->tier = unit->tier;
    cached->count = count;
    for (uint32_t i = 0; i < count; i++)
        cached->products[i] =
            (struct cached_product){unit->products.items[i].routine, unit->products.items[i].site,
                                    unit->products.items[i].code};
    emi_engine_lock(engine, NULL);
    DL_APPEND(unit->owner->cached->units, cached);
    emi_engine_unlock(engine);
}

void emi_units_add(const emi_unit *unit)
{
    if (!is_kept(unit))
        return;
    emi_packer out = {.allocator = &unit->owner->engine->allocator};
    emi_unit_pack(&out, unit);
    if (!out.failed)
        keep(unit, emi_packed(&out));
    emi_free(out.allocator, out.bytes);
}

void emi_units_release(em_llvm_module *module)
{
    for (emi_cached_unit *cached = module->cached ? module->cached->units : NULL, *next; cached;
         cached = next) {
        next = cached->next;
        emi_free(&module->engine->allocator, cached);
    }
}

/* ---- Packing ---- */

static emi_product *waiting_entry_locked(const emi_routine *routine, uint32_t site)
{
    const emi_cached_module *cached = emi_module_of(routine)->cached;
    for (uint32_t i = 0; cached && i < cached->loop_entries.count; i++)
        if (cached->loop_entries.items[i].routine == routine &&
            cached->loop_entries.items[i].site == site)
            return &cached->loop_entries.items[i];
    return NULL;
}

/* Newer code may have the address of code that was freed. */
static bool is_code_of_locked(const emi_cached_unit *cached, const struct cached_product *product,
                              const void *code)
{
    return code == product->code && cached->allocation->functions;
}

/* It is needed only if the next run's frames will start in tier 0. */
static bool is_entry_in_use(const emi_cached_unit *cached, const struct cached_product *product)
{
    const emi_routine *routine = product->routine;
    em_llvm *engine = emi_module_of(routine)->engine;
    emi_engine_lock(engine, NULL);
    const emi_product *waiting = waiting_entry_locked(routine, product->site);
    const emi_loop_state *loops = atomic_load(&routine->loops);
    const emi_version *entry =
        loops ? emi_valid_entry(&loops[product->site - routine->edge_count]) : NULL;
    bool used = (waiting && is_code_of_locked(cached, product, waiting->code)) ||
                (entry && is_code_of_locked(cached, product, entry->code));
    used &= !routine->version || routine->parent;
    emi_engine_unlock(engine);
    return used;
}

/* A region has to start in tier 0, so that its probes tell if the next run's cold code is not this
 * one's. Tier 0 is for whatever has run, since optimised code has its bursts there. */
static bool is_in_use(const emi_cached_unit *cached, const struct cached_product *product,
                      bool only_add)
{
    const emi_routine *routine = product->routine;
    em_llvm_module *module = emi_module_of(routine);
    if (product->site != EM_SITE_NONE)
        return is_entry_in_use(cached, product);
    if (routine->packed_in[cached->tier] == module->cached->packs)
        return false;
    if (cached->tier == EMI_BASELINE) {
        const em_profile *profile = em_profile_find(module->engine->edges, routine->method);
        return routine->restored_code[EMI_BASELINE] == product->code ||
               (profile && em_counter_total(em_profile_entry(profile)));
    }
    emi_engine_lock(module->engine, NULL);
    bool used = is_code_of_locked(cached, product, routine->code);
    emi_engine_unlock(module->engine);
    if (only_add && routine->restored_code[EMI_OPTIMIZED])
        used = routine->restored_code[EMI_OPTIMIZED] == product->code;
    return used && !routine->parent;
}

static size_t pack_if_used(const emi_cached_unit *cached, bool only_add, emi_packer *out)
{
    size_t start = out->length, functions = 0;
    emi_pack_number(out, cached->tier);
    emi_pack_number(out, cached->count);
    for (uint32_t i = 0; i < cached->count; i++) {
        emi_routine *routine = cached->products[i].routine;
        bool used = is_in_use(cached, &cached->products[i], only_add);
        if (used && cached->products[i].site == EM_SITE_NONE)
            routine->packed_in[cached->tier] = emi_module_of(routine)->cached->packs;
        emi_pack_number(out, used);
        functions += used;
    }
    if (functions)
        emi_pack_block(out, cached->unit);
    else
        out->length = start;
    return functions;
}

/* The list only grows, so what it has now can be read without the lock. */
void emi_units_pack(em_llvm_module *module, bool only_add, emi_packer *out,
                    size_t functions[EMI_TIERS])
{
    emi_engine_lock(module->engine, NULL);
    const emi_cached_unit *first = module->cached->units, *last = first ? first->prev : NULL;
    emi_engine_unlock(module->engine);
    module->cached->packs++;
    size_t most_bytes = 0; /* growing by doubling would touch four times the memory */
    for (const emi_cached_unit *each = first; each; each = each == last ? NULL : each->next)
        most_bytes += emi_span_length(each->unit) + each->count + 3 * (size_t)EMI_NUMBER_BYTES;
    emi_pack_room(out, most_bytes);
    for (unsigned tier = EMI_TIERS; tier--;) {
        functions[tier] = 0;
        for (const emi_cached_unit *each = first; each; each = each == last ? NULL : each->next)
            if (each->tier == tier)
                functions[tier] += pack_if_used(each, only_add, out);
    }
}

/* ---- Restoring ---- */

static bool is_in_force(const emi_product *product)
{
    for (uint32_t i = 0; i < product->assumed.count; i++)
        if (product->assumed.items[i]->statics_exposed)
            return false;
    for (uint32_t i = 0; i < product->inlined.count; i++)
        if (emi_present_routine(product->inlined.items[i]->symbol) != product->inlined.items[i])
            return false;
    return true;
}

/* The manager cancels the job for a redefinition that comes after it began. */
static void *accept_product(const emi_product *product, em_job *job)
{
    if (em_job_tier(job) == EMI_BASELINE)
        return product->code;
    for (uint32_t i = 0; i < product->inlined.count; i++)
        if (em_job_depend(job, product->inlined.items[i]->method) != EM_OK)
            return NULL;
    emi_watching_tell_copies(product, job);
    return emi_watching_begin(product, job);
}

bool emi_units_serve(const emi_routine *routine, em_job *job, void **code)
{
    emi_product product = {0};
    if (em_job_site(job) != EM_SITE_NONE) {
        em_llvm *engine = emi_module_of(routine)->engine;
        emi_engine_lock(engine, NULL);
        emi_product *waiting = waiting_entry_locked(routine, em_job_site(job));
        if (waiting) {
            product = *waiting;
            waiting->routine = NULL;
        }
        emi_engine_unlock(engine);
    } else if (routine->offered) {
        product = *routine->offered;
    }
    bool served = product.code && is_in_force(&product);
    *code = served ? accept_product(&product, job) : NULL;
    return served;
}

/* The manager asks for a loop entry only when it wants one, which is after the load. */
static void set_aside(const emi_unit *unit, const emi_product *product)
{
    em_llvm_module *module = unit->owner;
    emi_product copy = {.routine = product->routine, .site = product->site, .code = product->code};
    emi_module_lock(module, unit->pool);
    for (uint32_t i = 0; i < product->inlined.count; i++)
        emi_append(&module->pool, &copy.inlined, product->inlined.items[i]);
    for (uint32_t i = 0; i < product->assumed.count; i++)
        emi_append(&module->pool, &copy.assumed, product->assumed.items[i]);
    for (uint32_t i = 0; i < product->declarations.count; i++)
        emi_append(&module->pool, &copy.declarations, product->declarations.items[i]);
    emi_append(&module->pool, &module->cached->loop_entries, copy);
    emi_engine_unlock(module->engine);
}

/* The code goes in as the result of a job, so the manager can invalidate it like any other. */
static bool install(const emi_unit *unit, const emi_product *product)
{
    emi_routine *routine = product->routine;
    if (!is_in_force(product))
        return false;
    if (product->site != EM_SITE_NONE) {
        set_aside(unit, product);
        return false;
    }
    routine->restored_code[unit->tier] = product->code;
    if (atomic_load(&routine->runnable)) { /* optimised code comes first in a pack */
        atomic_store(&routine->probed_code, product->code);
        return false;
    }
    routine->offered = product;
    em_status status = em_method_request(routine->method, unit->tier, EM_URGENCY_NOW);
    routine->offered = NULL;
    return status == EM_OK;
}

size_t emi_units_restore(emi_compiler *compiler, em_llvm_module *module, emi_span in)
{
    size_t functions = 0;
    while (emi_span_length(in)) {
        emi_unit unit = {.compiler = compiler,
                         .owner = module,
                         .pool = &compiler->scratch,
                         .tier = (emi_tier)emi_unpack_32(&in)};
        size_t count = emi_unpack_length(&in);
        bool *in_use = emi_take(unit.pool, bool, count);
        for (size_t i = 0; i < count; i++)
            in_use[i] = emi_unpack_number(&in);
        emi_span packed = emi_unpack_block(&in);
        if (!packed.at)
            emi_abandon(unit.pool, EM_ERR_FORMAT, "the cached code is cut short");
        emi_unit_unpack(&unit, packed, in_use, count);
        emi_unit_place(&unit);
        if (unit.tier == EMI_OPTIMIZED)
            emi_watching_link(&unit);
        if (is_kept(&unit))
            keep(&unit, packed);
        for (size_t i = 0; i < count; i++)
            functions += in_use[i] && install(&unit, &unit.products.items[i]);
        emi_pool_clear(unit.pool);
    }
    return functions;
}
