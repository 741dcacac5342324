#include "plan.h"

#include <stdlib.h>

planned_call planned_call_of(const em_rows *rows)
{
    const em_row_field *row = rows->row;
    return (planned_call){.depth = row[0].number,
                          .key = (uint32_t)row[1].number,
                          .line = (uint32_t)row[2].number,
                          .count = row[3].number,
                          .size = row[4].number,
                          .guarded = row[5].number != 0,
                          .verdict = (em_verdict)row[6].number,
                          .callee = row[7].text};
}

bool callee_of(const digest *caller, const char *name, digest *out)
{
    size_t index;
    if (!em_saved_find(caller->saved, caller->module, name, 0, &index))
        return false;
    record callee;
    record_open(&callee, caller->saved, index, WANT_TOTALS);
    em_saved_method_close(callee.raw);
    *out = callee.totals;
    return true;
}

typedef struct listed_call {
    planned_call call;
    size_t parent; /* or SIZE_MAX */
    bool shown;
} listed_call;

static void show_call(sheet *page, const digest *method, const planned_call *call)
{
    enum { DEEPEST_INDENT = 20 };
    const char *name = *call->callee ? short_name(call->callee) : "(many or unknown targets)";
    source_place place = {call->depth == 1 ? method->file : NULL, call->line};
    SHEET_ROW(page, COUNT(call->count),
              TONED(JOINED(em_verdict_name(call->verdict), call->guarded ? ", guarded" : ""),
                    call->verdict == EM_VERDICT_INLINED ? TONE_GOOD : TONE_WARY),
              if_any(COUNT(call->size)), if_any(NUMBER(call->line)),
              TEXT(formatted("%*s%s", 2 * (int)emi_min(call->depth - 1, DEEPEST_INDENT), "", name)),
              TONED(source_line(place), TONE_DIM));
}

void show_plan(sheet *page, const digest *method, size_t top)
{
    static const column columns[] = {{NULL, "COUNT"}, {NULL, "DECISION"}, {NULL, "SIZE"},
                                     {NULL, "LINE"},  {NULL, "CALLEE"},   {NULL, "SOURCE"}};
    VECTOR(listed_call) calls = {0};
    ranking busiest[2] = {RANKING(size_t, top), RANKING(size_t, top)}; /* refused, and inlined */
    FOR_ROWS (rows, method, EM_SECTION_PLAN) {
        listed_call next = {planned_call_of(&rows), calls.count - 1, false};
        while (next.parent != SIZE_MAX && calls.items[next.parent].call.depth >= next.call.depth)
            next.parent = calls.items[next.parent].parent;
        ranking_add(&busiest[next.call.verdict == EM_VERDICT_INLINED], (double)next.call.count,
                    &calls.count);
        PUSH(calls, next);
    }
    size_t shown = 0;
    for (size_t i = 0; i < LENGTH(busiest); i++)
        for (const size_t *place; (place = ranking_next(&busiest[i]));)
            for (size_t at = *place; calls.items && at != SIZE_MAX && !calls.items[at].shown;
                 at = calls.items[at].parent, shown++)
                calls.items[at].shown = true;
    sheet_table(page, NULL, "Inlining, by the counts at its last compile", columns,
                LENGTH(columns));
    for (size_t i = 0; i < calls.count; i++)
        if (calls.items[i].shown)
            show_call(page, method, &calls.items[i].call);
    if (calls.count)
        note_rest(page, shown, calls.count, "calls");
    free(calls.items);
}

void encode_plan(encoder *json, const digest *method)
{
    encode_open(json, "plan", '[');
    FOR_ROWS (rows, method, EM_SECTION_PLAN) {
        planned_call call = planned_call_of(&rows);
        const char *brief = short_name(call.callee);
        encode_open(json, NULL, '{');
        encode_count(json, "depth", call.depth);
        encode_count(json, "key", call.key);
        encode_count(json, "line", call.line);
        encode_count(json, "count", call.count);
        encode_count(json, "size", call.size);
        encode_flag(json, "guarded", call.guarded);
        encode_text(json, "decision", em_verdict_name(call.verdict));
        encode_text(json, "callee", call.callee);
        if (brief != call.callee)
            encode_text(json, "short", brief);
        encode_close(json, '}');
    }
    encode_close(json, ']');
}

/* The file of a deeper call is not known. */
const char *call_place_text(const digest *method, const planned_call *call)
{
    source_place place = {method->file, call->depth == 1 ? call->line : 0};
    return place_text(place) ? JOINED(" at ", place_text(place), quotation_text(place)) : "";
}
