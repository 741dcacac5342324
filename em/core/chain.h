/* Chains of JITs, and which tier a method may go to next. A missing tier is EM_TIER_NONE. */
#ifndef EMI_EM_CORE_CHAIN_H
#define EMI_EM_CORE_CHAIN_H

#include "em/core/method.h"
#include "em/policy/fit.h"

struct em_jit {
    em_jit_desc desc; /* immutable, as is the manager */
    em_manager *manager;
    emi_fit measured, loaded; /* in this run, and from a saved profile */
    double forgone_ns;        /* of its start-up, as all methods would have repaid it */
    bool unready, has_compiled;
    char name[];
};

/* Immutable once a method is registered. */
typedef struct emi_chain {
    em_jit *jits[EM_MAX_TIERS];
    uint32_t count;
    char *filter;
} emi_chain;

typedef struct emi_collector_record {
    em_collector *collector;
    emi_thresholds own; /* zero follows the setting */
    struct emi_collector_record *next;
} emi_collector_record;

typedef struct emi_chains {
    emi_chain all;                      /* every JIT */
    emi_chain *list[EM_MAX_CHAINS + 1]; /* the first is for methods that no other accepts */
    uint32_t count;
    emi_collector_record *collectors;
} emi_chains;

static inline const emi_chain *emi_chain_locked(const emi_method *method)
{
    return emi_manager_of(method)->chains->list[method->chain];
}

uint8_t emi_chain_choose_locked(const emi_method *method, uint32_t after);
uint8_t emi_chain_ground(const emi_chain *chain); /* the tier of a method that has no code */
uint32_t emi_settings_ceiling_locked(const emi_method *method);
uint32_t emi_ceiling_locked(const emi_method *method); /* that, unless the method was forced */
bool emi_tier_is_open_locked(const emi_method *method, uint32_t tier);
uint32_t emi_next_tier_locked(const emi_method *method, const em_profile *profile);
uint32_t emi_counting_tier_locked(const emi_method *method, const em_profile *profile);
uint32_t emi_site_floor_locked(const emi_method *method, const em_profile *profile);
uint32_t emi_site_tier_locked(const emi_method *method, const em_profile *profile, uint64_t barred);
emi_thresholds emi_thresholds_of(const em_collector *collector);
void emi_chains_free(em_manager *manager);

#endif
