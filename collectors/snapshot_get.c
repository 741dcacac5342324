/* The counts of a snapshot, as a host reads them. */
#include "base/arith.h"
#include "base/error.h"
#include "collectors/snapshot.h"

#include <stdlib.h>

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
