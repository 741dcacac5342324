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

static size_t explain_history_locked(const emi_method *method, em_history *history)
{
    size_t count = method->life ? method->life->history_count : 0;
    if (count)
        memcpy(history, method->life->history, count * sizeof *history);
    return count;
}

size_t em_method_history(em_method *public_method, em_history history[EM_MAX_HISTORY])
{
    EMI_CALL;
    if (!public_method || !history)
        return 0;
    const emi_method *method = emi_method_of(public_method);
    emi_lock(emi_manager_of(method));
    size_t count = explain_history_locked(method, history);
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

static const char *explain_obstacle_locked(const emi_method *method, const em_explanation *out)
{
    const em_manager *manager = emi_manager_of(method);
    if (!emi_chain_locked(method)->count)
        return "no chain of JITs accepts it";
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

/* What the words need, besides the explanation's figures. */
typedef struct explain_facts {
    const em_job *job;
    const char *obstacle;
    bool counted;
} explain_facts;

/* Takes no account of a stop or an unloading. */
static explain_facts explain_figures_locked(const emi_method *method, em_explanation *out)
{
    const emi_life *life = method->life;
    uint32_t tiers = emi_chain_locked(method)->count;
    *out = (em_explanation){.size = sizeof *out,
                            .tier = em_method_tier(&method->base),
                            .next_tier = emi_next_tier_locked(method, NULL),
                            .failures = life ? life->setbacks.failures : 0,
                            .deopts = life ? life->deopts : 0,
                            .hot_ns = life ? life->hot_ns : 0};
    explain_facts facts = {explain_job_locked(method), NULL, explain_counts_locked(method, out)};
    if (facts.job) {
        out->state = facts.job->state == EMI_JOB_RUNNING ? EM_STATE_COMPILING : EM_STATE_QUEUED;
        out->next_tier = facts.job->tier;
    } else if (tiers && out->tier == tiers - 1) {
        out->state = EM_STATE_FINAL;
    } else {
        facts.obstacle = explain_obstacle_locked(method, out);
        out->state = out->failures || out->deopts ? EM_STATE_BACKING_OFF : EM_STATE_COUNTING;
        if (facts.obstacle)
            out->state = EM_STATE_BLOCKED;
    }
    return facts;
}

static void explain_waiting_locked(const em_job *job, em_explanation *out)
{
    const em_manager *manager = job->jit->manager;
    explain_say(out, "%s for tier %u", out->state == EM_STATE_QUEUED ? "queued" : "being compiled",
                job->tier);
    if (job->site != EM_SITE_NONE)
        explain_say(out, " at site %u", job->site);
    if (out->state != EM_STATE_QUEUED)
        return;
    explain_say(out, ", in place %u", out->queue_place);
    if (manager->stats.paused)
        explain_say(out, "; the manager is paused: %s", manager->pause_reason);
    else if (manager->short_of_threads && !manager->worker_count)
        explain_say(out, "; the system refused to start a worker");
    else if (!emi_has_workers_locked(manager))
        explain_say(out, "; there are no workers, so it waits for em_manager_poll()");
}

static void explain_counting(em_explanation *out)
{
    explain_say(out, "%s for tier %u, with %" PRIu64 " entries and %" PRIu64 " backedges",
                out->state == EM_STATE_COUNTING ? "not yet hot enough" : "backing off",
                out->next_tier, out->entries, out->backedges);
    if (out->due_entries)
        explain_say(out, "; next looked at after %" PRIu64 " entries", out->due_entries);
    if (out->due_backedges)
        explain_say(out, " or %" PRIu64 " backedges", out->due_backedges);
}

static void explain_words_locked(const emi_method *method, explain_facts facts, em_explanation *out)
{
    if (out->tier == EM_TIER_NONE)
        explain_say(out, "no code: ");
    else
        explain_say(out, "tier %u: ", out->tier);
    if (out->state == EM_STATE_UNLOADED)
        explain_say(out, "unloaded");
    else if (out->state == EM_STATE_FINAL)
        explain_say(out, "the top of its chain");
    else if (facts.job)
        explain_waiting_locked(facts.job, out);
    else if (facts.obstacle)
        explain_say(out, "%s", facts.obstacle);
    else if (out->tier == EM_TIER_NONE)
        explain_say(out, "it waits for em_method_prepare()");
    else if (facts.counted)
        explain_counting(out);
    else
        explain_say(out, "it has no profile with a trigger, so only ticks, samples or a request "
                         "can promote it");

    const emi_life *life = method->life;
    if (out->failures || out->deopts)
        explain_say(out, "; failures %u, invalidations %u", out->failures, out->deopts);
    const em_history *last =
        life && life->history_count ? &life->history[life->history_count - 1] : NULL;
    if (last && last->kind != EM_HISTORY_COMPILED)
        explain_say(out, "; last setback: %s", last->reason);
}

em_status em_method_explain(em_method *public_method, em_explanation *out)
{
    EMI_CALL;
    if (!public_method)
        return emi_fail_null();
    const emi_method *method = emi_method_of(public_method);
    em_manager *manager = emi_manager_of(method);
    em_explanation whole;
    emi_lock(manager);
    explain_facts facts = explain_figures_locked(method, &whole);
    if (method->unloaded) {
        whole.state = EM_STATE_UNLOADED;
    } else if (facts.job && whole.state == EM_STATE_QUEUED) {
        whole.queue_place = (uint32_t)emi_queue_place(&manager->queue, facts.job);
    } else if (manager->stopped && !facts.job && whole.state != EM_STATE_FINAL) {
        whole.state = EM_STATE_BLOCKED;
        facts.obstacle = "the manager has stopped";
    }
    explain_words_locked(method, facts, &whole);
    emi_unlock(manager);
    return emi_write_sized(out, &whole, sizeof whole, "em_explanation");
}

void emi_method_story(const em_method *public_method, emi_story *story)
{
    const emi_method *method = emi_method_of(public_method);
    em_explanation *end = &story->end;
    emi_lock(emi_manager_of(method));
    const emi_life *life = method->life;
    explain_facts facts = explain_figures_locked(method, end);
    if (life && life->cut_tier && end->state != EM_STATE_FINAL) {
        end->state = EM_STATE_QUEUED;
        end->next_tier = life->cut_tier;
    }
    if (end->state == EM_STATE_BLOCKED)
        explain_say(end, "%s", facts.obstacle);
    story->wanted_tier = life ? life->wanted_tier : 0;
    story->history_count = explain_history_locked(method, story->history);
    emi_unlock(emi_manager_of(method));
}
