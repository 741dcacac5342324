#include "em/explain.h"
#include "base/error.h"
#include "em/core/estimate.h"
#include "em/core/history.h"
#include "em/core/inlining.h"
#include "em/core/threads.h"
#include "em/core/watch.h"
#include "em/notice.h"
#include "em/policy/policy.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>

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
        em_collector_desc desc = emi_collector_desc(emi_profile_collector(profile));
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
            /* The total includes the loop sites, which have thresholds of their own. */
            if (out->due_backedges <= out->backedges)
                out->due_backedges = 0;
            return true;
        }
    }
    for (const emi_gauge *gauge = method->tiering ? method->tiering->gauges : NULL; gauge;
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
    for (const em_job *job = method->tiering ? method->tiering->jobs : NULL; job;
         job = job->sibling)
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
    if (method->tiering && method->tiering->ceiling != EM_TIER_NONE)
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
    const emi_tiering *tiering = method->tiering;
    uint32_t tiers = emi_chain_locked(method)->count;
    *out = (em_explanation){.size = sizeof *out,
                            .tier = em_method_tier(&method->base),
                            .next_tier = emi_next_tier_locked(method, NULL),
                            .failures = tiering ? tiering->setbacks.failures : 0,
                            .deopts = tiering ? tiering->deopts : 0,
                            .hot_ns = tiering ? tiering->hot_ns : 0};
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
        explain_say(out, "; the manager is paused: %s", manager->threads->pause_reason);
    else if (job->jit->unready)
        explain_say(out, "; %s is not ready", job->jit->name);
    else if (manager->threads->short_of_threads && !manager->threads->worker_count)
        explain_say(out, "; the system refused to start a worker");
    else if (!emi_has_workers_locked(manager))
        explain_say(out, "; there are no workers, so it waits for em_manager_poll()");
}

/* The best code for any of the method's loop sites, if it is of a higher tier than the method. */
static const emi_version *explain_loop_code_locked(const emi_method *method, uint32_t tier)
{
    const emi_version *best = NULL;
    for (const emi_version *version = method->tiering ? method->tiering->versions : NULL; version;
         version = version->next)
        if (version->state == EMI_VERSION_VALID && version->site != EM_SITE_NONE &&
            version->tier > (best ? best->tier : tier))
            best = version;
    return best;
}

static void explain_counting_locked(const emi_method *method, em_explanation *out)
{
    const emi_version *loop = explain_loop_code_locked(method, out->tier);
    bool past_threshold = (out->entry_threshold && out->entries >= out->entry_threshold) ||
                          (out->backedge_threshold && out->backedges >= out->backedge_threshold);
    if (loop)
        explain_say(out, "its loop at site %u has code in tier %u, and the rest is ", loop->site,
                    loop->tier);
    explain_say(out, "%s for tier %u, with %" PRIu64 " entries and %" PRIu64 " backedges",
                out->state != EM_STATE_COUNTING ? "backing off"
                : loop                          ? "waiting to be called again"
                : past_threshold                ? "past its threshold, but not yet chosen"
                                                : "not yet hot enough",
                out->next_tier, out->entries, out->backedges);
    if (out->due_entries)
        explain_say(out, "; next looked at after %" PRIu64 " entries", out->due_entries);
    if (out->due_backedges)
        explain_say(out, "%s %" PRIu64 " backedges",
                    out->due_entries ? " or" : "; next looked at after", out->due_backedges);
}

static void explain_inlined_locked(const emi_method *method, em_explanation *out)
{
    const emi_inlining *link = method->tiering ? method->tiering->inliners : NULL;
    while (link && !(link->tier > out->tier && emi_inlining_runs_copy(link)))
        link = link->next;
    if (link)
        explain_say(out, "it runs in tier %u where %.100s has inlined it; by itself, ", link->tier,
                    link->caller->name);
}

/* The default policy's sum, from the counts of the latest crossing. */
static void explain_balance_locked(const emi_method *method, const em_job *job, em_explanation *out)
{
    const emi_gauge *gauge = method->tiering ? method->tiering->gauges : NULL;
    while (gauge && (job ? gauge != job->gauge : gauge->site != EM_SITE_NONE || gauge->work == 0))
        gauge = gauge->next;
    if (!gauge || emi_manager_of(method)->host.policy)
        return;
    em_policy_input input = emi_policy_input_locked(method, gauge, out->next_tier, job);
    emi_balance balance = emi_policy_balance(&input);
    out->saving_ns = (uint64_t)fmin(balance.saving_ns, 0x1p63);
    out->price_ns = (uint64_t)fmin(balance.price_ns, 0x1p63);
    if (balance.price_ns > 0)
        explain_say(out,
                    "; code %.2gx faster would save %.3g of its %.3g ms, against a price of %.3g "
                    "ms for a compile of %.3g ms%s",
                    input.speedup, balance.saving_ns / 1e6, input.spent_ns / 1e6,
                    balance.price_ns / 1e6, input.compile_ns / 1e6,
                    input.spare_cores ? " on a spare core" : "");
}

static void explain_words_locked(const emi_method *method, explain_facts facts, em_explanation *out)
{
    if (out->tier == EM_TIER_NONE)
        explain_say(out, "no code: ");
    else
        explain_say(out, "tier %u: ", out->tier);
    explain_inlined_locked(method, out);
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
        explain_counting_locked(method, out);
    else
        explain_say(out, "it has no profile with a trigger, so only ticks, samples or a request "
                         "can promote it");
    if (out->state != EM_STATE_UNLOADED && out->state != EM_STATE_BLOCKED &&
        out->next_tier != EM_TIER_NONE)
        explain_balance_locked(method, facts.job, out);

    const emi_tiering *tiering = method->tiering;
    if (out->failures || out->deopts)
        explain_say(out, "; failures %u, invalidations %u", out->failures, out->deopts);
    const em_history *last =
        tiering && tiering->history_count ? &tiering->history[tiering->history_count - 1] : NULL;
    if (last && last->kind != EM_HISTORY_COMPILED)
        explain_say(out, "; last setback: %s", last->reason);
    if (tiering && tiering->watch && tiering->watch->drift.changes)
        explain_say(out, "; last change: %s", tiering->watch->drift.cause);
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
        whole.queue_place = (uint32_t)emi_queue_place(manager->queue, facts.job);
    } else if (manager->stopped && !facts.job && whole.state != EM_STATE_FINAL) {
        whole.state = EM_STATE_BLOCKED;
        facts.obstacle = "the manager has stopped";
    }
    explain_words_locked(method, facts, &whole);
    emi_unlock(manager);
    return emi_write_sized(out, &whole, sizeof whole, "em_explanation");
}

static void explain_evidence_locked(const emi_tiering *tiering, emi_outcome *outcome)
{
    const em_history *first = outcome->history_count ? outcome->history : NULL;
    const emi_watch *watch = tiering ? tiering->watch : NULL;
    outcome->ran = outcome->end.entries || outcome->end.backedges || outcome->end.deopts ||
                   (tiering && tiering->time_count);
    for (size_t i = 0; i < outcome->history_count; i++)
        outcome->ran |= outcome->history[i].entries || outcome->history[i].backedges;
    outcome->guard_failed = tiering && tiering->guard_failed;
    outcome->drifted = watch && watch->drift.changes;
    outcome->only_sampled = watch && watch->gap && first && first->kind == EM_HISTORY_COMPILED &&
                            first->entries <= 1 && first->backedges <= 1;
}

void emi_method_outcome(const em_method *public_method, emi_outcome *outcome)
{
    const emi_method *method = emi_method_of(public_method);
    em_explanation *end = &outcome->end;
    emi_lock(emi_manager_of(method));
    const emi_tiering *tiering = method->tiering;
    explain_facts facts = explain_figures_locked(method, end);
    if (tiering && tiering->cut_tier && end->state != EM_STATE_FINAL) {
        end->state = EM_STATE_QUEUED;
        end->next_tier = tiering->cut_tier;
    }
    if (end->state == EM_STATE_BLOCKED)
        explain_say(end, "%s", facts.obstacle);
    outcome->wanted_tier = tiering ? tiering->wanted_tier : 0;
    outcome->history_count = emi_history_copy_locked(method, outcome->history);
    explain_evidence_locked(tiering, outcome);
    emi_unlock(emi_manager_of(method));
}
