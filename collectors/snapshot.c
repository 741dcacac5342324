/* A snapshot's memory. */
#include "collectors/snapshot.h"

#include "base/alloc.h"
#include "base/call.h"
#include "collectors/store.h"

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
