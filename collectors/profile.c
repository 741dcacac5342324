/* What every profile has: its keys, its cells, and its place on its method's list. */
#include "collectors/profile.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "collectors/trigger.h"
#include "collectors/value/value.h"

#include <stdlib.h>
#include <string.h>

/* Heads the list of a method that was retired with no profile, which spares every method a flag. */
static const em_profile no_more_profiles = {.alarm = EMI_RETIRED};

em_status emi_profile_check_arguments(const em_collector *collector, em_profile_type type,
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

static void free_profile_memory(em_profile *profile)
{
    const em_allocator *allocator = &profile->collector->store->allocator;
    if (profile->has_layout) {
        emi_layout *layout = profile->layout;
        void *parts[] = {
            layout->runs, layout->key_cell, layout->sites, layout->edges,   layout->lines,
            layout->file, layout->folds,    layout->kinds, layout->derived, layout};
        for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
            emi_free(allocator, parts[i]);
    }
    emi_free(allocator, profile);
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

em_status emi_profile_begin(em_collector *collector, em_method *method, const uint32_t *keys,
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
        free_profile_memory(profile);
    return status;
}

static emi_cell **profile_runs(em_profile *profile)
{
    return profile->has_layout ? profile->layout->runs : &profile->cells;
}

static void free_profile_cells_locked(em_profile *profile, emi_spares *spares)
{
    size_t count = emi_profile_cell_count(profile);
    emi_cell **run = profile_runs(profile);
    for (size_t first = 0; first < count && *run; first += EMI_BLOCK_CELLS)
        emi_cells_free(&profile->collector->heap, spares, *run++,
                       emi_min(count - first, EMI_BLOCK_CELLS));
}

static em_status attach_profile_locked(em_profile *profile)
{
    em_collector *collector = profile->collector;
    em_method *method = profile->method;
    em_profile *newest = method->profiles;
    if (collector->store->frozen)
        return emi_fail(EM_ERR_STATE, "method %s: profiling is frozen", method->name);
    if (newest && newest->alarm == EMI_RETIRED)
        return emi_fail(EM_ERR_STATE, "method %s has been unloaded", method->name);
    if (em_profile_find(collector, method))
        return emi_fail(EM_ERR_EXISTS, "method %s already has a profile in collector %s",
                        method->name, collector->name);

    size_t count = emi_profile_cell_count(profile);
    emi_cell **run = profile_runs(profile);
    for (size_t first = 0; first < count; first += EMI_BLOCK_CELLS, run++) {
        *run = emi_cells_alloc(&collector->heap, &collector->store->spares, collector, profile,
                               first, emi_min(count - first, EMI_BLOCK_CELLS));
        if (!*run) {
            free_profile_cells_locked(profile, NULL); /* a scan may be under way */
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

em_status emi_profile_finish(em_profile *profile, em_status status, em_profile **out)
{
    if (status == EM_OK) {
        emi_mutex_lock(&profile->collector->store->lock);
        status = attach_profile_locked(profile);
        if (status == EM_ERR_EXISTS)
            *out = em_profile_find(profile->collector, profile->method);
        emi_mutex_unlock(&profile->collector->store->lock);
    }
    if (status != EM_OK) {
        free_profile_memory(profile);
        return status;
    }
    *out = profile;
    const emi_store_hooks *hooks = &profile->collector->store->hooks;
    if (hooks->profiled)
        hooks->profiled(hooks->manager, profile);
    return EM_OK;
}

em_profile *emi_profile_first(const em_method *method)
{
    em_profile *newest = method->profiles;
    return newest == &no_more_profiles ? NULL : newest;
}

em_profile *emi_profile_next(const em_profile *profile)
{
    return profile->next;
}

em_method *emi_profile_method(const em_profile *profile)
{
    return profile->method;
}

em_collector *emi_profile_collector(const em_profile *profile)
{
    return profile->collector;
}

em_profile_type emi_profile_type(const em_profile *profile)
{
    return profile->type;
}

bool emi_profile_edge_checksum(const em_profile *profile, uint32_t *checksum)
{
    if (profile->type == EM_PROFILE_EDGE)
        *checksum = profile->checksum;
    return profile->type == EM_PROFILE_EDGE;
}

em_profile *em_profile_find(const em_collector *collector, const em_method *method)
{
    em_profile *profile = method ? emi_profile_first(method) : NULL;
    while (profile && profile->collector != collector)
        profile = profile->next;
    return profile;
}

void emi_profiles_retire(em_method *method)
{
    emi_mutex_lock(&method->module->store->lock);
    if (!method->profiles)
        method->profiles = (em_profile *)&no_more_profiles;
    for (em_profile *profile = emi_profile_first(method); profile; profile = profile->next)
        emi_profile_retire_locked(profile);
    emi_mutex_unlock(&method->module->store->lock);
}

void emi_profiles_free_locked(em_method *method)
{
    emi_store *store = method->module->store;
    for (em_profile *profile = emi_profile_first(method), *next; profile; profile = next) {
        next = profile->next;
        emi_profile_retire_locked(profile); /* even if it is already: the scan's sums will fall */
        if (profile->type == EM_PROFILE_VALUE)
            emi_values_free_locked(profile);
        free_profile_cells_locked(profile, store->walkers ? NULL : &store->spares);
        free_profile_memory(profile);
    }
    method->profiles = NULL;
}
