#include "em/core/tiering.h"
#include "em/core/chain.h"
#include "em/core/gauge.h"
#include "em/core/watch.h"

double emi_draw_jitter_locked(em_manager *manager)
{
    return (double)(emi_random(&manager->random) >> 11) * 0x1p-53;
}

emi_tiering *emi_tiering_locked(emi_method *method)
{
    if (method->tiering)
        return method->tiering;
    em_manager *manager = emi_manager_of(method);
    emi_tiering *tiering = emi_new(&manager->allocator, emi_tiering, 1);
    if (tiering && method->entry) {
        emi_version *first = emi_new(&manager->allocator, emi_version, 1);
        if (!first) {
            emi_free(&manager->allocator, tiering);
            return NULL;
        }
        *first = (emi_version){.notice.method = method,
                               .jit = emi_chain_locked(method)->jits[0],
                               .code = method->entry,
                               .id = ++tiering->last_version,
                               .site = EM_SITE_NONE};
        DL_APPEND(tiering->versions, first);
    }
    if (tiering) {
        tiering->ceiling = EM_TIER_NONE;
        tiering->jitter = emi_draw_jitter_locked(manager);
    }
    return method->tiering = tiering;
}

void emi_tiering_free(emi_method *method)
{
    const em_allocator *allocator = &emi_manager_of(method)->allocator;
    emi_tiering *tiering = method->tiering;
    if (!tiering)
        return;
    emi_watch_free_locked(tiering->watch);
    for (emi_version *version = tiering->versions, *next; version; version = next) {
        next = version->next;
        emi_free(allocator, version);
    }
    for (emi_gauge *gauge = tiering->gauges, *next; gauge; gauge = next) {
        next = gauge->next;
        emi_free(allocator, gauge);
    }
    emi_free(allocator, tiering->times);
    emi_free(allocator, tiering->traps);
    emi_free(allocator, tiering->activity);
    emi_free(allocator, tiering->plan.bytes);
    emi_free(allocator, tiering->history);
    emi_free(allocator, tiering);
    method->tiering = NULL;
}
