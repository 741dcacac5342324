/* Advice to a compiler, from the counts of a snapshot. */
#include "base/arith.h"
#include "base/error.h"
#include "collectors/snapshot.h"

enum {
    COLD_BELOW_ONE_IN = 100,
    MOST_GUARDS = 3,
    GUARD_PERCENT_OF_REST = 30,
    GUARD_PERCENT_OF_ALL = 5
};

em_status em_advise_branch(const em_snapshot *snapshot, const uint32_t *keys, size_t count,
                           em_branch_arm *arms)
{
    if (count > 0 && (!keys || !arms))
        return emi_fail_null();
    if (count > EM_MAX_KEYS)
        return emi_fail(EM_ERR_ARGUMENT, "a branch cannot have %zu arms", count);
    __uint128_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        const em_edge_count *edge = em_snapshot_edge(snapshot, keys[i]);
        if (!edge)
            return emi_fail(EM_ERR_NOT_FOUND, "the snapshot has no edge with key %u", keys[i]);
        sum += edge->count;
    }
    /* Leaves room to round every arm up to 1. */
    __uint128_t divisor = sum / (UINT32_MAX - count) + 1;
    for (size_t i = 0; i < count; i++) {
        uint64_t taken = em_snapshot_edge(snapshot, keys[i])->count;
        arms[i].probability = sum ? (double)taken / (double)sum : 1 / (double)count;
        arms[i].weight = (uint32_t)emi_max((uint64_t)(taken / divisor), taken > 0);
    }
    return EM_OK;
}

em_heat em_advise_edge(const em_snapshot *snapshot, uint32_t key)
{
    const em_edge_count *edge = em_snapshot_edge(snapshot, key);
    uint64_t entries = edge ? emi_sub_sat(snapshot->entries, snapshot->entries_without_edges) : 0;
    if (!edge || (!entries && !edge->count))
        return EM_HEAT_UNKNOWN;
    if (!edge->count && !(edge->flags & (EM_COUNT_DERIVED | EM_COUNT_ESTIMATED)) &&
        !snapshot->approximate)
        return EM_HEAT_NEVER;
    if ((__uint128_t)edge->count * COLD_BELOW_ONE_IN < entries)
        return EM_HEAT_COLD;
    return (__uint128_t)edge->count * 2 >= entries ? EM_HEAT_HOT : EM_HEAT_WARM;
}

static bool is_percent_of(uint64_t part, unsigned percent, uint64_t whole)
{
    return part > 0 && (__uint128_t)part * 100 >= (__uint128_t)whole * percent;
}

size_t em_advise_guards(const em_value_counts *site)
{
    size_t guards = 0;
    for (uint64_t rest = site ? site->total : 0; site && guards < emi_min(site->count, MOST_GUARDS);
         guards++) {
        uint64_t count = site->top[guards].count;
        if (!is_percent_of(count, GUARD_PERCENT_OF_REST, rest) ||
            !is_percent_of(count, GUARD_PERCENT_OF_ALL, site->total))
            break;
        rest = emi_sub_sat(rest, count);
    }
    return guards;
}
