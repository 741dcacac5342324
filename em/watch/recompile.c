/* Decides what to do about watched code that has gone out of date. */
#include "collectors/divergence.h"
#include "em/core/misses.h"
#include "em/core/queue.h"
#include "em/core/state.h"
#include "em/watch/watcher.h"

#include <inttypes.h>
#include <math.h>

bool emi_recompile_request_locked(const emi_watched_code *code, uint32_t site, const char *cause)
{
    emi_method *method = code->watch->method;
    em_manager *manager = emi_manager_of(method);
    uint32_t tier = code->version->tier;
    if (method->unloaded || manager->stopped || tier > emi_ceiling_locked(method) ||
        !emi_tier_is_open_locked(method, tier) ||
        emi_job_find_locked(method, site, tier, EM_MAX_TIERS))
        return false;
    emi_gauge *gauge = site == EM_SITE_NONE ? NULL : emi_site_gauge_locked(method, site);
    if (site != EM_SITE_NONE &&
        (!gauge || !code->version->jit->desc.osr || gauge->setbacks.barred >> tier & 1))
        return false;
    em_job *job = emi_job_create_locked(method, tier, gauge, cause);
    if (!job)
        return false;
    /* No counter speaks for it while it waits, so it must not be dropped as stale. */
    emi_queue_rerank(manager->queue, job, EMI_RANK_HOT, 1, true);
    emi_job_submit_locked(job);
    return true;
}

static bool recompile_guard_is_failing_locked(const em_manager *manager, const emi_poll *guard)
{
    return guard->misses >= emi_setting_locked(manager, EMI_SET_DEOPT_MISSES) &&
           emi_guard_is_over_rate_locked(manager, guard->misses, guard->tries, guard->expected);
}

static void recompile_blame_guard(emi_watched_code *code, const emi_poll *guard,
                                  const emi_drift *drift)
{
    char *rest = code->cause + snprintf(code->cause, sizeof code->cause,
                                        "guard %" PRIu32 " missed %.3g%%", guard->site,
                                        100 * guard->misses / fmax(guard->tries, guard->misses));
    size_t room = (size_t)(code->cause + sizeof code->cause - rest);
    if (guard->awaited_verdict && !drift->on_trial && drift->guard == guard->site)
        snprintf(rest, room, " as %s", drift->cause);
    else
        snprintf(rest, room, ", and %.3g%% was expected", 100 * guard->expected);
    code->guard = guard->site;
}

/* A guard that is over its rate puts its method on trial, so that there is a fresh profile to
 * compile from. It is blamed only if it is still over its rate at the end. */
void emi_recompile_judge_guards_locked(emi_watched_code *code, uint64_t now_ns)
{
    static const double miss_ns = 50;
    em_manager *manager = emi_manager_of(code->watch->method);
    for (emi_poll *guard = code->probes; guard && !code->left; guard = guard->next) {
        emi_watch *owner = guard->is_guard ? emi_copy_watch_locked(code, guard->copy) : NULL;
        if (!owner || owner->drift.unnamed || owner->drift.verdicts < guard->awaited_verdict)
            continue;
        bool failing = recompile_guard_is_failing_locked(manager, guard);
        if (failing && !emi_bursts_are_on_locked(manager)) {
            recompile_blame_guard(code, guard, &owner->drift);
            emi_invalidate_locked(code->watch->method, code->version->id, guard->site, code->cause);
        } else if (failing && guard->awaited_verdict) {
            if (code->loss <= 0 && owner->drift.changes == code->copies[guard->copy].changes)
                recompile_blame_guard(code, guard, &owner->drift);
            code->loss = fmax(code->loss, emi_setting_locked(manager, EMI_SET_DEOPT_RATE));
            code->lost_ns += guard->misses * miss_ns;
        } else if (failing) {
            emi_drift_suspect_locked(owner, guard->site, now_ns);
            guard->awaited_verdict = owner->drift.verdicts + 1;
        } else if (emi_guard_is_over_rate_locked(manager, guard->misses, guard->tries,
                                                 guard->expected)) {
            continue; /* too few misses to judge by, so far */
        } else {
            guard->awaited_verdict = 0;
        }
        guard->misses = guard->tries = 0;
    }
}

/* How much a change in an inlined method says about this code. Its profile is that of all its
 * callers together, so it speaks for each only as far as that makes its calls. */
static double recompile_relevance(const emi_watched_code *code, const emi_copy_record *copy,
                                  const emi_watch *callee)
{
    double events = 0, calls = 0;
    for (size_t i = 1; i < code->copy_count; i++) {
        if (code->copies[i].ordinal == copy->ordinal) {
            events += code->copies[i].events;
            calls += code->copies[i].calls;
        }
    }
    /* The change itself may have made its calls far longer. */
    double entries = (double)em_snapshot_entries(callee->drift.basis);
    double growth = emi_snapshot_events(callee->drift.basis) / fmax(entries * copy->call_events, 1);
    events = events * fmax(growth, 1) / (1 + events * (fmax(growth, 1) - 1));
    return events * calls / fmax(callee->calls - copy->calls_before, fmax(calls, 1));
}

static void recompile_notice_changes_locked(emi_watched_code *code)
{
    static const double saving_per_nat = 0.25;
    double least = emi_setting_locked(emi_manager_of(code->watch->method), EMI_SET_DRIFT_THRESHOLD);
    for (size_t i = 0; i < code->copy_count; i++) {
        emi_copy_record *copy = &code->copies[i];
        const emi_watch *owner = emi_copy_watch_locked(code, i);
        if (!owner || owner->drift.changes == copy->changes)
            continue;
        double nats = owner->drift.loss * (i ? recompile_relevance(code, copy, owner) : 1);
        copy->changes = owner->drift.changes;
        if (nats <= least)
            continue;
        double loss = fmin(saving_per_nat * nats, 1);
        code->lost_ns += loss * code->watch->time_share * (double)owner->drift.trial_ns;
        if (loss <= code->loss && *code->cause)
            continue;
        code->loss = fmax(code->loss, loss);
        code->guard = EM_SITE_NONE;
        code->by_callee = owner != code->watch;
        snprintf(code->cause, sizeof code->cause, "%.16s%s%.52s",
                 code->by_callee ? owner->method->name : "", code->by_callee ? ": " : "",
                 owner->drift.cause);
    }
}

static void recompile_stress_locked(emi_watched_code *code)
{
    enum { ONE_IN = 4, MOST_VERSIONS = 8 };
    em_manager *manager = emi_manager_of(code->watch->method);
    if (code->watch->method->tiering->last_version < MOST_VERSIONS &&
        emi_stress_strikes_locked(manager, ONE_IN))
        emi_recompile_request_locked(code, code->version->site, "stress");
}

/* The change is expected to last a few times as long as it has so far. Code also lives at least
 * half a trial, so that many callees that change in turn cannot each cost a compile. */
void emi_recompile_review_locked(emi_watched_code *code, double ran_ns, uint64_t now_ns)
{
    enum { MOST_DOUBLINGS = 20 };
    static const double horizon = 4;
    emi_watch *watch = code->watch;
    const emi_version *version = code->version;
    if (emi_is_stressed_locked(emi_manager_of(watch->method)))
        recompile_stress_locked(code);
    recompile_notice_changes_locked(code);
    code->lost_ns += code->loss * ran_ns;
    emi_drift_forget_locked(watch, now_ns);
    uint64_t trial_ns = emi_drift_trial_ns_locked(watch), age_ns = now_ns - version->installed_ns;
    if (code->loss <= 0 || horizon * code->lost_ns < (double)code->compile_ns ||
        age_ns < trial_ns / 2 || now_ns < code->next_try_ns ||
        !emi_recompile_request_locked(code, version->site, code->cause))
        return;
    if (!code->tries && code->guard != EM_SITE_NONE)
        emi_method_blame_locked(watch->method, code->guard, age_ns);
    watch->drift.level += !code->tries && (code->by_callee || code->guard != EM_SITE_NONE);
    watch->drift.calm_ns = now_ns;
    /* If the compile fails, this code is still here to ask again. */
    code->next_try_ns = emi_add_sat(
        now_ns, emi_mul_sat(trial_ns, UINT64_C(1) << emi_min(code->tries++, MOST_DOUBLINGS)));
}
