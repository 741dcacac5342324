/* A method as JSON. Blocks, edges and loops are parallel arrays, which are a fraction of the size
 * of one object each. */
#include "plan.h"
#include "prof.h"
#include "site_notes.h"
#include "verdict.h"

/* An array of one field of each item. */
#define ENCODE_COLUMN(json, key, items, length, field)     \
    do {                                                   \
        encode_open(json, key, '[');                       \
        for (size_t item = 0; item < (length); item++)     \
            encode_count(json, NULL, (items)[item].field); \
        encode_close(json, ']');                           \
    } while (0)

static void encode_count_if(encoder *json, const char *key, bool present, uint64_t count)
{
    if (present)
        encode_count(json, key, count);
    else
        encode_null(json, key);
}

void encode_site_members(encoder *json, const profile *source, const site *at, bool with_source)
{
    source_place place = place_of_site(at->name, at->file);
    encode_count(json, "key", at->key);
    encode_text(json, "name", at->name);
    if (place.line) {
        encode_text(json, "file", place.file);
        encode_count(json, "line", place.line);
        if (with_source)
            encode_text(json, "source", source_line(place));
    }
    encode_text(json, "kind", site_kind_names[at->kind]);
    encode_text(json, "class", site_class_names[at->class]);
    encode_count(json, "total", at->total);
    encode_count(json, "unknown", at->unknown);
    encode_count(json, "guards", at->guards);
    encode_count(json, "gain", at->gain);
    encode_count(json, "saving_ns", at->saving_ns);
    encode_open(json, "notes", '[');
    site_notes notes = notes_of(source, at);
    for (size_t i = 0; i < LENGTH(notes.texts); i++)
        if (notes.texts[i])
            encode_text(json, NULL, notes.texts[i]);
    encode_close(json, ']');
    encode_open(json, "values", '[');
    for (size_t i = 0; i < at->count; i++) {
        encode_open(json, NULL, '{');
        const char *value = value_text(at, i), *brief = short_name(value);
        encode_text(json, "value", value);
        if (brief != value)
            encode_text(json, "short", brief);
        encode_count(json, "count", at->top[i].count);
        encode_count(json, "low", at->top[i].low);
        encode_count(json, "high", at->top[i].high);
        encode_close(json, '}');
    }
    encode_close(json, ']');
}

static void encode_history(encoder *json, const record *method)
{
    encode_open(json, "history", '[');
    for (size_t i = 0; i < method->raw->history_count; i++) {
        const em_history *event = &method->raw->history[i];
        encode_open(json, NULL, '{');
        encode_text(json, "event", event_text(event));
        encode_count(json, "tier", event->tier);
        encode_count_if(json, "site", event->site != EM_SITE_NONE, event->site);
        encode_count(json, "at_ns", event->time_ns);
        encode_count(json, "waited_ns", event->waited_ns);
        encode_count(json, "compile_ns", event->compile_ns);
        encode_count(json, "entries", event->entries);
        encode_count(json, "backedges", event->backedges);
        encode_text(json, "reason", reason_text(method, event));
        encode_flag(json, "recompile", is_recompile(method->raw, event));
        encode_close(json, '}');
    }
    encode_close(json, ']');
}

static void encode_graph(encoder *json, const record *method)
{
    encode_open(json, "blocks", '{');
    ENCODE_COLUMN(json, "count", method->blocks, method->block_count, count);
    ENCODE_COLUMN(json, "line", method->blocks, method->block_count, line);
    encode_close(json, '}');

    encode_open(json, "edges", '{');
    ENCODE_COLUMN(json, "key", method->edges, method->edge_count, key);
    ENCODE_COLUMN(json, "count", method->edges, method->edge_count, count);
    ENCODE_COLUMN(json, "flags", method->edges, method->edge_count, flags);
    ENCODE_COLUMN(json, "from", method->edges, method->block_count ? method->edge_count : 0, from);
    encode_open(json, "to", '[');
    for (size_t i = 0; method->block_count && i < method->edge_count; i++)
        encode_count_if(json, NULL, method->edges[i].to != EM_FLOW_EXIT, method->edges[i].to);
    encode_close(json, ']');
    encode_close(json, '}');
}

static void encode_source_line(encoder *json, names *seen, source_place place)
{
    const char *text = source_line(place);
    size_t known = seen->count;
    if (text && names_number(seen, number_text(place.line)) == known)
        encode_text(json, number_text(place.line), text);
}

/* The text of its loops' lines and of its hottest blocks', by line. */
static void encode_source(encoder *json, const record *method)
{
    enum { MOST = 24 };
    bool at_hand = source_is_at_hand(method->raw->file);
    ranking hottest = RANKING(uint32_t, MOST);
    for (size_t i = 0; at_hand && i < method->block_count; i++)
        if (method->blocks[i].count)
            ranking_add(&hottest, (double)method->blocks[i].count, &method->blocks[i].line);
    names seen = {0};
    encode_open(json, "source", '{');
    for (const uint32_t *line; (line = ranking_next(&hottest));)
        encode_source_line(json, &seen, (source_place){method->raw->file, *line});
    for (size_t i = 0; at_hand && i < method->loop_count; i++)
        encode_source_line(json, &seen, place_of_loop(method, method->loops[i].key));
    encode_close(json, '}');
    names_free(&seen);
}

static void encode_sites(encoder *json, const profile *source, const record *method,
                         bool with_source)
{
    encode_open(json, "loops", '{');
    ENCODE_COLUMN(json, "key", method->loops, method->loop_count, key);
    ENCODE_COLUMN(json, "count", method->loops, method->loop_count, count);
    encode_open(json, "line", '[');
    for (size_t i = 0; i < method->loop_count; i++)
        encode_count(json, NULL, place_of_loop(method, method->loops[i].key).line);
    encode_close(json, ']');
    encode_close(json, '}');

    encode_open(json, "sites", '[');
    for (size_t i = 0; i < method->site_count; i++) {
        site each = site_of(method, &method->sites[i]);
        encode_open(json, NULL, '{');
        encode_site_members(json, source, &each, with_source);
        encode_close(json, '}');
    }
    encode_close(json, ']');
}

static void encode_times(encoder *json, const digest *totals)
{
    encode_count(json, "time_ns", totals->time_ns);
    encode_open(json, "times", '[');
    FOR_ROWS (times, totals, EM_SECTION_TIME) {
        encode_open(json, NULL, '{');
        encode_count(json, "tier", times.row[0].number);
        encode_count(json, "time_ns", times.row[1].number);
        encode_count(json, "samples", times.row[2].number);
        encode_close(json, '}');
    }
    encode_close(json, ']');
}

static void encode_guards(encoder *json, const digest *totals)
{
    encode_open(json, "guards", '[');
    FOR_ROWS (guards, totals, EM_SECTION_GUARDS) {
        encode_open(json, NULL, '{');
        encode_count(json, "key", guards.row[0].number);
        encode_count(json, "misses", guards.row[1].number);
        encode_count(json, "tries", guards.row[2].number);
        encode_count(json, "expected_misses", guards.row[3].number);
        encode_close(json, '}');
    }
    encode_close(json, ']');
}

void encode_method(encoder *json, const profile *source, const record *opened, bool with_source)
{
    const em_saved_method *method = opened->raw;
    const char *full = full_name(method->name);
    const digest *totals = &opened->totals;
    encode_open(json, NULL, '{');
    encode_text(json, "name", method->name);
    encode_text(json, "demangled", full != method->name ? full : NULL);
    encode_text(json, "module", method->module);
    encode_text(json, "file", method->file);
    encode_count(json, "size", method->size);
    encode_count(json, "checksum", method->checksum);
    encode_count(json, "tier", method->tier);
    encode_count(json, "runs", method->runs);
    encode_count(json, "hot_runs", method->hot_runs);
    encode_count_if(json, "hot_at_ns", totals->hot, method->hot_at_ns);
    encode_times(json, totals);
    encode_count(json, "entries", totals->entries);
    encode_count(json, "backedges", totals->backedges);
    encode_count(json, "work", totals->work);
    encode_text(json, "counts", precision_names[totals->precision]);
    encode_flag(json, "approximate", em_snapshot_is_approximate(method->snapshot));
    encode_text(json, "state", state_names[method->state]);
    encode_text(json, "verdict", verdict_of(opened));
    encode_flag(json, "history_cut", totals->history_cut);
    encode_history(json, opened);
    encode_plan(json, totals);
    encode_guards(json, totals);
    encode_graph(json, opened);
    encode_sites(json, source, opened, with_source);
    if (with_source)
        encode_source(json, opened);
    encode_close(json, '}');
}
