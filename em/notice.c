#include "em/notice.h"
#include "em/core/state.h"
#include "em/core/threads.h"

/* A worker that is woken under the lock would only go back to sleep on it. */
static void notice_let_go(em_manager *manager)
{
    size_t wakeups = manager->outbox.wakeups;
    manager->outbox.wakeups = 0;
    emi_mutex_unlock(&manager->lock);
    if (wakeups == 1)
        emi_cond_signal(&manager->threads->work);
    else if (wakeups)
        emi_cond_broadcast(&manager->threads->work);
}

/* Whoever wakes delivers the notices that this thread leaves. */
void emi_unlock_unwinding(em_manager *manager)
{
    emi_cond_broadcast(&manager->changed);
    emi_cond_broadcast(&manager->threads->work);
    emi_mutex_unlock(&manager->lock);
}

void emi_flag_unwound(void *argument)
{
    const emi_flag *flag = argument;
    emi_mutex_regain(&flag->manager->lock);
    *flag->set = false;
    emi_unlock_unwinding(flag->manager);
}

/* A notice whose delivery was cut short is delivered again, without the events that were raised. */
static bool notice_is_first_time(emi_notice *notice, uint8_t event)
{
    bool first = notice->events_raised == event;
    notice->events_raised += first;
    return first;
}

static void notice_raise(const em_manager *manager, const em_event *event)
{
    if (em_event_on(manager->observer, event->kind))
        EMI_CALL_HOST(em_observer_raise(manager->observer, event));
}

static void notice_raise_compile(const em_job *job, em_event_kind kind, uint64_t age_ns)
{
    const em_manager *manager = job->jit->manager;
    if (!em_event_on(manager->observer, kind))
        return;
    bool failed = kind == EM_EVENT_COMPILE_FAILED, ended = failed || kind == EM_EVENT_COMPILE_DONE;
    em_compile_event compile = {.method = &job->notice.method->base,
                                .jit = job->jit->name,
                                .tier = job->tier,
                                .osr = job->site != EM_SITE_NONE,
                                .site = job->site == EM_SITE_NONE ? 0 : job->site,
                                .status = failed ? job->status : EM_OK,
                                .reason = failed ? job->reason : job->cause,
                                .time_ns = manager->created_ns + age_ns,
                                .waited_ns = emi_sub_sat(job->begun_ns, job->created_ns),
                                .compile_ns = ended ? job->ended_ns - job->begun_ns : 0};
    notice_raise(manager, &(em_event){.kind = kind, .compile = compile});
}

void emi_job_announce(em_job *job, bool begun)
{
    const em_jit_desc *jit = &job->jit->desc;
    if (!job->announced) {
        job->announced = true;
        if (jit->profile_ready && job->gauge && job->gauge->profile)
            EMI_CALL_HOST(jit->profile_ready(jit->context, &job->notice.method->base,
                                             emi_profile_collector(job->gauge->profile)));
        notice_raise_compile(job, EM_EVENT_COMPILE_QUEUED, job->created_ns);
    }
    if (begun)
        notice_raise_compile(job, EM_EVENT_COMPILE_BEGUN, job->begun_ns);
}

static bool notice_next_change_locked(emi_tiering *tiering, uint32_t *site)
{
    *site = EM_SITE_NONE;
    if (tiering->entry_changed) {
        tiering->entry_changed = false;
        return true;
    }
    for (emi_gauge *gauge = tiering->gauges; gauge; gauge = gauge->next) {
        if (gauge->code_changed) {
            gauge->code_changed = false;
            *site = gauge->site;
            return true;
        }
    }
    return false;
}

/* One thread at a time tells the host, and goes on until there is no news, so that a late call can
 * never put back code that has since been given up. */
static void notice_install_locked(em_manager *manager, emi_method *method)
{
    emi_tiering *tiering = method->tiering;
    if (tiering->installing)
        return;
    tiering->installing = true;
    uint32_t site;
    while (manager->host.install && !method->unloaded &&
           notice_next_change_locked(tiering, &site)) {
        const emi_version *best = emi_best_version(tiering, site);
        void *code = best ? best->code : NULL;
        tiering->installing_site = site;
        notice_let_go(manager);
        EMI_CLEAR_IF_UNWOUND(manager, &tiering->installing);
        EMI_CALL_HOST(manager->host.install(manager->host.context, &method->base, site, code));
        pthread_cleanup_pop(false);
        emi_lock(manager);
    }
    tiering->installing = false;
    emi_versions_retire_locked(method, NULL);
}

static void notice_job_new_locked(em_manager *manager, em_job *job)
{
    notice_let_go(manager);
    emi_job_announce(job, false);
    emi_lock(manager);
    DL_DELETE(manager->outbox.notices, &job->notice);
}

static void notice_job_ended_locked(em_manager *manager, em_job *job)
{
    em_method *method = &job->notice.method->base;
    notice_install_locked(manager, job->notice.method);
    void *refused = job->refused_code;
    job->refused_code = NULL;
    notice_let_go(manager);

    if (refused && job->jit->desc.discard)
        EMI_CALL_HOST(job->jit->desc.discard(job->jit->desc.context, method, refused));
    if (notice_is_first_time(&job->notice, 0))
        notice_raise_compile(job,
                             job->status == EM_OK ? EM_EVENT_COMPILE_DONE : EM_EVENT_COMPILE_FAILED,
                             job->ended_ns);
    em_tier_event change = {method,
                            job->jit->name,
                            job->from_tier,
                            job->tier,
                            0,
                            job->cause,
                            manager->created_ns + job->ended_ns};
    if (job->from_tier != job->tier && notice_is_first_time(&job->notice, 1))
        notice_raise(manager, &(em_event){.kind = EM_EVENT_TIER_CHANGE, .tier = change});
    emi_lock(manager);
    DL_DELETE(manager->outbox.notices, &job->notice);
}

static void notice_invalidated_locked(em_manager *manager, emi_version *version)
{
    emi_method *method = version->notice.method;
    const emi_chain *chain = emi_chain_locked(method);
    notice_install_locked(manager, method);
    notice_let_go(manager);

    em_tier_event event = {&method->base,
                           version->jit->name,
                           version->tier,
                           version->fell_to,
                           version->guard,
                           version->reason,
                           manager->created_ns + version->invalidated_ns};
    if (!version->replaced && notice_is_first_time(&version->notice, 0))
        notice_raise(manager, &(em_event){.kind = EM_EVENT_DEOPTIMIZE, .tier = event});
    if (version->fell_from != version->fell_to && notice_is_first_time(&version->notice, 1)) {
        event.from = version->fell_from;
        event.jit = event.to < chain->count ? chain->jits[event.to]->name : "";
        notice_raise(manager, &(em_event){.kind = EM_EVENT_TIER_CHANGE, .tier = event});
    }
    emi_lock(manager);
    DL_DELETE(manager->outbox.notices, &version->notice);
    emi_versions_retire_locked(method, version);
}

static void notice_manager_locked(em_manager *manager)
{
    bool pause_changed = manager->outbox.pause_changed;
    em_event event = {.kind = manager->stats.paused ? EM_EVENT_PAUSE : EM_EVENT_RESUME,
                      .runtime = {manager->threads->pause_reason}};
    *(pause_changed ? &manager->outbox.pause_changed : &manager->outbox.host_wakeup) = false;
    notice_let_go(manager);
    if (pause_changed)
        notice_raise(manager, &event);
    else
        EMI_CALL_HOST(manager->host.wake(manager->host.context));
    emi_lock(manager);
}

/* The notices that one thread has claimed. */
typedef struct notice_round {
    em_manager *manager;
    emi_notice *present, *waiting, **end;
} notice_round;

static void notice_round_unwound(void *argument)
{
    notice_round *round = argument;
    emi_mutex_regain(&round->manager->lock);
    if (round->present)
        emi_outbox_offer(&round->manager->outbox, round->present);
    for (emi_notice *notice = round->waiting, *later; notice; notice = later) {
        later = notice->later;
        emi_outbox_offer(&round->manager->outbox, notice);
    }
    emi_unlock_unwinding(round->manager);
}

/* Returns false once nothing is left. */
static bool notice_deliver_one_locked(notice_round *round)
{
    em_manager *manager = round->manager;
    if (manager->outbox.unclaimed) {
        *round->end = manager->outbox.unclaimed;
        round->end = manager->outbox.unclaimed_end;
        manager->outbox.unclaimed = NULL;
        manager->outbox.unclaimed_end = &manager->outbox.unclaimed;
    }
    if (manager->outbox.host_wakeup || manager->outbox.pause_changed) {
        notice_manager_locked(manager);
        return true;
    }
    emi_notice *notice = round->present = round->waiting;
    if (!notice)
        return false;
    round->waiting = notice->later;
    if (!round->waiting)
        round->end = &round->waiting;
    if (notice->kind == EMI_NOTICE_JOB_NEW) {
        notice_job_new_locked(manager, (em_job *)notice);
        round->present = NULL;
        emi_job_enqueue_locked((em_job *)notice);
    } else if (notice->kind == EMI_NOTICE_JOB_ENDED) {
        notice_job_ended_locked(manager, (em_job *)notice);
        round->present = NULL;
        emi_job_release_locked((em_job *)notice);
    } else {
        notice_invalidated_locked(manager, (emi_version *)notice);
        round->present = NULL;
    }
    return true;
}

bool emi_deliver_locked(em_manager *manager)
{
    if (!manager->outbox.unclaimed && !manager->outbox.host_wakeup &&
        !manager->outbox.pause_changed)
        return false;
    notice_round round = {.manager = manager, .end = &round.waiting};
    pthread_cleanup_push(notice_round_unwound, &round);
    while (notice_deliver_one_locked(&round))
        continue;
    pthread_cleanup_pop(false);
    return true;
}

void emi_unlock(em_manager *manager)
{
    emi_deliver_locked(manager);
    notice_let_go(manager);
}

/* Returns false at the deadline. It may return early, so the caller checks again what it awaits. */
bool emi_wait_locked(em_manager *manager, emi_cond *cond, uint64_t deadline_ns, emi_opening opening)
{
    if (emi_deliver_locked(manager))
        return true;
    if (manager->outbox.wakeups)
        emi_cond_broadcast(&manager->threads->work);
    manager->outbox.wakeups = 0;
    return emi_cond_wait(cond, &manager->lock, deadline_ns, opening);
}

static bool notice_awaits_install_locked(const emi_notice *notice)
{
    const emi_tiering *tiering = notice->method->tiering;
    bool changed = tiering->installing || tiering->entry_changed;
    for (const emi_gauge *gauge = tiering->gauges; gauge; gauge = gauge->next)
        changed |= gauge->code_changed;
    return changed && !notice->method->unloaded;
}

/* Such a wait is rare and short, so it polls, and no install has to signal. */
void em_manager_await_installs(em_manager *manager)
{
    enum { REST_NS = 20000 };
    EMI_CALL;
    if (!manager || !manager->host.install)
        return;
    emi_lock(manager);
    for (const emi_notice *notice = manager->outbox.notices; notice;) {
        if (notice_awaits_install_locked(notice)) {
            emi_wait_locked(manager, &(emi_cond){0}, emi_now_ns() + REST_NS, EMI_OPEN_NOTHING);
            notice = manager->outbox.notices;
        } else {
            notice = notice->next;
        }
    }
    emi_unlock(manager);
}

/* Called at each step of bulk work. It sleeps, since a mutex that is taken straight back starves
 * the threads that wait for it. */
void emi_give_way_locked(em_manager *manager, emi_stint *stint)
{
    enum { STEPS_PER_LOOK = 32, STINT_NS = 500000, REST_NS = 20000 };
    if (++stint->steps % STEPS_PER_LOOK)
        return;
    uint64_t now_ns = emi_now_ns();
    if (!stint->begun_ns)
        stint->begun_ns = now_ns;
    if (now_ns - stint->begun_ns < STINT_NS)
        return;
    emi_deliver_locked(manager);
    emi_wait_locked(manager, &(emi_cond){0}, emi_now_ns() + REST_NS, EMI_OPEN_NOTHING);
    stint->begun_ns = emi_now_ns();
}
