#include "jit_iface/llvm/cache/packing.h"

#include "jit_iface/llvm/baseline/profiles.h"
#include "jit_iface/llvm/ir/context.h"
#include "jit_iface/llvm/ir/region.h"

typedef enum symbol_kind { GLOBAL, ROUTINE, LANE, ANCHOR } symbol_kind;

static const double share_scale = 1 << 20;

/* ---- Packing ---- */

static void pack_global(emi_packer *out, const emi_unit *unit, const emi_symbol *symbol)
{
    uint32_t place = emi_place_among_needs(unit->owner, symbol->module);
    out->failed |= place == EMI_NONE;
    emi_pack_number(out, place);
    emi_pack_number(out, symbol->index);
}

static void pack_routine(emi_packer *out, const emi_unit *unit, const emi_routine *routine)
{
    /* No region starts at block 0, which stands for a function, or at EMI_NONE, for a context. */
    emi_pack_number(out, routine->origin ? EMI_NONE : routine->root);
    if (routine->origin) {
        pack_routine(out, unit, routine->origin);
        pack_routine(out, unit, routine->caller);
        emi_pack_number(out, routine->call_key);
        return;
    }
    if (!routine->parent) {
        pack_global(out, unit, routine->symbol);
        return;
    }
    pack_routine(out, unit, routine->parent);
    emi_pack_number(out, routine->parent->checksum);
}

static void pack_profiles(emi_packer *out, const emi_unit *unit, const emi_profiles *profiles)
{
    const emi_shape *shape = &profiles->shape;
    const em_edge_desc *edges = &profiles->edges;
    const uint64_t numbers[] = {shape->checksum,    shape->size,
                                shape->edge_count,  shape->loop_count,
                                shape->site_count,  shape->makes_tail_calls,
                                edges->block_count, edges->lists_every_exit,
                                profiles->layout};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        emi_pack_number(out, numbers[i]);
    for (uint32_t i = 0; i < shape->site_count; i++) {
        emi_pack_text(out, shape->site_names[i]);
        emi_pack_number(out, profiles->kinds[i]);
    }
    for (size_t i = 0; i < edges->count; i++) {
        emi_pack_number(out, edges->edges[i].from);
        emi_pack_number(out, edges->edges[i].to);
        emi_pack_number(out, edges->edges[i].weight);
        emi_pack_number(out, edges->edges[i].placement);
    }
    emi_pack_number(out, edges->fold_count);
    for (size_t i = 0; i < edges->fold_count; i++) {
        emi_pack_number(out, edges->folds[i].block);
        pack_routine(out, unit, em_method_handle(edges->folds[i].callee));
    }
    emi_pack_text(out, edges->file);
    for (size_t i = 0; edges->file && *edges->file && i < edges->block_count; i++)
        emi_pack_number(out, edges->lines[i]);
}

static void pack_product(emi_packer *out, const emi_unit *unit, const emi_product *product)
{
    pack_routine(out, unit, product->routine);
    if (unit->tier == EMI_BASELINE) {
        pack_profiles(out, unit, product->profiles);
        return;
    }
    emi_pack_number(out, product->site);
    emi_pack_number(out, em_method_size(product->routine->method));
    for (uint32_t i = 0; i < unit->owner->needs.count; i++) {
        const em_llvm_module *needed = unit->owner->needs.items[i];
        emi_pack_number(out, needed->statics_assumed && !needed->statics_exposed);
    }
    emi_pack_number(out, product->inlined.count);
    for (uint32_t i = 0; i < product->inlined.count; i++)
        pack_routine(out, unit, product->inlined.items[i]);
    emi_pack_number(out, product->declarations.count);
    for (uint32_t i = 0; i < product->declarations.count; i++) {
        const emi_declaration *each = &product->declarations.items[i];
        emi_pack_number(out, each->kind);
        pack_routine(out, unit, each->routine);
        emi_pack_number(out, each->copy);
        emi_pack_number(out, each->block);
        emi_pack_number(out, each->site);
        emi_pack_number(out, (uint64_t)(each->share * share_scale));
    }
}

static void pack_symbol(emi_packer *out, const emi_unit *unit, const emi_symbol *symbol)
{
    if (symbol->index != EMI_NONE) {
        emi_pack_number(out, GLOBAL);
        pack_global(out, unit, symbol);
    } else if (symbol->routine) {
        emi_pack_number(out, ROUTINE);
        pack_routine(out, unit, symbol->routine);
    } else if (symbol->anchor) {
        emi_pack_number(out, ANCHOR);
        pack_routine(out, unit, symbol->anchor->routine);
        emi_pack_number(out, symbol->anchor->kind);
        emi_pack_number(out, symbol->anchor->key);
    } else {
        emi_pack_number(out, LANE);
        out->failed |= symbol != &unit->owner->lane;
    }
}

void emi_unit_pack(emi_packer *out, const emi_unit *unit)
{
    emi_pack_block(out, unit->object);
    for (uint32_t i = 0; i < unit->products.count; i++)
        pack_product(out, unit, &unit->products.items[i]);
    emi_pack_number(out, unit->symbols.count);
    for (uint32_t i = 0; i < unit->symbols.count; i++)
        pack_symbol(out, unit, unit->symbols.items[i]);
    emi_pack_number(out, unit->places.count);
    for (uint32_t i = 0; i < unit->places.count; i++) {
        emi_pack_text(out, unit->places.items[i].file);
        emi_pack_number(out, unit->places.items[i].line);
        emi_pack_number(out, unit->places.items[i].column);
    }
}

/* ---- Unpacking ---- */

static emi_symbol *unpack_global(const emi_unit *unit, emi_span *in)
{
    const em_llvm_module *module = unit->owner->needs.items[emi_unpack_32(in)];
    return &module->symbols[emi_unpack_32(in)];
}

/* The checksum is a last defence: were the parent's body another here, the region's first call
 * would end the process, and not run the wrong blocks. */
static emi_routine *unpack_routine(const emi_unit *unit, emi_span *in)
{
    uint32_t root = emi_unpack_32(in);
    if (!root)
        return unpack_global(unit, in)->routine;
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

static emi_profiles *unpack_profiles(const emi_unit *unit, emi_span *in)
{
    emi_profiles *profiles = emi_take(unit->pool, emi_profiles, 1);
    emi_shape *shape = &profiles->shape;
    uint32_t *const numbers[] = {&shape->checksum, &shape->size, &shape->edge_count,
                                 &shape->loop_count, &shape->site_count};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        *numbers[i] = emi_unpack_32(in);
    shape->makes_tail_calls = emi_unpack_number(in);
    em_edge_desc *desc = &profiles->edges;
    *desc = (em_edge_desc){.size = sizeof *desc,
                           .count = shape->edge_count + shape->loop_count,
                           .checksum = shape->checksum,
                           .site_count = shape->loop_count,
                           .block_count = emi_unpack_32(in)};
    desc->lists_every_exit = emi_unpack_number(in);
    profiles->layout = emi_unpack_number(in);

    shape->site_names = emi_take(unit->pool, const char *, shape->site_count);
    profiles->kinds = emi_take(unit->pool, em_value_kind, shape->site_count);
    for (uint32_t i = 0; i < shape->site_count; i++) {
        shape->site_names[i] = emi_unpack_text(in);
        profiles->kinds[i] = (em_value_kind)emi_unpack_32(in);
    }
    em_flow_edge *edges = emi_take(unit->pool, em_flow_edge, desc->count);
    for (size_t i = 0; i < desc->count; i++) {
        edges[i].from = emi_unpack_32(in);
        edges[i].to = emi_unpack_32(in);
        edges[i].weight = emi_unpack_32(in);
        edges[i].placement = emi_unpack_32(in);
    }
    uint32_t *site_keys = emi_take(unit->pool, uint32_t, shape->loop_count);
    for (uint32_t i = 0; i < shape->loop_count; i++)
        site_keys[i] = shape->edge_count + i;
    desc->fold_count = emi_unpack_32(in);
    em_fold *folds = emi_take(unit->pool, em_fold, desc->fold_count);
    for (size_t i = 0; i < desc->fold_count; i++) {
        folds[i].block = emi_unpack_32(in);
        folds[i].callee = unpack_routine(unit, in)->method;
    }
    desc->folds = folds;
    const char *file = emi_unpack_text(in);
    uint32_t *lines = *file ? emi_take(unit->pool, uint32_t, desc->block_count) : NULL;
    for (size_t i = 0; lines && i < desc->block_count; i++)
        lines[i] = emi_unpack_32(in);
    desc->edges = edges;
    desc->site_keys = site_keys;
    desc->file = lines ? file : NULL;
    desc->lines = lines;
    return profiles;
}

/* The code is of no use if its counters are laid out otherwise in this run. */
static bool restore_profiles(const emi_unit *unit, emi_routine *routine,
                             const emi_profiles *profiles)
{
    if (!routine->method)
        emi_require(unit->pool, emi_routine_register(routine));
    emi_share_shape(unit->pool, routine, &profiles->shape);
    return emi_profiles_create(unit->compiler, routine, profiles) == profiles->layout;
}

static void unpack_product(emi_unit *unit, emi_span *in, bool *in_use)
{
    emi_product product = {.routine = unpack_routine(unit, in), .site = EM_SITE_NONE};
    if (unit->tier == EMI_BASELINE) {
        product.profiles = unpack_profiles(unit, in);
        *in_use = *in_use && restore_profiles(unit, product.routine, product.profiles);
        emi_append(unit->pool, &unit->products, product);
        return;
    }
    product.site = emi_unpack_32(in);
    uint32_t size = emi_unpack_32(in);
    if (*in_use)
        em_method_set_body(product.routine->method, size, 0);
    for (uint32_t i = 0; i < unit->owner->needs.count; i++) {
        if (!emi_unpack_number(in))
            continue;
        unit->owner->needs.items[i]->statics_assumed = true;
        emi_append(unit->pool, &product.assumed, unit->owner->needs.items[i]);
    }
    for (size_t left = emi_unpack_length(in); left; left--)
        emi_append(unit->pool, &product.inlined, unpack_routine(unit, in));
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

static emi_symbol *unpack_symbol(emi_unit *unit, emi_span *in)
{
    uint64_t kind = emi_unpack_number(in);
    if (kind == GLOBAL)
        return unpack_global(unit, in);
    if (kind == LANE)
        return &unit->owner->lane;
    const emi_routine *routine = unpack_routine(unit, in);
    if (kind == ROUTINE)
        return routine->symbol;
    emi_anchor_kind at = (emi_anchor_kind)emi_unpack_32(in);
    emi_symbol *anchor = emi_anchor_create(unit, routine, at, emi_unpack_32(in));
    anchor->weak = true; /* a product that is not in use has no profile */
    return anchor;
}

void emi_unit_unpack(emi_unit *unit, emi_span in, bool *in_use, size_t count)
{
    emi_span object = emi_unpack_block(&in);
    if (!object.at)
        emi_abandon(unit->pool, EM_ERR_FORMAT, "cached code is cut short");
    size_t bytes = emi_span_length(object);
    const uint8_t *aligned = memcpy(emi_take(unit->pool, uint8_t, bytes), object.at, bytes);
    unit->object = (emi_span){aligned, aligned + bytes};
    for (size_t i = 0; i < count; i++)
        unpack_product(unit, &in, &in_use[i]);
    for (size_t left = emi_unpack_length(&in); left; left--)
        emi_append(unit->pool, &unit->symbols, unpack_symbol(unit, &in));
    for (size_t left = emi_unpack_length(&in); left; left--) {
        em_line place = {.file = emi_unpack_text(&in)};
        place.line = emi_unpack_32(&in);
        place.column = emi_unpack_32(&in);
        emi_append(unit->pool, &unit->places, place);
    }
}
