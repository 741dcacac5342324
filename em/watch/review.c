/* The periodic look at the methods whose probes have run. */
#include "em/core/misses.h"
#include "em/core/state.h"
#include "em/core/time.h"
#include "em/notice.h"
#include "em/watch/watcher.h"

#include <math.h>

/* Moves what the code's probes have counted into its records. */
static void review_read_locked(emi_watched_code *code)
{
    for (emi_poll *probe = code->probes; probe; probe = probe->next) {
        uint64_t total = em_counter_total(probe->bare.counter);
        bool is_entry = !probe->is_guard && probe->site == EM_SITE_NONE;
        uint64_t seen = emi_sub_sat(total, probe->total);
        uint64_t gain = is_entry ? emi_pauses_add_unseen_locked(code, seen) : seen;
        probe->total = total;
        probe->gain += seen;
        probe->unsettled += gain * probe->iterations;
        if (probe->is_guard)
            probe->misses += (double)gain;
        else if (probe->may_burst)
            code->passes += gain;
        code->calls += is_entry && probe->may_burst ? gain : 0;
        if (gain && is_entry)
            emi_time_add_locked(code->watch->method,
                                (emi_time){code->version->tier, code->version->id, .calls = gain});
    }
}

/* A burst in a loop needs code at that site to come back through. It is not worth a compile while
 * there are calls to sample instead. */
static void review_loop_locked(emi_watched_code *code, emi_poll *poll, uint64_t calls)
{
    enum { FEW_CALLS = 2, LONG_REVIEWS = 8 };
    const emi_version *best = emi_best_version(code->watch->method->tiering, poll->site);
    bool may_burst = !code->counts && best && best->tier >= code->version->tier;
    if (may_burst != poll->may_burst) {
        poll->may_burst = may_burst;
        emi_bare_withdraw(&poll->bare);
    }
    poll->long_reviews = poll->gain && calls < FEW_CALLS ? poll->long_reviews + 1 : 0;
    /* Powers of two, so that a compile that fails is tried less and less often. */
    if (!may_burst && !code->counts && poll->long_reviews >= LONG_REVIEWS &&
        !(poll->long_reviews & (poll->long_reviews - 1)) &&
        emi_bursts_are_on_locked(emi_manager_of(code->watch->method)))
        emi_recompile_request_locked(code, poll->site, "a long loop");
}

/* Only bursts show a guard's tries, so without them it is judged as em_method_guard_failed() is. */
static void review_lone_guard_locked(emi_watched_code *code, emi_poll *guard)
{
    emi_version *version = code->version;
    if (guard->gain && !code->left &&
        emi_guard_tally_locked(version, &guard->alone, guard->gain, guard->expected))
        emi_invalidate_locked(code->watch->method, version->id, guard->site,
                              "a guard kept failing");
}

/* Returns the passes, since the last review, that might have been bursts. */
static uint64_t review_code_locked(emi_watched_code *code)
{
    uint64_t calls = 0, passes = 0;
    bool has_polls = false;
    review_read_locked(code);
    for (const emi_poll *probe = code->probes; probe; probe = probe->next) {
        has_polls |= !probe->is_guard;
        calls += !probe->is_guard && probe->site == EM_SITE_NONE ? probe->gain : 0;
        passes += probe->may_burst ? probe->gain : 0;
    }
    code->ran = false;
    for (emi_poll *probe = code->probes; probe; probe = probe->next) {
        if (probe->is_guard && (!has_polls || code->counts))
            review_lone_guard_locked(code, probe);
        else if (!probe->is_guard && probe->site != EM_SITE_NONE && !code->left)
            review_loop_locked(code, probe, calls);
        code->ran |= probe->gain > 0;
        probe->gain = 0;
    }
    code->has_polls = has_polls;
    return passes;
}

/* With no time to go by, the active methods are taken to share one core evenly. */
static void review_time_locked(const emi_watcher *watcher, emi_watch *watch, double elapsed_ns,
                               size_t active)
{
    static const double memory_ns = 4 * (double)EMI_REVIEW_NS, least_share = 0.01,
                        least_in_all = 0.25;
    uint64_t time_ns = emi_time_locked(watch->method, EM_TIER_NONE, EM_VERSION_ALL).ns;
    uint64_t counting_ns = emi_time_locked(watch->method, 0, EM_VERSION_ALL).ns;
    time_ns -= counting_ns < time_ns ? counting_ns : 0; /* unless the host tells no tiers apart */
    double share = watcher->sampled_ns || time_ns
                       ? (double)emi_sub_sat(time_ns, watch->time_ns) / elapsed_ns
                       : 1 / (double)active;
    double weight = watch->time_share > 0 ? fmin(elapsed_ns / memory_ns, 1) : 1;
    watch->time_ns = time_ns;
    watch->time_share += weight * (fmax(share, fmin(least_share, least_in_all / (double)active)) -
                                   watch->time_share);
}

/* Returns whether the method is still worth reviewing. */
static bool review_method_locked(emi_watcher *watcher, emi_watch *watch, uint64_t now_ns,
                                 size_t active)
{
    enum { IDLE_NS = 10 * EMI_REVIEW_NS };
    bool fresh = !watch->reviewed_ns; /* it has just woken, so its counts are of an unknown time */
    double elapsed_ns = (double)(fresh ? EMI_REVIEW_NS : emi_max(now_ns - watch->reviewed_ns, 1));
    uint64_t passes = 0;
    bool ran = false;
    watch->reviewed_ns = emi_max(now_ns, 1);
    review_time_locked(watcher, watch, elapsed_ns, active);
    if (emi_is_paused_locked(watch)) {
        watch->unseen_ns += watch->time_share * elapsed_ns;
        watch->ran_ns = now_ns;
        return true;
    }
    for (emi_watched_code *code = watch->codes; code; code = code->next) {
        if (code->installed)
            passes += review_code_locked(code);
        ran |= code->ran;
    }
    if (ran || fresh || watch->lent_samples)
        watch->ran_ns = now_ns;
    if (passes)
        watch->unseen_ns += watch->time_share * elapsed_ns;

    bool closed = emi_window_review_locked(watch, now_ns);
    for (const em_job *job = watch->method->tiering->jobs; job; job = job->sibling)
        watch->mixed |= !emi_best_version(watch->method->tiering, job->site);
    for (emi_watched_code *code = watch->codes; code; code = code->next) {
        if (closed && code->has_polls && !code->counts && !code->passes)
            emi_recompile_judge_guards_locked(code, now_ns);
        if (code->ran && code->has_polls && !code->left && !watch->drift.unnamed)
            emi_recompile_review_locked(code, watch->time_share * elapsed_ns, now_ns);
    }
    watch->pass_rate = (double)passes * 1e9 / elapsed_ns;
    return now_ns - watch->ran_ns < IDLE_NS;
}

/* The next pass of any of its probes wakes it again. */
static void review_rest_locked(emi_watch *watch)
{
    emi_estimate_settle_locked(watch);
    watch->active = watch->awake = false;
    watch->reviewed_ns = 0;
    for (emi_watched_code *code = watch->codes; code; code = code->next)
        emi_watched_code_recheck(code);
}

void emi_review_locked(emi_watcher *watcher, uint64_t now_ns)
{
    em_manager *manager = watcher->manager;
    emi_watches_gather_locked(manager);
    watcher->reviews++;
    size_t active = 0;
    for (const emi_watch *watch = manager->active_watches; watch; watch = watch->next)
        active++;
    if (active)
        watcher->busy_ns = now_ns;
    /* Each goes to the back of the list, so methods may come and go while the lock is released. */
    emi_stint stint = {0};
    for (size_t left = active; left && manager->active_watches && !manager->frozen; left--) {
        emi_watch *watch = emi_watches_pop_locked(manager);
        now_ns = emi_manager_age_ns(manager);
        bool stays = review_method_locked(watcher, watch, now_ns, active);
        emi_pauses_plan_locked(watch, now_ns);
        emi_bursts_pace_locked(watch, watch->pass_rate);
        if (stays)
            emi_watches_push_locked(manager, watch);
        else
            review_rest_locked(watch);
        if (watch->drift.unnamed)
            emi_drift_name_locked(watch);
        emi_give_way_locked(manager, &stint);
    }
}

void emi_review_settle_locked(emi_watch *watch)
{
    for (emi_watched_code *code = watch->codes; code; code = code->next)
        if (code->installed)
            review_read_locked(code);
    /* The time of the latest passes is not known yet, so they are allowed a whole review's. */
    watch->unseen_ns += (watch->time_share > 0 ? watch->time_share : 1) * (double)EMI_REVIEW_NS;
    emi_estimate_settle_locked(watch);
}

void emi_review_settle_all_locked(em_manager *manager)
{
    enum { ROUNDS = 2 }; /* callers, and then the callees that they have credited */
    for (int round = 0; round < ROUNDS; round++) {
        emi_watches_gather_locked(manager);
        for (emi_watch *watch = manager->active_watches; watch; watch = watch->next)
            emi_review_settle_locked(watch);
    }
}
