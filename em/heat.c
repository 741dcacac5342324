/* From a crossing, a tick or a sample to a job: keeps each gauge's heat, asks the policy, and arms
 * the counter for the next question.
 *
 * A gauge stays armed while its job waits, at a quarter more heat each time. That keeps the queue
 * in order of heat, and shows which jobs have gone stale, without anyone polling their counters. */
#include "collectors/trigger.h"
#include "em/core.h"

#include <math.h>
#include <utlist.h>

/* The profile that this thread has in emi_profile_report(). */
static _Thread_local const em_profile *heat_reported;

static emi_thresholds heat_thresholds_locked(const emi_method *method, const em_profile *profile)
{
    return profile ? emi_thresholds_of(emi_profile_collector(profile))
                   : emi_manager_of(method)->thresholds;
}

static uint64_t heat_unit_locked(const emi_method *method, const emi_gauge *gauge)
{
    emi_thresholds unit = heat_thresholds_locked(method, gauge->profile);
    return gauge->site == EM_SITE_NONE ? unit.entry : unit.site;
}

emi_gauge *emi_gauge_locked(emi_method *method, em_profile *profile, uint32_t site)
{
    emi_life *life = emi_life_locked(method);
    if (!life)
        return NULL;
    emi_gauge *gauge = life->gauges;
    while (gauge && (gauge->profile != profile || gauge->site != site))
        gauge = gauge->next;
    if (gauge)
        return gauge;
    gauge = emi_new(&emi_manager_of(method)->allocator, emi_gauge, 1);
    if (gauge) {
        gauge->profile = profile;
        gauge->site = site;
        gauge->tier = emi_site_floor_locked(method, profile);
        gauge->unit = heat_unit_locked(method, gauge);
        LL_PREPEND(life->gauges, gauge);
        life->lasting = true;
    }
    return gauge;
}

uint64_t emi_heat_to_count(double heat, uint64_t threshold)
{
    return (uint64_t)fmax(1, fmin(ceil(heat * (double)threshold), 0x1p62));
}

static void heat_arm_locked(const emi_method *method, emi_gauge *gauge, double wait)
{
    gauge->wait = wait;
    if (!gauge->profile)
        return;
    if (isinf(wait)) {
        if (gauge->site == EM_SITE_NONE)
            emi_profile_disarm(gauge->profile);
        return;
    }
    emi_thresholds unit = heat_thresholds_locked(method, gauge->profile);
    if (gauge->site != EM_SITE_NONE) {
        emi_site_arm(gauge->profile, gauge->site, emi_heat_to_count(wait, unit.site));
        return;
    }
    /* Sites do not trip their profile, so a method that loops in one is looked at by its entries.
     */
    uint64_t entries = emi_heat_to_count(wait, unit.entry);
    if (gauge->looping)
        entries = emi_min(entries, emi_max(gauge->entries, 1));
    emi_profile_arm(gauge->profile, entries, emi_heat_to_count(wait, unit.backedge));
}

void emi_heat_decay_locked(const em_manager *manager, emi_gauge *gauge, uint64_t now_ns)
{
    enum { MOST_HALVINGS = 1000 };
    uint64_t decay_ns = emi_whole_setting_locked(manager, EMI_SET_DECAY);
    uint64_t halvings = decay_ns ? (now_ns - gauge->decayed_ns) / decay_ns : 0;
    gauge->heat = ldexp(gauge->heat, -(int)emi_min(halvings, MOST_HALVINGS));
    if (halvings)
        gauge->decayed_ns = now_ns;
}

/* Nobody knows when in the interval the gain came, so it decays with the rest. A method that is hot
 * now makes that up within one more threshold. */
static void heat_add_locked(em_manager *manager, emi_gauge *gauge, double gain)
{
    uint64_t now_ns = emi_manager_age_ns(manager);
    gauge->heat += gain;
    gauge->work += gain;
    emi_heat_decay_locked(manager, gauge, now_ns);
    if (now_ns > gauge->crossed_ns)
        gauge->rate = gain * 1e9 / (double)(now_ns - gauge->crossed_ns);
    gauge->crossed_ns = now_ns;
}

static em_decision heat_ask_locked(const emi_method *method, const emi_gauge *gauge, uint32_t tier,
                                   const em_job *job)
{
    const em_manager *manager = emi_manager_of(method);
    const emi_life *life = method->life;
    bool counted = job && job->state == EMI_JOB_QUEUED && !job->requested;
    em_policy_input input = {
        .size = sizeof input,
        .method = &method->base,
        .method_size = method->base.size,
        .tier = tier,
        .site = gauge->site,
        .entries = gauge->entries,
        .backedges = gauge->backedges,
        .heat = gauge->heat,
        .rate = gauge->rate,
        .work = gauge->work,
        .failures = (gauge->site == EM_SITE_NONE ? life->setbacks : gauge->setbacks).failures,
        .deopts = life->deopts,
        .jitter = life->jitter,
        .queued = (uint32_t)(manager->queue.droppable.count - counted),
        .compilers = emi_compilers_locked(manager),
        .size_reference = emi_setting_locked(manager, EMI_SET_SIZE_REFERENCE),
        .size_exponent = emi_setting_locked(manager, EMI_SET_SIZE_EXPONENT),
        .queue_load = emi_setting_locked(manager, EMI_SET_QUEUE_LOAD),
    };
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
    while (manager->queue.droppable.count >=
           emi_whole_setting_locked(manager, EMI_SET_QUEUE_LIMIT)) {
        em_job *coldest = manager->queue.droppable.jobs[0];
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
        heat_arm_locked(method, gauge, INFINITY);
        return NULL;
    }
    em_job *job = emi_job_find_locked(method, gauge->site, tier, EM_MAX_TIERS);
    em_decision decision = heat_ask_locked(method, gauge, tier, job);
    if (last_word && isfinite(decision.wait))
        decision.wait = 0;
    if (!job && decision.wait > 0) {
        heat_arm_locked(method, gauge, decision.wait);
        return NULL;
    }
    heat_arm_locked(method, gauge, fmax(gauge->heat, 1) / 4);
    if (!job && (last_word || heat_make_room_locked(manager, decision.priority))) {
        const char *cause = heat_cause(gauge, heat_thresholds_locked(method, gauge->profile));
        job = emi_job_create_locked(method, tier, gauge, cause);
        *made = job != NULL;
    }
    if (job) {
        job->active_busy_ns = emi_busy_ns_locked(manager, gauge->crossed_ns);
        emi_queue_rerank(&manager->queue, job, EMI_RANK_HOT, decision.priority, last_word);
    }
    return job;
}

/* A count that has gone down belongs to a fresh generation. */
static double heat_since(uint64_t count, uint64_t before, uint64_t threshold)
{
    return (double)(count >= before ? count - before : count) / (double)threshold;
}

/* Brings the gauge's counts up to the crossing's, and returns the heat that the difference is. */
static double heat_catch_up_locked(const emi_method *method, emi_gauge *gauge,
                                   const emi_crossing *crossing)
{
    emi_thresholds unit = heat_thresholds_locked(method, gauge->profile);
    bool whole = gauge->site == EM_SITE_NONE;
    uint64_t backedges = whole ? crossing->backedges : crossing->site_count;
    double gain = heat_since(backedges, gauge->backedges, whole ? unit.backedge : unit.site);
    if (whole)
        gain = fmax(gain, heat_since(crossing->entries, gauge->entries, unit.entry));
    gauge->entries = crossing->entries;
    gauge->backedges = backedges;
    return gain;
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
    heat_arm_locked(outcome->method, outcome->gauge, 0);
    if (outcome->made[0])
        emi_job_submit_locked(outcome->jobs[0]);
    emi_unlock_unwinding(manager);
}

/* A hot site speaks for its method too, but a whole-method compile is of no use to a method that is
 * entered only once, unless no JIT can enter at the site. Ticks have no `crossing`, and do not
 * tell. */
static void heat_site_locked(emi_method *method, emi_gauge *site, double gain,
                             const emi_crossing *crossing, heat_outcome *outcome)
{
    uint32_t tier = emi_site_tier_locked(method, site);
    const emi_version *best = emi_best_version(method->life, site->site);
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
        heat_arm_locked(method, site, next == EM_TIER_NONE ? INFINITY : fmax(site->heat / 4, 1));
    if (!whole || next == EM_TIER_NONE)
        return;
    if (crossing)
        gain = fmax(gain, heat_catch_up_locked(method, whole, crossing));
    heat_add_locked(emi_manager_of(method), whole, gain);
    whole->looping = true;
    if (tier == EM_TIER_NONE || !crossing || crossing->entries > 1)
        outcome->jobs[1] = heat_decide_locked(method, whole, next, &outcome->made[1]);
    else
        emi_profile_arm(whole->profile, 1, heat_thresholds_locked(method, whole->profile).backedge);
}

/* With `sync`, compiles, and so lets go of the lock. */
void emi_heat_gain_locked(emi_method *method, emi_gauge *gauge, double gain,
                          const emi_crossing *crossing, bool sync)
{
    em_manager *manager = emi_manager_of(method);
    heat_outcome outcome = {.method = method, .gauge = gauge};
    manager->stats.crossings++;
    if (manager->short_of_threads)
        emi_workers_wake_locked(manager, 0);
    pthread_cleanup_push(heat_decision_unwound, &outcome);
    heat_add_locked(manager, gauge, gain);
    if (gauge->site == EM_SITE_NONE)
        outcome.jobs[0] = heat_decide_locked(
            method, gauge, emi_next_tier_locked(method, gauge->profile), &outcome.made[0]);
    else
        heat_site_locked(method, gauge, gain, crossing, &outcome);
    pthread_cleanup_pop(false);

    /* A job is begun before the lock is let go, so that nobody else takes or frees it. */
    em_job *mine[2] = {NULL, NULL};
    for (size_t i = 0; i < 2; i++) {
        em_job *job = outcome.jobs[i];
        if (job && sync && !manager->stats.paused &&
            (outcome.made[i] || job->state == EMI_JOB_QUEUED)) {
            job->kept = true;
            emi_job_begin_locked(mine[i] = job);
        } else if (job && outcome.made[i]) {
            emi_job_submit_locked(job);
        }
    }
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
    emi_gauge *gauge = emi_gauge_locked(method, crossing->profile, site);
    if (!gauge) {
        heat_arm_locked(method, &(emi_gauge){.profile = crossing->profile, .site = site}, 1);
        emi_unlock(manager);
        return;
    }
    const emi_life *life = method->life;
    gauge->last_word = reported && !life->setbacks.failures && !life->deopts;
    bool sync =
        crossing->trigger == EM_TRIGGER_SYNC ||
        (crossing->trigger == EM_TRIGGER_NOTIFY && emi_setting_locked(manager, EMI_SET_SYNC) != 0);
    emi_heat_gain_locked(method, gauge, heat_catch_up_locked(method, gauge, crossing), crossing,
                         sync);
    emi_unlock(manager);
}

void emi_profile_report(const em_profile *profile)
{
    heat_reported = profile;
    emi_profile_fire(profile);
    heat_reported = NULL;
}

/* ---- What the state machine asks for ---- */

static void heat_start_over_locked(emi_method *method, emi_gauge *gauge)
{
    gauge->heat = gauge->work = 0;
    gauge->decayed_ns = gauge->crossed_ns = emi_manager_age_ns(emi_manager_of(method));
    if (!gauge->profile) {
        gauge->entries = gauge->backedges = 0;
        gauge->ticks_from = EM_TICK_TRIP; /* ticks in hand were counted before this */
    } else if (gauge->site == EM_SITE_NONE) {
        emi_profile_counts(gauge->profile, &gauge->entries, &gauge->backedges);
    } else {
        gauge->backedges = em_counter_total(em_profile_counter(gauge->profile, gauge->site));
    }
    bool over =
        gauge->site == EM_SITE_NONE && emi_next_tier_locked(method, gauge->profile) == EM_TIER_NONE;
    heat_arm_locked(method, gauge, over ? INFINITY : 1);
}

/* After a change of tier or a failure, heat is earned anew. Sites that had nothing to ask for may
 * now. */
void emi_heat_restart_locked(emi_method *method, uint32_t site)
{
    for (emi_gauge *gauge = method->life->gauges; gauge; gauge = gauge->next)
        if (gauge->site == site || (site == EM_SITE_NONE && isinf(gauge->wait) &&
                                    !emi_best_version(method->life, gauge->site)))
            heat_start_over_locked(method, gauge);
}

void emi_heat_cool_locked(emi_method *method)
{
    for (emi_gauge *gauge = method->life->gauges; gauge; gauge = gauge->next) {
        if (isinf(gauge->wait))
            continue;
        em_job *job = emi_job_find_locked(method, gauge->site, 0, EM_MAX_TIERS);
        if (job && job->state == EMI_JOB_QUEUED && !job->requested)
            emi_job_withdraw_locked(job);
        heat_start_over_locked(method, gauge);
    }
}

/* Returns whether the site has code. */
static bool heat_publish_locked(const emi_method *method, const emi_gauge *gauge)
{
    const emi_version *best = emi_best_version(method->life, gauge->site);
    void *code = best && best->tier >= gauge->tier ? best->code : NULL;
    if (gauge->profile)
        emi_site_publish(gauge->profile, gauge->site, code);
    return code != NULL;
}

void emi_site_refresh_locked(emi_method *method, uint32_t site)
{
    bool noted = false;
    for (emi_gauge *gauge = method->life->gauges; gauge; gauge = gauge->next) {
        if (gauge->site != site)
            continue;
        gauge->code_changed |= !noted;
        noted = true;
        if (!heat_publish_locked(method, gauge))
            heat_start_over_locked(method, gauge);
    }
}

void emi_heat_reprofile_locked(emi_method *method)
{
    for (em_profile *profile = emi_profile_first(&method->base); profile;
         profile = emi_profile_next(profile))
        em_profile_reset(profile);
    for (emi_gauge *gauge = method->life->gauges; gauge; gauge = gauge->next) {
        heat_start_over_locked(method, gauge);
        if (gauge->site != EM_SITE_NONE)
            heat_publish_locked(method, gauge);
    }
}

/* The rules have changed, so the policy is asked again at the next count. */
void emi_heat_review_locked(emi_method *method)
{
    for (emi_gauge *gauge = method->life->gauges; gauge; gauge = gauge->next) {
        /* Heat is in thresholds, so what was earned under the old ones is converted. */
        uint64_t now = heat_unit_locked(method, gauge);
        gauge->heat *= (double)gauge->unit / (double)now;
        gauge->work *= (double)gauge->unit / (double)now;
        gauge->unit = now;
        if (gauge->site == EM_SITE_NONE || !heat_publish_locked(method, gauge))
            heat_arm_locked(method, gauge, 0);
    }
}

/* In a forked child: has whatever is silent, and might want code, ask the policy once more. */
void emi_heat_recover_locked(emi_method *method)
{
    for (em_profile *profile = emi_profile_first(&method->base); profile;
         profile = emi_profile_next(profile)) {
        if (profile->alarm == EMI_SILENT && emi_next_tier_locked(method, profile) != EM_TIER_NONE)
            emi_profile_arm(profile, 1, 1);
        for (size_t i = 0; i < emi_profile_site_count(profile); i++) {
            const emi_loop_site *site = &profile->layout->sites[i];
            if (site->alarm == EMI_SILENT && !site->code)
                emi_site_arm(profile, site->key, 1);
        }
    }
}
