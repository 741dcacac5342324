/* A window is what a method's profiles counted between two reviews. Each window goes on trial
 * against the profile that the code was compiled from, and is weighted up to stand for the passes
 * that ran in optimised code meanwhile. */
#include "collectors/divergence.h"
#include "collectors/windows.h"
#include "em/core/gauge.h"
#include "em/watch/watcher.h"

#include <math.h>

/* Bursts run through inlined callees too, so they are samples of those as well. A callee that has
 * polls of its own, and is called mostly from here, sees few calls but these. It needs a share of
 * the budget to sample them. */
static void window_lend_locked(const emi_watch *watch, uint64_t bursts, uint64_t now_ns)
{
    static const double callees_at_full_rate = 4, least_share_of_calls = 0.2;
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
            if (code->copies[i].calls >=
                least_share_of_calls * (callee->calls - code->copies[i].calls_before))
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
    uint64_t size = bursts ? bursts : emi_min(samples, em_snapshot_entries(window));
    emi_estimate_window_locked(watch, (emi_sample){window, bursts, watch->opened_ns ? size : 0});
    em_snapshot_release(window);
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
    else
        emi_estimate_window_locked(watch, (emi_sample){0});
    watch->opened_ns = emi_max(now_ns, 1);
    return true;
}
