#include "em/heat.h"
#include "em/compile.h"
#include "em/core/estimate.h"
#include "em/core/record.h"
#include "em/core/state.h"
#include "em/core/threads.h"
#include "em/notice.h"
#include "em/policy/policy.h"

#include <math.h>

/* The profile that this thread has in emi_profile_report(). */
static _Thread_local const em_profile *heat_reported;

static em_decision heat_ask_locked(const emi_method *method, const emi_gauge *gauge, uint32_t tier,
                                   const em_job *job)
{
    const em_manager *manager = emi_manager_of(method);
    em_policy_input input = emi_policy_input_locked(method, gauge, tier, job);
    if (emi_setting_locked(manager, EMI_SET_STRESS) != 0)
        return emi_policy_stress(&input);
    if (!manager->host.policy)
        return em_policy_default(&input);
    em_decision decision = manager->host.policy(manager->host.context, &input);
    return (em_decision){isnan(decision.wait) ? 1 : decision.wait,
                         isnan(decision.priority) ? 0 : decision.priority};
}

static bool heat_make_room_locked(em_manager *manager, double priority)
{
    while (manager->queue->droppable.count >=
           emi_whole_setting_locked(manager, EMI_SET_QUEUE_LIMIT)) {
        em_job *coldest = manager->queue->droppable.jobs[0];
        if (coldest->priority >= priority)
            return false;
        emi_job_cancel_locked(coldest, "the queue was full");
    }
    return true;
}

static const char *heat_cause(const emi_gauge *gauge, emi_thresholds unit)
{
    if (gauge->site != EM_SITE_NONE)
        return "a hot site";
    if (!gauge->profile)
        return "ticks or samples";
    bool loops = (double)gauge->backedges / (double)unit.backedge >
                 (double)gauge->entries / (double)unit.entry;
    return loops || gauge->looping ? "hot loops" : "hot entries";
}

/* Returns the job that is to bring `tier`, if the policy wants one. It is NEW, and has not been
 * submitted, if `*made`. */
static em_job *heat_decide_locked(emi_method *method, emi_gauge *gauge, uint32_t tier, bool *made)
{
    em_manager *manager = emi_manager_of(method);
    bool last_word = gauge->last_word;
    *made = gauge->last_word = false;
    if (tier == EM_TIER_NONE) {
        emi_gauge_arm_locked(method, gauge, INFINITY);
        return NULL;
    }
    emi_learn_crossing_locked(method, gauge, tier);
    em_job *job = emi_job_find_locked(method, gauge->site, tier, EM_MAX_TIERS);
    em_decision decision = heat_ask_locked(method, gauge, tier, job);
    /* Once the method itself has that tier, a pass through its loop is most likely a burst. */
    if ((last_word || (gauge->was_hot && method->tier < tier)) && isfinite(decision.wait))
        decision.wait = 0;
    gauge->was_hot = false;
    if (!job && decision.wait > 0) {
        emi_gauge_arm_locked(method, gauge, decision.wait);
        return NULL;
    }
    emi_gauge_arm_locked(method, gauge, fmax(gauge->heat, 1) / 4);
    if (!job && (last_word || heat_make_room_locked(manager, decision.priority))) {
        const char *cause = heat_cause(gauge, emi_gauge_thresholds_locked(method, gauge->profile));
        job = emi_job_create_locked(method, tier, gauge, cause);
        *made = job != NULL;
        if (job && !gauge->hot_ns)
            gauge->hot_ns = emi_max(job->created_ns, 1);
    }
    if (job) {
        job->active_busy_ns = emi_busy_ns_locked(manager, gauge->crossed_ns);
        emi_queue_rerank(manager->queue, job, EMI_RANK_HOT, decision.priority, last_word);
    }
    return job;
}

/* The jobs that one crossing leads to: a site's, and then its method's. */
typedef struct heat_outcome {
    em_job *jobs[2];
    bool made[2];
    emi_method *method;
    emi_gauge *gauge;
} heat_outcome;

/* The policy was cut short, so the crossing is to come again. */
static void heat_decision_unwound(void *argument)
{
    const heat_outcome *outcome = argument;
    em_manager *manager = emi_manager_of(outcome->method);
    emi_mutex_regain(&manager->lock);
    emi_gauge_arm_locked(outcome->method, outcome->gauge, 0);
    if (outcome->made[0])
        emi_job_submit_locked(outcome->jobs[0]);
    emi_unlock_unwinding(manager);
}

/* A hot loop also makes its method hot. The exception is a method that was called only once: it may
 * never be called again, so only the loop is compiled, if a JIT can do that. Ticks have no
 * `crossing`, so the number of calls is not known for them. */
static void heat_site_locked(emi_method *method, emi_gauge *site, double gain,
                             const emi_crossing *crossing, heat_outcome *outcome)
{
    uint32_t tier = emi_site_tier_locked(method, site->profile, site->setbacks.barred);
    const emi_version *best = emi_best_version(method->tiering, site->site);
    if (tier != EM_TIER_NONE) {
        site->tier = tier;
        if (best && best->tier >= tier) {
            if (site->profile)
                emi_site_publish(site->profile, site->site, best->code);
            site->wait = INFINITY;
            return;
        }
        outcome->jobs[0] = heat_decide_locked(method, site, tier, &outcome->made[0]);
    }
    emi_gauge *whole = emi_gauge_locked(method, site->profile, EM_SITE_NONE);
    uint32_t next = emi_next_tier_locked(method, site->profile);
    if (tier == EM_TIER_NONE)
        emi_gauge_arm_locked(method, site,
                             next == EM_TIER_NONE ? INFINITY : fmax(site->heat / 4, 1));
    if (!whole || next == EM_TIER_NONE)
        return;
    if (crossing)
        gain = fmax(gain, emi_gauge_catch_up_locked(method, whole, crossing));
    emi_gauge_add_locked(emi_manager_of(method), whole, gain);
    whole->looping = true;
    whole->sync = site->sync;
    if (tier == EM_TIER_NONE || !crossing || crossing->entries > 1)
        outcome->jobs[1] = heat_decide_locked(method, whole, next, &outcome->made[1]);
    else
        emi_profile_arm(whole->profile, 1,
                        emi_gauge_thresholds_locked(method, whole->profile).backedge);
}

void emi_heat_gain_locked(emi_method *method, emi_gauge *gauge, double gain,
                          const emi_crossing *crossing, bool sync)
{
    em_manager *manager = emi_manager_of(method);
    heat_outcome outcome = {.method = method, .gauge = gauge};
    manager->stats.crossings++;
    gauge->sync = sync;
    emi_record_sweep_locked(manager, false);
    if (manager->threads->short_of_threads)
        emi_workers_wake_locked(manager, 0);
    pthread_cleanup_push(heat_decision_unwound, &outcome);
    emi_gauge_add_locked(manager, gauge, gain);
    if (gauge->site == EM_SITE_NONE)
        outcome.jobs[0] = heat_decide_locked(
            method, gauge, emi_next_tier_locked(method, gauge->profile), &outcome.made[0]);
    else
        heat_site_locked(method, gauge, gain, crossing, &outcome);
    pthread_cleanup_pop(false);

    /* A job is begun before the lock is released, so that nobody else takes or frees it. */
    em_job *mine[2] = {NULL, NULL};
    for (size_t i = 0; i < 2; i++) {
        em_job *job = outcome.jobs[i];
        if (job && sync && !manager->stats.paused && emi_jit_is_free_locked(job->jit) &&
            (outcome.made[i] || job->state == EMI_JOB_QUEUED)) {
            job->requeues = true;
            emi_job_begin_locked(mine[i] = job);
        } else if (job && outcome.made[i]) {
            emi_job_submit_locked(job);
        }
    }
    emi_workers_relieve_locked(manager);
    pthread_cleanup_push(emi_job_unstarted_unwound, mine[1]);
    if (mine[0])
        emi_job_run_locked(mine[0], NULL);
    pthread_cleanup_pop(false);
    if (mine[1])
        emi_job_run_locked(mine[1], NULL);
}

void emi_on_crossing(void *context, const emi_crossing *crossing)
{
    EMI_CALL;
    em_manager *manager = context;
    bool reported = heat_reported == crossing->profile;
    heat_reported = NULL;
    emi_method *method = emi_method_of(crossing->method);
    uint32_t site = crossing->at_site ? crossing->site_key : EM_SITE_NONE;
    emi_lock(manager);
    manager->crossings_heard++;
    if (method->unloaded || manager->stopped) {
        emi_unlock(manager);
        return;
    }
    emi_gauge *gauge =
        emi_tiering_locked(method) ? emi_gauge_locked(method, crossing->profile, site) : NULL;
    if (!gauge) {
        emi_gauge_arm_locked(method, &(emi_gauge){.profile = crossing->profile, .site = site}, 1);
        emi_unlock(manager);
        return;
    }
    const emi_tiering *tiering = method->tiering;
    gauge->last_word = reported && !tiering->setbacks.failures && !tiering->deopts;
    bool sync = crossing->trigger == EM_TRIGGER_SYNC ||
                (crossing->trigger == EM_TRIGGER_NOTIFY && emi_is_sync_locked(manager));
    emi_heat_gain_locked(method, gauge, emi_gauge_catch_up_locked(method, gauge, crossing),
                         crossing, sync);
    emi_unlock(manager);
}

void emi_profile_report(const em_profile *profile)
{
    heat_reported = profile;
    emi_profile_fire(profile);
    heat_reported = NULL;
}
