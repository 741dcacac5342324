/* A method's past and present, for whoever asks why it is where it is. */
#include "base/error.h"
#include "em/core.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>

/* Without memory, the record is lost and nothing else. */
void emi_history_add_locked(emi_method *method, em_history record, const char *reason)
{
    enum { KEPT_OLDEST = EM_MAX_HISTORY / 2 };
    emi_life *life = method->life;
    life->lasting = true;
    if (life->history_count == EM_MAX_HISTORY)
        memmove(life->history + KEPT_OLDEST, life->history + KEPT_OLDEST + 1,
                (--life->history_count - KEPT_OLDEST) * sizeof record);
    em_history *history = emi_grow(&emi_manager_of(method)->allocator, life->history,
                                   &life->history_capacity, life->history_count + 1, sizeof record);
    if (!history)
        return;
    em_text_escape(record.reason, sizeof record.reason, reason);
    life->history = history;
    history[life->history_count++] = record;
}

size_t em_method_history(em_method *public_method, em_history history[EM_MAX_HISTORY])
{
    if (!public_method || !history)
        return 0;
    const emi_method *method = emi_method_of(public_method);
    emi_lock(emi_manager_of(method));
    size_t count = method->life ? method->life->history_count : 0;
    if (count)
        memcpy(history, method->life->history, count * sizeof *history);
    emi_unlock(emi_manager_of(method));
    return count;
}

__attribute__((format(printf, 2, 3))) static void explain_say(em_explanation *out,
                                                              const char *format, ...)
{
    size_t used = strlen(out->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out->text + used, sizeof out->text - used, format, arguments);
    va_end(arguments);
}

/* Reads the counts that drive the method's promotion, or else those that did. Returns whether
 * anything is counting towards its next tier. */
static bool explain_counts_locked(const emi_method *method, em_explanation *out)
{
    const em_manager *manager = emi_manager_of(method);
    for (em_profile *profile = emi_profile_first(&method->base); profile;
         profile = emi_profile_next(profile)) {
        em_collector_desc desc = {.size = sizeof desc};
        em_collector_describe(emi_profile_collector(profile), &desc);
        if (desc.type == EM_PROFILE_VALUE)
            continue;
        emi_profile_counts(profile, &out->entries, &out->backedges);
        out->entry_threshold = desc.entry_threshold;
        out->backedge_threshold = desc.backedge_threshold;
        if (desc.trigger != EM_TRIGGER_NONE &&
            emi_next_tier_locked(method, profile) != EM_TIER_NONE) {
            out->next_tier = emi_next_tier_locked(method, profile);
            if (!emi_profile_due(profile, &out->due_entries, &out->due_backedges))
                out->due_entries = out->due_backedges = 0;
            return true;
        }
    }
    for (const emi_gauge *gauge = method->life ? method->life->gauges : NULL; gauge;
         gauge = gauge->next) {
        if (gauge->profile || gauge->site != EM_SITE_NONE)
            continue;
        out->entries = gauge->entries;
        out->entry_threshold = manager->thresholds.entry;
        if (isfinite(gauge->wait))
            out->due_entries =
                emi_add_sat(gauge->entries, emi_heat_to_count(gauge->wait, gauge->unit));
        return true;
    }
    return false;
}

static const em_job *explain_job_locked(const emi_method *method)
{
    const em_job *best = NULL;
    for (const em_job *job = method->life ? method->life->jobs : NULL; job; job = job->sibling)
        if (!job->cancelled && (!best || job->site == EM_SITE_NONE))
            best = job;
    return best;
}

static void explain_waiting_locked(const em_job *job, em_explanation *out)
{
    const em_manager *manager = job->jit->manager;
    out->next_tier = job->tier;
    out->state = job->state == EMI_JOB_RUNNING ? EM_STATE_COMPILING : EM_STATE_QUEUED;
    explain_say(out, "%s for tier %u", out->state == EM_STATE_QUEUED ? "queued" : "being compiled",
                job->tier);
    if (job->site != EM_SITE_NONE)
        explain_say(out, " at site %u", job->site);
    if (out->state != EM_STATE_QUEUED)
        return;
    out->queue_place = (uint32_t)emi_queue_place(&manager->queue, job);
    explain_say(out, ", in place %u", out->queue_place);
    if (manager->stats.paused)
        explain_say(out, "; the manager is paused: %s", manager->pause_reason);
    else if (!manager->worker_count || !emi_whole_setting_locked(manager, EMI_SET_WORKERS))
        explain_say(out, "; there are no workers, so it waits for em_manager_poll()");
}

static const char *explain_obstacle_locked(const emi_method *method, const em_explanation *out)
{
    const em_manager *manager = emi_manager_of(method);
    if (!emi_chain_locked(method)->count)
        return "no chain of JITs accepts it";
    if (manager->stopped)
        return "the manager has stopped";
    if (manager->frozen)
        return "profiling is frozen";
    if (out->next_tier != EM_TIER_NONE)
        return NULL;
    if (method->life && method->life->ceiling != EM_TIER_NONE)
        return "it was forced to this tier";
    for (uint32_t tier = out->tier + 1; tier < emi_chain_locked(method)->count; tier++)
        if (emi_tier_is_open_locked(method, tier))
            return tier > emi_whole_setting_locked(manager, EMI_SET_TIER_MAX)
                       ? "the tier.max setting holds it here"
                       : "the tier.filter setting leaves it out";
    return "no higher JIT supports it";
}

static void explain_counting(em_explanation *out, bool counted)
{
    out->state = out->failures || out->deopts ? EM_STATE_BACKING_OFF : EM_STATE_COUNTING;
    if (!counted) {
        explain_say(out, "it has no profile with a trigger, so only ticks, samples or a request "
                         "can promote it");
        return;
    }
    explain_say(out, "%s for tier %u, with %" PRIu64 " entries and %" PRIu64 " backedges",
                out->state == EM_STATE_COUNTING ? "not yet hot enough" : "backing off",
                out->next_tier, out->entries, out->backedges);
    if (out->due_entries)
        explain_say(out, "; next looked at after %" PRIu64 " entries", out->due_entries);
    if (out->due_backedges)
        explain_say(out, " or %" PRIu64 " backedges", out->due_backedges);
}

static void explain_locked(const emi_method *method, em_explanation *out)
{
    const emi_life *life = method->life;
    const emi_chain *chain = emi_chain_locked(method);
    out->tier = em_method_tier(&method->base);
    out->next_tier = emi_next_tier_locked(method, NULL);
    if (life) {
        out->failures = life->setbacks.failures;
        out->deopts = life->deopts;
        out->hot_ns = life->hot_ns;
    }
    bool counted = explain_counts_locked(method, out);
    const em_job *job = explain_job_locked(method);
    const char *obstacle = explain_obstacle_locked(method, out);
    if (out->tier == EM_TIER_NONE)
        explain_say(out, "no code: ");
    else
        explain_say(out, "tier %u: ", out->tier);

    if (method->unloaded) {
        out->state = EM_STATE_UNLOADED;
        explain_say(out, "unloaded");
    } else if (job) {
        explain_waiting_locked(job, out);
    } else if (chain->count && out->tier == chain->count - 1) {
        out->state = EM_STATE_FINAL;
        explain_say(out, "the top of its chain");
    } else if (obstacle) {
        out->state = EM_STATE_BLOCKED;
        explain_say(out, "%s", obstacle);
    } else {
        explain_counting(out, counted);
    }
    if (out->failures || out->deopts)
        explain_say(out, "; failures %u, invalidations %u", out->failures, out->deopts);
    const em_history *last =
        life && life->history_count ? &life->history[life->history_count - 1] : NULL;
    if (last && last->kind != EM_HISTORY_COMPILED)
        explain_say(out, "; last setback: %s", last->reason);
}

em_status em_method_explain(em_method *public_method, em_explanation *out)
{
    if (!public_method)
        return emi_fail_null();
    const emi_method *method = emi_method_of(public_method);
    em_explanation whole = {.size = sizeof whole};
    emi_lock(emi_manager_of(method));
    explain_locked(method, &whole);
    emi_unlock(emi_manager_of(method));
    return emi_write_sized(out, &whole, sizeof whole, "em_explanation");
}
