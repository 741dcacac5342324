#include "jit_iface/llvm/cache/units.h"

#include "base/alloc.h"
#include "jit_iface/llvm/ir/context.h"
#include "jit_iface/llvm/ir/region.h"
#include "jit_iface/llvm/link/link.h"
#include "jit_iface/llvm/optimize/watching.h"

#include <utlist.h>

typedef enum symbol_kind { GLOBAL, REGION } symbol_kind;

static const double share_scale = 1 << 20;

typedef struct emi_cached_unit {
    struct emi_cached_unit *prev, *next; /* engine->lock; the rest is immutable */
    emi_packer unit;
    uint32_t count;
    struct cached_product {
        const emi_routine *routine;
        const void *code;
    } products[];
} emi_cached_unit;

/* ---- Packing ---- */

static void pack_routine(emi_packer *out, const emi_routine *routine)
{
    /* No region starts at block 0, which stands for a function, or at EMI_NONE, for a context. */
    emi_pack_number(out, routine->origin ? EMI_NONE : routine->root);
    if (routine->origin) {
        pack_routine(out, routine->origin);
        pack_routine(out, routine->caller);
        emi_pack_number(out, routine->call_key);
        return;
    }
    if (!routine->parent) {
        emi_pack_number(out, routine->symbol->index);
        return;
    }
    pack_routine(out, routine->parent);
    emi_pack_number(out, routine->parent->checksum);
}

static void pack_product(emi_packer *out, const emi_product *product)
{
    pack_routine(out, product->routine);
    emi_pack_number(out, em_method_size(product->routine->method));
    emi_pack_number(out, product->declarations.count);
    for (uint32_t i = 0; i < product->declarations.count; i++) {
        const emi_declaration *each = &product->declarations.items[i];
        emi_pack_number(out, each->kind);
        pack_routine(out, each->routine);
        emi_pack_number(out, each->copy);
        emi_pack_number(out, each->block);
        emi_pack_number(out, each->site);
        emi_pack_number(out, (uint64_t)(each->share * share_scale));
    }
}

static void pack_symbol(emi_packer *out, const emi_symbol *symbol)
{
    if (symbol->index != EMI_NONE) {
        emi_pack_number(out, GLOBAL);
        emi_pack_number(out, symbol->index);
    } else {
        emi_pack_number(out, REGION);
        pack_routine(out, symbol->routine);
    }
}

static void pack_unit(emi_packer *out, const emi_unit *unit)
{
    emi_pack_block(out, unit->object);
    for (uint32_t i = 0; i < unit->products.count; i++)
        pack_product(out, &unit->products.items[i]);
    emi_pack_number(out, unit->symbols.count);
    for (uint32_t i = 0; i < unit->symbols.count; i++)
        pack_symbol(out, unit->symbols.items[i]);
    emi_pack_number(out, unit->places.count);
    for (uint32_t i = 0; i < unit->places.count; i++) {
        emi_pack_text(out, unit->places.items[i].file);
        emi_pack_number(out, unit->places.items[i].line);
        emi_pack_number(out, unit->places.items[i].column);
    }
}

static void free_unit(const em_llvm *engine, emi_cached_unit *cached)
{
    emi_free(&engine->allocator, cached->unit.bytes);
    emi_free(&engine->allocator, cached);
}

/* Without memory, the next run compiles it again. */
void emi_units_add(const emi_unit *unit)
{
    em_llvm_module *module = unit->owner;
    em_llvm *engine = module->engine;
    uint32_t count = unit->products.count;
    emi_cached_unit *cached =
        module->cached
            ? emi_alloc(&engine->allocator, 1, sizeof *cached + count * sizeof *cached->products)
            : NULL;
    if (!cached)
        return;
    cached->unit.allocator = &engine->allocator;
    cached->count = count;
    for (uint32_t i = 0; i < count; i++)
        cached->products[i] =
            (struct cached_product){unit->products.items[i].routine, unit->products.items[i].code};
    pack_unit(&cached->unit, unit);
    if (cached->unit.failed) {
        free_unit(engine, cached);
        return;
    }
    emi_engine_lock(engine, NULL);
    DL_APPEND(module->cached->units, cached);
    emi_engine_unlock(engine);
}

void emi_units_release(em_llvm_module *module)
{
    for (emi_cached_unit *cached = module->cached ? module->cached->units : NULL, *next; cached;
         cached = next) {
        next = cached->next;
        free_unit(module->engine, cached);
    }
}

/* A loop entry serves only frames of tier 0. A region has to start there, so that its probes tell
 * if the next run's cold code is not this one's. */
static bool in_use_locked(const struct cached_product *product, bool only_add)
{
    const emi_routine *routine = product->routine;
    const void *code = only_add && routine->restored_code ? routine->restored_code : routine->code;
    return !routine->parent && code == product->code;
}

size_t emi_units_pack(em_llvm_module *module, bool only_add, emi_packer *out)
{
    em_llvm *engine = module->engine;
    size_t functions = 0;
    emi_engine_lock(engine, NULL);
    for (const emi_cached_unit *cached = module->cached->units; cached; cached = cached->next) {
        size_t before = functions;
        for (uint32_t i = 0; i < cached->count; i++)
            functions += in_use_locked(&cached->products[i], only_add);
        if (functions == before)
            continue;
        emi_pack_number(out, cached->count);
        for (uint32_t i = 0; i < cached->count; i++)
            emi_pack_number(out, in_use_locked(&cached->products[i], only_add));
        emi_pack_block(out, emi_packed(&cached->unit));
    }
    emi_engine_unlock(engine);
    return functions;
}

/* ---- Restoring ---- */

/* The checksum is a last defence: were the parent's body another here, the region's first call
 * would end the process, and not run the wrong blocks. */
static emi_routine *unpack_routine(const emi_unit *unit, emi_span *in)
{
    uint32_t root = emi_unpack_32(in);
    if (!root)
        return unit->owner->symbols[emi_unpack_32(in)].routine;
    emi_routine *parent = unpack_routine(unit, in);
    if (root == EMI_NONE) {
        emi_routine *caller = unpack_routine(unit, in);
        emi_routine *context = emi_context_make(unit->compiler, parent, caller, emi_unpack_32(in));
        if (context == parent)
            emi_abandon(unit->pool, EM_ERR_LIMIT,
                        "cached code needs more contexts than the budget allows");
        return context;
    }
    parent->checksum = emi_unpack_32(in);
    return emi_region_routine(unit->compiler, parent, root);
}

static void unpack_product(emi_unit *unit, emi_span *in, bool in_use)
{
    emi_product product = {.routine = unpack_routine(unit, in), .site = EM_SITE_NONE};
    uint32_t size = emi_unpack_32(in);
    if (in_use)
        em_method_set_body(product.routine->method, size, 0);
    for (size_t left = emi_unpack_length(in); left; left--) {
        emi_declaration each = {.kind = (enum emi_declaration_kind)emi_unpack_32(in)};
        each.routine = unpack_routine(unit, in);
        each.copy = emi_unpack_32(in);
        each.block = emi_unpack_32(in);
        each.site = emi_unpack_32(in);
        each.share = (double)emi_unpack_number(in) / share_scale;
        emi_append(unit->pool, &product.declarations, each);
    }
    emi_append(unit->pool, &unit->products, product);
}

static emi_symbol *unpack_symbol(const emi_unit *unit, emi_span *in)
{
    uint64_t kind = emi_unpack_number(in);
    if (kind == GLOBAL)
        return &unit->owner->symbols[emi_unpack_32(in)];
    return unpack_routine(unit, in)->symbol;
}

static void unpack_unit(emi_unit *unit, emi_span in, const bool *in_use, size_t count)
{
    emi_span object = emi_unpack_block(&in);
    if (!object.at)
        emi_abandon(unit->pool, EM_ERR_FORMAT, "cached code is cut short");
    size_t bytes = emi_span_length(object);
    const uint8_t *aligned = memcpy(emi_take(unit->pool, uint8_t, bytes), object.at, bytes);
    unit->object = (emi_span){aligned, aligned + bytes};
    for (size_t i = 0; i < count; i++)
        unpack_product(unit, &in, in_use[i]);
    for (size_t left = emi_unpack_length(&in); left; left--)
        emi_append(unit->pool, &unit->symbols, unpack_symbol(unit, &in));
    for (size_t left = emi_unpack_length(&in); left; left--) {
        em_line place = {.file = emi_unpack_text(&in)};
        place.line = emi_unpack_32(&in);
        place.column = emi_unpack_32(&in);
        emi_append(unit->pool, &unit->places, place);
    }
}

/* The code goes in as the result of a job, so the manager can invalidate it like any other. */
static bool install(const emi_product *product)
{
    emi_routine *routine = product->routine;
    routine->offered = product;
    em_status status = em_method_request(routine->method, EMI_OPTIMIZED, EM_URGENCY_NOW);
    routine->offered = NULL;
    routine->restored_code = product->code;
    return status == EM_OK;
}

size_t emi_units_restore(emi_compiler *compiler, em_llvm_module *module, emi_span in)
{
    size_t functions = 0;
    while (emi_span_length(in)) {
        emi_unit unit = {.compiler = compiler,
                         .owner = module,
                         .pool = &compiler->scratch,
                         .tier = EMI_OPTIMIZED};
        size_t count = emi_unpack_length(&in);
        bool *in_use = emi_take(unit.pool, bool, count);
        for (size_t i = 0; i < count; i++)
            in_use[i] = emi_unpack_number(&in);
        unpack_unit(&unit, emi_unpack_block(&in), in_use, count);
        emi_unit_place(&unit);
        emi_watching_link(&unit);
        emi_units_add(&unit);
        for (size_t i = 0; i < count; i++)
            functions += in_use[i] && install(&unit.products.items[i]);
    }
    return functions;
}
