/* The explain command: what one method ran, what was done to it, and why it ended where it did. */
#include "plan.h"
#include "prof.h"
#include "site_notes.h"
#include "verdict.h"

#include <inttypes.h>
#include <string.h>

static const char *time_by_tier_text(const profile *source, const digest *totals)
{
    if (!totals->time_ns)
        return "none was seen in its own code";
    const char *text = JOINED(time_text(totals->time_ns), ", which is ",
                              share_text(share_in(source, totals)), " of the profile's");
    const char *separator = ": ";
    FOR_ROWS (times, totals, EM_SECTION_TIME) {
        text = JOINED(text, separator, time_text(times.row[1].number), " in tier ",
                      number_text(times.row[0].number));
        separator = ", ";
    }
    return text;
}

static void show_identity(sheet *page, const profile *source, const record *opened)
{
    const em_saved_method *method = opened->raw;
    const digest *totals = &opened->totals;
    uint32_t line = first_line_of(opened);
    sheet_fact(page, NULL, "Method", TONED(full_name(method->name), TONE_BOLD));
    sheet_fact(page, NULL, "Symbol",
               full_name(method->name) != method->name ? TEXT(method->name) : NONE);
    sheet_fact(page, NULL, "Module", *method->module ? TEXT(method->module) : NONE);
    sheet_fact(page, NULL, "Source",
               !totals->file ? NONE
               : line        ? TEXT(formatted("%s:%" PRIu32, totals->file, line))
                             : TEXT(totals->file));
    sheet_fact(page, NULL, "Size", if_any(COUNT(method->size)));
    sheet_fact(page, NULL, "Checksum", TEXT(formatted("%08" PRIx32, method->checksum)));
    sheet_fact(page, NULL, "Time",
               source->time_ns > 0 ? TEXT(time_by_tier_text(source, totals)) : NONE);
    const char *about = precision_words(totals->precision);
    sheet_fact(page, NULL, "Entries", TEXT(JOINED(about, count_text(totals->entries))));
    sheet_fact(page, NULL, "Backedges",
               TEXT(JOINED(totals->backedges ? about : "", count_text(totals->backedges))));
    sheet_fact(page, NULL, "Work",
               TEXT(formatted("%s%s, which is %s of the profile's", about, count_text(totals->work),
                              share_text(share_of((double)totals->work, source->work)))));
    sheet_fact(page, NULL, "First hot at", totals->hot ? TIME(method->hot_at_ns) : NONE);
    if (em_saved_runs(source->saved) > 1)
        sheet_fact(page, NULL, "Runs",
                   TEXT(formatted("%s, and hot in %s; the history is that of one",
                                  count_text(method->runs), count_text(method->hot_runs))));
}

static void show_history(sheet *page, const record *method)
{
    static const tone tones[] = {TONE_GOOD, TONE_GOOD, TONE_BAD, TONE_WARY};
    static const column columns[] = {{NULL, "AT"},      {NULL, "EVENT"},     {NULL, "TIER"},
                                     {NULL, "SITE"},    {NULL, "QUEUED"},    {NULL, "TOOK"},
                                     {NULL, "ENTRIES"}, {NULL, "BACKEDGES"}, {NULL, "REASON"}};
    sheet_table(page, NULL,
                method->totals.history_cut ? "History: its first and last events" : "History",
                columns, LENGTH(columns));
    for (size_t i = 0; i < method->raw->history_count; i++) {
        const em_history *event = &method->raw->history[i];
        bool compile = event->kind != EM_HISTORY_INVALIDATED;
        SHEET_ROW(page, TIME(event->time_ns),
                  TONED(is_recompile(method->raw, event) ? "recompiled" : event_text(event),
                        tones[event_kind_of(event)]),
                  NUMBER(event->tier), event->site == EM_SITE_NONE ? NONE : NUMBER(event->site),
                  compile ? TIME(event->waited_ns) : NONE, compile ? TIME(event->compile_ns) : NONE,
                  compile ? COUNT(event->entries) : NONE, compile ? COUNT(event->backedges) : NONE,
                  TEXT(reason_text(method, event)));
    }
}

/* A guard that is no value site of this method is in inlined code or leads to code that was left
 * out, and is of interest only if it has missed. */
static void show_guards(sheet *page, const record *method, size_t top)
{
    static const column columns[] = {{NULL, "SITE"}, {NULL, "NAME"}, {NULL, "HOW IT FARED"}};
    ranking worst = RANKING(uint32_t, top);
    FOR_ROWS (guards, &method->totals, EM_SECTION_GUARDS) {
        uint32_t key = (uint32_t)guards.row[0].number;
        if (guards.row[1].number || em_snapshot_value(method->raw->snapshot, key))
            ranking_add(&worst, (double)guards.row[1].number, &key);
    }
    sheet_table(page, NULL, "Guards, those that missed most first", columns, LENGTH(columns));
    for (const uint32_t *key; (key = ranking_next(&worst));) {
        guard_record guard;
        guard_of(&method->totals, *key, &guard);
        SHEET_ROW(page, NUMBER(*key),
                  em_snapshot_value(method->raw->snapshot, *key)
                      ? TEXT(em_saved_site_name(method->raw, *key))
                      : TONED("(a cold path, or inlined code)", TONE_DIM),
                  TEXT(guard_text(guard)));
    }
}

static void show_loops(sheet *page, const record *method, size_t top)
{
    static const column columns[] = {
        {NULL, "COUNT"}, {NULL, "SITE"}, {NULL, "PLACE"}, {NULL, "SOURCE"}};
    ranking best = RANKING(em_site_count, top);
    for (size_t i = 0; i < method->loop_count; i++)
        if (method->loops[i].count)
            ranking_add(&best, (double)method->loops[i].count, &method->loops[i]);
    sheet_table(page, NULL, "Hottest loops and side exits", columns, LENGTH(columns));
    for (const em_site_count *loop; (loop = ranking_next(&best));) {
        source_place place = place_of_loop(method, loop->key);
        SHEET_ROW(page, counted(method->totals.precision, loop->count), NUMBER(loop->key),
                  TEXT(place_text(place)), TONED(source_line(place), TONE_DIM));
    }
}

static void tell(sheet *page, const profile *source, const record *method, size_t top)
{
    show_identity(page, source, method);
    sheet_note(page, TONE_BOLD, verdict_of(method));
    show_history(page, method);
    show_plan(page, &method->totals, top);
    show_guards(page, method, top);
    ranking sites = RANKING(site, top), edges = RANKING(edge, top);
    offer_sites(&sites, method);
    show_values(page, source, "Value sites", &sites, false);
    offer_edges(&edges, method, true);
    show_edges(page, "Hottest branches", &edges, false);
    show_loops(page, method, top);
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
    profile source = profile_scan(read_inputs(asked->inputs), wanted, NO_VISITOR);
    profile_rank(&source, by_time, SIZE_MAX);
    refuse_ambiguity(&source, wanted.name);
    sheet *page = sheet_open(out, asked->json);
    sheet_table(page, "methods", NULL, NULL, 0);
    for (size_t i = 0; i < source.methods.count; i++) {
        record method = profile_open(&source, i);
        if (asked->json)
            encode_method(sheet_json_row(page), &source, &method, true);
        else
            tell(page, &source, &method, asked->top);
        em_saved_method_close(method.raw);
    }
    sheet_close(page);
    profile_free(&source);
}
