#include "em/timekeeping.h"
#include "em/core/state.h"
#include "em/core/time.h"

#include <em/watch.h>

void em_method_add_time(em_method *public_method, uint32_t tier, uint64_t ns, uint64_t calls)
{
    EMI_CALL;
    if (!public_method || tier >= EM_MAX_TIERS)
        return;
    emi_method *method = emi_method_of(public_method);
    EMI_LOCKED(&emi_manager_of(method)->lock);
    if (emi_tiering_locked(method))
        emi_time_add_locked(method, (emi_time){tier, EM_VERSION_ALL, ns, .calls = calls});
}

void emi_on_sample(em_method *public_method, uint32_t tier, uint64_t cpu_ns, uint64_t heat)
{
    emi_method *method = emi_method_of(public_method);
    em_manager *manager = emi_manager_of(method);
    emi_lock(manager);
    if (cpu_ns && !manager->samples_threads && emi_tiering_locked(method))
        emi_time_add_locked(method, (emi_time){tier, EM_VERSION_ALL, .ns = cpu_ns});
    emi_mutex_unlock(&manager->lock);
    if (heat)
        em_method_heat(public_method, heat);
}

uint64_t em_method_time(em_method *public_method, uint32_t tier, uint32_t version)
{
    EMI_CALL;
    if (!public_method)
        return 0;
    const emi_method *method = emi_method_of(public_method);
    EMI_LOCKED(&emi_manager_of(method)->lock);
    return emi_time_locked(method, tier, version).ns;
}
