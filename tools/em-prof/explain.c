/* The explain command: what one method ran, what was done to it, and why it ended where it did. */
#include "prof.h"
#include "verdict.h"

#include <inttypes.h>
#include <string.h>

static void show_identity(sheet *page, const profile *source, const em_saved_method *method,
                          const digest *totals)
{
    uint32_t line = first_line_of(method);
    sheet_fact(page, NULL, "Method", TONED(full_name(method->name), TONE_BOLD));
    sheet_fact(page, NULL, "Symbol",
               full_name(method->name) != method->name ? TEXT(method->name) : NONE);
    sheet_fact(page, NULL, "Module", *method->module ? TEXT(method->module) : NONE);
    sheet_fact(page, NULL, "Source",
               !totals->file ? NONE
               : line        ? TEXT(formatted("%s:%" PRIu32, totals->file, line))
                             : TEXT(totals->file));
    sheet_fact(page, NULL, "Size", method->size ? COUNT(method->size) : NONE);
    sheet_fact(page, NULL, "Checksum", TEXT(formatted("%08" PRIx32, method->checksum)));
    sheet_fact(page, NULL, "Entries", COUNT(totals->entries));
    sheet_fact(page, NULL, "Backedges", COUNT(totals->backedges));
    sheet_fact(page, NULL, "Work",
               TEXT(formatted("%s, which is %s of the profile's", count_text(totals->work),
                              share_text(share_of((double)totals->work, source->work)))));
    sheet_fact(page, NULL, "First hot at", totals->hot ? TIME(method->hot_at_ns) : NONE);
    if (em_saved_runs(source->saved) > 1)
        sheet_fact(page, NULL, "Runs",
                   TEXT(formatted("%s, and hot in %s; the history is that of one",
                                  count_text(method->runs), count_text(method->hot_runs))));
}

static void show_history(sheet *page, const em_saved_method *method)
{
    static const tone tones[] = {TONE_GOOD, TONE_GOOD, TONE_BAD, TONE_WARY};
    static const column columns[] = {{NULL, "AT"},      {NULL, "EVENT"},     {NULL, "TIER"},
                                     {NULL, "SITE"},    {NULL, "QUEUED"},    {NULL, "TOOK"},
                                     {NULL, "ENTRIES"}, {NULL, "BACKEDGES"}, {NULL, "REASON"}};
    sheet_table(page, NULL,
                method->history_count == EM_MAX_HISTORY ? "History: its first and last events"
                                                        : "History",
                columns, LENGTH(columns));
    for (size_t i = 0; i < method->history_count; i++) {
        const em_history *event = &method->history[i];
        bool compile = event->kind != EM_HISTORY_INVALIDATED;
        SHEET_ROW(page, TIME(event->time_ns), TONED(event_text(event), tones[event_kind_of(event)]),
                  NUMBER(event->tier), event->site == EM_SITE_NONE ? NONE : NUMBER(event->site),
                  compile ? TIME(event->waited_ns) : NONE, compile ? TIME(event->compile_ns) : NONE,
                  compile ? COUNT(event->entries) : NONE, compile ? COUNT(event->backedges) : NONE,
                  TEXT(event->reason));
    }
}

static void show_loops(sheet *page, const em_saved_method *method, size_t top)
{
    static const column columns[] = {
        {NULL, "COUNT"}, {NULL, "SITE"}, {NULL, "PLACE"}, {NULL, "SOURCE"}};
    size_t count;
    const em_site_count *loops = em_snapshot_sites(method->snapshot, &count);
    ranking best = RANKING(em_site_count, top);
    for (size_t i = 0; i < count; i++) {
        em_site_count *room = loops[i].count ? ranking_offer(&best, (double)loops[i].count) : NULL;
        if (room)
            *room = loops[i];
    }
    sheet_table(page, NULL, "Hottest loops and side exits", columns, LENGTH(columns));
    count = ranking_sort(&best);
    for (size_t i = 0; i < count; i++) {
        const em_site_count *loop = ranking_at(&best, i);
        source_place place = place_of_loop(method, loop->key);
        SHEET_ROW(page, COUNT(loop->count), NUMBER(loop->key), TEXT(place_text(place)),
                  TONED(source_line(place), TONE_DIM));
    }
    ranking_free(&best);
}

static void tell(sheet *page, const profile *source, const em_saved_method *method,
                 const digest *totals, size_t top)
{
    show_identity(page, source, method, totals);
    sheet_note(page, TONE_BOLD, verdict_of(method));
    show_history(page, method);
    ranking sites = RANKING(site, top), edges = RANKING(edge, top);
    offer_sites(&sites, method, totals->index);
    show_values(page, "Value sites", &sites, false);
    offer_edges(&edges, method, true);
    show_edges(page, "Hottest branches", &edges, false);
    show_loops(page, method, top);
    ranking_free(&sites);
    ranking_free(&edges);
}

/* Versions of one name are all told, but the user chooses between different names. */
static void refuse_ambiguity(const profile *source, const char *pattern)
{
    enum { LISTED = 5 };
    const digest *methods = source->methods.items;
    size_t count = source->methods.count, same = 1;
    while (same < count && strcmp(full_name(methods[same].name), full_name(methods[0].name)) == 0)
        same++;
    if (same == count)
        return;
    const char *list = full_name(methods[0].name);
    for (size_t i = 1; i < count && i < LISTED; i++)
        list = formatted("%s; %s", list, full_name(methods[i].name));
    fail("'%s' matches %s methods; give the whole name. The hottest: %s", pattern,
         count_text(count), list);
}

void run_explain(const request *asked, FILE *out)
{
    filter wanted = asked->filter;
    wanted.prefer_exact = true;
    profile source =
        profile_scan(read_inputs(asked->inputs, asked->input_count), wanted, NO_VISITOR);
    profile_rank(&source, by_time, SIZE_MAX);
    refuse_ambiguity(&source, wanted.name);
    sheet *page = sheet_open(out, asked->json);
    sheet_table(page, "methods", NULL, NULL, 0);
    for (size_t i = 0; i < source.methods.count; i++) {
        em_saved_method *method = profile_open(&source, i);
        if (asked->json)
            encode_method(sheet_json_row(page), method, true);
        else
            tell(page, &source, method, &source.methods.items[i], asked->top);
        em_saved_method_close(method);
    }
    sheet_close(page);
    profile_free(&source);
}
