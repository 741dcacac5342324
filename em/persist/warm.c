/* Warm start: queues what a saved profile says was hot, and lends its counts to snapshots until the
 * run has learned better. */
#include "em/persist/warm.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "collectors/snapshot_sum.h"
#include "em/core/value_names.h"
#include "em/lifecycle.h"
#include "em/persist/restore.h"

static void warm_destroy(emi_plugin *plugin)
{
    emi_warm *warm = (emi_warm *)plugin;
    em_saved_destroy(warm->saved);
    emi_free(&warm->manager->allocator, warm);
}

emi_warm *emi_warm_of(em_manager *manager)
{
    return (emi_warm *)emi_manager_plugin(manager, warm_destroy);
}

uint32_t emi_record_checksum(const em_method *method)
{
    uint32_t own = em_method_checksum(method), of_edges = 0;
    for (em_profile *live = emi_profile_first(method); live; live = emi_profile_next(live))
        emi_profile_edge_checksum(live, &of_edges);
    return own ? own : of_edges;
}

/* Whether the record has edge profiles, and none with the checksum of one of the method's. */
static bool warm_edges_differ(const emi_method_record *record, const em_method *method)
{
    bool compared = false;
    for (em_profile *live = emi_profile_first(method); live; live = emi_profile_next(live)) {
        emi_span parts = record->parts;
        uint32_t checksum;
        bool has_edges = emi_profile_edge_checksum(live, &checksum);
        for (size_t i = 0; has_edges && i < record->part_count; i++) {
            emi_part_summary part = emi_part_next(&parts);
            if (part.type == EM_PROFILE_EDGE && part.checksum == checksum)
                return false;
            compared |= part.type == EM_PROFILE_EDGE;
        }
    }
    return compared;
}

typedef enum warm_verdict {
    WARM_FITS,
    WARM_NEW,
    WARM_BODY_CHANGED,
    WARM_EDGES_CHANGED
} warm_verdict;

/* A method with no checksum may be one whose body the host has not read yet, so it fits for now. */
static warm_verdict warm_look_up(const emi_warm *warm, const em_method *method,
                                 emi_warm_match *match)
{
    uint32_t checksum = em_method_checksum(method);
    if (!*method->name || !em_saved_find(warm->saved, method->module->name, method->name,
                                         emi_record_checksum(method), &match->index))
        return WARM_NEW;
    match->record = emi_method_record_unpack(emi_saved_method(warm->saved, match->index));
    if (checksum && checksum != match->record.key.checksum)
        return WARM_BODY_CHANGED;
    return warm_edges_differ(&match->record, method) ? WARM_EDGES_CHANGED : WARM_FITS;
}

em_status em_method_check_saved(const em_method *method)
{
    if (!method)
        return emi_fail_null();
    const emi_warm *warm = emi_warm_of(emi_store_hooks_of(method->module->store)->manager);
    if (!warm)
        return emi_fail(EM_ERR_STATE, "no saved profile is loaded");
    emi_warm_match match;
    switch (warm_look_up(warm, method, &match)) {
    case WARM_NEW:
        return emi_fail(EM_ERR_NOT_FOUND, "%s is not in the saved profile", method->name);
    case WARM_BODY_CHANGED:
        return emi_fail(EM_ERR_MISMATCH, "%s has changed: its checksum is %#x, and was %#x",
                        method->name, em_method_checksum(method), match.record.key.checksum);
    case WARM_EDGES_CHANGED:
        return emi_fail(EM_ERR_MISMATCH, "%s has changed: its edges have another checksum",
                        method->name);
    default:
        return EM_OK;
    }
}

/* A failed guard or a drift shows that the program no longer does what was saved. Counts that reach
 * a threshold are all that a cold start would have had, unless they are a few bursts' samples. */
static bool warm_has_learned_better(const emi_outcome *outcome)
{
    const em_explanation *end = &outcome->end;
    bool counted = (end->entry_threshold && end->entries >= end->entry_threshold) ||
                   (end->backedge_threshold && end->backedges >= end->backedge_threshold);
    return outcome->guard_failed || outcome->drifted || (counted && !outcome->only_sampled);
}

bool emi_warm_find(const emi_warm *warm, const em_method *method, const emi_outcome *outcome,
                   emi_warm_match *match)
{
    match->relied_on = !warm_has_learned_better(outcome);
    return warm_look_up(warm, method, match) == WARM_FITS;
}

static bool warm_relies_on(const emi_warm *warm, const em_method *method, emi_warm_match *match)
{
    if (warm_look_up(warm, method, match) != WARM_FITS)
        return false;
    emi_outcome outcome;
    emi_method_outcome(method, &outcome);
    return !warm_has_learned_better(&outcome);
}

static void warm_reclaiming(emi_plugin *plugin, em_method *method)
{
    emi_warm *warm = (emi_warm *)plugin;
    emi_warm_match match;
    if (warm_relies_on(warm, method, &match))
        warm->relied_on[match.index] = true;
}

/* Resolving may start a garbage collection, so each value goes straight into `site`, which the
 * collector can see. */
static void warm_resolve(em_manager *manager, const em_value_counts *saved, em_value_counts *site,
                         em_value_count *room)
{
    *site = (em_value_counts){saved->key, saved->kind, saved->total, saved->total, 0, room};
    for (size_t i = 0; i < saved->count; i++) {
        em_value_count top = saved->top[i];
        const char *name = (const char *)(uintptr_t)top.value;
        if (saved->kind == EM_VALUE_INTEGER ||
            emi_value_resolve(manager, saved->kind, name, &top.value)) {
            room[site->count++] = top;
            site->unknown = emi_sub_sat(site->unknown, top.count);
        }
    }
}

static void warm_release(void *snapshot)
{
    em_snapshot_release(snapshot);
}

static em_snapshot *warm_sum(const emi_warm *warm, const em_snapshot *saved,
                             const em_snapshot *live)
{
    const em_host *host = &warm->manager->host;
    emi_snapshot_sizes sizes = saved->sizes;
    sizes.values = sizes.value_sites * EM_MAX_VALUES;
    em_snapshot *sum = emi_snapshot_new(host->allocator, sizes);
    if (!sum)
        return NULL;
    emi_snapshot_copy_counts(sum, saved);
    emi_snapshot_track(sum, warm->manager->store);
    pthread_cleanup_push(warm_release, sum);
    for (size_t i = 0; i < sizes.value_sites; i++)
        warm_resolve(warm->manager, &saved->value_sites[i], &sum->value_sites[i],
                     sum->values + i * EM_MAX_VALUES);
    pthread_cleanup_pop(false);
    emi_snapshot_add(sum, (emi_addend){live, 1, .backedges = true, .edges = true, .values = true});
    emi_snapshot_flag_edges(sum);
    return sum;
}

/* Live counts are added in, so that an edge that has run never reads zero. Without memory, they are
 * all that the compiler gets. */
static void warm_amend(emi_plugin *plugin, const em_method *method, em_snapshot **snapshot)
{
    const emi_warm *warm = (const emi_warm *)plugin;
    em_snapshot *live = *snapshot;
    emi_warm_match match;
    if (!warm_relies_on(warm, method, &match))
        return;
    em_snapshot *saved = emi_method_record_snapshot(&warm->manager->allocator, &match.record,
                                                    live->has_edges ? &live->checksum : NULL);
    em_snapshot *sum;
    pthread_cleanup_push(warm_release, saved);
    sum = saved && emi_snapshot_covers(saved, live) ? warm_sum(warm, saved, live) : NULL;
    pthread_cleanup_pop(true);
    if (sum) {
        em_snapshot_release(live);
        *snapshot = sum;
    }
}

static void warm_profiled(emi_plugin *plugin, em_profile *profile)
{
    emi_warm_match match;
    if (warm_look_up((const emi_warm *)plugin, emi_profile_method(profile), &match) == WARM_FITS)
        emi_restore_profile(profile, &match.record);
}

static void warm_registered(emi_plugin *plugin, em_method *method)
{
    emi_warm_match match;
    if (warm_look_up((const emi_warm *)plugin, method, &match) != WARM_FITS)
        return;
    emi_restore_method(method, &match.record);
    for (em_profile *each = emi_profile_first(method); each; each = emi_profile_next(each))
        emi_restore_profile(each, &match.record);
}

static bool warm_visit(void *context, em_method *method)
{
    warm_registered(context, method);
    return true;
}

em_status em_manager_load(em_manager *manager, const char *path)
{
    EMI_CALL;
    if (!manager || !path)
        return emi_fail_null();
    const em_allocator *allocator = &manager->allocator;
    em_saved *saved;
    EMI_TRY(em_saved_read(allocator, path, &saved));
    emi_warm *warm = emi_alloc(
        allocator, 1, sizeof *warm + em_saved_method_count(saved) * sizeof *warm->relied_on);
    if (!warm) {
        em_saved_destroy(saved);
        return EM_ERR_MEMORY;
    }
    warm->plugin = (emi_plugin){.registered = warm_registered,
                                .profiled = warm_profiled,
                                .reclaiming = warm_reclaiming,
                                .amend = warm_amend,
                                .destroy = warm_destroy};
    warm->manager = manager;
    warm->saved = saved;
    if (emi_manager_attach(manager, &warm->plugin) != &warm->plugin) {
        warm_destroy(&warm->plugin);
        return emi_fail(EM_ERR_EXISTS, "%s: a profile is already loaded; merge them first", path);
    }
    emi_restore_costs(manager, saved);
    em_method_each(manager, warm_visit, warm); /* without memory, they tier up by themselves */
    return EM_OK;
}
