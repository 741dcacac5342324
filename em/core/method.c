#include "em/core/method.h"

void *em_method_entry(const em_method *method)
{
    return method ? __atomic_load_n(&emi_method_of(method)->entry, __ATOMIC_ACQUIRE) : NULL;
}

void *const *em_method_entry_slot(const em_method *method)
{
    return method ? &emi_method_of(method)->entry : NULL;
}

uint32_t em_method_tier(const em_method *method)
{
    uint8_t tier = method ? emi_method_of(method)->tier : EMI_NO_TIER;
    return tier == EMI_NO_TIER ? EM_TIER_NONE : tier;
}
