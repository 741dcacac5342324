/* What compilers ask of a snapshot: its counts, and advice from them. */
#include "base/arith.h"
#include "base/error.h"
#include "collectors/snapshot.h"

#include <stdlib.h>

enum {
    COLD_BELOW_ONE_IN = 100,
    MOST_GUARDS = 3,
    GUARD_PERCENT_OF_REST = 30,
    GUARD_PERCENT_OF_ALL = 5
};

static const em_snapshot *or_empty_snapshot(const em_snapshot *snapshot)
{
    static const em_snapshot empty;
    return snapshot ? snapshot : &empty;
}

uint64_t em_snapshot_entries(const em_snapshot *snapshot)
{
    return or_empty_snapshot(snapshot)->entries;
}

uint64_t em_snapshot_backedges(const em_snapshot *snapshot)
{
    return or_empty_snapshot(snapshot)->backedges;
}

bool em_snapshot_is_approximate(const em_snapshot *snapshot)
{
    return or_empty_snapshot(snapshot)->approximate;
}

bool em_snapshot_is_estimated(const em_snapshot *snapshot)
{
    return or_empty_snapshot(snapshot)->estimated;
}

uint32_t em_snapshot_checksum(const em_snapshot *snapshot)
{
    return or_empty_snapshot(snapshot)->checksum;
}

const char *em_snapshot_file(const em_snapshot *snapshot)
{
    return or_empty_snapshot(snapshot)->file;
}

static void give_count(size_t *out, size_t count)
{
    if (out)
        *out = count;
}

em_status em_snapshot_edges(const em_snapshot *snapshot, uint32_t checksum,
                            const em_edge_count **edges, size_t *count)
{
    give_count(count, 0);
    if (!edges || !count)
        return emi_fail_null();
    *edges = NULL;
    if (!snapshot || !snapshot->has_edges)
        return emi_fail(EM_ERR_NOT_FOUND, "the snapshot has no edge profile");
    if (snapshot->checksum != checksum)
        return emi_fail(EM_ERR_MISMATCH, "the edge profile has checksum %#x, not %#x",
                        snapshot->checksum, checksum);
    *edges = snapshot->edges;
    *count = snapshot->sizes.edges;
    return EM_OK;
}

const em_block_count *em_snapshot_blocks(const em_snapshot *snapshot, size_t *count)
{
    give_count(count, or_empty_snapshot(snapshot)->sizes.blocks);
    return or_empty_snapshot(snapshot)->blocks;
}

const em_site_count *em_snapshot_sites(const em_snapshot *snapshot, size_t *count)
{
    give_count(count, or_empty_snapshot(snapshot)->sizes.sites);
    return or_empty_snapshot(snapshot)->sites;
}

const em_value_counts *em_snapshot_values(const em_snapshot *snapshot, size_t *count)
{
    give_count(count, or_empty_snapshot(snapshot)->sizes.value_sites);
    return or_empty_snapshot(snapshot)->value_sites;
}

/* Edges and value sites begin with their keys. */
const em_edge_count *em_snapshot_edge(const em_snapshot *snapshot, uint32_t key)
{
    if (!snapshot)
        return NULL;
    return bsearch(&key, snapshot->edges, snapshot->sizes.edges, sizeof *snapshot->edges,
                   emi_compare_u32);
}

const em_value_counts *em_snapshot_value(const em_snapshot *snapshot, uint32_t key)
{
    if (!snapshot)
        return NULL;
    return bsearch(&key, snapshot->value_sites, snapshot->sizes.value_sites,
                   sizeof *snapshot->value_sites, emi_compare_u32);
}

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
