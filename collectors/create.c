/* Creating each type of profile: which key gets which counter or value site. */
#include "base/alloc.h"
#include "base/call.h"
#include "base/error.h"
#include "collectors/flow/flow.h"
#include "collectors/profile.h"
#include "collectors/trigger.h"

#include <em/policy.h>

#include <stdlib.h>
#include <string.h>

/* Also clears `*out`. */
static em_status check_profile_arguments(const em_collector *collector, em_profile_type type,
                                         const em_method *method, em_profile **out)
{
    if (out)
        *out = NULL;
    if (!collector || !method || !out)
        return emi_fail(EM_ERR_ARGUMENT, "a profile needs a collector, a method and a result");
    if (collector->type != type)
        return emi_fail(EM_ERR_ARGUMENT, "collector %s makes another type of profile",
                        collector->name);
    if (method->module->store != collector->store)
        return emi_fail(EM_ERR_ARGUMENT, "method %s and collector %s have different managers",
                        method->name, collector->name);
    return EM_OK;
}

static size_t distinct_ascending(const uint32_t *keys, size_t count)
{
    size_t length = 1;
    while (length < count && keys[length - 1] < keys[length])
        length++;
    return length;
}

/* Value sites are looked up by key as the program runs, which is quickest in wide keys. */
static emi_key_form choose_key_form(em_profile_type type, const uint32_t *keys, size_t count)
{
    if (!keys || !count)
        return EMI_KEYS_IMPLIED;
    if (distinct_ascending(keys, count) < count)
        return EMI_KEYS_WIDE;
    if (keys[count - 1] == count - 1)
        return EMI_KEYS_IMPLIED;
    return keys[count - 1] > UINT16_MAX || type == EM_PROFILE_VALUE ? EMI_KEYS_WIDE
                                                                    : EMI_KEYS_NARROW;
}

static em_status copy_profile_keys(em_profile *profile, const uint32_t *given, size_t count)
{
    uint32_t *keys = profile->keys;
    if (profile->key_form == EMI_KEYS_NARROW) {
        for (size_t i = 0; i < count; i++)
            ((uint16_t *)keys)[i] = (uint16_t)given[i];
        return EM_OK;
    }
    memcpy(keys, given, count * sizeof *keys);
    if (distinct_ascending(keys, count) < count)
        qsort(keys, count, sizeof *keys, emi_compare_u32);
    size_t repeat = distinct_ascending(keys, count);
    if (repeat < count)
        return emi_fail(EM_ERR_EXISTS, "method %s: key %u is given twice", profile->method->name,
                        keys[repeat]);
    for (size_t i = count; i < EMI_KEY_WINDOW; i++)
        keys[i] = keys[count - 1];
    return EM_OK;
}

static em_status add_profile_layout(em_profile *profile, size_t key_count)
{
    const em_allocator *allocator = &profile->collector->store->allocator;
    size_t cell_count = key_count + emi_unkeyed_cells(profile->type);
    emi_layout *layout = profile->layout = emi_new(allocator, emi_layout, 1);
    if (!layout)
        return EM_ERR_MEMORY;
    profile->has_layout = true;
    layout->key_count = (uint32_t)key_count;
    layout->cell_count = cell_count;
    layout->runs = emi_new(allocator, emi_cell *, cell_count / EMI_BLOCK_CELLS + 1);
    return layout->runs ? EM_OK : EM_ERR_MEMORY;
}

/* Makes a profile that has keys but no cells yet. It has a layout, for the caller to fill in, if
 * `with_layout` or if it is too large to do without. */
static em_status begin_profile(em_collector *collector, em_method *method, const uint32_t *keys,
                               size_t count, bool with_layout, em_profile **out)
{
    if (count > EM_MAX_KEYS)
        return emi_fail(EM_ERR_LIMIT, "method %s: %zu keys, and the limit is %d", method->name,
                        count, EM_MAX_KEYS);
    emi_key_form form = choose_key_form(collector->type, keys, count);
    size_t key_bytes = form == EMI_KEYS_WIDE     ? emi_max(count, EMI_KEY_WINDOW) * sizeof(uint32_t)
                       : form == EMI_KEYS_NARROW ? count * sizeof(uint16_t)
                                                 : 0;
    em_profile *profile = emi_alloc(&collector->store->allocator, 1, sizeof *profile + key_bytes);
    if (!profile)
        return EM_ERR_MEMORY;
    profile->collector = collector;
    profile->method = method;
    profile->type = collector->type & 3;
    profile->key_form = form & 3;
    profile->few_keys = (uint16_t)count;
    em_status status = key_bytes ? copy_profile_keys(profile, keys, count) : EM_OK;
    bool many_runs = count + emi_unkeyed_cells(collector->type) > EMI_BLOCK_CELLS;
    if (status == EM_OK && (with_layout || many_runs))
        status = add_profile_layout(profile, count);
    if (status == EM_OK)
        *out = profile;
    else
        emi_profile_free_memory(profile);
    return status;
}

static em_status attach_profile_locked(em_profile *profile)
{
    em_collector *collector = profile->collector;
    em_method *method = profile->method;
    em_profile *newest = method->profiles;
    EMI_TRY(emi_check_thawed(method));
    if (newest && newest->alarm == EMI_RETIRED)
        return emi_fail(EM_ERR_STATE, "method %s has been unloaded", method->name);
    if (em_profile_find(collector, method))
        return emi_fail(EM_ERR_EXISTS, "method %s already has a profile in collector %s",
                        method->name, collector->name);

    size_t count = emi_profile_cell_count(profile);
    emi_cell **run = emi_profile_runs(profile);
    for (size_t first = 0; first < count; first += EMI_BLOCK_CELLS, run++) {
        *run = emi_cells_alloc(&collector->heap, &collector->store->spares, collector, profile,
                               first, emi_min(count - first, EMI_BLOCK_CELLS));
        if (!*run) {
            emi_profile_free_cells_locked(profile, NULL); /* a scan may be under way */
            return EM_ERR_MEMORY;
        }
        if (profile->type == EM_PROFILE_VALUE)
            atomic_store_explicit(&emi_block_of(*run)->has_common, true, memory_order_relaxed);
    }
    emi_profile_watch_locked(profile);
    atomic_init(&profile->next, newest);
    /* Pairs with the load in emi_profile_first(). */
    atomic_store_explicit(&method->profiles, profile, memory_order_release);
    return EM_OK;
}

/* If `status` is EM_OK, gives the profile its cells and attaches it to its method. Frees it on any
 * failure. */
static em_status finish_profile(em_profile *profile, em_status status, em_profile **out)
{
    size_t sites = emi_profile_site_count(profile);
    if (status == EM_OK && sites && profile->layout->sites[sites - 1].key == EM_SITE_NONE)
        status = emi_fail(EM_ERR_ARGUMENT, "method %s: EM_SITE_NONE cannot be a site's key",
                          profile->method->name);
    if (status == EM_OK) {
        emi_mutex_lock(&profile->collector->store->lock);
        status = attach_profile_locked(profile);
        if (status == EM_ERR_EXISTS)
            *out = em_profile_find(profile->collector, profile->method);
        emi_mutex_unlock(&profile->collector->store->lock);
    }
    if (status != EM_OK) {
        emi_profile_free_memory(profile);
        return status;
    }
    *out = profile;
    const emi_store_hooks *hooks = &profile->collector->store->hooks;
    if (hooks->profiled)
        hooks->profiled(hooks->manager, profile);
    return EM_OK;
}

em_status em_backedge_create(em_collector *collector, em_method *method,
                             const em_backedge_desc *desc, em_profile **out)
{
    EMI_CALL;
    em_backedge_desc ours = {0};
    em_profile *profile;
    EMI_TRY(check_profile_arguments(collector, EM_PROFILE_ENTRY_BACKEDGE, method, out));
    if (desc)
        EMI_TRY(emi_read_sized(&ours, sizeof ours, desc, "em_backedge_desc"));
    size_t count = ours.site_count;
    EMI_TRY(begin_profile(collector, method, ours.site_keys, count, count > 0, &profile));
    em_status status = EM_OK;
    if (count > 0) {
        emi_layout *layout = profile->layout;
        layout->sites = emi_new(&collector->store->allocator, emi_loop_site, count);
        if (!layout->sites)
            status = EM_ERR_MEMORY;
        for (; layout->sites && layout->site_count < count; layout->site_count++)
            layout->sites[layout->site_count].key = emi_profile_key(profile, layout->site_count);
    }
    return finish_profile(profile, status, out);
}

static em_status check_edge_graph(const em_edge_desc *desc, const em_method *method)
{
    if (!desc->edges && desc->block_count > 0 && desc->count > 0)
        return emi_fail(EM_ERR_ARGUMENT, "method %s: blocks, but no edges", method->name);
    if (desc->block_count > EM_MAX_KEYS)
        return emi_fail(EM_ERR_LIMIT, "method %s: %zu blocks, and the limit is %d", method->name,
                        desc->block_count, EM_MAX_KEYS);
    for (size_t i = 0; desc->edges && i < desc->count; i++) {
        const em_flow_edge *edge = &desc->edges[i];
        if (edge->from >= desc->block_count ||
            (edge->to >= desc->block_count && edge->to != EM_FLOW_EXIT))
            return emi_fail(EM_ERR_ARGUMENT, "method %s: edge %u->%u is outside its %zu blocks",
                            method->name, edge->from, edge->to, desc->block_count);
        if ((unsigned)edge->placement > EM_FLOW_UNCOUNTABLE)
            return emi_fail(EM_ERR_ARGUMENT, "method %s: edge %u->%u has no valid placement",
                            method->name, edge->from, edge->to);
    }
    return EM_OK;
}

/* While cells are being given out, key_cell says what each edge needs. */
enum { NEEDS_COUNTER, NEEDS_SITE };

static em_status mark_edge_sites(em_profile *profile, const em_edge_desc *desc)
{
    for (size_t i = 0; i < desc->site_count; i++) {
        uint32_t key = desc->site_keys ? desc->site_keys[i] : (uint32_t)i;
        size_t rank = emi_profile_rank(profile, key);
        if (rank >= emi_profile_key_count(profile))
            return emi_fail(EM_ERR_NOT_FOUND, "method %s: site key %u is not an edge's key",
                            profile->method->name, key);
        if (profile->layout->key_cell[rank] == NEEDS_SITE)
            return emi_fail(EM_ERR_EXISTS, "method %s: site key %u is given twice",
                            profile->method->name, key);
        profile->layout->key_cell[rank] = NEEDS_SITE;
    }
    return EM_OK;
}

static em_status copy_edge_graph(em_profile *profile, const em_edge_desc *desc)
{
    const em_allocator *allocator = &profile->collector->store->allocator;
    emi_layout *layout = profile->layout;
    layout->block_count = desc->block_count;
    layout->lists_every_exit = desc->lists_every_exit;
    layout->edges = emi_new(allocator, emi_edge_ends, desc->count);
    layout->lines = desc->lines ? emi_new(allocator, uint32_t, desc->block_count) : NULL;
    layout->file = desc->file ? emi_strdup(allocator, desc->file) : NULL;
    em_flow_edge *plan = emi_new(allocator, em_flow_edge, desc->count);
    em_status status = EM_ERR_MEMORY;
    if (plan && layout->edges && !layout->lines == !desc->lines && !layout->file == !desc->file) {
        if (layout->lines && desc->lines)
            memcpy(layout->lines, desc->lines, desc->block_count * sizeof *desc->lines);
        for (size_t i = 0; i < desc->count; i++) {
            size_t rank = desc->keys ? emi_profile_rank(profile, desc->keys[i]) : i;
            plan[rank] = desc->edges[i];
            if (layout->key_cell[rank] == NEEDS_SITE ||
                (!desc->lists_every_exit && plan[rank].placement == EM_FLOW_ANY))
                plan[rank].placement = EM_FLOW_COUNTED;
            layout->edges[rank] = (emi_edge_ends){plan[rank].from, plan[rank].to};
        }
        status = emi_flow_plan(allocator, plan, desc->count, desc->block_count, layout->key_cell);
    }
    emi_free(allocator, plan);
    return status;
}

static em_status copy_folds(em_profile *profile, const em_edge_desc *desc)
{
    emi_layout *layout = profile->layout;
    emi_store *store = profile->collector->store;
    layout->folds = emi_new(&store->allocator, em_fold, desc->fold_count);
    if (!layout->folds)
        return EM_ERR_MEMORY;
    for (; layout->fold_count < desc->fold_count; layout->fold_count++) {
        em_fold fold = desc->folds ? desc->folds[layout->fold_count] : (em_fold){0};
        if (fold.block >= desc->block_count || !fold.callee || fold.callee->module->store != store)
            return emi_fail(
                EM_ERR_ARGUMENT,
                "method %s: fold %zu needs a block of its graph and a callee of its manager",
                profile->method->name, layout->fold_count);
        layout->folds[layout->fold_count] = fold;
    }
    return EM_OK;
}

static em_status lay_out_edges(em_profile *profile, const em_edge_desc *desc)
{
    const em_allocator *allocator = &profile->collector->store->allocator;
    emi_layout *layout = profile->layout;
    EMI_TRY(check_edge_graph(desc, profile->method));
    layout->key_cell = emi_new(allocator, uint32_t, desc->count);
    if (!layout->key_cell)
        return EM_ERR_MEMORY;
    EMI_TRY(mark_edge_sites(profile, desc));
    if (desc->block_count > 0)
        EMI_TRY(copy_edge_graph(profile, desc));
    if (desc->fold_count > 0)
        EMI_TRY(copy_folds(profile, desc));
    layout->sites = emi_new(allocator, emi_loop_site, desc->site_count);
    if (!layout->sites)
        return EM_ERR_MEMORY;

    layout->cell_count = 1 + desc->site_count;
    for (size_t rank = 0; rank < desc->count; rank++) {
        uint32_t *cell = &layout->key_cell[rank];
        if (*cell == NEEDS_COUNTER) {
            *cell = (uint32_t)layout->cell_count++;
        } else if (*cell == NEEDS_SITE) {
            layout->sites[layout->site_count].key = emi_profile_key(profile, rank);
            *cell = (uint32_t)++layout->site_count;
        }
    }
    return EM_OK;
}

em_status em_edge_create(em_collector *collector, em_method *method, const em_edge_desc *desc,
                         em_profile **out)
{
    EMI_CALL;
    em_edge_desc ours;
    em_profile *profile;
    EMI_TRY(check_profile_arguments(collector, EM_PROFILE_EDGE, method, out));
    EMI_TRY(emi_read_sized(&ours, sizeof ours, desc, "em_edge_desc"));
    bool with_layout = ours.edges || ours.block_count || ours.site_count || ours.fold_count;
    EMI_TRY(begin_profile(collector, method, ours.keys, ours.count, with_layout, &profile));
    profile->checksum = ours.checksum;
    em_status status = with_layout ? lay_out_edges(profile, &ours) : EM_OK;
    return finish_profile(profile, status, out);
}

static em_status check_value_kind(em_value_kind kind, const em_method *method)
{
    if ((unsigned)kind > EM_VALUE_OBJECT)
        return emi_fail(EM_ERR_ARGUMENT, "method %s: %d is not a kind of value", method->name,
                        (int)kind);
    return EM_OK;
}

static em_status copy_value_kinds(em_profile *profile, const em_value_desc *desc)
{
    uint8_t *kinds = emi_new(&profile->collector->store->allocator, uint8_t, desc->count);
    profile->layout->kinds = kinds;
    em_status status = kinds ? EM_OK : EM_ERR_MEMORY;
    for (size_t i = 0; status == EM_OK && i < desc->count; i++) {
        status = check_value_kind(desc->kinds[i], profile->method);
        kinds[desc->keys ? emi_profile_rank(profile, desc->keys[i]) : i] = (uint8_t)desc->kinds[i];
    }
    return status;
}

em_status em_value_create(em_collector *collector, em_method *method, const em_value_desc *desc,
                          em_profile **out)
{
    EMI_CALL;
    em_value_desc ours;
    em_profile *profile;
    EMI_TRY(check_profile_arguments(collector, EM_PROFILE_VALUE, method, out));
    EMI_TRY(emi_read_sized(&ours, sizeof ours, desc, "em_value_desc"));
    EMI_TRY(begin_profile(collector, method, ours.keys, ours.count, ours.kinds, &profile));
    profile->kind = ours.kind;
    em_status status =
        ours.kinds ? copy_value_kinds(profile, &ours) : check_value_kind(ours.kind, method);
    return finish_profile(profile, status, out);
}
