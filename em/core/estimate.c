#include "em/core/estimate.h"
#include "em/core/threads.h"
#include "em/core/time.h"
#include "em/policy/policy.h"

#include <math.h>

static bool estimate_learns_locked(const em_manager *manager)
{
    return emi_setting_locked(manager, EMI_SET_REPEATABLE) == 0;
}

static emi_fit estimate_fit_locked(const em_jit *jit)
{
    emi_fit fit = estimate_learns_locked(jit->manager) ? jit->measured : (emi_fit){0};
    emi_fit_add_earlier(&fit, &jit->loaded);
    return fit;
}

/* A method of unknown size is taken for a typical one. */
static double estimate_size_locked(const em_manager *manager, uint64_t size)
{
    return size ? (double)size / emi_setting_locked(manager, EMI_SET_SIZE_REFERENCE) : 1;
}

double emi_compile_ns_locked(const em_jit *jit, uint64_t size)
{
    emi_fit fit = estimate_fit_locked(jit);
    return emi_fit_compile_ns(&fit, (double)jit->desc.compile_ns,
                              estimate_size_locked(jit->manager, size));
}

double emi_speedup_locked(const emi_chain *chain, uint32_t tier)
{
    const double usual = 3;
    const em_jit *jit = chain->jits[tier];
    emi_fit fit = estimate_fit_locked(jit);
    return emi_fit_speedup(&fit, jit->desc.speedup > 0 ? jit->desc.speedup : usual);
}

static double estimate_speedup_locked(const emi_chain *chain, uint32_t from, uint32_t to)
{
    double speedup = 1;
    for (uint32_t tier = from + 1; tier <= to; tier++)
        speedup *= emi_speedup_locked(chain, tier);
    return speedup;
}

/* A pass runs only some of a large method. */
double emi_pass_ns_locked(const emi_method *method, uint32_t tier)
{
    const double interpreted_ns = 100, compiled_ns = 30;
    const emi_chain *chain = emi_chain_locked(method);
    return (chain->jits[0]->desc.compile ? compiled_ns : interpreted_ns) *
           sqrt(estimate_size_locked(emi_manager_of(method), method->base.size)) /
           estimate_speedup_locked(chain, 0, tier);
}

/* A loop site reports apart from its method, and often sooner. */
static double estimate_passes(const emi_method *method, const emi_gauge *gauge)
{
    double in_sites = 0;
    for (const emi_gauge *other = method->tiering->gauges; other; other = other->next)
        if (gauge->site == EM_SITE_NONE && other->profile == gauge->profile &&
            other->site != EM_SITE_NONE)
            in_sites += other->loops;
    return gauge->calls + fmax(gauge->loops, in_sites);
}

/* The time since the gauge started. */
static double estimate_spent_ns_locked(const emi_method *method, const emi_gauge *gauge,
                                       uint32_t tier)
{
    double guess_ns = estimate_passes(method, gauge) * emi_pass_ns_locked(method, tier);
    emi_time time = emi_time_locked(method, tier, EM_VERSION_ALL);
    if (!estimate_learns_locked(emi_manager_of(method)))
        return guess_ns;
    double ns = (double)emi_sub_sat(time.ns, gauge->started_at_time_ns);
    if (time.ns && time.calls)
        return gauge->site == EM_SITE_NONE ? (double)time.ns / (double)time.calls * gauge->calls
                                           : fmax(ns, guess_ns);
    emi_fit fit = estimate_fit_locked(emi_chain_locked(method)->jits[tier]);
    return emi_fit_spent_ns(&fit, guess_ns, ns);
}

/* Compares the gauge's new counts with the time that was sampled meanwhile. */
static void estimate_learn_pace_locked(const emi_method *method, emi_gauge *gauge)
{
    uint32_t tier = emi_gauge_running_tier(method, gauge);
    emi_time time = emi_time_locked(method, tier, EM_VERSION_ALL);
    if (time.calls)
        return;
    double passes = fmax(estimate_passes(method, gauge), gauge->learnt_passes);
    emi_fit *fit = &emi_chain_locked(method)->jits[tier]->measured;
    fit->guessed_ns += (passes - gauge->learnt_passes) * emi_pass_ns_locked(method, tier);
    fit->timed_ns += (double)emi_sub_sat(time.ns, gauge->learnt_time_ns);
    gauge->learnt_passes = passes;
    gauge->learnt_time_ns = time.ns;
}

static bool estimate_owes_startup(const em_jit *jit)
{
    return jit->desc.startup_ns && !jit->has_compiled;
}

/* The part of the JIT's start-up that other methods would not have repaid by now. */
static double estimate_startup_ns(const em_jit *jit, const emi_gauge *gauge)
{
    double repaid_ns = jit->forgone_ns - gauge->forgone_ns;
    return estimate_owes_startup(jit) ? fmax((double)jit->desc.startup_ns - repaid_ns, 0) : 0;
}

void emi_learn_crossing_locked(const emi_method *method, emi_gauge *gauge, uint32_t tier)
{
    em_jit *jit = emi_chain_locked(method)->jits[tier];
    if (gauge->site != EM_SITE_NONE)
        return;
    estimate_learn_pace_locked(method, gauge);
    if (!estimate_owes_startup(jit))
        return;
    em_policy_input input = emi_policy_input_locked(method, gauge, tier, NULL);
    emi_balance balance = emi_policy_balance(&input);
    if (balance.price_ns <= 0)
        return;
    /* Patience and spare cores scale a price, so the saving is turned into compile time. */
    double repaid_ns = input.compile_ns * balance.saving_ns / balance.price_ns;
    double own_ns = emi_compile_ns_locked(jit, method->base.size);
    double more_ns = fmax(repaid_ns - own_ns - gauge->forgone_ns, 0);
    gauge->forgone_ns += more_ns;
    jit->forgone_ns += more_ns;
}

bool emi_gauge_is_fixed_locked(const emi_method *method, const emi_gauge *gauge)
{
    const em_manager *manager = emi_manager_of(method);
    const emi_setting_value *set = manager->settings.values;
    emi_thresholds own = {0};
    for (const emi_collector_record *record = manager->chains->collectors; record;
         record = record->next)
        if (gauge->profile && record->collector == emi_profile_collector(gauge->profile))
            own = record->own;
    if (set[EMI_SET_STRESS].number != 0)
        return true;
    if (gauge->site != EM_SITE_NONE)
        return own.site || set[EMI_SET_THRESHOLD_SITE].text;
    return own.entry || own.backedge || set[EMI_SET_THRESHOLD_ENTRY].text ||
           set[EMI_SET_THRESHOLD_BACKEDGE].text;
}

em_policy_input emi_policy_input_locked(const emi_method *method, const emi_gauge *gauge,
                                        uint32_t tier, const em_job *job)
{
    em_manager *manager = emi_manager_of(method);
    const emi_tiering *tiering = method->tiering;
    const emi_chain *chain = emi_chain_locked(method);
    bool counted = job && job->state == EMI_JOB_QUEUED && !job->requested;
    uint32_t from = emi_gauge_running_tier(method, gauge);
    double spent_ns = estimate_spent_ns_locked(method, gauge, from);
    bool stuck =
        gauge->site != EM_SITE_NONE && (em_method_tier(&method->base) >= tier || !gauge->entries);
    return (em_policy_input){
        .size = sizeof(em_policy_input),
        .method = &method->base,
        .method_size = method->base.size,
        .tier = tier,
        .site = gauge->site,
        .entries = gauge->entries,
        .backedges = gauge->backedges,
        .heat = gauge->heat,
        .rate = gauge->rate,
        .work = gauge->work,
        .failures = (gauge->site == EM_SITE_NONE ? tiering->setbacks : gauge->setbacks).failures,
        .deopts = tiering->deopts,
        .jitter = tiering->jitter,
        .queued = (uint32_t)(manager->queue->droppable.count - counted),
        .compilers = emi_compilers_locked(manager),
        .size_reference = emi_setting_locked(manager, EMI_SET_SIZE_REFERENCE),
        .size_exponent = emi_setting_locked(manager, EMI_SET_SIZE_EXPONENT),
        .queue_load = emi_setting_locked(manager, EMI_SET_QUEUE_LOAD),
        .spent_ns = spent_ns,
        .frame_ns = stuck ? INFINITY : spent_ns / fmax((double)gauge->entries, 1),
        .compile_ns = emi_compile_ns_locked(chain->jits[tier], method->base.size) +
                      estimate_startup_ns(chain->jits[tier], gauge),
        .speedup =
            estimate_speedup_locked(chain, (uint32_t)emi_min(from, emi_sub_sat(tier, 1)), tier),
        .patience = emi_setting_locked(manager, EMI_SET_PATIENCE),
        .spare_cores = gauge->sync ? 0 : emi_spare_cores_locked(manager),
        .fixed = emi_gauge_is_fixed_locked(method, gauge),
    };
}

/* The jobs of a batch overlap on one thread, so the first stands for them all. */
void emi_learn_cost_locked(const em_job *job)
{
    em_manager *manager = job->jit->manager;
    uint64_t size = job->notice.method->base.size + job->batched_size;
    for (em_job *first = manager->queue->running; first != job; first = first->next) {
        if (job->taken && !first->taken && first->jit == job->jit &&
            pthread_equal(first->thread, job->thread)) {
            first->batched_size += size;
            return;
        }
    }
    bool started_up = estimate_owes_startup(job->jit);
    job->jit->has_compiled = true;
    /* Methods are timed by CPU, so a busy machine must not make compiles seem dearer. A JIT that
     * uses almost no CPU here has its work done elsewhere. */
    enum { MOST_SLOWDOWN = 32 };
    uint64_t ns = job->ended_ns - job->begun_ns;
    if (job->cpu_ns > ns / MOST_SLOWDOWN)
        ns = job->cpu_ns;
    if (job->gauge && ns && !started_up) /* what was requested may come from a cache */
        emi_fit_add_compile(&job->jit->measured, estimate_size_locked(manager, size), (double)ns);
}

void emi_learn_call_time_locked(const em_job *job)
{
    const uint64_t least_ns = 8000000; /* fewer samples than that say too little */
    const emi_method *method = job->notice.method;
    if (job->site != EM_SITE_NONE || job->tier != (uint32_t)method->tier + 1)
        return;
    emi_time time = emi_time_locked(method, method->tier, EM_VERSION_ALL);
    double ns = (double)time.ns, calls = (double)time.calls;
    if (!time.calls && job->gauge && time.ns >= job->gauge->started_at_time_ns + least_ns) {
        ns -= (double)job->gauge->started_at_time_ns;
        calls = job->gauge->calls;
    }
    method->tiering->call_ns = calls > 0 ? ns / calls : 0;
    method->tiering->call_tier = method->tier;
}
