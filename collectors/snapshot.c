/* A snapshot's memory, and reading it. */
#include "collectors/snapshot.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/call.h"
#include "base/error.h"
#include "collectors/store.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

static size_t snapshot_array_bytes(emi_snapshot_sizes sizes)
{
    return sizes.edges * sizeof(em_edge_count) + sizes.blocks * sizeof(em_block_count) +
           sizes.sites * sizeof(em_site_count) + sizes.value_sites * sizeof(em_value_counts) +
           sizes.values * sizeof(em_value_count) + sizes.file;
}

em_snapshot *emi_snapshot_new(const em_allocator *allocator, emi_snapshot_sizes sizes)
{
    em_snapshot *snapshot = emi_alloc(allocator, 1, sizeof *snapshot + snapshot_array_bytes(sizes));
    if (!snapshot)
        return NULL;
    snapshot->allocator = allocator;
    snapshot->sizes = sizes;
    snapshot->edges = (em_edge_count *)(snapshot + 1);
    snapshot->blocks = (em_block_count *)(snapshot->edges + sizes.edges);
    snapshot->sites = (em_site_count *)(snapshot->blocks + sizes.blocks);
    snapshot->value_sites = (em_value_counts *)(snapshot->sites + sizes.sites);
    snapshot->values = (em_value_count *)(snapshot->value_sites + sizes.value_sites);
    snapshot->file = sizes.file ? (char *)(snapshot->values + sizes.values) : NULL;
    return snapshot;
}

void emi_snapshot_track_locked(em_snapshot *snapshot, emi_store *store)
{
    snapshot->store = store;
    DL_PREPEND(store->snapshots, snapshot);
}

void emi_snapshot_track(em_snapshot *snapshot, emi_store *store)
{
    EMI_LOCKED(&store->lock);
    emi_snapshot_track_locked(snapshot, store);
}

void emi_snapshot_copy_counts(em_snapshot *copy, const em_snapshot *snapshot)
{
    copy->entries = snapshot->entries;
    copy->backedges = snapshot->backedges;
    copy->entries_without_edges = snapshot->entries_without_edges;
    copy->checksum = snapshot->checksum;
    copy->has_edges = snapshot->has_edges;
    copy->approximate = snapshot->approximate;
    copy->estimated = snapshot->estimated;
    memcpy(copy->edges, snapshot->edges, (size_t)((char *)copy->value_sites - (char *)copy->edges));
    if (copy->file)
        memcpy(copy->file, snapshot->file, copy->sizes.file);
}

em_snapshot *emi_snapshot_copy_locked(const em_snapshot *snapshot)
{
    em_snapshot *copy = emi_snapshot_new(snapshot->allocator, snapshot->sizes);
    if (!copy)
        return NULL;
    emi_snapshot_copy_counts(copy, snapshot);
    memcpy(copy->values, snapshot->values, copy->sizes.values * sizeof *copy->values);
    for (size_t i = 0; i < copy->sizes.value_sites; i++) {
        copy->value_sites[i] = snapshot->value_sites[i];
        copy->value_sites[i].top = copy->values + (snapshot->value_sites[i].top - snapshot->values);
    }
    emi_snapshot_track_locked(copy, snapshot->store);
    return copy;
}

em_snapshot *emi_snapshot_copy(const em_snapshot *snapshot)
{
    EMI_LOCKED(&snapshot->store->lock);
    return emi_snapshot_copy_locked(snapshot);
}

void emi_snapshot_release_locked(em_snapshot *snapshot)
{
    if (!snapshot)
        return;
    DL_DELETE(snapshot->store->snapshots, snapshot);
    emi_free(snapshot->allocator, snapshot);
}

void em_snapshot_release(em_snapshot *snapshot)
{
    EMI_CALL;
    if (!snapshot)
        return;
    if (snapshot->store) {
        emi_mutex_lock(&snapshot->store->lock);
        DL_DELETE(snapshot->store->snapshots, snapshot);
        emi_mutex_unlock(&snapshot->store->lock);
    }
    emi_free(snapshot->allocator, snapshot);
}

void emi_snapshot_flag_edges(em_snapshot *snapshot)
{
    for (size_t i = 0; snapshot->estimated && i < snapshot->sizes.edges; i++)
        snapshot->edges[i].flags |= EM_COUNT_ESTIMATED;
}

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
