#include "collectors/snapshot_sum.h"

#include "base/arith.h"
#include "collectors/saved/saved.h"

#include <math.h>

/* Halves round down, so that a decaying count reaches its floor. */
static uint64_t sum_scaled(uint64_t count, double factor)
{
    if (factor == 1)
        return count;
    double scaled = ceil((double)count * factor - 0.5);
    return scaled >= 0x1p64 ? UINT64_MAX : scaled > 0 ? (uint64_t)scaled : 0;
}

static void sum_count(uint64_t *sum, uint64_t count, double factor)
{
    *sum = emi_max(emi_add_sat(*sum, sum_scaled(count, factor)), count > 0);
}

static void sum_edges(em_snapshot *sum, const emi_addend *more)
{
    for (size_t i = 0; i < sum->sizes.edges; i++) {
        em_edge_count *edge = &sum->edges[i];
        const em_edge_count *other = &more->snapshot->edges[i];
        sum_count(&edge->count, more->extrapolated ? other->measured : other->count, more->factor);
        if (more->extrapolated)
            continue;
        sum_count(&edge->measured, other->measured, more->factor);
        edge->flags |= other->flags;
    }
    const em_block_count *blocks = more->snapshot->blocks;
    bool with_blocks = !more->extrapolated && sum->sizes.blocks == more->snapshot->sizes.blocks;
    for (size_t i = 0; with_blocks && i < sum->sizes.blocks; i++) {
        sum_count(&sum->blocks[i].count, blocks[i].count, more->factor);
        sum->blocks[i].line = blocks[i].line;
    }
}

static void sum_entries(em_snapshot *sum, const emi_addend *more)
{
    const em_snapshot *other = more->snapshot;
    uint64_t with_edges = more->edges ? other->entries - other->entries_without_edges : 0;
    uint64_t our_with_edges = sum->entries - sum->entries_without_edges;
    uint64_t entries = more->backedges ? other->entries : with_edges;
    double factor = more->factor;
    if (more->extrapolated) {
        with_edges = more->edges && more->calls > 0;
        entries = with_edges || (more->backedges && more->calls > 0);
        factor = more->calls;
    }
    sum_count(&our_with_edges, with_edges, factor);
    sum_count(&sum->entries, entries, factor);
    sum->entries = emi_max(sum->entries, our_with_edges);
    sum->entries_without_edges = sum->entries - our_with_edges;
    if (more->backedges)
        sum_count(&sum->backedges, other->backedges, more->factor);
}

/* As for a site's unsampled events, the bounds allow for extrapolated ones to have been anything.
 */
static void sum_site_values(em_value_counts *sum, em_value_count *room,
                            const em_value_counts *other, const emi_addend *more)
{
    emi_site_values site, scaled;
    scaled.total = sum_scaled(other->total, more->factor);
    scaled.count = 0;
    for (const em_value_count *top = other->top; top < other->top + other->count; top++) {
        emi_site_value value = {top->value, "", sum_scaled(top->count, more->factor), 0,
                                scaled.total};
        if (!more->extrapolated) {
            value.low = sum_scaled(top->low, more->factor);
            value.high = sum_scaled(top->high, more->factor);
        }
        if (value.count)
            emi_site_values_put(&scaled, value);
    }
    emi_site_values_of(sum, &site);
    emi_site_values_add(&site, &scaled, 1);
    emi_site_values_show(&site, sum, room);
}

void emi_snapshot_add(em_snapshot *sum, emi_addend more)
{
    const em_snapshot *other = more.snapshot;
    if (!other)
        return;
    more.edges &= other->has_edges && other->checksum == sum->checksum &&
                  other->sizes.edges == sum->sizes.edges;
    more.values &= other->sizes.value_sites == sum->sizes.value_sites;
    sum->approximate |= other->approximate;
    sum->estimated |=
        more.extrapolated || (other->estimated && (more.backedges || more.edges || more.values));
    sum_entries(sum, &more);
    if (more.edges)
        sum_edges(sum, &more);
    bool sites = (more.edges || more.backedges) && sum->sizes.sites == other->sizes.sites;
    for (size_t i = 0; sites && i < sum->sizes.sites; i++)
        if (sum->sites[i].key == other->sites[i].key)
            sum_count(&sum->sites[i].count, other->sites[i].count, more.factor);
    for (size_t i = 0; more.values && i < sum->sizes.value_sites; i++)
        if (other->value_sites[i].key == sum->value_sites[i].key)
            sum_site_values(&sum->value_sites[i], sum->values + i * EM_MAX_VALUES,
                            &other->value_sites[i], &more);
}

bool emi_snapshot_covers(const em_snapshot *sum, const em_snapshot *more)
{
    emi_snapshot_sizes have = sum->sizes, need = more->sizes;
    bool covers = (!more->has_edges || (sum->has_edges && sum->checksum == more->checksum &&
                                        have.edges == need.edges && have.blocks == need.blocks)) &&
                  (!need.sites || have.sites == need.sites) &&
                  (!need.value_sites || have.value_sites == need.value_sites);
    for (size_t i = 0; covers && i < need.edges; i++)
        covers = sum->edges[i].key == more->edges[i].key &&
                 sum->edges[i].from == more->edges[i].from && sum->edges[i].to == more->edges[i].to;
    for (size_t i = 0; covers && i < need.sites; i++)
        covers = sum->sites[i].key == more->sites[i].key;
    for (size_t i = 0; covers && i < need.value_sites; i++)
        covers = sum->value_sites[i].key == more->value_sites[i].key &&
                 sum->value_sites[i].kind == more->value_sites[i].kind;
    return covers;
}

void emi_snapshot_subtract(em_snapshot *now, const em_snapshot *then)
{
    now->entries = emi_sub_sat(now->entries, then->entries);
    now->backedges = emi_sub_sat(now->backedges, then->backedges);
    for (size_t i = 0; i < now->sizes.edges; i++) {
        em_edge_count *edge = &now->edges[i];
        edge->measured = emi_sub_sat(edge->measured, then->edges[i].measured);
        edge->count = emi_max(emi_sub_sat(edge->count, then->edges[i].count), edge->measured);
        now->backedges = emi_max(now->backedges, edge->measured);
    }
    for (size_t i = 0; i < now->sizes.blocks; i++)
        now->blocks[i].count = emi_sub_sat(now->blocks[i].count, then->blocks[i].count);
    for (size_t i = 0; i < now->sizes.sites; i++)
        now->sites[i].count = emi_sub_sat(now->sites[i].count, then->sites[i].count);
    for (size_t i = 0; i < now->sizes.value_sites; i++) {
        emi_site_values site, earlier;
        emi_site_values_of(&now->value_sites[i], &site);
        emi_site_values_of(&then->value_sites[i], &earlier);
        emi_site_values_subtract(&site, &earlier);
        emi_site_values_show(&site, &now->value_sites[i], now->values + i * EM_MAX_VALUES);
    }
}

bool emi_snapshot_has_counts(const em_snapshot *snapshot)
{
    bool any = snapshot->entries || snapshot->backedges;
    for (size_t i = 0; i < snapshot->sizes.value_sites; i++)
        any |= snapshot->value_sites[i].total != 0;
    return any;
}
