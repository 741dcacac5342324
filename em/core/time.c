#include "em/core/time.h"
#include "em/core/chain.h"
#include "em/core/watch.h"

/* Samples and the counts of polls come apart, and can be compared with the tier below only if the
 * code holds no other method's work. */
static bool time_is_of_own_calls(const emi_tiering *tiering, emi_time time)
{
    if (time.ns && time.calls)
        return true;
    const emi_version *version = emi_best_version(tiering, EM_SITE_NONE);
    return version && version->tier == time.tier &&
           (!time.version || time.version == version->id) && version->watched &&
           version->watched->has_polls && version->watched->copy_count <= 1;
}

static void time_learn_speedup_locked(const emi_method *method, emi_time time)
{
    const emi_tiering *tiering = method->tiering;
    if (tiering->call_ns > 0 && time.tier == tiering->call_tier + 1 &&
        time_is_of_own_calls(tiering, time)) {
        emi_fit *fit = &emi_chain_locked(method)->jits[time.tier]->measured;
        fit->before_ns += tiering->call_ns * (double)time.calls;
        fit->after_ns += (double)time.ns;
    }
}

void emi_time_add_locked(emi_method *method, emi_time time)
{
    emi_tiering *tiering = method->tiering;
    tiering->permanent = true;
    time.samples = time.ns > 0;
    time_learn_speedup_locked(method, time);
    for (size_t i = 0; i < tiering->time_count; i++) {
        emi_time *each = &tiering->times[i];
        if (each->tier == time.tier && each->version == time.version) {
            each->ns = emi_add_sat(each->ns, time.ns);
            each->calls = emi_add_sat(each->calls, time.calls);
            each->samples += time.samples;
            return;
        }
    }
    if (EMI_RESERVE(&emi_manager_of(method)->allocator, tiering->times, tiering->time_capacity,
                    tiering->time_count + 1))
        tiering->times[tiering->time_count++] = time;
}

emi_time emi_time_locked(const emi_method *method, uint32_t tier, uint32_t version)
{
    emi_time sum = {.tier = tier, .version = version};
    for (size_t i = 0; method->tiering && i < method->tiering->time_count; i++) {
        const emi_time *each = &method->tiering->times[i];
        if ((tier == EM_TIER_NONE || each->tier == tier) &&
            (version == EM_VERSION_ALL || each->version == version)) {
            sum.ns = emi_add_sat(sum.ns, each->ns);
            sum.calls = emi_add_sat(sum.calls, each->calls);
            sum.samples += each->samples;
        }
    }
    return sum;
}
