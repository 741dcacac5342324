/* Sums live profiles into a snapshot. */
#include "base/call.h"
#include "base/error.h"
#include "collectors/flow/flow.h"
#include "collectors/snapshot.h"
#include "collectors/trigger.h"
#include "collectors/value/value.h"

#include <string.h>

typedef struct snapshot_sources {
    const em_profile *backedge, *edge, *value;
    const em_profile *sites; /* the edge profile if it has any, or the entry-backedge one */
    const emi_layout *graph;
} snapshot_sources;

static bool is_listed_collector(const em_collector *collector, em_collector *const *from,
                                size_t count)
{
    for (size_t i = 0; from && i < count; i++)
        if (from[i] == collector)
            return true;
    return !from;
}

static snapshot_sources choose_sources(const em_method *method, em_collector *const *from,
                                       size_t count)
{
    const em_profile *newest[EM_PROFILE_VALUE + 1] = {0};
    for (const em_profile *profile = emi_profile_first(method); profile; profile = profile->next)
        if (!newest[profile->type] && is_listed_collector(profile->collector, from, count))
            newest[profile->type] = profile;
    const em_profile *backedge = newest[EM_PROFILE_ENTRY_BACKEDGE], *edge = newest[EM_PROFILE_EDGE];
    return (snapshot_sources){
        .backedge = backedge,
        .edge = edge,
        .value = newest[EM_PROFILE_VALUE],
        .sites = edge && emi_profile_site_count(edge) ? edge : backedge,
        .graph = edge && edge->has_layout && edge->layout->block_count ? edge->layout : NULL,
    };
}

static emi_snapshot_sizes measure_sources(const snapshot_sources *from)
{
    size_t value_sites = from->value ? emi_profile_key_count(from->value) : 0;
    return (emi_snapshot_sizes){
        .edges = from->edge ? emi_profile_key_count(from->edge) : 0,
        .blocks = from->graph ? from->graph->block_count : 0,
        .sites = from->sites ? emi_profile_site_count(from->sites) : 0,
        .value_sites = value_sites,
        .values = value_sites * EM_MAX_VALUES,
        .file = from->graph && from->graph->file ? strlen(from->graph->file) + 1 : 0,
    };
}

/* The sites' cells come first, so each kind has a window of its own. */
static void read_edges(const em_profile *profile, void *out)
{
    em_snapshot *snapshot = out;
    emi_totals sites, others;
    emi_totals_begin(&sites, profile, EMI_READ_EXACT);
    emi_totals_begin(&others, profile, EMI_READ_EXACT);
    snapshot->has_edges = true;
    snapshot->checksum = profile->checksum;
    snapshot->entries = emi_totals_at(&others, 0);
    snapshot->backedges = 0;
    for (size_t rank = 0; rank < emi_profile_key_count(profile); rank++) {
        em_edge_count *edge = &snapshot->edges[rank];
        uint32_t index = emi_profile_key_cell(profile, rank);
        edge->key = emi_profile_key(profile, rank);
        if (index >= EMI_UNCOUNTED)
            edge->flags = EM_COUNT_DERIVED;
        else
            edge->count = edge->measured =
                emi_totals_at(index <= emi_profile_site_count(profile) ? &sites : &others, index);
        snapshot->backedges = emi_max(snapshot->backedges, edge->count);
    }
}

static void read_loop_sites(const em_profile *profile, void *out)
{
    em_site_count *sites = out;
    emi_totals totals;
    emi_totals_begin(&totals, profile, EMI_READ_EXACT);
    for (size_t i = 0; i < emi_profile_site_count(profile); i++)
        sites[i] = (em_site_count){profile->layout->sites[i].key, emi_totals_at(&totals, 1 + i)};
}

/* The snapshot is tracked first, and a site is read under the lock, so that no garbage collection
 * misses a value. */
static void read_values(em_snapshot *snapshot, emi_store *store, const em_profile *profile)
{
    enum { SITES_PER_HOLD = 64 };
    emi_mutex_lock(&store->lock);
    emi_snapshot_track_locked(snapshot, store);
    for (size_t i = 0; i < snapshot->sizes.value_sites; i++) {
        emi_site_read(profile, i, &snapshot->value_sites[i], &snapshot->values[i * EM_MAX_VALUES]);
        if (i % SITES_PER_HOLD == SITES_PER_HOLD - 1) {
            emi_mutex_unlock(&store->lock);
            emi_mutex_lock(&store->lock);
        }
    }
    emi_mutex_unlock(&store->lock);
}

static em_status solve_graph(em_snapshot *snapshot, const emi_layout *graph)
{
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

static em_status fill_snapshot(em_snapshot *snapshot, emi_store *store,
                               const snapshot_sources *from)
{
    uint64_t entries = 0, backedges = 0;
    if (from->edge)
        emi_profile_read(from->edge, read_edges, snapshot);
    if (from->backedge)
        emi_profile_counts(from->backedge, &entries, &backedges);
    if (snapshot->sizes.sites)
        emi_profile_read(from->sites, read_loop_sites, snapshot->sites);
    read_values(snapshot, store, from->value);
    snapshot->approximate = emi_profile_overflowed(from->edge) ||
                            emi_profile_overflowed(from->backedge) ||
                            emi_profile_overflowed(from->value);
    em_status status = from->graph ? solve_graph(snapshot, from->graph) : EM_OK;
    if (from->backedge) {
        snapshot->entries_without_edges = emi_sub_sat(entries, snapshot->entries);
        snapshot->entries += snapshot->entries_without_edges;
        snapshot->backedges = backedges;
    }
    return status;
}

em_status emi_snapshot_take(const em_method *method, em_collector *const *from, size_t count,
                            bool amended, em_snapshot **out)
{
    emi_store *store = method->module->store;
    snapshot_sources sources = choose_sources(method, from, count);
    *out = emi_snapshot_new(&store->allocator, measure_sources(&sources));
    em_status status = *out ? fill_snapshot(*out, store, &sources) : EM_ERR_MEMORY;
    if (status != EM_OK) {
        em_snapshot_release(*out);
        *out = NULL;
    } else if (amended && store->hooks.amend) {
        store->hooks.amend(store->hooks.manager, method, out);
    }
    return status;
}

em_status em_snapshot_take(const em_method *method, em_snapshot **out)
{
    EMI_CALL;
    if (out)
        *out = NULL;
    return method && out ? emi_snapshot_take(method, NULL, 0, true, out) : emi_fail_null();
}
