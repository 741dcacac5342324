/* A close cannot zero counters, since triggers compare them with their thresholds. It notes their
 * totals instead, and the open window is what they have gained since. */
#include "collectors/windows.h"

#include "base/call.h"
#include "base/error.h"
#include "base/hash.h"
#include "collectors/snapshot_read.h"
#include "collectors/snapshot_sum.h"
#include "collectors/totals.h"
#include "collectors/value/site.h"

/* store->lock. In the two sums, flow is not solved. */
typedef struct emi_windows {
    const em_method *method;
    emi_sources closed; /* the profiles of the sums, with their totals at the last close */
    em_snapshot *whole, *recent;
    em_snapshot *aside; /* the part of the recent profile that came before a trial; or NULL */
    bool relearned;
    UT_hash_handle hh;
} emi_windows;

static emi_windows *windows_find_locked(const em_method *method)
{
    emi_windows *found;
    HASH_FIND_PTR(method->module->store->windows, &method, found);
    return found;
}

static void sources_free(const emi_store *store, const emi_sources *sources)
{
    for (size_t type = 0; type < EMI_PROFILE_TYPES; type++)
        emi_free(&store->allocator, sources->totals[type]);
}

static void snapshot_replace_locked(em_snapshot **old, em_snapshot *fresh)
{
    emi_snapshot_release_locked(*old);
    *old = fresh;
}

static bool windows_hold(const emi_windows *windows, const emi_sources *sources, size_t type)
{
    return sources->profiles[type] && sources->profiles[type] == windows->closed.profiles[type];
}

static emi_addend windows_addend(const emi_windows *windows, const emi_sources *sources,
                                 const em_snapshot *snapshot, double factor)
{
    return (emi_addend){.snapshot = snapshot,
                        .factor = factor,
                        .backedges = windows_hold(windows, sources, EM_PROFILE_ENTRY_BACKEDGE),
                        .edges = windows_hold(windows, sources, EM_PROFILE_EDGE),
                        .values = windows_hold(windows, sources, EM_PROFILE_VALUE)};
}

/* Gives `open` the totals of the open window. False without memory. */
static bool windows_measure_locked(const emi_windows *windows, emi_sources *open)
{
    for (size_t type = EM_PROFILE_ENTRY_BACKEDGE; type <= EM_PROFILE_EDGE; type++) {
        const em_profile *profile = open->profiles[type];
        if (!profile)
            continue;
        size_t count = emi_profile_cell_count(profile);
        uint64_t *gained = emi_new(&profile->collector->store->allocator, uint64_t, count);
        open->totals[type] = gained;
        if (!gained)
            return false;
        const uint64_t *before =
            windows_hold(windows, open, type) ? windows->closed.totals[type] : NULL;
        emi_totals totals;
        emi_totals_begin(&totals, profile, EMI_READ_EXACT);
        for (size_t i = 0; i < count; i++)
            gained[i] = emi_sub_sat(emi_totals_at(&totals, i), before ? before[i] : 0);
    }
    return true;
}

/* Makes `open`'s profiles and totals the closed ones, and leaves it those to be freed. */
static void windows_advance_locked(emi_windows *windows, emi_sources *open)
{
    for (size_t type = EM_PROFILE_ENTRY_BACKEDGE; type <= EM_PROFILE_EDGE; type++) {
        const uint64_t *before =
            windows_hold(windows, open, type) ? windows->closed.totals[type] : NULL;
        for (size_t i = 0; before && i < emi_profile_cell_count(open->profiles[type]); i++)
            open->totals[type][i] = emi_add_sat(open->totals[type][i], before[i]);
    }
    if (open->profiles[EM_PROFILE_VALUE])
        emi_values_reset_locked(open->profiles[EM_PROFILE_VALUE]);
    emi_sources before = windows->closed;
    windows->closed = *open;
    *open = before;
}

/* `window` may be NULL. */
static em_status windows_close_locked(emi_windows *windows, double keep, em_snapshot **window)
{
    emi_store *store = windows->method->module->store;
    emi_sources open = emi_sources_choose(windows->method, NULL, 0);
    bool measured = windows_measure_locked(windows, &open);
    em_snapshot *latest = measured ? emi_snapshot_read_locked(store, &open) : NULL;
    em_snapshot *whole = latest ? emi_snapshot_copy_locked(latest) : NULL;
    em_snapshot *recent = whole ? emi_snapshot_copy_locked(latest) : NULL;
    em_status status = recent ? emi_snapshot_solve(latest, &open) : EM_ERR_MEMORY;
    if (status == EM_OK) {
        emi_snapshot_add(whole, windows_addend(windows, &open, windows->whole, 1));
        emi_snapshot_add(recent, windows_addend(windows, &open, windows->recent, keep));
        windows->relearned |= windows->whole && (latest->entries || latest->backedges);
        snapshot_replace_locked(&windows->whole, whole);
        snapshot_replace_locked(&windows->recent, recent);
        windows_advance_locked(windows, &open);
    } else {
        emi_snapshot_release_locked(whole);
        emi_snapshot_release_locked(recent);
    }
    if (status == EM_OK && window)
        *window = latest;
    else
        emi_snapshot_release_locked(latest);
    sources_free(store, &open);
    return status;
}

static bool windows_release_locked(em_profile *profile, bool keep_closed)
{
    emi_windows *windows = windows_find_locked(profile->method);
    if (!windows || windows->closed.profiles[profile->type] != profile)
        return false;
    emi_free(&profile->collector->store->allocator, windows->closed.totals[profile->type]);
    windows->closed.totals[profile->type] = NULL;
    windows->closed.profiles[profile->type] = keep_closed ? profile : NULL;
    snapshot_replace_locked(&windows->aside, NULL); /* no close would take the counts out */
    return true;
}

static void windows_renew_locked(const em_method *method)
{
    emi_windows *windows = windows_find_locked(method);
    if (windows) {
        windows_close_locked(windows, 0, NULL); /* without memory, the whole run loses a window */
        snapshot_replace_locked(&windows->recent, NULL);
    }
}

static void windows_destroy_locked(const em_method *method)
{
    emi_store *store = method->module->store;
    const em_allocator *allocator = &store->allocator;
    emi_windows *windows = windows_find_locked(method);
    if (!windows)
        return;
    HASH_DEL(store->windows, windows);
    emi_snapshot_release_locked(windows->whole);
    emi_snapshot_release_locked(windows->recent);
    emi_snapshot_release_locked(windows->aside);
    sources_free(store, &windows->closed);
    emi_free(allocator, windows);
}

static emi_windows *windows_make_locked(const em_method *method)
{
    static const emi_window_calls calls = {windows_release_locked, windows_renew_locked,
                                           windows_destroy_locked};
    emi_store *store = method->module->store;
    const em_allocator *allocator = &store->allocator;
    emi_windows *windows = windows_find_locked(method);
    if (windows)
        return windows;
    windows = emi_new(allocator, emi_windows, 1);
    if (!windows)
        return NULL;
    windows->method = method;
    store->window_calls = &calls;
    HASH_ADD_PTR(store->windows, method, windows);
    if (emi_hash_added(windows))
        return windows;
    emi_free(allocator, windows);
    emi_set_error("out of memory");
    return NULL;
}

em_status emi_window_close(em_method *method, double keep, em_snapshot **window)
{
    *window = NULL;
    EMI_LOCKED(&method->module->store->lock);
    EMI_TRY(emi_check_thawed(method));
    emi_windows *windows = windows_make_locked(method);
    return windows ? windows_close_locked(windows, keep, window) : EM_ERR_MEMORY;
}

em_snapshot *emi_window_sum(em_method *method, const em_snapshot *window,
                            const em_snapshot *earlier)
{
    EMI_LOCKED(&method->module->store->lock);
    em_snapshot *sum = emi_snapshot_copy_locked(window);
    if (sum)
        emi_snapshot_add(
            sum, (emi_addend){earlier, 1, .backedges = true, .edges = true, .values = true});
    return sum;
}

em_status emi_window_extrapolate(em_method *method, const em_snapshot *shape, double factor,
                                 double calls)
{
    if (!(factor > 0))
        return EM_OK;
    EMI_LOCKED(&method->module->store->lock);
    emi_windows *windows = windows_make_locked(method);
    if (!windows)
        return EM_ERR_MEMORY;
    if (!windows->whole) {
        EMI_TRY(emi_check_thawed(method));
        EMI_TRY(windows_close_locked(windows, 1, NULL));
    }
    emi_addend unseen = windows_addend(windows, &windows->closed, shape, factor);
    unseen.extrapolated = true;
    unseen.calls = calls;
    emi_snapshot_add(windows->whole, unseen);
    if (windows->recent)
        windows->recent->estimated = true;
    return EM_OK;
}

void emi_window_begin_trial(em_method *method)
{
    EMI_LOCKED(&method->module->store->lock);
    emi_windows *windows = windows_find_locked(method);
    if (windows && windows->recent) {
        snapshot_replace_locked(&windows->aside, windows->recent);
        windows->recent = NULL;
    }
}

void emi_window_end_trial(em_method *method, bool forget)
{
    EMI_LOCKED(&method->module->store->lock);
    emi_windows *windows = windows_find_locked(method);
    if (windows && windows->recent && windows->aside) {
        if (!forget)
            emi_snapshot_add(windows->recent,
                             windows_addend(windows, &windows->closed, windows->aside, 1));
        windows->recent->estimated |= forget;
        snapshot_replace_locked(&windows->aside, NULL);
    }
}

/* ---- Snapshots ---- */

typedef enum windows_span { WINDOWS_WHOLE, WINDOWS_RECENT, WINDOWS_TRIAL } windows_span;

static bool windows_exist(const em_method *method)
{
    emi_store *store = method->module->store;
    EMI_LOCKED(&store->lock);
    return windows_find_locked(method);
}

/* `*amended` is cleared if the view is not to be. */
static em_snapshot *windows_view(const em_method *method, emi_sources *sources, windows_span span,
                                 bool *amended)
{
    emi_store *store = method->module->store;
    em_snapshot *view = NULL;
    if (!windows_exist(method)) {
        view = emi_snapshot_read(store, sources);
        if (!windows_exist(method))
            return view;
        em_snapshot_release(view); /* the first close has emptied the value sites meanwhile */
    }
    emi_mutex_lock(&store->lock);
    const emi_windows *windows = windows_find_locked(method);
    view =
        windows_measure_locked(windows, sources) ? emi_snapshot_read_locked(store, sources) : NULL;
    if (view)
        emi_snapshot_add(
            view, windows_addend(windows, sources,
                                 span == WINDOWS_WHOLE ? windows->whole : windows->recent, 1));
    if (view && span == WINDOWS_RECENT)
        emi_snapshot_add(view, windows_addend(windows, sources, windows->aside, 1));
    *amended &= span == WINDOWS_WHOLE || !windows->relearned;
    emi_mutex_unlock(&store->lock);
    sources_free(store, sources);
    return view;
}

static em_status windows_take(const em_method *method, emi_sources sources, windows_span span,
                              bool amended, em_snapshot **out)
{
    const emi_store_hooks *hooks = &method->module->store->hooks;
    *out = windows_view(method, &sources, span, &amended);
    em_status status = *out ? emi_snapshot_solve(*out, &sources) : EM_ERR_MEMORY;
    if (status != EM_OK) {
        em_snapshot_release(*out);
        *out = NULL;
    } else if (amended && hooks->amend) {
        hooks->amend(hooks->manager, method, out);
    }
    return status;
}

em_status emi_snapshot_take(const em_method *method, em_collector *const *from, size_t count,
                            bool amended, em_snapshot **out)
{
    return windows_take(method, emi_sources_choose(method, from, count), WINDOWS_WHOLE, amended,
                        out);
}

em_status emi_snapshot_take_recent(const em_method *method, em_collector *const *from, size_t count,
                                   bool amended, em_snapshot **out)
{
    return windows_take(method, emi_sources_choose(method, from, count), WINDOWS_RECENT, amended,
                        out);
}

em_status emi_snapshot_take_trial(const em_method *method, em_snapshot **out)
{
    return windows_take(method, emi_sources_choose(method, NULL, 0), WINDOWS_TRIAL, false, out);
}

em_status em_snapshot_take(const em_method *method, em_snapshot **out)
{
    EMI_CALL;
    if (out)
        *out = NULL;
    return method && out ? emi_snapshot_take(method, NULL, 0, true, out) : emi_fail_null();
}
