/* Heat that no profile counted: samples, and the host's own counters. */
#include "base/unseen.h"
#include "em/core/method_table.h"
#include "em/core/state.h"
#include "em/heat.h"
#include "em/notice.h"
#include "em/registry.h"

#include <math.h>

/* With `sync`, may compile, and so release the lock. */
static void ticks_add_locked(emi_method *method, emi_gauge *gauge, uint64_t ticks, bool sync)
{
    uint64_t *total = gauge->site == EM_SITE_NONE ? &gauge->entries : &gauge->backedges;
    *total = emi_add_sat(*total, ticks);
    *(gauge->site == EM_SITE_NONE ? &gauge->calls : &gauge->loops) += (double)ticks;
    emi_heat_gain_locked(method, gauge, (double)ticks / (double)gauge->unit, NULL, sync);
}

static bool ticks_are_wanted_locked(const emi_method *method)
{
    return !method->unloaded && !emi_manager_of(method)->stopped && !emi_manager_of(method)->frozen;
}

void em_method_heat(em_method *public_method, uint64_t heat)
{
    EMI_CALL;
    if (!public_method)
        return;
    emi_method *method = emi_method_of(public_method);
    em_manager *manager = emi_manager_of(method);
    emi_lock(manager);
    emi_gauge *gauge = ticks_are_wanted_locked(method) && emi_tiering_locked(method)
                           ? emi_gauge_locked(method, NULL, EM_SITE_NONE)
                           : NULL;
    if (gauge) {
        /* Unlike counts, this heat is known to be new. */
        emi_gauge_decay_locked(manager, gauge, emi_manager_age_ns(manager));
        ticks_add_locked(method, gauge, heat, false);
    }
    emi_unlock(manager);
}

void em_method_cool(em_method *public_method)
{
    EMI_CALL;
    if (!public_method)
        return;
    emi_method *method = emi_method_of(public_method);
    emi_lock(emi_manager_of(method));
    emi_method_cool_locked(method);
    emi_unlock(emi_manager_of(method));
}

/* Returns the ticks until the next trip. libem cannot reach the counter, so it hears of new code,
 * an invalidation or a thaw only then. While one of those can come, no wait is over a threshold. */
static int32_t ticks_wait_locked(const emi_method *method, const emi_gauge *gauge)
{
    enum { LONGEST = EM_TICK_TRIP - INT16_MIN };
    if (gauge->site != EM_SITE_NONE && emi_best_version(method->tiering, gauge->site))
        return 1; /* each pass through the site is to find the code */
    double wait = emi_job_find_locked(method, gauge->site, 0, EM_MAX_TIERS) ? 0.25 : gauge->wait;
    if (!ticks_are_wanted_locked(method) || isinf(wait))
        return (int32_t)emi_min(emi_max(gauge->unit, EM_TICK_TRIP), LONGEST);
    if (method->entry)
        wait = fmin(wait, 1);
    return (int32_t)emi_min(emi_heat_to_count(wait, gauge->unit), LONGEST);
}

/* Releases the lock if the method is new. */
static emi_method *ticks_method_locked(em_manager *manager, const em_method_desc *desc)
{
    emi_method *method = emi_method_find_locked(manager, desc->handle);
    if (method)
        return method;
    emi_unlock(manager);
    emi_method_register(manager, desc, true, NULL);
    emi_lock(manager);
    return emi_method_find_locked(manager, desc->handle);
}

/* Takes the value that the counter reached, and gives back the one to go on from. */
static void *ticks_trip(em_manager *manager, const em_method_desc *desc, uint32_t site,
                        int32_t *ticks)
{
    int64_t reached = *ticks;
    *ticks = 0;
    if (!manager || !desc || desc->size < offsetof(em_method_desc, name))
        return NULL;
    EMI_UNSEEN;
    emi_lock(manager);
    emi_method *method = ticks_method_locked(manager, desc);
    emi_gauge *gauge =
        method && emi_tiering_locked(method) ? emi_gauge_locked(method, NULL, site) : NULL;
    const emi_version *best = NULL;
    if (gauge) {
        /* Below the trip, another thread got here first and has the ticks. */
        int64_t gained = reached >= EM_TICK_TRIP ? reached - gauge->ticks_from : 0;
        gauge->ticks_from = 0;
        if (ticks_are_wanted_locked(method))
            ticks_add_locked(method, gauge, (uint64_t)gained, emi_is_sync_locked(manager));
        *ticks = gauge->ticks_from = EM_TICK_TRIP - ticks_wait_locked(method, gauge);
        best = emi_best_version(method->tiering, site);
    }
    void *code = best ? best->code : NULL;
    emi_unlock(manager);
    return code;
}

void *em_tick16_trip(em_manager *manager, const em_method_desc *desc, uint32_t site, int16_t *ticks)
{
    EMI_CALL;
    if (!ticks)
        return NULL;
    int32_t value = __atomic_exchange_n(ticks, 0, __ATOMIC_RELAXED);
    void *code = ticks_trip(manager, desc, site, &value);
    __atomic_store_n(ticks, (int16_t)value, __ATOMIC_RELAXED);
    return code;
}

void *em_tick32_trip(em_manager *manager, const em_method_desc *desc, uint32_t site, int32_t *ticks)
{
    EMI_CALL;
    if (!ticks)
        return NULL;
    int32_t value = __atomic_exchange_n(ticks, 0, __ATOMIC_RELAXED);
    void *code = ticks_trip(manager, desc, site, &value);
    __atomic_store_n(ticks, value, __ATOMIC_RELAXED);
    return code;
}
