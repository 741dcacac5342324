/* The HTML report: report.html, with the profile as data for its script.
 *
 * The index of every method is plain JSON, read at once. The rest is deflated in chunks that the
 * page opens when a method is chosen, which is what keeps a large profile small and quick to show.
 */
#include "census.h"
#include "findings.h"
#include "prof.h"

#include <resolv.h>
#include <stdlib.h>
#include <string.h>

#include <zlib.h>

/* Defines `symbol` as the text of the page's `files`, end to end. */
#define EMBED(symbol, files)                                                       \
    __asm__(".pushsection .rodata\n" #symbol ":\n.irp file, " files "\n"           \
            ".incbin \"tools/em-prof/page/\\file\"\n.endr\n.byte 0\n.popsection"); \
    extern const char(symbol)[] __attribute__((visibility("hidden")))

EMBED(report_html, "report.html");
EMBED(report_css, "report.css");
EMBED(report_js, "common.js, graph.js, timeline.js, details.js, report.js");

enum { CHUNK_BYTES = 1 << 18, LISTED_SITES = 10000 };

typedef struct report_writer {
    FILE *out;
    encoder chunk;      /* methods, one to a line */
    size_t chunk_start; /* the place of its first */
    encoder events;
    ranking sites;
} report_writer;

/* Frees `json`. In a script element only '<' can start markup, and in JSON it can only be inside a
 * string. */
static void write_data(const char *name, encoder json, FILE *out)
{
    fprintf(out, "<script type=\"application/json\" id=\"%s-data\">", name);
    for (size_t i = 0; i < json.text.count; i++) {
        if (json.text.items[i] == '<')
            fputs("\\u003c", out);
        else
            fputc_unlocked(json.text.items[i], out);
    }
    fputs("</script>\n", out);
    free(json.text.items);
}

static void write_chunk(report_writer *writer, size_t next_start)
{
    uLongf packed_size = compressBound(writer->chunk.text.count);
    size_t text_size = packed_size / 3 * 4 + 8;
    Bytef *packed = allocated(malloc(packed_size));
    char *text = allocated(malloc(text_size));
    if (compress2(packed, &packed_size, (const Bytef *)writer->chunk.text.items,
                  writer->chunk.text.count, Z_BEST_SPEED) != Z_OK ||
        b64_ntop(packed, packed_size, text, text_size) < 0)
        fail("out of memory");
    fprintf(writer->out, "<script type=\"text/plain\" data-first=\"%zu\">%s</script>\n",
            writer->chunk_start, text);
    free(text);
    free(packed);
    writer->chunk.text.count = 0;
    writer->chunk_start = next_start;
}

static void add_details(report_writer *writer, const profile *source, record *method, size_t place)
{
    encode_method(&writer->chunk, source, method, true);
    encode_line(&writer->chunk, false);
    method->totals.index = place; /* which is how the page knows it */
    offer_sites(&writer->sites, method);
    for (size_t i = 0; i < method->raw->history_count; i++) {
        const em_history *event = &method->raw->history[i];
        const uint64_t fields[] = {place, event_kind_of(event), event->tier, event->time_ns / 1000,
                                   event->compile_ns / 1000};
        for (size_t k = 0; k < LENGTH(fields); k++)
            encode_count(&writer->events, NULL, fields[k]);
    }
}

/* The order of the fields is that of `methods` in report.js. */
static void write_index(const profile *source, FILE *out)
{
    encoder json = {0}, files = {0};
    names paths = {0};
    encode_open(&json, NULL, '[');
    encode_open(&files, NULL, '[');
    for (size_t i = 0; i < source->methods.count; i++) {
        const digest *method = &source->methods.items[i];
        const char *path = method->file ? method->file : "";
        size_t known = paths.count, file = names_number(&paths, path);
        if (file == known)
            encode_text(&files, NULL, path);
        const char *brief = short_name(method->name), *full = full_name(method->name);
        const uint64_t fields[] = {file,
                                   method->precision,
                                   method->time_ns,
                                   method->work,
                                   method->entries,
                                   method->tier,
                                   method->compile_ns,
                                   (uint64_t)method->deopts + method->failures,
                                   method->waiting};
        encode_line(&json, true);
        encode_open(&json, NULL, '[');
        encode_text(&json, NULL, method->name);
        encode_text(&json, NULL, source->many_modules ? method->module : "");
        encode_text(&json, NULL, brief != method->name ? brief : "");
        encode_text(&json, NULL, full != method->name ? full : "");
        for (size_t k = 0; k < LENGTH(fields); k++)
            encode_count(&json, NULL, fields[k]);
        encode_close(&json, ']');
    }
    encode_close(&json, ']');
    encode_close(&files, ']');
    write_data("methods", json, out);
    write_data("files", files, out);
    names_free(&paths);
}

static encoder encode_best_sites(ranking *sites)
{
    encoder json = {0};
    encode_open(&json, NULL, '[');
    for (const site *at; (at = ranking_next(sites));) {
        encode_open(&json, NULL, '{');
        encode_count(&json, "method", at->method_index);
        encode_count(&json, "key", at->key);
        encode_text(&json, "site", at->name);
        encode_text(&json, "class", site_class_names[at->class]);
        encode_count(&json, "saving", at->saving_ns);
        encode_count(&json, "gain", at->gain);
        encode_count(&json, "total", at->total);
        encode_text(&json, "value", at->count ? short_name(value_text(at, 0)) : "");
        encode_count(&json, "count", at->count ? at->top[0].count : 0);
        encode_close(&json, '}');
    }
    encode_close(&json, ']');
    return json;
}

static void encode_notices(encoder *json, const request *asked, const profile *listed,
                           const census *all)
{
    size_t methods = em_saved_method_count(listed->saved);
    filter wanted = asked->filter;
    encode_open(json, "notices", '[');
    if (listed->methods.count < methods)
        encode_text(
            json, NULL,
            formatted("This report is filtered%s%s%s: its lists and timeline show %s of the "
                      "%s methods. The totals and shares are the whole run's.",
                      wanted.name ? JOINED(" by the name '", wanted.name, "'") : "",
                      wanted.module ? JOINED(" by the module '", wanted.module, "'") : "",
                      listed->methods.count == asked->top ? " to the hottest" : "",
                      count_text(listed->methods.count), count_text(methods)));
    if (all->cut_histories)
        encode_text(json, NULL,
                    formatted("The history of %s of the methods keeps only its first and last "
                              "events, so the timeline may lack some.",
                              count_text(all->cut_histories)));
    if (em_saved_runs(listed->saved) > 1)
        encode_text(json, NULL,
                    "Several runs were added up. Each method's history is that of one.");
    if (listed->time_ns <= 0 && listed->work > 0)
        encode_text(json, NULL, "The profile has no time, so shares are of the counted work.");
    if (all->approximate)
        encode_text(json, NULL, "Threads outnumbered the lanes, so counts may be low.");
    encode_close(json, ']');
}

static void encode_findings(encoder *json, const profile *listed, const findings *found)
{
    encode_open(json, "findings", '[');
    for (const finding *each = found->items; each < found->items + found->count; each++) {
        size_t place = each->method.name ? 0 : listed->methods.count;
        while (place < listed->methods.count &&
               listed->methods.items[place].index != each->method.index)
            place++;
        encode_open(json, NULL, '{');
        encode_text(json, "what", each->what);
        encode_text(json, "advice", advice_in_turn(found, (size_t)(each - found->items)));
        if (place < listed->methods.count)
            encode_count(json, "method", place);
        else
            encode_null(json, "method");
        encode_close(json, '}');
    }
    encode_close(json, ']');
}

static void encode_totals(encoder *json, const profile *source, census *all)
{
    compile_totals made = census_compiles(all, source);
    encode_count(json, "runs", em_saved_runs(source->saved));
    encode_count(json, "duration_ns", em_saved_duration_ns(source->saved));
    encode_real(json, "work", source->work);
    encode_real(json, "time_ns", source->time_ns);
    encode_count(json, "methods", em_saved_method_count(source->saved));
    encode_count(json, "promoted", all->promoted);
    encode_count(json, "compiles", made.compiles);
    encode_count(json, "failures", made.failures);
    encode_count(json, "deopts", made.deopts);
    encode_count(json, "compile_ns", made.compile_ns);
    encode_count(json, "waiting_ns", all->waiting_ns);
    encode_flag(json, "totals_partial", !made.whole);
    encode_open(json, "tier_ns", '[');
    for (size_t tier = 0; tier < EM_MAX_TIERS; tier++)
        encode_count(json, NULL, all->tiers[tier].time_ns);
    encode_close(json, ']');
}

/* Returns how many value sites ran. */
static size_t write_methods(const profile *source, FILE *out)
{
    report_writer writer = {.out = out, .sites = RANKING(site, LISTED_SITES)};
    write_index(source, out);
    encode_open(&writer.events, NULL, '[');
    for (size_t i = 0; i < source->methods.count; i++) {
        record method = profile_open(source, i);
        add_details(&writer, source, &method, i);
        em_saved_method_close(method.raw);
        if (writer.chunk.text.count >= CHUNK_BYTES || i + 1 == source->methods.count)
            write_chunk(&writer, i + 1);
    }
    encode_close(&writer.events, ']');
    write_data("events", writer.events, out);
    write_data("sites", encode_best_sites(&writer.sites), out);
    free(writer.chunk.text.items);
    return writer.sites.offered;
}

void run_report(const request *asked, FILE *out)
{
    refuse_terminal(out, "a report");
    census all = {.sites = RANKING(site, 1)};
    profile source = profile_scan(read_inputs(asked->inputs), (filter){0},
                                  (visitor){census_visit, &all, WANT_ALL});
    findings found = findings_of(&source, &all);
    encoder facts = {0};
    encode_open(&facts, NULL, '{');
    encode_totals(&facts, &source, &all);
    profile_filter(&source, asked->filter);
    profile_rank(&source, by_time, asked->top);

    const char *head_end = strstr(report_html, "</head>");
    fprintf(out, "%.*s<style>\n%s</style>\n%s", (int)(head_end - report_html), report_html,
            report_css, head_end);
    encode_count(&facts, "sites", write_methods(&source, out));
    encode_text(&facts, "title", inputs_text(asked->inputs));
    encode_notices(&facts, asked, &source, &all);
    encode_findings(&facts, &source, &found);
    encode_close(&facts, '}');
    write_data("facts", facts, out);
    fprintf(out, "<script>\n%s</script>\n", report_js);
    ranking_free(&all.sites);
    census_free(&all);
    profile_free(&source);
}
