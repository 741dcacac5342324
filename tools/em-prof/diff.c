/* The diff command. timing.c compares times; this compares counts by shares, so that runs of
 * different lengths can agree. */
#include "prof.h"
#include "timing.h"

#include <math.h>
#include <stdlib.h>

typedef struct side {
    profile source;
    double work, edges, events; /* totals of the methods that pass the filter */
} side;

typedef struct method_move {
    const digest *in[2]; /* either may be NULL */
    bool changed;
} method_move;

typedef struct value_move {
    site at; /* of either profile */
    size_t place;
    uint64_t events;
    precision precision; /* of `events` */
    double shares[2];
} value_move;

typedef struct comparison {
    side sides[2];
    double method_overlap, edge_overlap, value_overlap;
    size_t shared, changed, retiered;
    bool inexact; /* some method's share moved whose counts are not exact */
    ranking methods, values;
    bool *taken; /* by place in NEW: it has a partner */
} comparison;

static void visit_for_totals(void *context, const record *method)
{
    side *totals = context;
    for (size_t i = 0; i < method->edge_count; i++)
        totals->edges += (double)method->edges[i].count;
    for (size_t i = 0; i < method->site_count; i++)
        totals->events += (double)method->sites[i].total;
    totals->work += (double)method->totals.work;
}

static double work_share(const comparison *both, const method_move *move, int which)
{
    return move->in[which] ? share_of((double)move->in[which]->work, both->sides[which].work) : 0;
}

static void offer_method(comparison *both, method_move move)
{
    double before = work_share(both, &move, OLD), after = work_share(both, &move, NEW);
    bool retiered = move.in[OLD] && move.in[NEW] && move.in[OLD]->tier != move.in[NEW]->tier;
    both->method_overlap += fmin(before, after);
    both->retiered += retiered;
    /* The tolerance hides what rounding does to equal shares of different totals. */
    if (fabs(after - before) <= 1e-12 * after && !retiered && !move.changed)
        return;
    both->inexact |= (move.in[OLD] && move.in[OLD]->precision != COUNTS_EXACT) ||
                     (move.in[NEW] && move.in[NEW]->precision != COUNTS_EXACT);
    ranking_add(&both->methods, fabs(after - before), &move);
}

static double overlap_of(uint64_t before, double all_before, uint64_t after, double all_after)
{
    return fmin(share_of((double)before, all_before), share_of((double)after, all_after));
}

static double edge_overlap_of(const comparison *both, const record methods[2])
{
    double overlap = 0;
    const em_edge_count *old = methods[OLD].edges, *new = methods[NEW].edges;
    for (size_t i = 0, k = 0; i < methods[OLD].edge_count && k < methods[NEW].edge_count; i++) {
        while (k + 1 < methods[NEW].edge_count && new[k].key < old[i].key)
            k++;
        if (new[k].key == old[i].key)
            overlap += overlap_of(old[i].count, both->sides[OLD].edges, new[k].count,
                                  both->sides[NEW].edges);
    }
    return overlap;
}

typedef struct value_sums {
    double overlap, highest_score;
} value_sums;

/* Offers the value that moved most to `moves`, unless that is NULL. */
static void compare_site(const comparison *both, const site sites[2], value_sums *sums,
                         ranking *moves)
{
    static const double least_move = 0.01; /* less is within the error of sampling */
    double old_events = both->sides[OLD].events, new_events = both->sides[NEW].events;
    sums->overlap += overlap_of(sites[OLD].unknown, old_events, sites[NEW].unknown, new_events);
    const site *largest = NULL;
    size_t place = 0;
    double moved = 0, shares[2] = {0};
    /* NEW goes first, so that of two values that trade places the newcomer is named. */
    for (int which = NEW; which >= OLD; which--) {
        const site *at = &sites[which];
        for (size_t i = 0; i < at->count; i++) {
            uint64_t counts[2];
            counts[which] = at->top[i].count;
            counts[!which] = count_elsewhere(at, i, &sites[!which]);
            if (which == NEW)
                sums->overlap += overlap_of(counts[OLD], old_events, counts[NEW], new_events);
            double before = share_of((double)counts[OLD], (double)sites[OLD].total);
            double after = share_of((double)counts[NEW], (double)sites[NEW].total);
            if (fabs(after - before) <= moved + 1e-12)
                continue;
            moved = fabs(after - before);
            largest = at, place = i, shares[OLD] = before, shares[NEW] = after;
        }
    }
    if (!largest || moved < least_move || !sites[OLD].total || !sites[NEW].total)
        return;
    double score = moved * (double)sites[NEW].total;
    sums->highest_score = fmax(sums->highest_score, score);
    if (moves)
        ranking_add(moves, score,
                    &(value_move){*largest,
                                  place,
                                  sites[NEW].total,
                                  sites[NEW].precision,
                                  {shares[OLD], shares[NEW]}});
}

static value_sums compare_values(const comparison *both, const record methods[2], ranking *moves)
{
    value_sums sums = {0};
    site sites[2] = {0};
    const em_value_counts *old = methods[OLD].sites;
    for (size_t i = 0; i < methods[OLD].site_count; i++) {
        const em_value_counts *new = em_snapshot_value(methods[NEW].raw->snapshot, old[i].key);
        if (!new)
            continue;
        site_fill(&sites[OLD], &methods[OLD], &old[i]);
        site_fill(&sites[NEW], &methods[NEW], new);
        compare_site(both, sites, &sums, moves);
    }
    return sums;
}

static int compare_index(const void *index, const void *method)
{
    size_t a = *(const size_t *)index, b = ((const digest *)method)->index;
    return (a > b) - (a < b);
}

/* The place in `other` of the method with the same names, or SIZE_MAX. */
static size_t find_partner(const profile *other, const em_saved_method *method)
{
    size_t index;
    if (!other->methods.count ||
        !em_saved_find(other->saved, method->module, method->name, method->checksum, &index))
        return SIZE_MAX;
    if (index < other->methods.count && other->methods.items[index].index == index)
        return index;
    const digest *found =
        bsearch(&index, other->methods.items, other->methods.count, sizeof *found, compare_index);
    return found ? (size_t)(found - other->methods.items) : SIZE_MAX;
}

/* A method whose body was never read, such as one that is only ever folded, has none. */
static bool checksums_differ(uint32_t old, uint32_t new)
{
    return old && new && old != new;
}

/* A host may give a checksum with the method, with its edges, or with both. */
static bool has_changed(const record methods[2])
{
    uint32_t old = em_snapshot_checksum(methods[OLD].raw->snapshot);
    uint32_t new = em_snapshot_checksum(methods[NEW].raw->snapshot);
    return checksums_differ(methods[OLD].raw->checksum, methods[NEW].raw->checksum) ||
           checksums_differ(old, new);
}

typedef struct pairing {
    record methods[2];
    method_move move;
    double edge_overlap;
    value_sums values;
} pairing;

static void pair_up(const void *context, size_t place, void *item)
{
    const comparison *both = context;
    const profile *old = &both->sides[OLD].source, *new = &both->sides[NEW].source;
    pairing *pair = item;
    *pair = (pairing){.move.in[OLD] = &old->methods.items[place]};
    pair->methods[OLD] = record_of(pair->move.in[OLD], WANT_ALL);
    size_t partner = find_partner(new, pair->methods[OLD].raw);
    if (partner == SIZE_MAX)
        return;
    pair->methods[NEW] = record_of(&new->methods.items[partner], WANT_ALL);
    pair->move.changed = has_changed(pair->methods);
    /* A name can have several versions: two pair up only if each is the other's best match. */
    if (!pair->move.changed || find_partner(old, pair->methods[NEW].raw) == place)
        pair->move.in[NEW] = &new->methods.items[partner];
    if (pair->move.changed)
        return;
    pair->edge_overlap = edge_overlap_of(both, pair->methods);
    pair->values = compare_values(both, pair->methods, NULL);
}

static void compare_pair(void *context, size_t place, void *item)
{
    (void)place;
    comparison *both = context;
    const pairing *pair = item;
    if (pair->move.in[NEW]) {
        both->taken[pair->move.in[NEW] - both->sides[NEW].source.methods.items] = true;
        both->shared++;
        both->changed += pair->move.changed;
        both->edge_overlap += pair->edge_overlap;
        both->value_overlap += pair->values.overlap;
        if (pair->values.highest_score > 0 &&
            ranking_may_take(&both->values, pair->values.highest_score))
            compare_values(both, pair->methods, &both->values);
    }
    offer_method(both, pair->move);
}

static void close_pair(void *item)
{
    em_saved_method_close(((pairing *)item)->methods[OLD].raw);
    em_saved_method_close(((pairing *)item)->methods[NEW].raw);
}

static void compare(comparison *both)
{
    const profile *old = &both->sides[OLD].source, *new = &both->sides[NEW].source;
    both->taken = allocated(calloc(new->methods.count + 1, sizeof *both->taken));
    pipeline_run(&(pipeline){"Comparing", old->methods.count, sizeof(pairing), both, pair_up,
                             compare_pair, close_pair, NULL});
    for (size_t i = 0; i < new->methods.count; i++)
        if (!both->taken[i])
            offer_method(both, (method_move){.in[NEW] = &new->methods.items[i]});
    free(both->taken);
}

static cell overlap_cell(double overlap, double before, double after)
{
    /* Many small shares do not add up to exactly one. */
    return before > 0 || after > 0 ? BAR(overlap > 1 - 1e-9 ? 1 : overlap) : NONE;
}

static void show_overlap(sheet *page, const request asked[2], const comparison *both)
{
    const side *old = &both->sides[OLD], *new = &both->sides[NEW];
    sheet_fact(page, "old", "Old", TEXT(inputs_text(asked[OLD].inputs)));
    sheet_fact(page, "new", "New", TEXT(inputs_text(asked[NEW].inputs)));
    sheet_fact(page, "method_overlap", "Method overlap",
               overlap_cell(both->method_overlap, old->work, new->work));
    sheet_fact(page, "edge_overlap", "Edge overlap",
               overlap_cell(both->edge_overlap, old->edges, new->edges));
    sheet_fact(page, "value_overlap", "Value overlap",
               overlap_cell(both->value_overlap, old->events, new->events));
    sheet_fact(page, "in_both", "Methods in both", COUNT(both->shared));
    sheet_fact(page, "changed", "  with other code", COUNT(both->changed));
    sheet_fact(page, "retiered", "  in another tier", COUNT(both->retiered));
    sheet_fact(page, "only_old", "Only in old", COUNT(old->source.methods.count - both->shared));
    sheet_fact(page, "only_new", "Only in new", COUNT(new->source.methods.count - both->shared));
}

static void show_method_moves(sheet *page, comparison *both)
{
    static const column columns[] = {
        {"change", "POINTS"},     {"old_share", "OLD"},     {"new_share", "NEW"},
        {"old_work", "OLD WORK"}, {"new_work", "NEW WORK"}, {"old_tier", NULL},
        {"new_tier", NULL},       {"note", "NOTE"},         {"module", NULL},
        {"name", "METHOD"},       {"old_counts", NULL},     {"new_counts", NULL}};
    sheet_table(page, "methods", "Methods whose share of the work moved most, over all runs",
                columns, LENGTH(columns));
    static const double least_move = 0.0005; /* less would read as 0.0 */
    for (const method_move *move; (move = ranking_next(&both->methods));) {
        const digest *old = move->in[OLD], *new = move->in[NEW], *either = old ? old : new;
        double before = work_share(both, move, OLD), after = work_share(both, move, NEW);
        const char *note = !old            ? "new"
                           : !new          ? "gone"
                           : move->changed ? "other code"
                           : old->tier != new->tier
                               ? formatted("tier %u -> %u", old->tier, new->tier)
                               : NULL;
        if (!note && fabs(after - before) < least_move && both->methods.limit != SIZE_MAX &&
            !sheet_is_json(page))
            continue;
        SHEET_ROW(page, CHANGE(after - before), SHARE(before), SHARE(after),
                  old ? counted(old->precision, old->work) : NONE,
                  new ? counted(new->precision, new->work) : NONE, old ? NUMBER(old->tier) : NONE,
                  new ? NUMBER(new->tier) : NONE, TONED(note, TONE_WARY), TEXT(either->module),
                  NAME(either->name), TEXT(old ? precision_names[old->precision] : NULL),
                  TEXT(new ? precision_names[new->precision] : NULL));
    }
}

static void show_value_moves(sheet *page, comparison *both)
{
    static const column columns[] = {
        {"change", "POINTS"}, {"old_share", "OLD"}, {"new_share", "NEW"}, {"events", "NEW EVENTS"},
        {"module", NULL},     {"method", "METHOD"}, {"key", NULL},        {NULL, "SITE"},
        {"value", "VALUE"}};
    sheet_table(page, "sites", "Values whose share of their site moved most", columns,
                LENGTH(columns));
    for (const value_move *move; (move = ranking_next(&both->values));) {
        const site *at = &move->at;
        SHEET_ROW(page, CHANGE(move->shares[NEW] - move->shares[OLD]), SHARE(move->shares[OLD]),
                  SHARE(move->shares[NEW]), counted(move->precision, move->events),
                  TEXT(at->module), NAME(at->method), NUMBER(at->key), TEXT(site_text(at)),
                  NAME(value_text(at, move->place)));
    }
}

static void read_side(side *sum, timing *times, int which, const request *asked)
{
    sum->source = profile_scan(read_inputs(asked->inputs), asked->filter,
                               (visitor){visit_for_totals, sum, WANT_ALL});
    if (asked->inputs.count == 1) {
        timing_add(times, which, &sum->source);
        return;
    }
    filter wanted = asked->filter;
    wanted.may_pass_none = true;
    for (size_t i = 0; i < asked->inputs.count; i++) {
        profile one =
            profile_scan(read_inputs((inputs){&asked->inputs.items[i], 1}), wanted, NO_VISITOR);
        timing_add(times, which, &one);
        profile_free(&one);
    }
}

void run_diff(const request *asked, FILE *out)
{
    size_t first_new = asked->first_new ? asked->first_new : 1;
    if (asked->first_new ? asked->first_new == asked->inputs.count : asked->inputs.count != 2)
        fail_usage("diff takes two profiles, OLD and NEW, or several: OLD... --versus NEW...");
    request sides[2] = {*asked, *asked};
    sides[OLD].inputs.count = first_new;
    sides[NEW].inputs.items += first_new;
    sides[NEW].inputs.count -= first_new;
    comparison both = {.methods = RANKING(method_move, asked->top),
                       .values = RANKING(value_move, asked->top)};
    timing times = {0};
    for (int which = OLD; which <= NEW; which++) {
        sides[which].filter.may_pass_none =
            which == OLD || both.sides[OLD].source.methods.count > 0;
        read_side(&both.sides[which], &times, which, &sides[which]);
    }
    compare(&both);
    sheet *page = sheet_open(out, asked->json);
    timing_show(&times, page, asked->top);
    show_overlap(page, sides, &both);
    show_method_moves(page, &both);
    show_value_moves(page, &both);
    if (!both.methods.offered && !both.values.offered)
        sheet_note(page, TONE_PLAIN, "No method's share of the work moved, and no value did.");
    if (both.inexact)
        sheet_note(
            page, TONE_DIM,
            "Not all counts are exact, so overlaps and shares of the work move by chance too.");
    sheet_close(page);
    profile_free(&both.sides[OLD].source);
    profile_free(&both.sides[NEW].source);
}
