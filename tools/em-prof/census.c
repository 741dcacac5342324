#include "census.h"

#include <stdlib.h>

static uint32_t known_tier(uint32_t tier)
{
    return tier < EM_MAX_TIERS ? tier : EM_MAX_TIERS - 1;
}

static void count_history(census *all, const em_saved_method *method, size_t index)
{
    for (size_t i = 0; i < method->history_count; i++) {
        const em_history *event = &method->history[i];
        tier_totals *tier = &all->tiers[known_tier(event->tier)];
        if (event->kind == EM_HISTORY_FAILED)
            tier->failures++;
        else if (event->kind == EM_HISTORY_INVALIDATED)
            tier->deopts++;
        else
            tier->compiles++;
        tier->longest_wait_ns = emi_max(tier->longest_wait_ns, event->waited_ns);
        PUSH(all->compiles, (compile_period){emi_sub_sat(event->time_ns, event->compile_ns),
                                             event->time_ns, known_tier(event->tier), index});
    }
}

void census_visit(void *context, const em_saved_method *method, const digest *totals)
{
    census *all = context;
    all->entries = emi_add_sat(all->entries, totals->entries);
    all->work = emi_add_sat(all->work, totals->work);
    all->ran += has_run(totals);
    all->promoted += totals->tier > 0;
    all->waiting += totals->waiting;
    all->cut_histories += totals->history_cut;
    all->approximate |= em_snapshot_is_approximate(method->snapshot);
    all->tiers[known_tier(totals->tier)].methods++;
    all->tiers[known_tier(totals->tier)].work += (double)totals->work;
    count_history(all, method, totals->index);

    offer_sites(&all->sites, method, totals->index);
    size_t count;
    const em_value_counts *sites = em_snapshot_values(method->snapshot, &count);
    for (size_t i = 0; i < count; i++)
        all->classes[site_class_of(&sites[i])]++;
}

static int compare_starts(const void *a, const void *b)
{
    return emi_compare_u64(&((const compile_period *)a)->start_ns,
                           &((const compile_period *)b)->start_ns);
}

uint64_t census_busy_ns(census *all, uint32_t lowest_tier, uint32_t highest_tier)
{
    uint64_t busy = 0, reached = 0;
    if (all->compiles.count)
        qsort(all->compiles.items, all->compiles.count, sizeof(compile_period), compare_starts);
    for (size_t i = 0; i < all->compiles.count; i++) {
        compile_period next = all->compiles.items[i];
        if (next.end_ns <= reached || next.tier < lowest_tier || next.tier > highest_tier)
            continue;
        busy += next.end_ns - emi_max(next.start_ns, reached);
        reached = next.end_ns;
    }
    return busy;
}

void census_free(census *all)
{
    free(all->compiles.items);
    ranking_free(&all->sites);
}
