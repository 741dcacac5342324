#include "em/persist/capture.h"
#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "collectors/windows.h"
#include "em/core/record.h"
#include "em/persist/fork.h"
#include "em/persist/restore.h"
#include "em/persist/sections.h"
#include "em/persist/warm.h"
#include "em/registry.h"

#include <inttypes.h>
#include <stdlib.h>

/* Calls of a method that the host folded into its callers, worked out from their blocks. */
typedef struct folded_calls {
    uintptr_t callee; /* only compared, since it may have been freed */
    uint64_t calls;
    bool estimated;
} folded_calls;

typedef struct capture_walk {
    em_manager *manager;
    const emi_inheritance *inheritance; /* or NULL */
    const emi_warm *warm;               /* or NULL */
    emi_packer outcome;
    emi_sections sections;
    em_snapshot *snapshot; /* whose values the host is naming */

    /* Only for a whole capture. */
    em_saved *saved;
    emi_packer record;
    folded_calls *folds; /* one for each block that ran, sorted by callee */
    size_t fold_count, fold_capacity;
    bool *relied_on; /* by loaded record */
    em_status (*add_freed)(em_manager *manager, em_saved *saved, uint64_t *count);
    bool has_freed;
    uint64_t freed_count;
    em_status status;
} capture_walk;

static em_status capture_begin(capture_walk *walk, em_manager *manager)
{
    *walk = (capture_walk){.manager = manager, .warm = emi_warm_of(manager)};
    walk->outcome.allocator = walk->record.allocator = &manager->allocator;
    walk->sections.fields.allocator = &manager->allocator;
    return emi_inheritance_of(manager, &walk->inheritance);
}

static void capture_end(capture_walk *walk)
{
    em_snapshot_release(walk->snapshot);
    em_saved_destroy(walk->saved);
    emi_sections_free(&walk->sections);
    emi_free(walk->outcome.allocator, walk->outcome.bytes);
    emi_free(walk->outcome.allocator, walk->record.bytes);
    emi_free(walk->outcome.allocator, walk->relied_on);
    emi_free(walk->outcome.allocator, walk->folds);
}

/* ---- Folded calls ---- */

static em_status capture_folds_of_caller(capture_walk *walk, const em_profile *profile)
{
    size_t count;
    const em_fold *folds = emi_profile_folds(profile, &count);
    if (!count)
        return EM_OK;
    if (!EMI_RESERVE(&walk->manager->allocator, walk->folds, walk->fold_capacity,
                     walk->fold_count + count))
        return EM_ERR_MEMORY;
    em_snapshot *counts;
    EMI_TRY(emi_own_snapshot(walk->inheritance, profile, &counts));
    for (const em_fold *fold = folds; fold < folds + count; fold++)
        if (counts->blocks[fold->block].count)
            walk->folds[walk->fold_count++] = (folded_calls){
                (uintptr_t)fold->callee, counts->blocks[fold->block].count, counts->estimated};
    em_snapshot_release(counts);
    return EM_OK;
}

static bool capture_visit_caller(void *context, em_method *method)
{
    capture_walk *walk = context;
    for (const em_profile *each = emi_profile_first(method); each && walk->status == EM_OK;
         each = emi_profile_next(each))
        walk->status = capture_folds_of_caller(walk, each);
    return walk->status == EM_OK;
}

static int capture_compare_folds(const void *left, const void *right)
{
    const folded_calls *a = left, *b = right;
    return (a->callee > b->callee) - (a->callee < b->callee);
}

static folded_calls capture_folded_calls(const capture_walk *walk, const em_method *callee)
{
    folded_calls sum = {.callee = (uintptr_t)callee};
    const folded_calls *each = walk->fold_count ? bsearch(&sum, walk->folds, walk->fold_count,
                                                          sizeof sum, capture_compare_folds)
                                                : NULL;
    while (each && each > walk->folds && each[-1].callee == sum.callee)
        each--;
    for (; each && each < walk->folds + walk->fold_count && each->callee == sum.callee; each++) {
        sum.calls = emi_add_sat(sum.calls, each->calls);
        sum.estimated |= each->estimated;
    }
    return sum;
}

/* ---- One method ---- */

static emi_method_record capture_head(capture_walk *walk, const em_method *method,
                                      const emi_outcome *outcome)
{
    uint32_t tier = outcome->end.tier == EM_TIER_NONE ? 0 : outcome->end.tier;
    emi_method_record head = {
        .key = {method->module->name, method->name, emi_record_checksum(method)},
        .size = em_method_size(method),
        .tier = tier,
        .warm_tier = (uint32_t)emi_max(tier, outcome->wanted_tier),
        .runs = 1,
        .hot_runs = tier || outcome->wanted_tier || outcome->end.hot_ns,
        .hot_at_ns = outcome->end.hot_ns,
    };
    emi_warm_match match;
    if (walk->warm && emi_warm_find(walk->warm, method, outcome, &match)) {
        /* Being queued at the start says nothing of when it was needed. */
        if (head.hot_runs && match.record.hot_runs)
            head.hot_at_ns = match.record.hot_at_ns;
        /* A body that was never read is taken to be the saved one, so the two share a record. */
        head.key.checksum = match.record.key.checksum;
        emi_gather_ages(&match.record, outcome, &walk->sections);
        if (walk->relied_on)
            walk->relied_on[match.index] |= match.relied_on;
    }
    return head;
}

static em_status capture_recent_values(capture_walk *walk, const em_method *method)
{
    em_status status = emi_snapshot_take_recent(method, NULL, 0, false, &walk->snapshot);
    if (status == EM_OK)
        emi_gather_top_values(walk->snapshot, emi_store_hooks_of(method->module->store),
                              EM_SECTION_RECENT, &walk->sections);
    em_snapshot_release(walk->snapshot);
    walk->snapshot = NULL;
    return status;
}

static em_status capture_pack(capture_walk *walk, const em_method *method, emi_packer *out)
{
    const em_profile *profiles[EMI_SAVED_MAX_PARTS];
    size_t count = 0;
    for (const em_profile *each = emi_profile_first(method); each; each = emi_profile_next(each)) {
        if (count == EMI_SAVED_MAX_PARTS)
            return emi_fail(EM_ERR_LIMIT, "%s has over %d profiles, too many to save", method->name,
                            EMI_SAVED_MAX_PARTS);
        profiles[count++] = each;
    }
    emi_outcome outcome;
    emi_method_outcome(method, &outcome);
    emi_method_record head = capture_head(walk, method, &outcome);
    emi_gather_method_sections(method, &walk->sections);
    folded_calls folded = capture_folded_calls(walk, method);
    if (folded.calls)
        EMI_SECTION_ADD(&walk->sections, EM_SECTION_FOLDED, {.number = folded.calls});
    bool has_ticks =
        (!count && outcome.end.entries) || (folded.calls && count < EMI_SAVED_MAX_PARTS);
    if (!count && !outcome.history_count && !head.hot_runs && !has_ticks && !walk->sections.count)
        return walk->sections.fields.failed ? EM_ERR_MEMORY : EM_OK;

    walk->outcome.length = 0;
    emi_status_pack(&walk->outcome, &outcome.end, outcome.history, outcome.history_count);
    head.status = emi_packed(&walk->outcome);
    head.part_count = count + has_ticks;
    emi_method_record_pack(out, &head);
    em_snapshot ticks = {
        .entries = count ? 0 : emi_own_ticks(walk->inheritance, method, outcome.end.entries)};
    bool estimated = false;
    while (count--) {
        EMI_TRY(emi_own_snapshot(walk->inheritance, profiles[count], &walk->snapshot));
        emi_part_pack(out, walk->snapshot, profiles[count],
                      emi_store_hooks_of(method->module->store));
        estimated |= em_snapshot_is_estimated(walk->snapshot);
        ticks.entries = emi_max(ticks.entries, em_snapshot_entries(walk->snapshot));
        ticks.backedges = emi_max(ticks.backedges, em_snapshot_backedges(walk->snapshot));
        em_snapshot_release(walk->snapshot);
        walk->snapshot = NULL;
    }
    ticks.entries = emi_add_sat(ticks.entries, folded.calls);
    ticks.estimated = estimated || folded.estimated;
    if (has_ticks)
        emi_part_pack(out, &ticks, NULL, NULL);
    if (estimated && capture_recent_values(walk, method) != EM_OK)
        return EM_ERR_MEMORY;
    emi_own_sections_pack(walk->inheritance, method, &walk->sections, out);
    return out->failed || walk->outcome.failed ? EM_ERR_MEMORY : EM_OK;
}

em_status emi_capture_pack(em_manager *manager, const em_method *method, emi_packer *out)
{
    EMI_PLUGINS_TELL(manager, settle, method);
    __attribute__((cleanup(capture_end))) capture_walk walk;
    EMI_TRY(capture_begin(&walk, manager));
    return capture_pack(&walk, method, out);
}

/* Methods with the same names and checksum share a record. One with no name, or that the shared
 * record has no room for, gets its ordinal after its name. */
em_status emi_capture_add(em_saved *saved, const em_method *method, emi_span record)
{
    if (!emi_span_length(record))
        return EM_OK;
    em_status status = *method->name ? emi_saved_add_method(saved, record, 1) : EM_ERR_LIMIT;
    if (status != EM_ERR_LIMIT)
        return status;
    char suffix[16];
    snprintf(suffix, sizeof suffix, "#%" PRIu32, em_method_ordinal(method));
    return emi_saved_add_renamed(saved, record, suffix);
}

/* ---- The whole run ---- */

/* Done inside the walk if there is one, so that a method is freed before this or is visited. */
static void capture_add_freed(capture_walk *walk)
{
    if (!walk->has_freed && walk->status == EM_OK)
        walk->status = walk->add_freed(walk->manager, walk->saved, &walk->freed_count);
    walk->has_freed = true;
}

static bool capture_visit(void *context, em_method *method)
{
    capture_walk *walk = context;
    capture_add_freed(walk);
    uint64_t saved_as = emi_method_of(method)->unloaded ? emi_method_of(method)->dead.saved_as : 0;
    if (saved_as && saved_as <= walk->freed_count)
        return walk->status == EM_OK;
    walk->record.length = 0;
    if (walk->status == EM_OK)
        walk->status = capture_pack(walk, method, &walk->record);
    if (walk->status == EM_OK)
        walk->status = emi_capture_add(walk->saved, method, emi_packed(&walk->record));
    return walk->status == EM_OK;
}

static em_status capture_hand_on_record(em_saved *saved, const em_saved *loaded, size_t index)
{
    emi_saved_set_runs(saved, emi_add_sat(em_saved_runs(loaded), 1), em_saved_duration_ns(saved));
    em_status status = emi_saved_add_earlier(saved, emi_saved_method(loaded, index));
    return status == EM_ERR_LIMIT ? EM_OK : status; /* an old record must not cost this run's */
}

static bool capture_relied_on(const capture_walk *walk, size_t index)
{
    return walk->relied_on[index] || walk->warm->relied_on[index];
}

/* Whether one of the first `count` records of `saved` has the same names as `record`. */
static bool capture_supersedes(const em_saved *saved, size_t count, emi_span record)
{
    emi_record_key key = emi_method_record_unpack(record).key;
    size_t index;
    return em_saved_find(saved, key.group, key.name, key.checksum, &index) && index < count;
}

/* A short run must not erase what it never got to. Such records go last, so a file is in order of
 * latest use, and a host that makes new names for ever loses the oldest. */
static em_status capture_hand_on_methods(const capture_walk *walk)
{
    enum { ALWAYS_ROOM_FOR = 1 << 16 };
    const em_saved *loaded = walk->warm->saved;
    em_saved *saved = walk->saved;
    size_t own = em_saved_method_count(saved), count = em_saved_method_count(loaded);
    size_t most = emi_max(count, ALWAYS_ROOM_FOR);
    for (size_t i = 0; i < count; i++)
        if (capture_relied_on(walk, i))
            EMI_TRY(capture_hand_on_record(saved, loaded, i));
    for (size_t i = 0; i < count && em_saved_method_count(saved) < most; i++)
        if (!capture_relied_on(walk, i) &&
            !capture_supersedes(saved, own, emi_saved_method(loaded, i)))
            EMI_TRY(capture_hand_on_record(saved, loaded, i));
    return EM_OK;
}

static em_status capture_hand_on(const capture_walk *walk)
{
    const em_saved *loaded = walk->warm->saved;
    EMI_TRY(capture_hand_on_methods(walk));
    if (em_saved_runs(walk->saved) > 1)
        EMI_TRY(emi_saved_add_sections(walk->saved, emi_saved_sections(loaded), 1, EMI_LIST_OURS));
    return em_saved_access_count(walk->saved) ? EM_OK
                                              : emi_saved_add_accesses(walk->saved, loaded, 1);
}

static em_status capture_run_sections(capture_walk *walk)
{
    emi_gather_run_sections(walk->manager, &walk->sections);
    walk->record.length = 0;
    emi_own_sections_pack(walk->inheritance, NULL, &walk->sections, &walk->record);
    return walk->record.failed
               ? EM_ERR_MEMORY
               : emi_saved_add_sections(walk->saved, emi_packed(&walk->record), 1, EMI_LIST_THEIRS);
}

static em_status capture_all(capture_walk *walk)
{
    EMI_BULK_READ;
    EMI_PLUGINS_TELL(walk->manager, settle, NULL);
    emi_lock(walk->manager);
    emi_record_sweep_locked(walk->manager, true);
    emi_mutex_unlock(&walk->manager->lock);
    emi_saved_set_runs(walk->saved, 1, emi_manager_age_ns(walk->manager));
    bool hands_on = walk->warm && !walk->inheritance; /* a child leaves that to its parent */
    if (hands_on) {
        walk->relied_on =
            emi_new(walk->record.allocator, bool, em_saved_method_count(walk->warm->saved));
        if (!walk->relied_on)
            return EM_ERR_MEMORY;
    }
    EMI_TRY(emi_method_each(walk->manager, true, capture_visit_caller, walk));
    EMI_TRY(walk->status);
    if (walk->fold_count)
        qsort(walk->folds, walk->fold_count, sizeof *walk->folds, capture_compare_folds);
    EMI_TRY(emi_method_each(walk->manager, true, capture_visit, walk));
    capture_add_freed(walk);
    EMI_TRY(walk->status);
    EMI_TRY(capture_run_sections(walk));
    for (emi_plugin *plugin = walk->manager->plugins; plugin; plugin = plugin->next)
        if (plugin->capture)
            EMI_TRY(plugin->capture(plugin, walk->saved));
    return hands_on ? capture_hand_on(walk) : EM_OK;
}

em_status emi_capture(em_manager *manager,
                      em_status (*add_freed)(em_manager *manager, em_saved *saved, uint64_t *count),
                      em_saved **out)
{
    EMI_CALL;
    if (out)
        *out = NULL;
    if (!manager || !out)
        return emi_fail_null();
    __attribute__((cleanup(capture_end))) capture_walk walk;
    EMI_TRY(capture_begin(&walk, manager));
    walk.add_freed = add_freed;
    EMI_TRY(emi_saved_create(&manager->allocator, &walk.saved));
    EMI_TRY(capture_all(&walk));
    *out = walk.saved;
    walk.saved = NULL;
    return EM_OK;
}
