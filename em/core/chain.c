#include "em/core/chain.h"
#include "base/error.h"
#include "em/core/method_table.h"
#include "em/settings/filter.h"

emi_thresholds emi_thresholds_of(const em_collector *collector)
{
    em_collector_desc desc = emi_collector_desc(collector);
    return (emi_thresholds){desc.entry_threshold, desc.backedge_threshold, desc.site_threshold};
}

static em_collector *chain_collector_of_type(em_collector *const *collectors, em_profile_type type)
{
    for (size_t i = 0; i < EM_JIT_COLLECTORS; i++)
        if (collectors[i] && emi_collector_desc(collectors[i]).type == type)
            return collectors[i];
    return NULL;
}

static em_status chain_check_collectors(const em_manager *manager, em_collector *const *collectors)
{
    for (size_t i = 0; i < EM_JIT_COLLECTORS; i++) {
        if (!collectors[i])
            continue;
        if (emi_collector_manager(collectors[i]) != manager)
            return emi_fail(EM_ERR_ARGUMENT, "a JIT names a collector of another manager");
        em_profile_type type = emi_collector_desc(collectors[i]).type;
        if (chain_collector_of_type(collectors, type) != collectors[i])
            return emi_fail(EM_ERR_ARGUMENT, "a JIT names two collectors of one type in one role");
    }
    return EM_OK;
}

static em_status chain_check_room_locked(const em_manager *manager, const char *what, size_t count,
                                         size_t limit)
{
    if (manager->table->registered)
        return emi_fail(EM_ERR_STATE, "%s must be added before the first method", what);
    return count < limit ? EM_OK : emi_fail(EM_ERR_LIMIT, "a manager takes %zu %s", limit, what);
}

em_status em_jit_register(em_manager *manager, const em_jit_desc *desc, em_jit **out)
{
    EMI_CALL;
    if (out)
        *out = NULL;
    if (!manager)
        return emi_fail_null();
    em_jit_desc whole;
    EMI_TRY(emi_read_sized(&whole, sizeof whole, desc, "em_jit_desc"));
    EMI_TRY(chain_check_collectors(manager, whole.generates));
    EMI_TRY(chain_check_collectors(manager, whole.uses));
    if (whole.speedup != 0 && !(whole.speedup > 1 && whole.speedup <= 1e6))
        return emi_fail(EM_ERR_ARGUMENT, "em_jit_desc.speedup is %g; it must be over 1, or 0",
                        whole.speedup);
    const char *name = whole.name ? whole.name : whole.compile ? "compiler" : "interpreter";
    size_t name_bytes = strlen(name) + 1;
    em_jit *jit = emi_alloc(&manager->allocator, 1, sizeof *jit + name_bytes);
    if (!jit)
        return EM_ERR_MEMORY;
    jit->desc = whole;
    jit->desc.name = memcpy(jit->name, name, name_bytes);
    jit->manager = manager;

    emi_lock(manager);
    em_status status =
        chain_check_room_locked(manager, "JITs", manager->chains->all.count, EM_MAX_TIERS);
    if (status == EM_OK)
        manager->chains->all.jits[manager->chains->all.count++] = jit;
    emi_mutex_unlock(&manager->lock);
    if (status != EM_OK)
        emi_free(&manager->allocator, jit);
    else if (out)
        *out = jit;
    return status;
}

em_status em_chain_add(em_manager *manager, em_jit *const *jits, size_t count, const char *filter)
{
    EMI_CALL;
    static emi_chain empty;
    if (!manager || !jits)
        return emi_fail_null();
    if (count > EM_MAX_TIERS)
        return emi_fail(EM_ERR_LIMIT, "a chain takes %d tiers", EM_MAX_TIERS);
    for (size_t tier = 0; tier < count; tier++) {
        if (!jits[tier] || jits[tier]->manager != manager)
            return emi_fail(EM_ERR_ARGUMENT, "tier %zu is not a JIT of this manager", tier);
        if (tier && !jits[tier]->desc.compile)
            return emi_fail(EM_ERR_ARGUMENT, "%s cannot compile, so it can only be tier 0",
                            jits[tier]->name);
    }
    filter = filter ? filter : "";
    EMI_TRY(emi_filter_check(filter));
    size_t filter_bytes = strlen(filter) + 1;
    emi_chain *chain = emi_alloc(&manager->allocator, 1, sizeof *chain + filter_bytes);
    if (!chain)
        return EM_ERR_MEMORY;
    chain->filter = memcpy(chain + 1, filter, filter_bytes);
    chain->count = (uint32_t)count;
    memcpy(chain->jits, jits, count * sizeof(em_jit *));

    emi_lock(manager);
    em_status status =
        chain_check_room_locked(manager, "chains", manager->chains->count, EM_MAX_CHAINS);
    if (status == EM_OK) {
        manager->chains->list[0] = &empty;
        manager->chains->list[++manager->chains->count] = chain;
    }
    emi_mutex_unlock(&manager->lock);
    if (status != EM_OK)
        emi_free(&manager->allocator, chain);
    return status;
}

void emi_chains_free(em_manager *manager)
{
    for (emi_collector_record *record = manager->chains->collectors, *next; record; record = next) {
        next = record->next;
        emi_free(&manager->allocator, record);
    }
    for (uint32_t i = 1; i <= manager->chains->count; i++)
        emi_free(&manager->allocator, manager->chains->list[i]);
    for (uint32_t i = 0; i < manager->chains->all.count; i++)
        emi_free(&manager->allocator, manager->chains->all.jits[i]);
}

em_collector *em_jit_collector(const em_jit *jit, em_profile_type type, em_role role)
{
    if (!jit || (role != EM_ROLE_GENERATES && role != EM_ROLE_USES))
        return NULL;
    return chain_collector_of_type(role == EM_ROLE_USES ? jit->desc.uses : jit->desc.generates,
                                   type);
}

uint8_t emi_chain_choose_locked(const emi_method *method, uint32_t after)
{
    const em_manager *manager = emi_manager_of(method);
    for (uint32_t i = after + 1; i <= manager->chains->count; i++)
        if (emi_filter_accepts(manager->chains->list[i]->filter, &method->base, method->ordinal))
            return (uint8_t)i;
    return 0;
}

uint8_t emi_chain_ground(const emi_chain *chain)
{
    return chain->count && !chain->jits[0]->desc.compile ? 0 : EMI_NO_TIER;
}

uint32_t emi_settings_ceiling_locked(const emi_method *method)
{
    const em_manager *manager = emi_manager_of(method);
    const char *filter = emi_setting_text(&manager->settings.values[EMI_SET_TIER_FILTER]);
    return emi_filter_accepts(filter, &method->base, method->ordinal)
               ? (uint32_t)emi_setting_locked(manager, EMI_SET_TIER_MAX)
               : 0;
}

uint32_t emi_ceiling_locked(const emi_method *method)
{
    bool forced = method->tiering && method->tiering->ceiling != EM_TIER_NONE;
    return forced ? method->tiering->ceiling : emi_settings_ceiling_locked(method);
}

bool emi_tier_is_open_locked(const emi_method *method, uint32_t tier)
{
    const emi_chain *chain = emi_chain_locked(method);
    return tier < chain->count && chain->jits[tier]->desc.compile &&
           !(method->tiering && method->tiering->setbacks.barred >> tier & 1);
}

/* A bit for each tier whose code counts in the profile. */
static uint64_t chain_generators(const emi_chain *chain, const em_profile *profile)
{
    uint64_t tiers = 0;
    for (uint32_t tier = 0; profile && tier < chain->count; tier++)
        for (size_t i = 0; i < EM_JIT_COLLECTORS; i++)
            if (chain->jits[tier]->desc.generates[i] == emi_profile_collector(profile))
                tiers |= UINT64_C(1) << tier;
    return tiers;
}

uint32_t emi_next_tier_locked(const emi_method *method, const em_profile *profile)
{
    uint64_t generators = chain_generators(emi_chain_locked(method), profile);
    uint32_t now = method->tier, tier = now + 1;
    if (now == EMI_NO_TIER)
        tier = (uint32_t)__builtin_ffsll((long long)generators);
    else if (generators && !(generators >> now & 1))
        return EM_TIER_NONE; /* old frames of another tier */
    for (uint32_t ceiling = emi_ceiling_locked(method); tier <= ceiling; tier++)
        if (emi_tier_is_open_locked(method, tier))
            return tier;
    return EM_TIER_NONE;
}

/* The lowest tier whose code counts in the profile. */
uint32_t emi_counting_tier_locked(const emi_method *method, const em_profile *profile)
{
    uint64_t generators = chain_generators(emi_chain_locked(method), profile);
    return generators ? (uint32_t)__builtin_ctzll(generators) : 0;
}

/* The lowest tier whose code a site of `profile` may lead to. Were a loop given code of a tier that
 * runs its probe, it would enter itself for ever. */
uint32_t emi_site_floor_locked(const emi_method *method, const em_profile *profile)
{
    const emi_chain *chain = emi_chain_locked(method);
    uint64_t generators = chain_generators(chain, profile);
    if (!generators) /* any tier below the top may be running it */
        return (uint32_t)emi_sub_sat(chain->count, 1);
    uint32_t highest = EM_MAX_TIERS - 1 - (uint32_t)__builtin_clzll(generators);
    return highest + !chain->jits[highest]->desc.side_exits;
}

uint32_t emi_site_tier_locked(const emi_method *method, const em_profile *profile, uint64_t barred)
{
    const emi_chain *chain = emi_chain_locked(method);
    uint32_t ceiling = emi_ceiling_locked(method);
    for (uint32_t tier = emi_site_floor_locked(method, profile);
         tier <= ceiling && tier < chain->count; tier++) {
        const em_jit_desc *jit = &chain->jits[tier]->desc;
        if (jit->osr && jit->compile && !(barred >> tier & 1))
            return tier;
    }
    return EM_TIER_NONE;
}
