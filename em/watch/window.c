#include "em/watch/window.h"
#include "collectors/divergence.h"
#include "collectors/windows.h"
#include "em/core/gauge.h"
#include "em/watch/drift.h"

#include <math.h>

static const em_snapshot *window_shape(const emi_watch *watch)
{
    return watch->sample ? watch->sample : watch->drift.basis;
}

/* How often a block ran, or if there is no such block, `otherwise`. */
static double window_block_count(const em_snapshot *shape, uint32_t block, uint64_t otherwise)
{
    size_t count;
    const em_block_count *blocks = em_snapshot_blocks(shape, &count);
    return (double)(block < count ? blocks[block].count : otherwise);
}

static void window_count_tries_locked(const emi_watched_code *code, emi_poll *guard)
{
    const emi_watch *owner = emi_copy_watch_locked(code, guard->copy);
    const em_snapshot *shape = owner ? window_shape(owner) : NULL;
    const em_value_counts *values = em_snapshot_value(shape, guard->site);
    uint64_t passes = emi_add_sat(em_snapshot_entries(shape), em_snapshot_backedges(shape));
    double tries = code->copies[guard->copy].scale *
                   window_block_count(shape, guard->block, values ? values->total : passes);
    guard->tries += tries;
    guard->all_tries += tries;
}

/* Scales the counts down the tree of inlined copies. Returns the events that callees count. */
static double window_account_code_locked(emi_watched_code *code, double scale)
{
    double events = 0;
    code->copies[EM_COPY_ROOT].scale = scale;
    for (size_t i = 1; i < code->copy_count; i++) {
        emi_copy_record *copy = &code->copies[i];
        const emi_watch *caller = emi_copy_watch_locked(code, copy->caller);
        emi_watch *callee = emi_copy_watch_locked(code, i);
        copy->scale = copy->events = 0;
        if (!caller || !callee)
            continue;
        const em_snapshot *shape = window_shape(caller);
        double calls = code->copies[copy->caller].scale * copy->share *
                       window_block_count(shape, copy->block, em_snapshot_entries(shape));
        uint64_t entries = em_snapshot_entries(window_shape(callee));
        copy->scale = entries ? calls / (double)entries : 0;
        copy->events = copy->scale * emi_snapshot_events(window_shape(callee));
        copy->calls += calls;
        callee->calls += calls;
        callee->inlined_calls += calls;
        events += copy->events;
        if (calls > 0)
            emi_watch_wake(callee);
    }
    double all = events + scale * emi_snapshot_events(window_shape(code->watch));
    for (size_t i = 1; i < code->copy_count && all > 0; i++)
        code->copies[i].events /= all;
    for (emi_poll *probe = code->probes; probe; probe = probe->next)
        if (probe->is_guard)
            window_count_tries_locked(code, probe);
    return events;
}

/* The units of work in the method's shape. Until there are bursts to count, a pass of a loop's poll
 * is taken to be one iteration, which is the least that it can be. */
static double window_units(const emi_watch *watch)
{
    if (watch->sample_units)
        return (double)watch->sample_units;
    bool loops = false;
    for (const emi_watched_code *code = watch->codes; code; code = code->next)
        for (const emi_poll *poll = code->probes; poll; poll = poll->next)
            loops |= poll->may_burst && poll->site != EM_SITE_NONE && poll->total;
    return (double)em_snapshot_entries(window_shape(watch)) +
           (loops ? (double)em_snapshot_backedges(window_shape(watch)) : 0);
}

void emi_window_account_locked(emi_watch *watch)
{
    const em_snapshot *shape = window_shape(watch);
    double entries = (double)em_snapshot_entries(shape);
    double units = window_units(watch);
    double passes = 0, callee_events = 0, factor = 0;
    for (emi_watched_code *code = watch->codes; code && units > 0; code = code->next) {
        if (!code->passes)
            continue;
        callee_events += window_account_code_locked(code, (double)code->passes / units);
        passes += (double)code->passes;
        code->passes = 0;
    }
    if (passes > 0) {
        double counted = fmin((double)watch->counted_passes, passes);
        watch->counted_passes = 0;
        factor = (passes - counted) / units;
        watch->calls += factor * entries;
        if (watch->sample_units)
            watch->burst_events = emi_snapshot_events(shape) / units + callee_events / passes;
    }
    if (entries > 0) {
        factor += watch->inlined_calls / entries;
        watch->inlined_calls = 0;
    }
    if (factor > 0)
        emi_window_extrapolate(&watch->method->base, shape, factor);
}

/* Bursts run through inlined callees too, so they are samples of those as well. A callee that has
 * polls of its own sees few calls but these, and needs a share of the budget to sample them. */
static void window_lend_locked(const emi_watch *watch, uint64_t bursts, uint64_t now_ns)
{
    static const double callees_at_full_rate = 4;
    double seconds = (double)emi_max(now_ns - watch->opened_ns, 1) / 1e9;
    for (const emi_watched_code *code = watch->codes; code; code = code->next) {
        for (size_t i = 1; code->passes && i < code->copy_count; i++) {
            emi_watch *callee = emi_copy_watch_locked(code, i);
            if (!callee || callee == watch)
                continue;
            double part = fmin(1, callees_at_full_rate / (double)(code->copy_count - 1));
            if (callee->lent_ns != now_ns) /* once, however many copies of it there are */
                callee->lent_samples += bursts;
            callee->lent_ns = now_ns;
            callee->lent_rate = fmax(callee->lent_rate, part * (double)bursts / seconds);
            emi_watch_wake(callee);
        }
    }
}

/* Bursts pass through loop sites, and must not add up to a request for code there. A frame that is
 * really stuck in a loop crosses the threshold within one window. */
static void window_cool_sites_locked(emi_method *method, const em_snapshot *window)
{
    size_t count;
    const em_site_count *sites = em_snapshot_sites(window, &count);
    for (size_t i = 0; i < count && !method->tiering->jobs; i++) {
        bool warms = sites[i].count && !emi_best_version(method->tiering, sites[i].key);
        emi_gauge *gauge = warms ? emi_site_gauge_locked(method, sites[i].key) : NULL;
        if (gauge)
            emi_gauge_start_over_locked(method, gauge);
    }
}

/* Only a window that holds nothing but bursts can be weighted up. A frame that was waiting for code
 * would be multiplied with them. */
static bool window_is_sample(const emi_watch *watch, const em_snapshot *window, uint64_t bursts)
{
    enum { SPARE_ENTRIES = 8 };
    uint64_t entries = em_snapshot_entries(window);
    if (!bursts)
        return !watch->sample_units && entries;
    return !watch->mixed && entries <= 2 * bursts + SPARE_ENTRIES &&
           emi_snapshot_events(window) > 0;
}

static void window_close_locked(emi_watch *watch, uint64_t now_ns)
{
    em_snapshot *window;
    uint64_t samples = watch->bursts ? watch->bursts : watch->lent_samples;
    if (emi_window_close(&watch->method->base, emi_drift_memory(watch, samples), &window) != EM_OK)
        return;
    uint64_t bursts = atomic_exchange(&watch->bursts, 0);
    watch->counted_passes += bursts;
    watch->lent_rate = watch->lent_samples ? watch->lent_rate : 0;
    watch->lent_samples = 0;
    if (watch->opened_ns && emi_snapshot_events(window) > 0)
        emi_drift_observe_locked(watch, window, samples, now_ns);
    if (bursts) {
        window_lend_locked(watch, bursts, now_ns);
        window_cool_sites_locked(watch->method, window);
    }
    if (watch->opened_ns && window_is_sample(watch, window, bursts)) {
        em_snapshot_release(watch->sample);
        watch->sample = window;
        watch->sample_units = bursts;
    } else {
        em_snapshot_release(window);
    }
    watch->mixed = false;
}

bool emi_window_review_locked(emi_watch *watch, uint64_t now_ns)
{
    enum { ENOUGH_SAMPLES = 8, LONGEST_NS = 8 * EMI_REVIEW_NS };
    uint64_t samples = emi_max(watch->bursts, watch->lent_samples);
    if (watch->opened_ns && samples < ENOUGH_SAMPLES && now_ns - watch->opened_ns < LONGEST_NS)
        return false;
    if (samples || !watch->opened_ns || watch->mixed)
        window_close_locked(watch, now_ns);
    watch->opened_ns = emi_max(now_ns, 1);
    /* The first bursts are worth waiting for, since a frame's loops have no entries to go by. */
    if (watch->sample_units || !watch->gap || watch->inlined_calls > 0)
        emi_window_account_locked(watch);
    return true;
}
