/* The calls of <em/watch.h>, and the plugin that drives the rest of this folder. */
#include "base/error.h"
#include "collectors/snapshot.h"
#include "em/core/threads.h"
#include "em/lifecycle.h"
#include "em/notice.h"
#include "em/watch/watcher.h"

#include <em/inline.h>

static void watcher_note_settings_locked(emi_watcher *watcher)
{
    const em_manager *manager = watcher->manager;
    watcher->unattended = !manager->threads->has_scanner && !manager->threads->scan &&
                          !emi_has_workers_locked(manager);
    watcher->compiles = emi_setting_locked(manager, EMI_SET_SYNC) != 0;
}

/* While nothing runs, it sleeps for as long as it has been idle, so its wake-ups die away. */
static void watcher_periodic(emi_plugin *plugin)
{
    enum { DOZE_AFTER_NS = 4 * EMI_REVIEW_NS };
    emi_watcher *watcher = (emi_watcher *)plugin;
    em_manager *manager = watcher->manager;
    emi_lock(manager);
    watcher_note_settings_locked(watcher);
    uint64_t now_ns = emi_manager_age_ns(manager);
    uint64_t review_ns = emi_is_stressed_locked(manager) ? EMI_LEAST_REVIEW_NS : EMI_REVIEW_NS;
    uint64_t sample_ns = emi_timing_sample_locked(watcher, now_ns);
    if (manager->woken_watches)
        watcher->busy_ns = now_ns;
    if (watcher->dozing) /* so that what has woken has time to count before it is reviewed */
        watcher->reviewed_ns = now_ns;
    if (now_ns - watcher->reviewed_ns >= review_ns) {
        watcher->reviewed_ns = now_ns;
        emi_review_locked(watcher, now_ns);
    }
    uint64_t idle_ns = now_ns - watcher->busy_ns;
    watcher->dozing = idle_ns >= DOZE_AFTER_NS && !manager->active_watches;
    plugin->period_ns = watcher->dozing ? idle_ns : emi_min(sample_ns, review_ns);
    emi_unlock(manager);
}

static void watcher_settle(emi_plugin *plugin, const em_method *method)
{
    emi_watcher *watcher = (emi_watcher *)plugin;
    EMI_LOCKED(&watcher->manager->lock);
    const emi_tiering *tiering = method ? emi_method_of(method)->tiering : NULL;
    if (!method)
        emi_review_settle_all_locked(watcher->manager);
    else if (tiering && tiering->watch)
        emi_review_settle_locked(tiering->watch);
}

static void watcher_destroy(emi_plugin *plugin)
{
    emi_watcher *watcher = (emi_watcher *)plugin;
    if (watcher->running.counter)
        emi_bare_free(watcher->manager->store, &watcher->running);
    emi_free(&watcher->manager->allocator, watcher);
}

/* NULL without memory. */
static emi_watcher *watcher_of(em_manager *manager)
{
    emi_plugin *attached = emi_manager_plugin(manager, watcher_destroy);
    emi_watcher *watcher = attached ? NULL : emi_new(&manager->allocator, emi_watcher, 1);
    if (!watcher)
        return (emi_watcher *)attached;
    watcher->plugin = (emi_plugin){.periodic = watcher_periodic,
                                   .period_ns = EMI_LEAST_REVIEW_NS,
                                   .settle = watcher_settle,
                                   .destroy = watcher_destroy};
    watcher->manager = manager;
    watcher->reviewed_ns = watcher->busy_ns = emi_manager_age_ns(manager);
    attached = emi_manager_attach(manager, &watcher->plugin);
    if (attached != &watcher->plugin)
        watcher_destroy(&watcher->plugin);
    return (emi_watcher *)attached;
}

em_counter *em_manager_running(em_manager *manager)
{
    EMI_CALL;
    emi_watcher *watcher = manager ? watcher_of(manager) : NULL;
    if (!watcher)
        return NULL;
    emi_lock(manager);
    if (!watcher->running.counter)
        emi_bare_create(manager->store, &watcher->running);
    em_counter *running = watcher->running.counter;
    manager->samples_threads = running != NULL;
    emi_unlock(manager);
    return running;
}

/* ---- What a compiler declares ---- */

static emi_watch *watch_of_locked(emi_watcher *watcher, emi_method *method)
{
    emi_tiering *tiering = method->tiering;
    if (tiering->watch)
        return tiering->watch;
    tiering->watch = emi_new(&watcher->manager->allocator, emi_watch, 1);
    if (tiering->watch) {
        tiering->watch->method = method;
        tiering->watch->records = &emi_records_calls;
        tiering->watch->weight = 1;
        tiering->watch->watcher = &watcher->plugin;
        tiering->permanent = true;
        emi_bursts_pace_locked(tiering->watch, 0);
    }
    return tiering->watch;
}

static emi_watched_code *watch_code_locked(em_job *job, emi_watch *watch)
{
    const em_collector *const *generates = (const em_collector *const *)job->jit->desc.generates;
    emi_watched_code *code = emi_new(&job->jit->manager->allocator, emi_watched_code, 1);
    if (!code)
        return NULL;
    code->watch = watch;
    code->counts = generates[0] || generates[1] || generates[2];
    code->version = job->version;
    code->guard = EM_SITE_NONE;
    code->weight = 1;
    LL_PREPEND(watch->codes, code);
    return job->version->watched = code;
}

static bool watch_has_basis(emi_method *method)
{
    EMI_LOCKED(&emi_manager_of(method)->lock);
    return method->tiering->watch && method->tiering->watch->drift.basis;
}

/* What the code is compiled from. The method may have changed since the compiler took its own. */
static em_snapshot *watch_take_profile(em_job *job, emi_method *method, bool is_root)
{
    if (is_root && job->snapshot)
        return emi_snapshot_copy(job->snapshot);
    em_snapshot *profile;
    em_jit_snapshot(job->jit, &method->base, &profile);
    return profile;
}

/* Appends the root or a callee, which has its `tiering`, to the copies of the job's code. */
static bool watch_add_copy(em_job *job, emi_method *method, emi_copy_record copy)
{
    em_manager *manager = job->jit->manager;
    emi_watcher *watcher = watcher_of(manager);
    bool is_root = !job->version->watched;
    bool rebases = watcher && (is_root || !watch_has_basis(method));
    em_snapshot *profile = rebases ? watch_take_profile(job, method, is_root) : NULL;
    if (!watcher || (rebases && !profile))
        return false;
    EMI_LOCKED(&manager->lock);
    watcher_note_settings_locked(watcher);
    emi_watch *watch = watch_of_locked(watcher, method);
    emi_watched_code *code = !watch    ? NULL
                             : is_root ? watch_code_locked(job, watch)
                                       : job->version->watched;
    if (!code || !EMI_RESERVE(&manager->allocator, code->copies, code->copy_capacity,
                              code->copy_count + 1)) {
        em_snapshot_release(profile);
        if (is_root)
            emi_watched_code_free_locked(code);
        return false;
    }
    if (profile)
        emi_drift_rebase_locked(watch, profile);
    copy.handle = method->base.handle;
    copy.ordinal = method->ordinal;
    copy.changes = watch->drift.changes;
    copy.calls_before = watch->calls;
    code->copies[code->copy_count++] = copy;
    return true;
}

static void *watch_fail(em_job *job, em_status status, const char *reason)
{
    em_job_fail(job, status == EM_ERR_MEMORY ? EM_FAILURE_PASSING : EM_FAILURE_UNSUPPORTED, reason);
    job->status = emi_fail(status, "%s", reason);
    return NULL;
}

/* The job's code, which has the copy; or NULL, and the job has failed. */
static emi_watched_code *watch_begin(em_job *job, uint32_t copy, double share)
{
    if (!job)
        return NULL;
    if (!job->version->watched && !watch_add_copy(job, job->notice.method, (emi_copy_record){0}))
        return watch_fail(job, EM_ERR_MEMORY, "no memory to watch its code");
    if (copy >= job->version->watched->copy_count)
        return watch_fail(job, EM_ERR_ARGUMENT, "a copy's number is not from em_job_inlined()");
    if (!(share >= 0 && share <= 1e18))
        return watch_fail(job, EM_ERR_ARGUMENT, "a share is negative, or not a finite number");
    return job->version->watched;
}

static em_counter *watch_add_probe(em_job *job, emi_poll wanted)
{
    em_manager *manager = job->jit->manager;
    emi_watched_code *code = job->version->watched;
    emi_poll *probe = emi_new(&manager->allocator, emi_poll, 1);
    if (!probe)
        return watch_fail(job, EM_ERR_MEMORY, "no memory for a poll");
    *probe = wanted;
    probe->bare.trip = emi_poll_trip;
    probe->code = code;
    emi_lock(manager);
    probe->seed = emi_mix(manager->seed ^
                          emi_mix((uint64_t)job->notice.method->ordinal << 32 | wanted.site)) +
                  job->version_id;
    bool made = emi_bare_create(manager->store, &probe->bare);
    if (made)
        LL_PREPEND(code->probes, probe);
    emi_mutex_unlock(&manager->lock);
    if (made)
        return probe->bare.counter;
    emi_free(&manager->allocator, probe);
    return watch_fail(job, EM_ERR_MEMORY, "no memory for a poll");
}

em_counter *em_job_poll(em_job *job, uint32_t site, uint32_t iterations)
{
    EMI_CALL;
    const emi_watched_code *code = watch_begin(job, EM_COPY_ROOT, 0);
    if (!code)
        return NULL;
    for (const emi_poll *probe = code->probes; probe; probe = probe->next)
        if (!probe->is_guard && probe->site == site)
            return probe->bare.counter;
    bool has_way_back = site == EM_SITE_NONE || site == job->site;
    return watch_add_probe(
        job, (emi_poll){.site = site,
                        .iterations = site == EM_SITE_NONE || code->counts ? 0 : iterations,
                        .may_burst = has_way_back && !code->counts});
}

bool em_job_poll_switch(em_job *job, uint64_t *word, uint64_t off)
{
    EMI_CALL;
    emi_watched_code *code = watch_begin(job, EM_COPY_ROOT, 0);
    if (!code)
        return false;
    if (!word || (uintptr_t)word % sizeof *word)
        return watch_fail(job, EM_ERR_ARGUMENT, "a poll's switch is NULL or misaligned");
    EMI_LOCKED(&job->jit->manager->lock);
    code->switch_word = word;
    code->word_on = __atomic_load_n(word, __ATOMIC_RELAXED);
    code->word_off = off;
    return true;
}

em_counter *em_job_guard(em_job *job, uint32_t copy, uint32_t block, uint32_t site, double expected)
{
    EMI_CALL;
    emi_poll guard = {
        .site = site, .copy = copy, .block = block, .is_guard = true, .expected = expected};
    return watch_begin(job, copy, expected) ? watch_add_probe(job, guard) : NULL;
}

uint32_t em_job_inlined(em_job *job, uint32_t caller, uint32_t block, em_method *callee,
                        double share)
{
    EMI_CALL;
    const emi_watched_code *code = watch_begin(job, caller, share);
    if (!code)
        return 0;
    em_status status = em_job_inline(job, callee);
    emi_copy_record copy = {.caller = caller, .block = block, .share = share};
    if (status != EM_OK)
        watch_fail(job, status, "an inlined callee could not be recorded");
    else if (em_job_is_cancelled(job)) /* perhaps since the callee is gone */
        return 0;
    else if (!watch_add_copy(job, emi_method_of(callee), copy))
        watch_fail(job, EM_ERR_MEMORY, "no memory to watch an inlined callee");
    else
        return (uint32_t)code->copy_count - 1;
    return 0;
}
