/* Estimates what ran in optimised code, from what bursts counted.
 *
 * A window's counts are multiplied by the passes of the polls for each of its bursts. That has no
 * bias, but one burst that happens on a very long call would swamp everything, as would a frame
 * that is waiting in the tier that counts. So a window is refused if it would stand for more events
 * than the method had time for, and the sum of the latest windows stands in for it. Another such
 * sum gives the shape of the calls that ran inlined. */
#include "collectors/divergence.h"
#include "collectors/windows.h"
#include "em/watch/watcher.h"

#include <math.h>

/* Optimised code does the work of at most so many events: as a rule, with all that it has inlined,
 * and in a vectorised loop. */
static const double usual_events_per_ns = 4, inlined_events_per_ns = 16, most_events_per_ns = 64;

/* ---- The sum of the latest windows ---- */

static const em_snapshot *estimate_shape(const emi_watch *watch, const emi_samples *samples)
{
    return samples->latest.counts ? samples->latest.counts : watch->drift.basis;
}

/* Without memory, the sum stays as it is. */
static void estimate_add_locked(em_method *method, emi_sample *sum, emi_sample window)
{
    window.counts = emi_window_sum(method, window.counts, sum->counts);
    if (!window.counts)
        return;
    em_snapshot_release(sum->counts);
    window.bursts += sum->bursts;
    window.size += sum->size;
    *sum = window;
}

/* The sample spans several windows, since a rarely called callee's may each hold a single call. */
static void estimate_pool_locked(em_method *method, emi_samples *samples, emi_sample window)
{
    enum { FULL_SAMPLE = 32 };
    estimate_add_locked(method, &samples->younger, window);
    if (samples->younger.size < FULL_SAMPLE) {
        estimate_add_locked(method, &samples->latest, window);
        return;
    }
    em_snapshot_release(samples->latest.counts);
    *samples = (emi_samples){.latest = samples->younger};
}

/* ---- Crediting ---- */

/* How often a block ran, or if there is no such block, `otherwise`. */
static double estimate_block_count(const em_snapshot *shape, uint32_t block, double otherwise)
{
    size_t count;
    const em_block_count *blocks = em_snapshot_blocks(shape, &count);
    return block < count ? (double)blocks[block].count : otherwise;
}

/* Each miss may count a backedge in the tier that it falls back to, hence `belief`. */
static void estimate_tries(const emi_watched_code *code, emi_poll *guard, double belief)
{
    const emi_copy_record *copy = &code->copies[guard->copy];
    const em_value_counts *values = em_snapshot_value(copy->shape, guard->site);
    double passes =
        (double)em_snapshot_entries(copy->shape) + belief * emi_snapshot_iterations(copy->shape);
    double tries = copy->scale * estimate_block_count(copy->shape, guard->block,
                                                      values ? (double)values->total : passes);
    guard->tries += tries;
    guard->all_tries += tries;
}

/* The share of so many events that there is room for. */
static double estimate_belief(double events, double room)
{
    return events > room ? room / events : 1;
}

static double estimate_copy_calls(const emi_watched_code *code, const emi_copy_record *copy)
{
    const emi_copy_record *caller = &code->copies[copy->caller];
    return caller->scale * copy->share *
           estimate_block_count(caller->shape, copy->block,
                                (double)em_snapshot_entries(caller->shape));
}

/* Scales the counts down the tree of inlined copies. Returns the events of the callees. */
static double estimate_tree_locked(emi_watched_code *code, const em_snapshot *shape, double scale)
{
    double events = 0;
    code->copies[EM_COPY_ROOT].shape = shape;
    code->copies[EM_COPY_ROOT].scale = scale;
    for (size_t i = 1; i < code->copy_count; i++) {
        emi_copy_record *copy = &code->copies[i];
        const emi_watch *callee = emi_copy_watch_locked(code, i);
        copy->shape = callee ? estimate_shape(callee, &callee->inlined) : NULL;
        uint64_t entries = em_snapshot_entries(copy->shape);
        copy->scale = entries ? estimate_copy_calls(code, copy) / (double)entries : 0;
        copy->events = copy->scale * emi_snapshot_events(copy->shape);
        copy->call_events = entries ? emi_snapshot_events(copy->shape) / (double)entries : 0;
        events += copy->events;
    }
    double all = events + scale * emi_snapshot_events(shape);
    for (size_t i = 1; i < code->copy_count && all > 0; i++)
        code->copies[i].events /= all;
    return events;
}

/* Credits the guards, and the callees with at most `belief` of their calls. A callee's shape may
 * come from far longer calls than were inlined, so together they get no more than `ns` has time
 * for. Returns the events that they would count. */
static double estimate_callees_locked(emi_watched_code *code, const em_snapshot *shape,
                                      double scale, double belief, double ns)
{
    double events = estimate_tree_locked(code, shape, scale);
    belief = fmin(belief, estimate_belief(events, inlined_events_per_ns * ns));
    for (size_t i = 1; i < code->copy_count; i++) {
        emi_watch *callee = emi_copy_watch_locked(code, i);
        double calls = estimate_copy_calls(code, &code->copies[i]);
        if (!callee || calls <= 0)
            continue;
        code->copies[i].calls += calls;
        callee->calls += calls;
        callee->inlined_calls += belief * calls;
        emi_watch_wake(callee);
    }
    for (emi_poll *probe = code->probes; probe; probe = probe->next)
        if (probe->is_guard)
            estimate_tries(code, probe, belief);
    return events;
}

static double estimate_unseen_passes(const emi_watch *watch)
{
    uint64_t passes = 0;
    for (const emi_watched_code *code = watch->codes; code; code = code->next)
        passes += code->passes;
    return (double)passes;
}

/* The events of an average unit in the first profile, which was not a sample. */
static double estimate_first_unit_events(const emi_watch *watch)
{
    uint32_t unit = 0;
    for (const emi_watched_code *code = watch->codes; code; code = code->next)
        for (const emi_poll *poll = code->probes; poll; poll = poll->next)
            if (poll->may_burst && poll->total)
                unit = (uint32_t)emi_max(unit, poll->iterations);
    return watch->first.events /
           fmax(watch->first.entries + (unit ? watch->first.iterations / unit : 0), 1);
}

/* The events that the unseen passes may stand for, given so much time. Counts may come from a freak
 * burst, or from a frame that never left the tier that counts, so more than the usual number are
 * believed only if the method's units were as large from the start. */
static double estimate_room(const emi_watch *watch, double ns)
{
    static const double most_growth = 4;
    double foretold =
        most_growth * estimate_first_unit_events(watch) * estimate_unseen_passes(watch);
    return fmax(ns * usual_events_per_ns, fmin(foretold, ns * most_events_per_ns));
}

/* Credits the passes of the method's polls, as so many `units` of `shape`. Returns the events that
 * one unit counts, with its callees. */
static double estimate_passes_locked(emi_watch *watch, const em_snapshot *shape, double units,
                                     double belief)
{
    double passes = estimate_unseen_passes(watch), callee_events = 0, calls = 0;
    for (emi_watched_code *code = watch->codes; code; code = code->next) {
        if (code->passes)
            callee_events += estimate_callees_locked(code, shape, (double)code->passes / units,
                                                     belief, watch->unseen_ns);
        calls += (double)code->calls;
        code->passes = code->calls = 0;
    }
    double factor = fmax(passes - (double)watch->counted_passes, 0) / units;
    calls *= passes > 0 ? factor * units / passes : 0; /* less those that were bursts */
    watch->calls += calls;
    watch->credited_iterations += belief * passes / units * emi_snapshot_iterations(shape);
    watch->counted_passes = 0;
    watch->unseen_ns = 0;
    emi_window_extrapolate(&watch->method->base, shape, belief * factor, belief * calls);
    return emi_snapshot_events(shape) / units + (passes > 0 ? callee_events / passes : 0);
}

/* With no burst to go by, a pass of a loop's poll is taken to be one iteration, which is the least
 * that it can be. */
static void estimate_from_shape_locked(emi_watch *watch)
{
    const em_snapshot *shape = estimate_shape(watch, &watch->own);
    double units = (double)watch->own.latest.bursts, passes = estimate_unseen_passes(watch);
    if (!watch->own.latest.bursts)
        units = (double)em_snapshot_entries(shape) +
                (emi_has_loop_passes(watch) ? (double)em_snapshot_backedges(shape) : 0);
    if (units > 0 && passes > 0)
        estimate_passes_locked(watch, shape, units,
                               estimate_belief(emi_snapshot_events(shape) * passes / units,
                                               estimate_room(watch, watch->unseen_ns)));
}

static void estimate_inlined_calls_locked(emi_watch *watch)
{
    const em_snapshot *shape = estimate_shape(watch, &watch->inlined);
    if (!em_snapshot_entries(shape))
        return;
    emi_window_extrapolate(&watch->method->base, shape,
                           watch->inlined_calls / (double)em_snapshot_entries(shape),
                           watch->inlined_calls);
    watch->inlined_calls = 0;
}

/* The iterations that the code's polls have seen, and that are not yet settled. */
static double estimate_polled(const emi_watched_code *code)
{
    double polled = 0;
    for (const emi_poll *poll = code->probes; poll; poll = poll->next)
        polled += (double)poll->unsettled;
    return polled;
}

/* The loops of `shape` whose polls were passed. NULL without memory. */
static em_snapshot *estimate_polled_loops_locked(const emi_watch *watch, const em_snapshot *shape)
{
    const em_allocator *allocator = &emi_manager_of(watch->method)->allocator;
    size_t count = 0;
    for (const emi_watched_code *code = watch->codes; code; code = code->next)
        for (const emi_poll *poll = code->probes; poll; poll = poll->next)
            count++;
    em_site_count *polled = emi_new(allocator, em_site_count, count), *next = polled;
    if (!polled)
        return NULL;
    for (const emi_watched_code *code = watch->codes; code; code = code->next)
        for (const emi_poll *poll = code->probes; poll; poll = poll->next)
            *next++ = (em_site_count){poll->site, poll->unsettled};
    em_snapshot *loops = emi_window_loops(&watch->method->base, shape, polled, count);
    emi_free(allocator, polled);
    return loops;
}

/* Adds so many iterations of the method's loops, as `code` ran them. False if none are known. */
static bool estimate_loops_locked(emi_watched_code *code, const em_snapshot *shape, double missing)
{
    em_method *method = &code->watch->method->base;
    em_snapshot *loops = shape ? estimate_polled_loops_locked(code->watch, shape) : NULL;
    double iterations = emi_snapshot_iterations(loops);
    if (iterations > 0) {
        estimate_callees_locked(code, loops, missing / iterations, 1, INFINITY);
        emi_window_extrapolate(method, loops, missing / iterations, 0);
    }
    em_snapshot_release(loops);
    return iterations > 0;
}

/* The basis knows nothing of a loop that began after the method's first compile. */
static void estimate_later_loops_locked(emi_watched_code *code, double missing)
{
    em_snapshot *recent;
    emi_snapshot_take_recent(&code->watch->method->base, NULL, 0, false, &recent);
    estimate_loops_locked(code, recent, missing);
    em_snapshot_release(recent);
}

/* Bursts can miss a few long calls altogether, but the polls of their loops do not. */
static void estimate_missed_iterations_locked(emi_watch *watch)
{
    emi_watched_code *busiest = NULL;
    double polled = 0, most = 0;
    for (emi_watched_code *code = watch->codes; code; code = code->next) {
        double own = estimate_polled(code);
        polled += own;
        if (own > most)
            most = own, busiest = code;
    }
    if (!busiest)
        return;
    double missing = polled - watch->credited_iterations;
    if (missing > 0 && !estimate_loops_locked(busiest, watch->own.latest.counts, missing) &&
        !estimate_loops_locked(busiest, watch->drift.basis, missing))
        estimate_later_loops_locked(busiest, missing);
    watch->credited_iterations = 0;
    for (emi_watched_code *code = watch->codes; code; code = code->next)
        for (emi_poll *poll = code->probes; poll; poll = poll->next)
            poll->unsettled = 0;
}

void emi_estimate_settle_locked(emi_watch *watch)
{
    estimate_from_shape_locked(watch);
    estimate_missed_iterations_locked(watch);
    estimate_inlined_calls_locked(watch);
}

/* Returns the share of the window's estimate to believe, or 0 to refuse it. One burst may fairly
 * stand for more than one window's time, so a part of the past is allowed too. If window after
 * window counts too much, that is what the method now does, and they are only scaled down. */
static double estimate_judge(emi_watch *watch, emi_sample window)
{
    enum { SPARE_ENTRIES = 8, MOST_OUTLIERS = 2 };
    static const double share_of_past = 0.02;
    if (!window.bursts || em_snapshot_entries(window.counts) > 2 * window.bursts + SPARE_ENTRIES)
        return 0;
    double events =
        emi_snapshot_events(window.counts) * estimate_unseen_passes(watch) / (double)window.bursts;
    if (events <= estimate_room(watch, watch->unseen_ns + share_of_past * (double)watch->time_ns)) {
        watch->outliers = 0;
        return events > 0;
    }
    return !watch->mixed && ++watch->outliers > MOST_OUTLIERS
               ? estimate_belief(events, estimate_room(watch, watch->unseen_ns))
               : 0;
}

/* Inlined calls reach the callee's counters only in its callers' bursts. If the callee is mostly
 * called for real, its windows show those other callers, and the counts from before anything was
 * inlined are the better guide. */
static bool estimate_shows_inlined_calls(const emi_watch *watch, emi_sample window)
{
    enum { MOST_PASSES_PER_BURST = 16 };
    if (!em_snapshot_entries(window.counts))
        return false;
    return !watch->opened_ns ||
           (window.size &&
            estimate_unseen_passes(watch) <= (double)(MOST_PASSES_PER_BURST * window.bursts));
}

/* A miss may run the call again in the tier that counts. That spoils every window until the guard
 * is judged, which needs its tries. */
static bool estimate_has_failing_guard_locked(const emi_watch *watch)
{
    double enough = emi_setting_locked(emi_manager_of(watch->method), EMI_SET_DEOPT_MISSES);
    for (const emi_watched_code *code = watch->codes; code; code = code->next)
        for (const emi_poll *probe = code->probes; probe && code->passes; probe = probe->next)
            if (probe->misses >= enough)
                return true;
    return false;
}

void emi_estimate_window_locked(emi_watch *watch, emi_sample window)
{
    if (estimate_shows_inlined_calls(watch, window))
        estimate_pool_locked(&watch->method->base, &watch->inlined, window);
    double belief = estimate_judge(watch, window);
    if (belief > 0) {
        estimate_pool_locked(&watch->method->base, &watch->own, window);
        watch->burst_events =
            estimate_passes_locked(watch, window.counts, (double)window.bursts, belief);
    } else if (!emi_bursts_are_on_locked(emi_manager_of(watch->method)) ||
               (window.bursts &&
                (watch->own.latest.bursts || estimate_has_failing_guard_locked(watch)))) {
        estimate_from_shape_locked(watch);
    }
    estimate_inlined_calls_locked(watch);
}
