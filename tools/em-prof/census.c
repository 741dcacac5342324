#include "census.h"

#include <stdlib.h>

static uint32_t known_tier(uint64_t tier)
{
    return (uint32_t)emi_min(tier, EM_MAX_TIERS - 1);
}

static void count_history(census *all, const em_saved_method *method)
{
    for (size_t i = 0; i < method->history_count; i++) {
        const em_history *event = &method->history[i];
        tier_totals *tier = &all->tiers[known_tier(event->tier)];
        tier->compiles += event->kind == EM_HISTORY_COMPILED;
        tier->failures += event->kind == EM_HISTORY_FAILED;
        tier->deopts += event->kind == EM_HISTORY_INVALIDATED;
        tier->longest_wait_ns = emi_max(tier->longest_wait_ns, event->waited_ns);
        PUSH(all->compiles, (compile_period){emi_sub_sat(event->time_ns, event->compile_ns),
                                             event->time_ns, known_tier(event->tier)});
    }
}

static void count_time(census *all, const digest *totals)
{
    all->time_ns = emi_add_sat(all->time_ns, totals->time_ns);
    all->waiting_ns = emi_add_sat(all->waiting_ns, totals->waiting_ns);
    FOR_ROWS (times, totals, EM_SECTION_TIME) {
        tier_totals *tier = &all->tiers[known_tier(times.row[0].number)];
        tier->time_ns = emi_add_sat(tier->time_ns, times.row[1].number);
    }
}

void census_visit(void *context, const record *method)
{
    census *all = context;
    const digest *totals = &method->totals;
    all->entries = emi_add_sat(all->entries, totals->entries);
    all->work = emi_add_sat(all->work, totals->work);
    if (totals->precision != COUNTS_EXACT && all->precision != COUNTS_ESTIMATED)
        all->precision = totals->precision;
    all->ran += has_run(totals);
    all->promoted += totals->tier > 0;
    all->waiting += totals->waiting;
    all->cut_histories += totals->history_cut;
    all->approximate |= em_snapshot_is_approximate(method->raw->snapshot);
    all->tiers[known_tier(totals->tier)].methods++;
    all->tiers[known_tier(totals->tier)].work += (double)totals->work;
    count_history(all, method->raw);
    if (totals->time_ns)
        count_time(all, totals);

    offer_sites(&all->sites, method);
    for (size_t i = 0; i < method->site_count; i++)
        all->classes[site_class_of(&method->sites[i])]++;
}

static int compare_starts(const void *a, const void *b)
{
    return emi_compare_u64(&((const compile_period *)a)->start_ns,
                           &((const compile_period *)b)->start_ns);
}

uint64_t census_busy_ns(census *all, uint32_t lowest_tier, uint32_t highest_tier)
{
    uint64_t busy = 0, reached = 0;
    if (all->compiles.count > all->sorted_compiles)
        qsort(all->compiles.items, all->compiles.count, sizeof(compile_period), compare_starts);
    all->sorted_compiles = all->compiles.count;
    for (size_t i = 0; i < all->compiles.count; i++) {
        compile_period next = all->compiles.items[i];
        if (next.end_ns <= reached || next.tier < lowest_tier || next.tier > highest_tier)
            continue;
        busy += next.end_ns - emi_max(next.start_ns, reached);
        reached = next.end_ns;
    }
    return busy;
}

compile_totals census_compiles(census *all, const profile *source)
{
    em_rows saved;
    if (source->passed == em_saved_method_count(source->saved) &&
        em_saved_rows(source->saved, EM_SAVED_WHOLE, EM_SECTION_COMPILES, &saved) &&
        em_rows_next(&saved))
        return (compile_totals){saved.row[0].number, saved.row[1].number, saved.row[2].number,
                                saved.row[3].number, true};
    compile_totals sum = {.compile_ns = census_busy_ns(all, 0, EM_MAX_TIERS - 1)};
    for (size_t tier = 0; tier < EM_MAX_TIERS; tier++) {
        sum.compiles += all->tiers[tier].compiles;
        sum.failures += all->tiers[tier].failures;
        sum.deopts += all->tiers[tier].deopts;
    }
    return sum;
}

void census_free(census *all)
{
    free(all->compiles.items);
}
