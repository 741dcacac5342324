/* Decides whether a method's behaviour has changed.
 *
 * One window that differs from the basis only starts a trial. The trial gathers the windows after
 * it, and the change is real if their sum still differs by more than chance allows. That sum is
 * what the method is then compiled from. Each change doubles the next trial, so phases that
 * alternate soon fall within one trial, and the method settles on code for their mixture. */
#include "collectors/divergence.h"
#include "collectors/windows.h"
#include "em/core/value_names.h"
#include "em/notice.h"
#include "em/watch/watcher.h"

#include <inttypes.h>
#include <math.h>

uint64_t emi_drift_trial_ns_locked(const emi_watch *watch)
{
    enum { MOST_DOUBLINGS = 40 };
    return emi_mul_sat(emi_whole_setting_locked(emi_manager_of(watch->method), EMI_SET_DRIFT_TRIAL),
                       UINT64_C(1) << emi_min(watch->drift.level, MOST_DOUBLINGS));
}

double emi_drift_memory(const emi_watch *watch, uint64_t samples)
{
    static const double remembered_samples = 1024;
    return watch->drift.on_trial ? 1 : fmax(1 - (double)samples / remembered_samples, 0);
}

/* `name` is the host's for the value that changed, or NULL. */
static void drift_describe(emi_drift *drift, const char *name)
{
    const emi_divergence *change = &drift->change;
    char value[20], what[40] = "looping";
    if (change->choice == EMI_CHOICE_EDGE)
        snprintf(what, sizeof what, "edge %" PRIu32, change->key);
    if (change->choice == EMI_CHOICE_VALUE) {
        if (name)
            snprintf(value, sizeof value, "%.19s", name);
        else if (change->kind == EM_VALUE_INTEGER)
            snprintf(value, sizeof value, "%" PRId64, (int64_t)change->value);
        else
            snprintf(value, sizeof value, "%#" PRIx64, change->value);
        snprintf(what, sizeof what, "%s at site %" PRIu32, value, change->key);
    }
    snprintf(drift->cause, sizeof drift->cause, "%s went from %hhu%% to %hhu%%", what,
             (uint8_t)lround(100 * change->share_before), (uint8_t)lround(100 * change->share_now));
}

static void drift_explain_locked(emi_watch *watch, const emi_divergence *change)
{
    emi_drift *drift = &watch->drift;
    const em_host *host = &emi_manager_of(watch->method)->host;
    drift->change = *change;
    drift->unnamed = change->choice == EMI_CHOICE_VALUE && change->kind != EM_VALUE_INTEGER &&
                     watch->active && (!host->name_value || host->names_any_time);
    drift_describe(drift, NULL);
}

/* A value can be too rare to be a drift, and still make a guard miss. */
static void drift_explain_misses_locked(emi_watch *watch, const em_snapshot *trial)
{
    static const double least_share = 0.01;
    emi_divergence newcomer = emi_snapshot_newcomer(emi_manager_of(watch->method)->store,
                                                    watch->drift.basis, trial, watch->drift.guard);
    if (newcomer.share_now >= least_share)
        drift_explain_locked(watch, &newcomer);
    else
        watch->drift.guard = EM_SITE_NONE;
}

static void drift_change_locked(emi_watch *watch, em_snapshot *profile,
                                const emi_divergence *change)
{
    emi_drift *drift = &watch->drift;
    em_snapshot_release(drift->basis);
    drift->basis = profile;
    drift->loss = change->loss;
    drift->changes++;
    drift->level++;
    drift->false_alarms = 0;
    drift_explain_locked(watch, change);
}

/* The method may be unloaded, or change again, while the host is being asked. */
void emi_drift_name_locked(emi_watch *watch)
{
    em_manager *manager = emi_manager_of(watch->method);
    const void *handle = watch->method->base.handle;
    emi_divergence change = watch->drift.change;
    char name[EMI_CAUSE_BYTES] = "";
    watch->drift.unnamed = false;
    emi_unlock(manager);
    bool named = emi_value_name(manager, change.kind, change.value, name, sizeof name);
    emi_lock(manager);
    const emi_method *method = emi_method_find_locked(manager, handle);
    watch = method && method->tiering ? method->tiering->watch : NULL;
    if (named && watch && *watch->drift.cause && watch->drift.change.value == change.value)
        drift_describe(&watch->drift, name);
}

/* No loss if the setting has turned drift off. */
static emi_divergence drift_measure_locked(const emi_watch *watch, const em_snapshot *profile,
                                           double *threshold)
{
    const em_manager *manager = emi_manager_of(watch->method);
    *threshold = emi_setting_locked(manager, EMI_SET_DRIFT_THRESHOLD);
    return emi_snapshot_divergence(manager->store, *threshold > 0 ? watch->drift.basis : NULL,
                                   profile);
}

void emi_drift_forget_locked(emi_watch *watch, uint64_t now_ns)
{
    emi_drift *drift = &watch->drift;
    uint64_t decay_ns = emi_whole_setting_locked(emi_manager_of(watch->method), EMI_SET_DECAY);
    uint64_t periods =
        decay_ns && !drift->on_trial ? emi_sub_sat(now_ns, drift->calm_ns) / decay_ns : 0;
    drift->level >>= emi_min(periods, 31);
    drift->false_alarms >>= emi_min(periods, 31);
    drift->calm_ns += periods * decay_ns;
}

void emi_drift_suspect_locked(emi_watch *watch, uint32_t guard, uint64_t now_ns)
{
    emi_drift *drift = &watch->drift;
    if (!drift->on_trial || guard != EM_SITE_NONE)
        drift->guard = guard;
    if (drift->on_trial)
        return;
    emi_drift_forget_locked(watch, now_ns);
    emi_window_begin_trial(&watch->method->base);
    drift->on_trial = true;
    drift->suspected_ns = now_ns;
    drift->samples = drift->half_samples = drift->half_ns = 0;
}

/* How long the trial must be before it is next judged. */
static uint64_t drift_due_ns_locked(const emi_watch *watch)
{
    return emi_max(emi_drift_trial_ns_locked(watch) / 2, emi_mul_sat(watch->drift.half_ns, 2));
}

/* A few bursts are enough to see a change, but code that is compiled from so few is slower than
 * that which it replaces. */
static bool drift_can_compile_from(const emi_drift *drift, const em_snapshot *trial)
{
    enum { ENOUGH_UNITS = 200, ENOUGH_EVENTS = 50000 };
    uint64_t loop_bursts = emi_min(drift->samples, em_snapshot_backedges(trial));
    return emi_max(em_snapshot_entries(trial), loop_bursts) >= ENOUGH_UNITS ||
           emi_snapshot_events(trial) >= (double)ENOUGH_EVENTS;
}

/* The events of one burst are alike, and phases come and go, so counts alone cannot tell a change
 * from chance. A change is believed if the first half of the trial foretold the whole of it far
 * better than the basis did. Until then the trial goes on, and is judged each time it has doubled.
 */
static void drift_judge_locked(emi_watch *watch, uint64_t now_ns)
{
    static const double nats_by_chance = 4, least_improvement = 4;
    emi_drift *drift = &watch->drift;
    em_snapshot *recent, *half = drift->first_half;
    if (emi_snapshot_take_trial(&watch->method->base, &recent) != EM_OK)
        return;
    double threshold;
    emi_divergence change = drift_measure_locked(watch, recent, &threshold);
    double unrest =
        emi_snapshot_divergence(emi_manager_of(watch->method)->store, half, recent).loss;
    bool enough = drift_can_compile_from(drift, recent), by_guard = drift->guard != EM_SITE_NONE;
    bool believed = half && enough &&
                    change.loss > threshold + nats_by_chance / (double)drift->samples +
                                      least_improvement * unrest;
    drift->first_half = NULL;
    em_snapshot_release(half);
    if (believed) {
        drift_change_locked(watch, recent, &change);
        drift->trial_ns = now_ns - drift->suspected_ns;
    } else if (!drift->half_samples || change.loss > threshold || (by_guard && !enough)) {
        drift->first_half = recent;
        drift->half_ns = drift_due_ns_locked(watch);
        drift->half_samples = drift->samples;
        return;
    } else {
        if (by_guard)
            drift_explain_misses_locked(watch, recent);
        em_snapshot_release(recent);
        drift->false_alarms++;
    }
    emi_window_end_trial(&watch->method->base, believed || by_guard);
    drift->on_trial = false;
    drift->calm_ns = now_ns;
    drift->verdicts++;
}

void emi_drift_observe_locked(emi_watch *watch, const em_snapshot *window, uint64_t samples,
                              uint64_t now_ns)
{
    enum { LEAST_SAMPLES = 16 };
    emi_drift *drift = &watch->drift;
    double threshold;
    if (!drift->on_trial) {
        if (samples && drift_measure_locked(watch, window, &threshold).loss > threshold)
            emi_drift_suspect_locked(watch, EM_SITE_NONE, now_ns);
        return;
    }
    drift->samples += emi_max(samples, 1);
    uint64_t due_samples = emi_max(LEAST_SAMPLES / 2, 2 * drift->half_samples);
    if (drift->samples >= due_samples && now_ns - drift->suspected_ns >= drift_due_ns_locked(watch))
        drift_judge_locked(watch, now_ns);
}

/* Older code may rest on the present basis, so that stays unless the new profile is a change. */
void emi_drift_rebase_locked(emi_watch *watch, em_snapshot *profile)
{
    emi_drift *drift = &watch->drift;
    double threshold;
    emi_divergence change = drift_measure_locked(watch, profile, &threshold);
    if (emi_snapshot_events(drift->basis) <= 0) {
        em_snapshot_release(drift->basis);
        drift->basis = profile;
        watch->first.events = emi_snapshot_events(profile);
        watch->first.entries = (double)em_snapshot_entries(profile);
        watch->first.iterations = emi_snapshot_iterations(profile);
    } else if (change.loss > threshold && !drift->on_trial) {
        drift_change_locked(watch, profile, &change);
        drift->trial_ns = 0;
    } else {
        em_snapshot_release(profile);
    }
}
