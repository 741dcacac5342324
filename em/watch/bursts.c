/* The slow paths of polls and guard probes, and how often polls ask for a burst.
 *
 * Every pass of a method's polls is equally likely to start a burst, so what the bursts count is a
 * fair sample of what the optimised code does. The gaps are therefore geometric. Such a gap has no
 * memory, so a limit can be withdrawn and drawn again at any time without a bias. */
#include "base/unseen.h"
#include "em/core/state.h"
#include "em/core/threads.h"
#include "em/watch/watcher.h"

#include <math.h>

static uint64_t bursts_draw(uint64_t *random, uint64_t mean)
{
    double uniform = (double)((emi_random(random) >> 11) + 1) * 0x1p-53;
    return mean > 1 ? 1 + (uint64_t)(log(uniform) / log1p(-1 / (double)mean)) : 1;
}

static void bursts_summon_review(emi_watch *watch)
{
    emi_watcher *watcher = (emi_watcher *)watch->watcher;
    emi_watch_wake(watch);
    if (watcher->dozing) { /* again at each trip, in case the scanner was just falling asleep */
        watcher->plugin.due_ns = 0;
        emi_cond_signal(&watcher->manager->threads->timer);
    }
    if (watcher->unattended)
        em_manager_poll(watcher->manager, watcher->compiles);
}

void *emi_poll_trip(emi_bare *bare, em_lane lane)
{
    enum { PASSES_WITHOUT_BURSTS = 1024 };
    const emi_poll *poll = (emi_poll *)bare;
    emi_watch *watch = poll->code->watch;
    emi_bare_visit visit = emi_bare_begin(bare, lane);
    if (poll->code->left)
        return (void *)EM_POLL_LEAVE;
    if (__atomic_load_n(emi_store_frozen_flag(emi_manager_of(watch->method)->store),
                        __ATOMIC_RELAXED))
        return NULL;
    EMI_UNSEEN;
    uint64_t gap = poll->may_burst ? watch->gap : 0;
    uint64_t random = emi_mix(visit.count) ^ emi_mix(poll->seed + (uint64_t)lane);
    bool bursts = gap && (!visit.withdrawn || emi_random_below(&random, gap) == 0);
    /* A guard's first misses are the news, and later ones are counted by the review. */
    uint64_t idle =
        poll->is_guard ? emi_min(visit.count, PASSES_WITHOUT_BURSTS) : PASSES_WITHOUT_BURSTS;
    emi_bare_allow(bare, lane, visit, gap ? bursts_draw(&random, gap) : idle);
    bursts_summon_review(watch);
    if (bursts)
        watch->bursts++;
    return bursts ? (void *)EM_POLL_BURST : NULL;
}

bool emi_bursts_are_on_locked(const em_manager *manager)
{
    return emi_setting_locked(manager, EMI_SET_WATCH_BUDGET) > 0 && !manager->stopped;
}

/* The share of a burst's events that it counts. An inlined callee that has polled code of its own
 * is called there, and counts only its own bursts. */
static double bursts_counted_share_locked(const emi_watch *watch)
{
    double most = 0;
    for (const emi_watched_code *code = watch->codes; code; code = code->next) {
        double share = code->ran && !code->left;
        for (size_t i = 1; share > 0 && i < code->copy_count; i++) {
            const emi_watch *callee = emi_copy_watch_locked(code, i);
            const emi_version *own =
                callee ? emi_best_version(callee->method->tiering, EM_SITE_NONE) : NULL;
            if (own && own->watched && !own->watched->counts)
                share -= code->copies[i].events;
        }
        most = fmax(most, share);
    }
    return most;
}

/* The time of one burst, over what its unit of work takes anyway. It cannot be measured, since a
 * burst has no end that libem hears of, so it is worked out from what bursts have counted. */
static double bursts_cost_ns_locked(const emi_watch *watch, double pass_rate)
{
    static const double cold_caches_ns = 3000, event_ns = 3, assumed_slowdown = 10,
                        least_slowdown = 2;
    double unit_ns = watch->time_share * 1e9 / pass_rate;
    return cold_caches_ns +
           (watch->burst_events > 0
                ? fmax(watch->burst_events * bursts_counted_share_locked(watch) * event_ns,
                       least_slowdown * unit_ns)
                : assumed_slowdown * unit_ns);
}

/* The bursts a second that the budget allows a method whose polls are passed at `pass_rate`. */
static double bursts_rate_locked(const emi_watch *watch, double pass_rate)
{
    static const double most_per_second = 1000, trial_boost = 4;
    double budget = emi_setting_locked(emi_manager_of(watch->method), EMI_SET_WATCH_BUDGET);
    double rate = budget * watch->time_share * 1e9 / bursts_cost_ns_locked(watch, pass_rate);
    /* A poll that is seldom on makes up for it, but only in part, so steady code is sampled less.
     */
    double boost =
        emi_drift_is_urgent(&watch->drift) ? trial_boost : fmin(watch->weight, trial_boost);
    return fmin(boost * fmax(rate, watch->lent_rate), most_per_second);
}

void emi_bursts_pace_locked(emi_watch *watch, double pass_rate)
{
    enum { STRESS_GAP = 8 };
    static const double longest_gap = 1e12, most_stressed_per_second = 1e5;
    const em_manager *manager = emi_manager_of(watch->method);
    uint64_t before = watch->gap, gap = before;
    if (!emi_bursts_are_on_locked(manager))
        gap = 0;
    else if (emi_is_stressed_locked(manager))
        gap =
            (uint64_t)fmin((double)STRESS_GAP + pass_rate / most_stressed_per_second, longest_gap);
    else if (pass_rate > 0)
        gap = (uint64_t)ceil(fmin(pass_rate / bursts_rate_locked(watch, pass_rate), longest_gap));
    watch->gap = gap;
    if (gap != before && (!before || gap < before / 2))
        for (emi_watched_code *code = watch->codes; code; code = code->next)
            emi_watched_code_recheck(code);
}
