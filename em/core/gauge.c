#include "em/core/gauge.h"
#include "em/core/chain.h"
#include "em/core/time.h"

#include <math.h>

emi_thresholds emi_gauge_thresholds_locked(const emi_method *method, const em_profile *profile)
{
    return profile ? emi_thresholds_of(emi_profile_collector(profile))
                   : emi_manager_of(method)->thresholds;
}

static uint64_t gauge_unit_locked(const emi_method *method, const emi_gauge *gauge)
{
    emi_thresholds unit = emi_gauge_thresholds_locked(method, gauge->profile);
    return gauge->site == EM_SITE_NONE ? unit.entry : unit.site;
}

emi_gauge *emi_gauge_locked(emi_method *method, em_profile *profile, uint32_t site)
{
    emi_tiering *tiering = method->tiering;
    emi_gauge *gauge = tiering->gauges;
    while (gauge && (gauge->profile != profile || gauge->site != site))
        gauge = gauge->next;
    if (gauge)
        return gauge;
    gauge = emi_new(&emi_manager_of(method)->allocator, emi_gauge, 1);
    if (gauge) {
        gauge->profile = profile;
        gauge->site = site;
        gauge->tier = emi_site_floor_locked(method, profile);
        gauge->unit = gauge_unit_locked(method, gauge);
        LL_PREPEND(tiering->gauges, gauge);
        tiering->permanent = true;
    }
    return gauge;
}

emi_gauge *emi_site_gauge_locked(emi_method *method, uint32_t site)
{
    for (emi_gauge *gauge = method->tiering->gauges; gauge; gauge = gauge->next)
        if (gauge->site == site)
            return gauge;
    for (em_profile *profile = emi_profile_first(&method->base); profile;
         profile = emi_profile_next(profile))
        if (em_profile_counter(profile, site))
            return emi_gauge_locked(method, profile, site);
    return NULL;
}

uint32_t emi_gauge_running_tier(const emi_method *method, const emi_gauge *gauge)
{
    uint32_t tier = method->tier == EMI_NO_TIER ? 0 : method->tier;
    return gauge->site == EM_SITE_NONE ? tier
                                       : (uint32_t)emi_min(tier, emi_sub_sat(gauge->tier, 1));
}

uint64_t emi_heat_to_count(double heat, uint64_t threshold)
{
    return (uint64_t)fmax(1, fmin(ceil(heat * (double)threshold), 0x1p62));
}

void emi_gauge_arm_locked(const emi_method *method, emi_gauge *gauge, double wait)
{
    gauge->wait = wait;
    if (!gauge->profile)
        return;
    if (isinf(wait)) {
        if (gauge->site == EM_SITE_NONE)
            emi_profile_disarm(gauge->profile);
        return;
    }
    emi_thresholds unit = emi_gauge_thresholds_locked(method, gauge->profile);
    if (gauge->site != EM_SITE_NONE) {
        emi_site_arm(gauge->profile, gauge->site, emi_heat_to_count(wait, unit.site));
        return;
    }
    /* A loop site never trips its profile, so a looping method is checked by its entries. */
    uint64_t entries = emi_heat_to_count(wait, unit.entry);
    if (gauge->looping)
        entries = emi_min(entries, emi_max(gauge->entries, 1));
    emi_profile_arm(gauge->profile, entries, emi_heat_to_count(wait, unit.backedge));
}

void emi_gauge_decay_locked(const em_manager *manager, emi_gauge *gauge, uint64_t now_ns)
{
    enum { MOST_HALVINGS = 1000 };
    uint64_t decay_ns = emi_timeout_locked(manager, EMI_SET_DECAY);
    uint64_t halvings = decay_ns ? (now_ns - gauge->decayed_ns) / decay_ns : 0;
    gauge->heat = ldexp(gauge->heat, -(int)emi_min(halvings, MOST_HALVINGS));
    if (halvings)
        gauge->decayed_ns = now_ns;
}

/* Nobody knows when in the interval the gain came, so it decays with the rest. A method that is hot
 * now makes that up within one more threshold. */
void emi_gauge_add_locked(em_manager *manager, emi_gauge *gauge, double gain)
{
    uint64_t now_ns = emi_manager_age_ns(manager);
    gauge->heat += gain;
    gauge->work += gain;
    emi_gauge_decay_locked(manager, gauge, now_ns);
    if (now_ns > gauge->crossed_ns)
        gauge->rate = gain * 1e9 / (double)(now_ns - gauge->crossed_ns);
    gauge->crossed_ns = now_ns;
}

/* A count that has gone down belongs to a fresh generation. */
static double gauge_since(uint64_t count, uint64_t before)
{
    return (double)(count >= before ? count - before : count);
}

/* Brings the gauge's counts up to the crossing's, and returns the heat that the difference is. */
double emi_gauge_catch_up_locked(const emi_method *method, emi_gauge *gauge,
                                 const emi_crossing *crossing)
{
    emi_thresholds unit = emi_gauge_thresholds_locked(method, gauge->profile);
    bool whole = gauge->site == EM_SITE_NONE;
    uint64_t backedges = whole ? crossing->backedges : crossing->site_count;
    if (whole && crossing->at_site) /* which does not say */
        backedges = gauge->backedges;
    double loops = gauge_since(backedges, gauge->backedges);
    double calls = whole ? gauge_since(crossing->entries, gauge->entries) : 0;
    gauge->loops += loops;
    gauge->calls += calls;
    gauge->entries = crossing->entries;
    gauge->backedges = backedges;
    return fmax(loops / (double)(whole ? unit.backedge : unit.site), calls / (double)unit.entry);
}

void emi_gauge_start_over_locked(emi_method *method, emi_gauge *gauge)
{
    gauge->heat = gauge->work = gauge->calls = gauge->loops = gauge->learnt_passes = 0;
    gauge->started_at_time_ns = gauge->learnt_time_ns =
        emi_time_locked(method, emi_gauge_running_tier(method, gauge), EM_VERSION_ALL).ns;
    gauge->forgone_ns = 0;
    gauge->hot_ns = 0;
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
    emi_gauge_arm_locked(method, gauge, over ? INFINITY : 1);
}

/* After a change of tier or a failure, heat is earned anew. Sites that had nothing to ask for may
 * now. */
void emi_gauges_restart_locked(emi_method *method, uint32_t site)
{
    for (emi_gauge *gauge = method->tiering->gauges; gauge; gauge = gauge->next)
        if (gauge->site == site || (site == EM_SITE_NONE && isinf(gauge->wait) &&
                                    !emi_best_version(method->tiering, gauge->site)))
            emi_gauge_start_over_locked(method, gauge);
}

/* Returns whether the site has code. */
static bool gauge_publish_locked(const emi_method *method, const emi_gauge *gauge)
{
    const emi_version *best = emi_best_version(method->tiering, gauge->site);
    void *code = best && best->tier >= gauge->tier ? best->code : NULL;
    if (gauge->profile)
        emi_site_publish(gauge->profile, gauge->site, code);
    return code != NULL;
}

void emi_site_refresh_locked(emi_method *method, uint32_t site)
{
    bool noted = false;
    for (emi_gauge *gauge = method->tiering->gauges; gauge; gauge = gauge->next) {
        if (gauge->site != site)
            continue;
        gauge->code_changed |= !noted;
        noted = true;
        if (!gauge_publish_locked(method, gauge))
            emi_gauge_start_over_locked(method, gauge);
    }
}

void emi_gauges_reprofile_locked(emi_method *method)
{
    emi_profiles_renew(&method->base);
    for (emi_gauge *gauge = method->tiering->gauges; gauge; gauge = gauge->next) {
        emi_gauge_start_over_locked(method, gauge);
        if (gauge->site != EM_SITE_NONE)
            gauge_publish_locked(method, gauge);
    }
}

/* The rules have changed, so the policy is asked again at the next count. */
void emi_gauges_review_locked(emi_method *method)
{
    for (emi_gauge *gauge = method->tiering->gauges; gauge; gauge = gauge->next) {
        /* Heat is in thresholds, so what was earned under the old ones is converted. */
        uint64_t now = gauge_unit_locked(method, gauge);
        gauge->heat *= (double)gauge->unit / (double)now;
        gauge->work *= (double)gauge->unit / (double)now;
        gauge->unit = now;
        if (gauge->site == EM_SITE_NONE || !gauge_publish_locked(method, gauge))
            emi_gauge_arm_locked(method, gauge, 0);
    }
}
