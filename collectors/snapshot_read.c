#include "collectors/snapshot_read.h"

#include "collectors/flow/flow.h"
#include "collectors/totals.h"
#include "collectors/value/site.h"

#include <string.h>

static bool is_listed_collector(const em_collector *collector, em_collector *const *from,
                                size_t count)
{
    for (size_t i = 0; from && i < count; i++)
        if (from[i] == collector)
            return true;
    return !from;
}

emi_sources emi_sources_choose(const em_method *method, em_collector *const *from, size_t count)
{
    emi_sources newest = {0};
    for (em_profile *profile = emi_profile_first(method); profile; profile = profile->next)
        if (!newest.profiles[profile->type] && is_listed_collector(profile->collector, from, count))
            newest.profiles[profile->type] = profile;
    return newest;
}

/* The edge profile if it has any, or else the entry-backedge one. */
static const em_profile *source_of_loop_sites(const emi_sources *from)
{
    const em_profile *edge = from->profiles[EM_PROFILE_EDGE];
    return edge && emi_profile_site_count(edge) ? edge : from->profiles[EM_PROFILE_ENTRY_BACKEDGE];
}

static const emi_layout *source_graph(const emi_sources *from)
{
    const em_profile *edge = from->profiles[EM_PROFILE_EDGE];
    return edge && edge->has_layout && edge->layout->block_count ? edge->layout : NULL;
}

static emi_snapshot_sizes measure_sources(const emi_sources *from)
{
    const em_profile *edge = from->profiles[EM_PROFILE_EDGE], *sites = source_of_loop_sites(from);
    const em_profile *value = from->profiles[EM_PROFILE_VALUE];
    const emi_layout *graph = source_graph(from);
    size_t value_sites = value ? emi_profile_key_count(value) : 0;
    return (emi_snapshot_sizes){
        .edges = edge ? emi_profile_key_count(edge) : 0,
        .blocks = graph ? graph->block_count : 0,
        .sites = sites ? emi_profile_site_count(sites) : 0,
        .value_sites = value_sites,
        .values = value_sites * EM_MAX_VALUES,
        .file = graph && graph->file ? strlen(graph->file) + 1 : 0,
    };
}

typedef struct snapshot_reading {
    em_snapshot *snapshot;
    const emi_sources *from;
    uint64_t edge_entries;
} snapshot_reading;

static void begin_totals(emi_totals *totals, const em_profile *profile, const emi_sources *from)
{
    emi_totals_begin(totals, profile, EMI_READ_EXACT);
    totals->given = from->totals[profile->type];
}

/* The sites' cells come first, so each kind is read apart. */
static void read_edges(const em_profile *profile, void *context)
{
    snapshot_reading *reading = context;
    em_snapshot *snapshot = reading->snapshot;
    emi_totals sites, others;
    begin_totals(&sites, profile, reading->from);
    begin_totals(&others, profile, reading->from);
    snapshot->has_edges = true;
    snapshot->checksum = profile->checksum;
    reading->edge_entries = emi_totals_at(&others, 0);
    for (size_t rank = 0; rank < emi_profile_key_count(profile); rank++) {
        em_edge_count *edge = &snapshot->edges[rank];
        uint32_t index = emi_profile_key_cell(profile, rank);
        edge->key = emi_profile_key(profile, rank);
        if (index >= EMI_UNCOUNTED)
            edge->flags = EM_COUNT_DERIVED;
        else
            edge->count = edge->measured =
                emi_totals_at(index <= emi_profile_site_count(profile) ? &sites : &others, index);
    }
}

static void read_backedges(const em_profile *profile, void *context)
{
    const snapshot_reading *reading = context;
    emi_totals totals;
    begin_totals(&totals, profile, reading->from);
    emi_totals_counts(&totals, &reading->snapshot->entries, &reading->snapshot->backedges);
}

static void read_loop_sites(const em_profile *profile, void *context)
{
    const snapshot_reading *reading = context;
    emi_totals totals;
    begin_totals(&totals, profile, reading->from);
    for (size_t i = 0; i < emi_profile_site_count(profile); i++)
        reading->snapshot->sites[i] =
            (em_site_count){profile->layout->sites[i].key, emi_totals_at(&totals, 1 + i)};
}

static em_snapshot *read_counts(emi_store *store, const emi_sources *from)
{
    em_snapshot *snapshot = emi_snapshot_new(&store->allocator, measure_sources(from));
    if (!snapshot)
        return NULL;
    snapshot_reading reading = {snapshot, from, 0};
    if (from->profiles[EM_PROFILE_EDGE])
        emi_profile_read(from->profiles[EM_PROFILE_EDGE], read_edges, &reading);
    if (from->profiles[EM_PROFILE_ENTRY_BACKEDGE])
        emi_profile_read(from->profiles[EM_PROFILE_ENTRY_BACKEDGE], read_backedges, &reading);
    if (snapshot->sizes.sites)
        emi_profile_read(source_of_loop_sites(from), read_loop_sites, &reading);
    snapshot->entries_without_edges = emi_sub_sat(snapshot->entries, reading.edge_entries);
    snapshot->entries = reading.edge_entries + snapshot->entries_without_edges;
    for (size_t type = EM_PROFILE_ENTRY_BACKEDGE; type < EMI_PROFILE_TYPES; type++)
        snapshot->approximate |= emi_profile_overflowed(from->profiles[type]);
    return snapshot;
}

/* The snapshot is tracked first, and a site is read under the lock, so that no garbage collection
 * misses a value. With `yields`, other threads get the lock now and then. */
static void read_values_locked(em_snapshot *snapshot, emi_store *store, const emi_sources *from,
                               bool yields)
{
    enum { SITES_PER_HOLD = 64 };
    emi_snapshot_track_locked(snapshot, store);
    for (size_t i = 0; i < snapshot->sizes.value_sites; i++) {
        emi_site_read(from->profiles[EM_PROFILE_VALUE], i, &snapshot->value_sites[i],
                      &snapshot->values[i * EM_MAX_VALUES]);
        if (yields && i % SITES_PER_HOLD == SITES_PER_HOLD - 1) {
            emi_mutex_unlock(&store->lock);
            emi_mutex_lock(&store->lock);
        }
    }
}

em_snapshot *emi_snapshot_read(emi_store *store, const emi_sources *from)
{
    em_snapshot *snapshot = read_counts(store, from);
    if (!snapshot)
        return NULL;
    EMI_LOCKED(&store->lock);
    read_values_locked(snapshot, store, from, true);
    return snapshot;
}

em_snapshot *emi_snapshot_read_locked(emi_store *store, const emi_sources *from)
{
    em_snapshot *snapshot = read_counts(store, from);
    if (snapshot)
        read_values_locked(snapshot, store, from, false);
    return snapshot;
}

em_status emi_snapshot_solve(em_snapshot *snapshot, const emi_sources *from)
{
    for (size_t i = 0; !from->profiles[EM_PROFILE_ENTRY_BACKEDGE] && i < snapshot->sizes.edges; i++)
        snapshot->backedges = emi_max(snapshot->backedges, snapshot->edges[i].count);
    emi_snapshot_flag_edges(snapshot);
    const emi_layout *graph = source_graph(from);
    if (!graph)
        return EM_OK;
    for (size_t i = 0; i < snapshot->sizes.edges; i++) {
        snapshot->edges[i].from = graph->edges[i].from;
        snapshot->edges[i].to = graph->edges[i].to;
    }
    for (size_t i = 0; graph->lines && i < graph->block_count; i++)
        snapshot->blocks[i].line = graph->lines[i];
    if (graph->file)
        memcpy(snapshot->file, graph->file, snapshot->sizes.file);
    return emi_flow_solve(snapshot, graph->key_cell, graph->lists_every_exit);
}
