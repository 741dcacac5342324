#include "collectors/profile.h"

#include "base/alloc.h"
#include "base/call.h"
#include "base/error.h"
#include "collectors/trigger.h"
#include "collectors/value/site.h"

/* Heads the list of a method that was retired with no profile, which spares every method a flag. */
static const em_profile no_more_profiles = {.alarm = EMI_RETIRED};

void emi_profile_free_memory(em_profile *profile)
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

void emi_profile_free_cells_locked(em_profile *profile, emi_spares *spares)
{
    size_t count = emi_profile_cell_count(profile);
    emi_cell **run = emi_profile_runs(profile);
    for (size_t first = 0; first < count && *run; first += EMI_BLOCK_CELLS)
        emi_cells_free(&profile->collector->heap, spares, *run++,
                       emi_min(count - first, EMI_BLOCK_CELLS));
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

const em_fold *emi_profile_folds(const em_profile *profile, size_t *count)
{
    *count = profile->has_layout ? profile->layout->fold_count : 0;
    return *count ? profile->layout->folds : NULL;
}

static bool is_counting_profile(const em_profile *profile)
{
    if (profile && profile->type != EM_PROFILE_VALUE)
        return true;
    emi_set_error("not an entry-backedge or edge profile");
    return false;
}

em_counter *em_profile_entry(const em_profile *profile)
{
    return is_counting_profile(profile) ? (em_counter *)emi_profile_cell(profile, 0) : NULL;
}

em_counter *em_profile_backedge(const em_profile *profile)
{
    if (profile && profile->type == EM_PROFILE_ENTRY_BACKEDGE)
        return (em_counter *)emi_profile_cell(profile, 1 + emi_profile_key_count(profile));
    emi_set_error("not an entry-backedge profile");
    return NULL;
}

em_counter *em_profile_counter(const em_profile *profile, uint32_t key)
{
    if (!is_counting_profile(profile))
        return NULL;
    size_t rank = emi_profile_rank(profile, key);
    if (rank >= emi_profile_key_count(profile)) {
        emi_set_error("method %s has no counter with key %u", profile->method->name, key);
        return NULL;
    }
    uint32_t index = emi_profile_key_cell(profile, rank);
    return index >= EMI_UNCOUNTED ? NULL : (em_counter *)emi_profile_cell(profile, index);
}

em_value_site *em_profile_value_site(const em_profile *profile, uint32_t key)
{
    if (!profile || profile->type != EM_PROFILE_VALUE) {
        emi_set_error("not a value profile");
        return NULL;
    }
    size_t rank = emi_profile_rank(profile, key);
    if (rank >= emi_profile_key_count(profile)) {
        emi_set_error("method %s has no value site with key %u", profile->method->name, key);
        return NULL;
    }
    return (em_value_site *)emi_profile_cell(profile, rank);
}

void emi_profiles_retire(em_method *method)
{
    EMI_LOCKED(&method->module->store->lock);
    if (!method->profiles)
        method->profiles = (em_profile *)&no_more_profiles;
    for (em_profile *profile = emi_profile_first(method); profile; profile = profile->next)
        emi_profile_retire_locked(profile);
}

/* With `keep_closed`, what the closed windows hold of the profile stays there. */
static void profile_reset_locked(em_profile *profile, bool keep_closed)
{
    emi_store *store = profile->collector->store;
    bool closed = store->windows && store->window_calls->release(profile, keep_closed);
    if (!(closed && keep_closed) && store->hooks.resetting)
        store->hooks.resetting(store->hooks.manager, profile);
    if (profile->type == EM_PROFILE_VALUE)
        emi_values_reset_locked(profile);
    else
        emi_counters_reset_locked(profile);
}

em_status em_profile_reset(em_profile *profile)
{
    EMI_CALL;
    if (!profile)
        return emi_fail_null();
    emi_store *store = profile->collector->store;
    EMI_LOCKED(&store->lock);
    EMI_TRY(emi_check_thawed(profile->method));
    profile_reset_locked(profile, false);
    return EM_OK;
}

void emi_profiles_renew(em_method *method)
{
    emi_store *store = method->module->store;
    EMI_LOCKED(&store->lock);
    if (store->windows && !store->frozen)
        store->window_calls->renew(method);
    for (em_profile *each = emi_profile_first(method); each && !store->frozen; each = each->next)
        profile_reset_locked(each, true);
}

void emi_profiles_free(em_method *method)
{
    emi_store *store = method->module->store;
    EMI_LOCKED(&store->lock);
    if (store->windows)
        store->window_calls->destroy(method);
    for (em_profile *profile = emi_profile_first(method), *next; profile; profile = next) {
        next = profile->next;
        emi_profile_retire_locked(profile); /* even if it is already: the scan's sums will fall */
        if (profile->type == EM_PROFILE_VALUE)
            emi_values_free_locked(profile);
        emi_profile_free_cells_locked(profile, store->walkers ? NULL : &store->spares);
        emi_profile_free_memory(profile);
    }
    method->profiles = NULL;
}
