#include "em/core/state.h"
#include "em/core/estimate.h"
#include "em/core/guard.h"
#include "em/core/history.h"
#include "em/core/inlining.h"
#include "em/core/retired.h"
#include "em/core/threads.h"
#include "em/core/watch.h"

#include <math.h>
#include <stdio.h>

/* Makes the entry, or a site, lead to the best code that it now has. */
static void state_publish_locked(emi_method *method, uint32_t site)
{
    if (site != EM_SITE_NONE) {
        emi_site_refresh_locked(method, site);
        return;
    }
    const emi_version *best = emi_best_version(method->tiering, site);
    uint8_t tier = best ? (uint8_t)best->tier : emi_chain_ground(emi_chain_locked(method));
    void *code = best ? best->code : NULL;
    if (tier == method->tier && code == method->entry)
        return;
    /* Pairs with the acquire load in em_method_entry(). */
    __atomic_store_n(&method->entry, code, __ATOMIC_RELEASE);
    method->tier = tier;
    method->tiering->entry_changed = true;
    emi_gauges_restart_locked(method, site);
}

/* ---- Jobs ---- */

/* The caller submits or begins it before it releases the lock. */
em_job *emi_job_create_locked(emi_method *method, uint32_t tier, emi_gauge *gauge,
                              const char *cause)
{
    em_manager *manager = emi_manager_of(method);
    const em_allocator *allocator = &manager->allocator;
    emi_tiering *tiering = emi_tiering_locked(method);
    if (!tiering || !emi_queue_reserve(manager->queue, allocator, manager->queue->live_jobs + 1))
        return NULL;
    em_job *job = emi_new(allocator, em_job, 1);
    if (!job)
        return NULL;
    job->version = emi_new(allocator, emi_version, 1);
    if (!job->version) {
        emi_free(allocator, job);
        return NULL;
    }
    job->notice.method = method;
    job->jit = emi_chain_locked(method)->jits[tier];
    job->tier = job->from_tier = tier;
    job->site = gauge ? gauge->site : EM_SITE_NONE;
    job->version_id = ++tiering->last_version;
    job->gauge = gauge;
    job->thread = pthread_self();
    job->sequence = manager->stats.requested++;
    snprintf(job->cause, sizeof job->cause, "%s", cause);
    job->expected_ns = (uint64_t)emi_compile_ns_locked(job->jit, method->base.size);
    job->created_ns = emi_manager_age_ns(manager);
    job->active_busy_ns = emi_busy_ns_locked(manager, job->created_ns);
    if (gauge) {
        job->entries = gauge->entries;
        job->backedges = gauge->backedges;
    }
    if (!tiering->hot_ns && (tier || gauge))
        tiering->hot_ns = emi_max(job->created_ns, 1);
    if (job->site == EM_SITE_NONE && tier > tiering->wanted_tier)
        tiering->wanted_tier = (uint8_t)tier;
    LL_PREPEND2(tiering->jobs, job, sibling);
    tiering->pins++;
    manager->queue->live_jobs++;
    return job;
}

/* Whoever listens hears of the job before any worker can start it. */
void emi_job_submit_locked(em_job *job)
{
    em_manager *manager = job->jit->manager;
    job->requeues = true;
    job->announced =
        !em_event_on(manager->observer, EM_EVENT_COMPILE_QUEUED) && !job->jit->desc.profile_ready;
    if (job->announced)
        emi_job_enqueue_locked(job);
    else
        emi_outbox_post(&manager->outbox, &job->notice, EMI_NOTICE_JOB_NEW);
}

static void state_detach_locked(em_job *job)
{
    em_manager *manager = job->jit->manager;
    if (job->state == EMI_JOB_QUEUED)
        emi_queue_remove(manager->queue, job);
    if (job->state == EMI_JOB_RUNNING) {
        if (manager->stats.running == 1)
            manager->queue->busy_ns = emi_busy_ns_locked(manager, job->ended_ns);
        DL_DELETE(manager->queue->running, job);
        manager->stats.running--;
        em_snapshot_release(job->snapshot);
        job->snapshot = NULL;
        if (job->jit->desc.serial && manager->queue->all.count)
            emi_workers_wake_locked(manager, 1);
    }
    emi_cond_broadcast(&manager->changed);
}

static void state_end_locked(em_job *job, uint64_t *tally)
{
    em_manager *manager = job->jit->manager;
    if (job->state != EMI_JOB_RUNNING)
        job->begun_ns = job->ended_ns = emi_manager_age_ns(manager);
    state_detach_locked(job);
    if (job->version) /* it was not installed */
        emi_inlinings_drop_locked(job->notice.method, job->version_id);
    LL_DELETE2(job->notice.method->tiering->jobs, job, sibling);
    job->state = EMI_JOB_ENDED;
    ++*tally;
    emi_outbox_post(&manager->outbox, &job->notice, EMI_NOTICE_JOB_ENDED);
}

static void state_end_cancelled_locked(em_job *job)
{
    job->status = EM_ERR_STATE;
    snprintf(job->reason, sizeof job->reason, "cancelled: %s", job->cancelled_for);
    state_end_locked(job, &job->jit->manager->stats.cancelled);
}

void emi_job_enqueue_locked(em_job *job)
{
    em_manager *manager = job->jit->manager;
    if (manager->stopped)
        emi_job_cancel_locked(job, "the manager has stopped");
    if (job->cancelled) {
        state_end_cancelled_locked(job);
        return;
    }
    state_detach_locked(job);
    job->taken = false;
    job->state = EMI_JOB_QUEUED;
    emi_queue_push(manager->queue, job);
    emi_workers_wake_locked(manager, 1);
}

void emi_job_cancel_locked(em_job *job, const char *reason)
{
    if (job->cancelled)
        return;
    job->cancelled_for = reason;
    job->cancelled = true;
    job->notice.method->tiering->permanent = true; /* so that its version is not issued again */
    if (job->jit->manager->stopped && job->tier)
        job->notice.method->tiering->cut_tier = (uint8_t)job->tier;
    if (job->state == EMI_JOB_QUEUED)
        state_end_cancelled_locked(job);
}

/* The method no longer counts as having wanted the tier, so a warm start will not ask for it. */
static void state_withdraw_job_locked(em_job *job)
{
    emi_method *method = job->notice.method;
    if (job->site == EM_SITE_NONE && job->tier == method->tiering->wanted_tier) {
        method->tiering->wanted_tier--;
        if (!method->tiering->wanted_tier)
            method->tiering->hot_ns = 0;
    }
    emi_job_cancel_locked(job, "the method was cooled");
}

void emi_method_cool_locked(emi_method *method)
{
    for (emi_gauge *gauge = method->tiering ? method->tiering->gauges : NULL; gauge;
         gauge = gauge->next) {
        if (isinf(gauge->wait))
            continue;
        em_job *job = emi_job_find_locked(method, gauge->site, 0, EM_MAX_TIERS);
        if (job && job->state == EMI_JOB_QUEUED && !job->requested)
            state_withdraw_job_locked(job);
        emi_gauge_start_over_locked(method, gauge);
    }
}

void emi_cool_absorbed_locked(const emi_method *caller, uint32_t version)
{
    static const double absorbed_share = 0.2; /* of its entries, that make its heat out of date */
    for (const emi_inlining *link = caller->tiering->inlinees; link; link = link->sibling)
        if (link->version == version && link->share > absorbed_share)
            emi_method_cool_locked(link->callee);
}

static void state_cancel_jobs_locked(emi_method *method, uint32_t low, const char *reason)
{
    for (em_job *job = method->tiering->jobs, *next; job; job = next) {
        next = job->sibling;
        if (job->tier >= low)
            emi_job_cancel_locked(job, reason);
    }
}

void emi_job_begin_locked(em_job *job)
{
    enum { FAIL_ONE_IN = 8 };
    em_manager *manager = job->jit->manager;
    state_detach_locked(job);
    job->state = EMI_JOB_RUNNING;
    job->thread = pthread_self();
    job->begun_ns = job->ended_ns = emi_manager_age_ns(manager);
    job->status = EM_OK;
    job->sabotaged = job->rank == EMI_RANK_HOT && !job->requested && !job->first &&
                     emi_stress_strikes_locked(manager, FAIL_ONE_IN);
    if (!manager->queue->running)
        manager->queue->busy_since_ns = job->begun_ns;
    job->changes_before = manager->changes;
    DL_APPEND(manager->queue->running, job);
    manager->stats.running++;
}

void emi_job_put_back_locked(em_job *job)
{
    job->ended_ns = emi_manager_age_ns(job->jit->manager);
    if (!job->requeues)
        emi_job_cancel_locked(job, "it was put back");
    emi_job_enqueue_locked(job);
}

static void state_record_locked(const em_job *job, em_history_kind kind, const char *reason)
{
    emi_history_add_locked(job->notice.method,
                           (em_history){.kind = kind,
                                        .tier = job->tier,
                                        .site = job->site,
                                        .time_ns = job->ended_ns,
                                        .waited_ns = job->begun_ns - job->created_ns,
                                        .compile_ns = job->ended_ns - job->begun_ns,
                                        .entries = job->entries,
                                        .backedges = job->backedges},
                           reason);
}

static emi_setbacks *state_setbacks_of(const em_job *job)
{
    return job->site == EM_SITE_NONE ? &job->notice.method->tiering->setbacks
                                     : &job->gauge->setbacks;
}

static void state_fail_locked(em_job *job)
{
    emi_method *method = job->notice.method;
    em_manager *manager = job->jit->manager;
    bool was_a_guess = job->rank == EMI_RANK_IDLE && job->requested;
    if (job->failure == EM_FAILURE_UNSUPPORTED && !was_a_guess)
        state_setbacks_of(job)->barred |= UINT64_C(1) << job->tier;
    if (job->failure == EM_FAILURE_PASSING && !was_a_guess) {
        state_setbacks_of(job)->failures++;
        method->tiering->jitter = emi_draw_jitter_locked(manager);
        emi_gauges_restart_locked(method, job->site);
    }
    state_record_locked(job, EM_HISTORY_FAILED, job->reason);
    state_end_locked(job, &manager->stats.failed);
}

/* Strikes at the code just installed, or at the code before it, which has had time to run. */
static void state_stress_code_locked(emi_method *method)
{
    enum { ONE_IN = 4, MOST_PER_METHOD = 2 };
    em_manager *manager = emi_manager_of(method);
    emi_method *victims[] = {manager->stress_victim, method};
    manager->stress_victim = method;
    for (size_t i = 0; i < 2; i++) {
        const emi_tiering *tiering = victims[i] ? victims[i]->tiering : NULL;
        if (!tiering || tiering->deopts >= MOST_PER_METHOD ||
            !emi_stress_strikes_locked(manager, ONE_IN))
            continue;
        bool can_fall_back = emi_chain_ground(emi_chain_locked(victims[i])) == 0;
        for (const emi_version *version = tiering->versions; version; version = version->next)
            can_fall_back |= version->state == EMI_VERSION_VALID && version->tier == 0 &&
                             version->site == EM_SITE_NONE;
        if (can_fall_back)
            emi_invalidate_locked(victims[i], EM_VERSION_ALL, EM_SITE_NONE, "stress");
    }
}

/* It is freed once the host has heard, and has said that no thread runs it. */
static void state_retire_locked(emi_version *version)
{
    version->state = EMI_VERSION_INVALID;
    version->notice.method->tiering->pins++;
    emi_inlinings_drop_locked(version->notice.method, version->id);
    emi_watched_code_leave_locked(version->watched);
    emi_outbox_post(&version->jit->manager->outbox, &version->notice, EMI_NOTICE_INVALIDATED);
}

/* The frames that made a loop hot may end, now that new calls have better code. A loop gets an
 * entry of its own only if it turns hot again. */
static void state_doubt_sites_locked(emi_method *method)
{
    for (emi_gauge *gauge = method->tiering->gauges; gauge; gauge = gauge->next) {
        if (gauge->site == EM_SITE_NONE || gauge->tier > method->tier || gauge->last_word ||
            emi_best_version(method->tiering, gauge->site) ||
            emi_gauge_is_fixed_locked(method, gauge))
            continue;
        em_job *job = emi_job_find_locked(method, gauge->site, 0, method->tier);
        if (job && job->state == EMI_JOB_QUEUED && !job->requested)
            emi_job_cancel_locked(job, "its frames may have ended");
        emi_gauge_start_over_locked(method, gauge);
    }
}

static void state_install_locked(em_job *job, void *code)
{
    emi_method *method = job->notice.method;
    emi_tiering *tiering = method->tiering;
    emi_version *version = job->version;
    job->version = NULL;
    *version = (emi_version){.notice.method = method,
                             .jit = job->jit,
                             .code = code,
                             .id = job->version_id,
                             .tier = job->tier,
                             .site = job->site,
                             .watched = version->watched,
                             .calls_per_ns =
                                 job->gauge ? job->gauge->rate * (double)job->gauge->unit / 1e9 : 0,
                             .installed_ns = job->ended_ns};
    emi_version *old = emi_best_version(tiering, job->site);
    bool replaces = old && old->tier == version->tier;
    DL_APPEND(tiering->versions, version);
    emi_watched_code_install_locked(version->watched, job->ended_ns - job->begun_ns, replaces);
    state_setbacks_of(job)->failures = 0;
    tiering->permanent |= version->id != 1;
    if (job->tier || job->gauge)
        state_record_locked(job, EM_HISTORY_COMPILED, job->cause);

    uint32_t before = em_method_tier(&method->base);
    state_publish_locked(method, job->site);
    if (em_method_tier(&method->base) != before) {
        job->from_tier = before;
        state_doubt_sites_locked(method);
    }
    state_end_locked(job, &job->jit->manager->stats.compiled);
    if (replaces) {
        old->replaced = true;
        state_retire_locked(old);
    }
    emi_cool_absorbed_locked(method, version->id); /* they went on heating up during the compile */

    for (em_job *other = tiering->jobs, *next; other; other = next) {
        next = other->sibling;
        if (other->site == job->site && other->tier < job->tier && other->state != EMI_JOB_RUNNING)
            emi_job_cancel_locked(other, "a higher tier came first");
    }
    if (job->tier && !job->requested && !job->first)
        state_stress_code_locked(method);
}

void emi_job_complete_locked(em_job *job, void *code)
{
    em_manager *manager = job->jit->manager;
    job->ended_ns = emi_manager_age_ns(manager);
    manager->stats.compile_ns += job->ended_ns - job->begun_ns;
    manager->stats.waited_ns += job->begun_ns - job->created_ns;
    if (!code && job->status == EM_OK)
        em_job_fail(job, EM_FAILURE_PASSING, NULL);
    job->refused_code = job->cancelled || job->status != EM_OK ? code : NULL;

    if (job->cancelled) {
        state_end_cancelled_locked(job);
    } else if (job->status == EM_OK) {
        emi_learn_cost_locked(job);
        emi_learn_call_time_locked(job);
        state_install_locked(job, code);
    } else if (job->failure == EM_FAILURE_NO_SPACE) {
        if (!manager->stats.paused) /* or the host would not hear that it has one more to resume */
            emi_pause_locked(manager, true, "the code cache is full");
        if (job->requeues && !code)
            emi_job_enqueue_locked(job);
        else
            state_fail_locked(job);
    } else {
        state_fail_locked(job);
    }
}

/* The job's end has been announced. */
void emi_job_release_locked(em_job *job)
{
    em_manager *manager = job->jit->manager;
    emi_method *method = job->notice.method;
    emi_watched_code_free_locked(job->version ? job->version->watched : NULL);
    emi_free(&manager->allocator, job->version);
    emi_free(&manager->allocator, job);
    manager->queue->live_jobs--;
    if (--method->tiering->pins == 0 && !method->tiering->permanent)
        emi_tiering_free(method);
    emi_cond_broadcast(&manager->changed);
}

/* ---- Invalidation ---- */

static void state_give_up_locked(emi_version *version, uint32_t guard, const char *reason)
{
    emi_method *method = version->notice.method;
    em_manager *manager = emi_manager_of(method);
    state_retire_locked(version);
    version->guard = guard;
    version->invalidated_ns = emi_manager_age_ns(manager);
    em_text_escape(version->reason, sizeof version->reason, reason);
    version->fell_from = em_method_tier(&method->base);
    state_publish_locked(method, version->site);
    version->fell_to = em_method_tier(&method->base);
    emi_history_add_locked(method,
                           (em_history){.kind = EM_HISTORY_INVALIDATED,
                                        .tier = version->tier,
                                        .site = guard,
                                        .time_ns = version->invalidated_ns},
                           reason);
    manager->stats.invalidated++;
}

/* Heat would ask again by itself, but a request in the queue is made only once. */
static void state_renew_request_locked(const em_job *cancelled)
{
    emi_method *method = cancelled->notice.method;
    if (!cancelled->requested || !cancelled->requeues)
        return;
    bool tries_again = cancelled->tries + 1 < EMI_MOST_TRIES;
    em_job *job = tries_again ? emi_job_create_locked(method, cancelled->tier, cancelled->gauge,
                                                      cancelled->cause)
                              : NULL;
    if (!job) {
        state_record_locked(cancelled, EM_HISTORY_FAILED,
                            tries_again ? "out of memory"
                                        : "each compile was invalidated as it ran");
        return;
    }
    job->tries = cancelled->tries + 1;
    emi_queue_rerank(job->jit->manager->queue, job, cancelled->rank, cancelled->priority, true);
    emi_job_submit_locked(job);
}

/* Returns the newest version that it gave up, or NULL. */
static const emi_version *state_withdraw_code_locked(emi_method *method, uint32_t id,
                                                     uint32_t guard, const char *reason)
{
    emi_tiering *tiering = method->tiering;
    for (em_job *job = tiering->jobs; job; job = job->sibling) {
        if (job->state == EMI_JOB_RUNNING && !job->cancelled &&
            (id ? job->version_id == id : job->tier > 0)) {
            emi_job_cancel_locked(job, "what it assumed was invalidated");
            state_renew_request_locked(job);
        }
    }

    const emi_version *newest = NULL;
    for (emi_version *version = tiering->versions; version; version = version->next) {
        if (emi_version_is_named(version, id)) {
            state_give_up_locked(version, guard, reason);
            newest = version;
        }
    }
    return newest;
}

/* Counts a setback against the method and the guard, whose code lasted `survived_ns`. Only that
 * time earns forgiveness. Time spent backing off does not, or a guard that always fails would be
 * tried for ever. */
void emi_method_blame_locked(emi_method *method, uint32_t guard, uint64_t survived_ns)
{
    enum { ALL_BITS = 31 };
    em_manager *manager = emi_manager_of(method);
    emi_tiering *tiering = method->tiering;
    uint64_t forgive_ns = emi_timeout_locked(manager, EMI_SET_DEOPT_FORGIVE);
    uint64_t halvings = forgive_ns ? emi_min(survived_ns / forgive_ns, ALL_BITS) : 0;
    tiering->deopts = (tiering->deopts >> halvings) + 1;
    tiering->jitter = emi_draw_jitter_locked(manager);
    emi_guard_blame_locked(method, guard, halvings);
}

/* The method has its `tiering`. Returns whether any code was given up. */
bool emi_invalidate_locked(emi_method *method, uint32_t id, uint32_t guard, const char *reason)
{
    const emi_version *newest = state_withdraw_code_locked(method, id, guard, reason);
    if (!newest)
        return false;
    emi_method_blame_locked(method, guard, newest->invalidated_ns - newest->installed_ns);
    if (guard == EM_SITE_NONE)
        return true;
    /* What the old profile asked for would be compiled from it, or from an empty one. */
    for (em_job *job = method->tiering->jobs, *next; job; job = next) {
        next = job->sibling;
        if (job->gauge && !job->requested && !job->first)
            emi_job_cancel_locked(job, "the method is being profiled afresh");
    }
    emi_gauges_reprofile_locked(method);
    return true;
}

void emi_invalidate_copies_locked(emi_method *method, uint32_t low, const char *what_happened)
{
    emi_tiering *tiering = method->tiering;
    char reason[sizeof((emi_version){0}.reason)];
    snprintf(reason, sizeof reason, "it inlined %.32s, which was %s", method->name, what_happened);
    tiering->changed_at = ++emi_manager_of(method)->changes;
    tiering->permanent = true;
    emi_inlining *spared = NULL; /* the last link that stays, since others go as callers fall */
    for (emi_inlining *link; (link = spared ? spared->next : tiering->inliners);) {
        emi_method *caller = link->caller;
        uint32_t version = link->version;
        if (link->tier < low) {
            spared = link;
            continue;
        }
        if (!((emi_module *)caller->base.module)->mark) /* or it is about to be unloaded too */
            state_withdraw_code_locked(caller, version, EM_SITE_NONE, reason);
        emi_inlinings_drop_locked(caller, version);
    }
}

/* `told` is NULL, or a version whose invalidation has just been announced. Once the host has also
 * installed the method's present code, a mark taken from then on covers the old. */
void emi_versions_retire_locked(emi_method *method, emi_version *told)
{
    em_manager *manager = emi_manager_of(method);
    if (told)
        told->state = EMI_VERSION_TOLD;
    if (method->tiering->installing)
        return;
    for (emi_version *version = method->tiering->versions, *next; version; version = next) {
        next = version->next;
        if (version->state != EMI_VERSION_TOLD)
            continue;
        /* Code that is never given back may run, and poll, for as long as its method lasts. */
        if (method->unloaded || (version->watched && !version->jit->desc.discard)) {
            version->state = EMI_VERSION_ORPHANED;
            method->tiering->pins--;
            continue;
        }
        DL_DELETE(method->tiering->versions, version);
        emi_retire_version(manager->retired, version);
    }
}

void emi_version_free_locked(emi_version *version)
{
    version->notice.method->tiering->pins--;
    emi_watched_code_free_locked(version->watched);
    emi_free(&version->jit->manager->allocator, version);
}

/* ---- The method as a whole ---- */

void emi_method_begin_locked(emi_method *method)
{
    method->chain = emi_chain_choose_locked(method, 0);
    atomic_init(&method->tier, emi_chain_ground(emi_chain_locked(method)));
}

/* The ceiling or the policy may have changed. */
void emi_method_review_locked(emi_method *method)
{
    if (!method->tiering)
        return;
    if (method->tiering->jobs)
        state_cancel_jobs_locked(method, emi_ceiling_locked(method) + 1,
                                 "the method is held in a lower tier");
    emi_gauges_review_locked(method);
}

/* The method has its `tiering`. */
void emi_method_hold_locked(emi_method *method, uint32_t ceiling)
{
    method->tiering->ceiling = ceiling;
    method->tiering->permanent = true;
    for (emi_version *version = method->tiering->versions; version; version = version->next)
        if (version->state == EMI_VERSION_VALID && version->tier > ceiling)
            state_give_up_locked(version, EM_SITE_NONE, "forced to a lower tier");
    if (ceiling != EM_TIER_NONE)
        emi_invalidate_copies_locked(method, ceiling + 1, "forced to a lower tier");
    emi_method_review_locked(method);
}

/* Moves a method that has no code to the next chain that accepts it. */
bool emi_method_fall_through_locked(emi_method *method)
{
    uint8_t chain = method->chain ? emi_chain_choose_locked(method, method->chain) : 0;
    if (!chain)
        return false;
    if (method->tiering) {
        state_cancel_jobs_locked(method, 0, "the method moved to another chain");
        method->tiering->setbacks = (emi_setbacks){0};
    }
    method->chain = chain;
    method->tier = emi_chain_ground(emi_chain_locked(method));
    return true;
}

void emi_method_end_locked(emi_method *method)
{
    em_manager *manager = emi_manager_of(method);
    method->unloaded = true;
    if (manager->stress_victim == method)
        manager->stress_victim = NULL;
    if (method->tiering) {
        state_cancel_jobs_locked(method, 0, "the method was unloaded");
        emi_inlinings_drop_locked(method, EM_VERSION_ALL);
    }
    emi_profiles_retire(&method->base);
}
