/* The commands that rank: summary, methods, values and edges. */
#include "prof.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static cell count_if_any(const request *asked, uint64_t count)
{
    return count || asked->json ? COUNT(count) : NONE;
}

static cell time_if_any(const request *asked, uint64_t ns)
{
    return ns || asked->json ? TIME(ns) : NONE;
}

static void note_rest(sheet *page, size_t shown, size_t all, const char *things)
{
    if (!all)
        sheet_note(page, TONE_PLAIN, formatted("No %s.", things));
    else if (shown < all)
        sheet_note(page, TONE_DIM,
                   formatted("%s of %s %s; --top 0 shows all.", count_text(shown), count_text(all),
                             things));
}

/* Methods */

static double by_entries(const digest *method)
{
    return (double)method->entries;
}

static double by_backedges(const digest *method)
{
    return (double)method->backedges;
}

static double by_compile_time(const digest *method)
{
    return (double)method->compile_ns;
}

static double by_setbacks(const digest *method)
{
    return (double)method->deopts + (double)method->failures;
}

static double by_size(const digest *method)
{
    return method->size;
}

static void show_methods(sheet *page, const request *asked, const profile *source, const char *key,
                         const char *heading)
{
    static const column columns[] = {
        {"share", " SHARE"},         {"work", "WORK"},     {"entries", "ENTRIES"},
        {"backedges", "BACKEDGES"},  {"size", "SIZE"},     {"tier", "TIER"},
        {"compile_ns", "COMPILING"}, {"deopts", "DEOPTS"}, {"failures", "FAILED"},
        {"module", "MODULE"},        {"name", "METHOD"}};
    sheet_table(page, key, heading, columns, LENGTH(columns));
    for (size_t i = 0; i < source->methods.count; i++) {
        const digest *method = &source->methods.items[i];
        SHEET_ROW(page, BAR(share_of((double)method->work, source->work)), COUNT(method->work),
                  COUNT(method->entries), count_if_any(asked, method->backedges),
                  count_if_any(asked, method->size), NUMBER(method->tier),
                  time_if_any(asked, method->compile_ns), count_if_any(asked, method->deopts),
                  count_if_any(asked, method->failures),
                  source->many_modules || asked->json ? TONED(method->module, TONE_DIM) : NONE,
                  TEXT(method->name));
    }
}

void run_methods(const request *asked, FILE *out)
{
    static double (*const scores[])(const digest *) = {by_work,         by_entries,  by_backedges,
                                                       by_compile_time, by_setbacks, by_size};
    size_t key = choose("--sort", asked->sort, "work, entries, backedges, compile, deopts, size");
    profile source =
        profile_scan(read_inputs(asked->inputs, asked->input_count), asked->filter, NULL, NULL);
    size_t all = source.methods.count;
    profile_rank(&source, scores[key], asked->top);
    sheet *page = sheet_open(out, asked->json);
    sheet_fact(page, "total", NULL, COUNT(all));
    show_methods(page, asked, &source, "methods", NULL);
    note_rest(page, source.methods.count, all, "methods");
    sheet_close(page);
    profile_free(&source);
}

/* Values */

static void show_site(sheet *page, const site *at, bool name_method)
{
    enum { FEW = 4 };
    static const double worth_a_row = 0.01, worth_more_rows = 0.05;
    static const tone tones[] = {TONE_DIM, TONE_GOOD, TONE_WARY, TONE_BAD, TONE_DIM};
    double total = (double)at->total;
    size_t shown = at->count > 0;
    while (shown < at->count &&
           (double)at->top[shown].count >= (shown < FEW ? worth_a_row : worth_more_rows) * total)
        shown++;
    uint64_t others = at->unknown;
    for (size_t i = shown; i < at->count; i++)
        others = emi_add_sat(others, at->top[i].count);

    for (size_t i = 0; i < shown + ((double)others >= worth_a_row * total); i++) {
        bool first = i == 0;
        SHEET_ROW(page, first ? COUNT(at->gain) : NONE, first ? COUNT(at->total) : NONE,
                  first ? TONED(site_class_text(at->class), tones[at->class]) : NONE,
                  first && name_method ? TONED(at->method, TONE_BOLD) : NONE,
                  first ? TEXT(site_text(at)) : NONE,
                  BAR(share_of((double)(i < shown ? at->top[i].count : others), total)),
                  i == shown       ? TONED("  (others)", TONE_DIM)
                  : i < at->guards ? TONED(formatted("* %s", value_text(at, i)), TONE_BOLD)
                                   : TEXT(formatted("  %s", value_text(at, i))));
    }
}

void show_values(sheet *page, const char *heading, ranking *sites, bool name_methods)
{
    static const column columns[] = {{NULL, "GAIN"},   {NULL, "EVENTS"}, {NULL, "CLASS"},
                                     {NULL, "METHOD"}, {NULL, "SITE"},   {NULL, " SHARE"},
                                     {NULL, "  VALUE"}};
    sheet_table(page, "sites", heading, columns, LENGTH(columns));
    size_t count = ranking_sort(sites);
    for (size_t i = 0; i < count; i++) {
        const site *at = ranking_at(sites, i);
        if (!sheet_is_json(page)) {
            show_site(page, at, name_methods);
            continue;
        }
        encoder *json = sheet_json_row(page);
        encode_open(json, NULL, '{');
        encode_text(json, "method", at->method);
        encode_text(json, "module", at->module);
        encode_site_members(json, at);
        encode_close(json, '}');
    }
}

static void visit_sites(void *sites, const em_saved_method *method, size_t index)
{
    offer_sites(sites, method, index);
}

void run_values(const request *asked, FILE *out)
{
    ranking sites = RANKING(site, asked->top);
    profile source = profile_scan(read_inputs(asked->inputs, asked->input_count), asked->filter,
                                  visit_sites, &sites);
    sheet *page = sheet_open(out, asked->json);
    sheet_fact(page, "total", NULL, COUNT(sites.offered));
    show_values(page, NULL, &sites, true);
    if (sites.offered)
        sheet_note(page, TONE_DIM,
                   "* is worth a guard. GAIN is the dispatches that those guards would save.");
    note_rest(page, sites.order.count, sites.offered, "value sites that ran");
    sheet_close(page);
    ranking_free(&sites);
    profile_free(&source);
}

/* Edges */

edge edge_of(const em_saved_method *method, const em_edge_count *counts)
{
    size_t block_count;
    const em_block_count *blocks = em_snapshot_blocks(method->snapshot, &block_count);
    edge result = {.module = method->module, .method = method->name, .counts = *counts};
    if (block_count) {
        result.has_graph = true;
        result.file = method->file;
        result.from = blocks[counts->from];
        result.to_line = counts->to == EM_FLOW_EXIT ? 0 : blocks[counts->to].line;
    }
    return result;
}

void offer_edges(ranking *edges, const em_saved_method *method, bool only_branches)
{
    size_t count, block_count;
    const em_edge_count *all = edges_of(method, &count);
    const em_block_count *blocks = em_snapshot_blocks(method->snapshot, &block_count);
    for (size_t i = 0; i < count; i++) {
        const em_edge_count *each = &all[i];
        if (only_branches &&
            (!each->count || (block_count && each->count == blocks[each->from].count)))
            continue;
        edge *room = ranking_offer(edges, (double)each->count);
        if (room)
            *room = edge_of(method, each);
    }
}

const char *source_text(const edge *at)
{
    uint32_t from = at->from.line, to = at->to_line;
    if (!from && !to)
        return NULL;
    const char *file = at->file ? basename(at->file) : "";
    if (!from)
        return formatted("-> %s:%" PRIu32, file, to);
    return to && to != from ? formatted("%s:%" PRIu32 " -> %" PRIu32, file, from, to)
                            : formatted("%s:%" PRIu32, file, from);
}

void show_edges(sheet *page, const char *heading, ranking *edges, bool name_methods)
{
    static const column columns[] = {{"count", "COUNT"}, {"taken", " TAKEN"},  {"key", "EDGE"},
                                     {"from", "FROM"},   {"to", "TO"},         {NULL, "SOURCE"},
                                     {"how", "HOW"},     {"method", "METHOD"}, {"module", NULL},
                                     {"file", NULL},     {"from_line", NULL},  {"to_line", NULL}};
    sheet_table(page, "edges", heading, columns, LENGTH(columns));
    size_t count = ranking_sort(edges);
    for (size_t i = 0; i < count; i++) {
        const edge *at = ranking_at(edges, i);
        const em_edge_count *counts = &at->counts;
        SHEET_ROW(page, COUNT(counts->count),
                  at->has_graph ? BAR(share_of((double)counts->count, (double)at->from.count))
                                : NONE,
                  NUMBER(counts->key), at->has_graph ? NUMBER(counts->from) : NONE,
                  at->has_graph && counts->to != EM_FLOW_EXIT ? NUMBER(counts->to) : NONE,
                  TEXT(source_text(at)),
                  counts->flags & EM_COUNT_REPAIRED  ? TONED("repaired", TONE_WARY)
                  : counts->flags & EM_COUNT_DERIVED ? TONED("derived", TONE_DIM)
                                                     : TONED("counted", TONE_DIM),
                  name_methods ? TEXT(at->method) : NONE, TEXT(at->module), TEXT(at->file),
                  NUMBER(at->from.line), NUMBER(at->to_line));
    }
}

static void visit_edges(void *edges, const em_saved_method *method, size_t index)
{
    (void)index;
    offer_edges(edges, method, false);
}

void run_edges(const request *asked, FILE *out)
{
    ranking edges = RANKING(edge, asked->top);
    profile source = profile_scan(read_inputs(asked->inputs, asked->input_count), asked->filter,
                                  visit_edges, &edges);
    sheet *page = sheet_open(out, asked->json);
    sheet_fact(page, "total", NULL, COUNT(edges.offered));
    show_edges(page, NULL, &edges, true);
    note_rest(page, edges.order.count, edges.offered, "edges");
    sheet_close(page);
    ranking_free(&edges);
    profile_free(&source);
}

/* Summary */

typedef struct period {
    uint64_t start_ns, end_ns;
} period;

typedef struct tier_totals {
    uint64_t methods, compiles, failures, deopts, longest_wait_ns;
    VECTOR(period) compiling;
    double work;
} tier_totals;

typedef struct census {
    ranking sites;
    uint64_t classes[SITE_UNKNOWN + 1];
    tier_totals tiers[EM_MAX_TIERS];
    uint64_t ran, promoted, waiting;
    bool approximate;
} census;

static tier_totals *tier_at(census *all, uint32_t tier)
{
    return &all->tiers[tier < EM_MAX_TIERS ? tier : EM_MAX_TIERS - 1];
}

static void visit_for_census(void *context, const em_saved_method *method, size_t index)
{
    census *all = context;
    offer_sites(&all->sites, method, index);
    all->approximate |= em_snapshot_is_approximate(method->snapshot);
    size_t count;
    const em_value_counts *sites = em_snapshot_values(method->snapshot, &count);
    for (size_t i = 0; i < count; i++)
        all->classes[site_class_of(&sites[i])]++;
    for (size_t i = 0; i < method->history_count; i++) {
        const em_history *event = &method->history[i];
        tier_totals *tier = tier_at(all, event->tier);
        if (event->kind == EM_HISTORY_FAILED)
            tier->failures++;
        else if (event->kind == EM_HISTORY_INVALIDATED)
            tier->deopts++;
        else
            tier->compiles++;
        uint64_t start_ns =
            event->time_ns > event->compile_ns ? event->time_ns - event->compile_ns : 0;
        PUSH(tier->compiling, (period){start_ns, event->time_ns});
        if (event->waited_ns > tier->longest_wait_ns)
            tier->longest_wait_ns = event->waited_ns;
    }
}

static void show_totals(sheet *page, const request *asked, const profile *source, census *all)
{
    uint64_t entries = 0, work = 0;
    for (size_t i = 0; i < source->methods.count; i++) {
        const digest *method = &source->methods.items[i];
        entries = emi_add_sat(entries, method->entries);
        work = emi_add_sat(work, method->work);
        all->ran += method->work > 0;
        all->promoted += method->tier > 0;
        all->waiting += method->waiting;
        tier_at(all, method->tier)->methods++;
        tier_at(all, method->tier)->work += (double)method->work;
    }
    size_t accesses = em_saved_access_count(source->saved);
    sheet_fact(page, "profile", "Profile", TEXT(inputs_text(asked)));
    sheet_fact(page, "runs", "Runs", COUNT(em_saved_runs(source->saved)));
    sheet_fact(page, "duration_ns", "Duration", TIME(em_saved_duration_ns(source->saved)));
    sheet_fact(page, "method_count", NULL, COUNT(source->methods.count));
    sheet_fact(page, "ran", NULL, COUNT(all->ran));
    sheet_fact(page, "promoted", NULL, COUNT(all->promoted));
    sheet_fact(page, NULL, "Methods",
               TEXT(formatted("%s, of which %s ran and %s ended above the first tier",
                              count_text(source->methods.count), count_text(all->ran),
                              count_text(all->promoted))));
    sheet_fact(page, "waiting", "Still queued", count_if_any(asked, all->waiting));
    sheet_fact(page, "entries", "Entries", COUNT(entries));
    sheet_fact(page, "work", "Work", COUNT(work));
    for (site_class class = SITE_MONO; class <= SITE_UNKNOWN; class ++)
        sheet_fact(page, site_class_text(class), NULL, COUNT(all->classes[class]));
    sheet_fact(
        page, NULL, "Value sites",
        TEXT(formatted("%s monomorphic, %s polymorphic, %s megamorphic",
                       count_text(all->classes[SITE_MONO]), count_text(all->classes[SITE_POLY]),
                       count_text(all->classes[SITE_MEGA]))));
    sheet_fact(page, "access_subjects", "Access subjects", count_if_any(asked, accesses));
    sheet_fact(page, "approximate", NULL, FLAG(all->approximate));
}

static int compare_starts(const void *left, const void *right)
{
    const period *a = left, *b = right;
    return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

/* Each method of a batch is given the batch's whole time, so a plain sum would mislead. */
static uint64_t busy_ns(tier_totals *tier)
{
    uint64_t busy = 0, reached = 0;
    if (tier->compiling.count)
        qsort(tier->compiling.items, tier->compiling.count, sizeof(period), compare_starts);
    for (size_t i = 0; i < tier->compiling.count; i++) {
        period next = tier->compiling.items[i];
        if (next.end_ns <= reached)
            continue;
        busy += next.end_ns - (next.start_ns > reached ? next.start_ns : reached);
        reached = next.end_ns;
    }
    return busy;
}

static void show_tiers(sheet *page, const request *asked, const profile *source, census *all)
{
    static const column columns[] = {{"tier", "TIER"},         {"methods", "ENDED HERE"},
                                     {"share", " THEIR WORK"}, {"compiles", "COMPILES"},
                                     {"busy_ns", "BUSY"},      {"longest_wait_ns", "LONGEST WAIT"},
                                     {"failures", "FAILED"},   {"deopts", "DEOPTS"}};
    sheet_table(page, "tiers", "Tiers", columns, LENGTH(columns));
    for (uint32_t i = 0; i < EM_MAX_TIERS; i++) {
        tier_totals *tier = &all->tiers[i];
        if (tier->methods || tier->compiles || tier->failures || tier->deopts)
            SHEET_ROW(page, NUMBER(i), COUNT(tier->methods),
                      BAR(share_of(tier->work, source->work)), count_if_any(asked, tier->compiles),
                      time_if_any(asked, busy_ns(tier)), time_if_any(asked, tier->longest_wait_ns),
                      count_if_any(asked, tier->failures), count_if_any(asked, tier->deopts));
    }
}

static double by_work_while_waiting(const digest *method)
{
    return method->waiting ? by_work(method) + 1 : 0;
}

/* Ranks a copy of the methods whose score is not 0. */
static void show_troubled(sheet *page, const request *asked, const profile *source,
                          double (*score)(const digest *), const char *key, const char *heading)
{
    profile troubled = *source;
    memset(&troubled.methods, 0, sizeof troubled.methods);
    for (size_t i = 0; i < source->methods.count; i++)
        if (score(&source->methods.items[i]) > 0)
            PUSH(troubled.methods, source->methods.items[i]);
    profile_rank(&troubled, score, asked->top);
    show_methods(page, asked, &troubled, key, heading);
    free(troubled.methods.items);
}

void run_summary(const request *asked, FILE *out)
{
    census all = {.sites = RANKING(site, asked->top)};
    profile source = profile_scan(read_inputs(asked->inputs, asked->input_count), asked->filter,
                                  visit_for_census, &all);
    sheet *page = sheet_open(out, asked->json);
    show_totals(page, asked, &source, &all);
    show_tiers(page, asked, &source, &all);
    show_troubled(page, asked, &source, by_setbacks, "setbacks",
                  "Failed or deoptimised most often");
    show_troubled(page, asked, &source, by_work_while_waiting, "queued",
                  "Hot, but still waiting for a compile at the end");
    profile_rank(&source, by_work, asked->top);
    show_methods(page, asked, &source, "methods", "Hottest methods");
    show_values(page, "Sites most worth specialising", &all.sites, true);
    if (all.classes[SITE_UNKNOWN])
        sheet_note(page, TONE_WARY,
                   formatted("No value is known at %s of the sites: their values died, or the "
                             "host's name_value did not name them.",
                             count_text(all.classes[SITE_UNKNOWN])));
    if (all.approximate)
        sheet_note(page, TONE_WARY, "Threads outnumbered the lanes, so counts may be low.");
    if (all.promoted)
        sheet_note(page, TONE_DIM,
                   "Only tiers with probes count, so promoted methods did more than is shown. For "
                   "whole-run shares, save a run that stays instrumented (em-run --no-tier-up).");
    sheet_close(page);
    for (size_t i = 0; i < EM_MAX_TIERS; i++)
        free(all.tiers[i].compiling.items);
    ranking_free(&all.sites);
    profile_free(&source);
}
