/* The HTML report: report.html, with the profile as data for its script.
 *
 * The index of every method is plain JSON, read at once. The rest is deflated in chunks that the
 * page opens when a method is chosen, which is what keeps a large profile small and quick to show.
 */
#include "prof.h"

#include <resolv.h>
#include <stdlib.h>
#include <string.h>

#include <zlib.h>

#define EMBED(symbol, file)                                                           \
    __asm__(".pushsection .rodata\n" #symbol ": .incbin \"tools/em-prof/" file "\"\n" \
            ".byte 0\n.popsection");                                                  \
    extern const char(symbol)[] __attribute__((visibility("hidden")))

EMBED(report_html, "page/report.html");
EMBED(report_css, "page/report.css");
EMBED(report_common_js, "page/common.js");
EMBED(report_timeline_js, "page/timeline.js");
EMBED(report_graph_js, "page/graph.js");
EMBED(report_js, "page/report.js");

enum { CHUNK_BYTES = 1 << 18, LISTED_SITES = 10000 };

typedef struct report_writer {
    FILE *out;
    VECTOR(char) chunk;
    size_t chunk_start; /* the place of its first method */
    json_t *events;
    ranking sites;
} report_writer;

/* In a script element only '<' can start markup, and in JSON it can only be inside a string. */
static void write_inert(json_t *value, FILE *out)
{
    size_t length;
    for (const char *text = json_compact(value, &length); *text; text += length) {
        length = strcspn(text, "<");
        fwrite(text, 1, length, out);
        if (text[length]) {
            fputs("\\u003c", out);
            length++;
        }
    }
}

static void write_data(const char *name, json_t *value, FILE *out)
{
    fprintf(out, "<script type=\"application/json\" id=\"%s-data\">", name);
    write_inert(value, out);
    fputs("</script>\n", out);
}

static void write_chunk(report_writer *writer, size_t next_start)
{
    uLongf packed_size = compressBound(writer->chunk.count);
    size_t text_size = packed_size / 3 * 4 + 8;
    Bytef *packed = allocated(malloc(packed_size));
    char *text = allocated(malloc(text_size));
    if (compress2(packed, &packed_size, (const Bytef *)writer->chunk.items, writer->chunk.count,
                  Z_BEST_SPEED) != Z_OK ||
        b64_ntop(packed, packed_size, text, text_size) < 0)
        fail("out of memory");
    fprintf(writer->out, "<script type=\"text/plain\" data-first=\"%zu\">%s</script>\n",
            writer->chunk_start, text);
    free(text);
    free(packed);
    writer->chunk.count = 0;
    writer->chunk_start = next_start;
}

static void add_details(report_writer *writer, const em_saved_method *method, size_t place)
{
    size_t length;
    const char *text = json_compact(method_json(method), &length);
    RESERVE(writer->chunk, writer->chunk.count + length + 1);
    memcpy(writer->chunk.items + writer->chunk.count, text, length);
    writer->chunk.count += length;
    PUSH(writer->chunk, '\n');
    offer_sites(&writer->sites, method, place);
    for (size_t i = 0; i < method->history_count; i++) {
        const em_history *event = &method->history[i];
        const uint64_t fields[] = {place, event_kind_of(event), event->tier, event->time_ns / 1000,
                                   event->compile_ns / 1000};
        for (size_t k = 0; k < LENGTH(fields); k++)
            json_push(writer->events, json_count(fields[k]));
    }
}

/* The order of the fields is that of `methods` in report.js. */
static void write_index(const profile *source, FILE *out)
{
    fputs("<script type=\"application/json\" id=\"methods-data\">[", out);
    for (size_t i = 0; i < source->methods.count; i++) {
        const digest *method = &source->methods.items[i];
        const uint64_t fields[] = {method->work, method->entries, method->tier, method->compile_ns,
                                   (uint64_t)method->deopts + method->failures};
        json_t *row = json_array();
        json_push(row, json_text(method->name));
        json_push(row, json_text(source->many_modules ? method->module : ""));
        for (size_t k = 0; k < LENGTH(fields); k++)
            json_push(row, json_count(fields[k]));
        fputs(i ? ",\n" : "\n", out);
        write_inert(row, out);
    }
    fputs("]</script>\n", out);
}

static json_t *best_sites_json(ranking *sites)
{
    json_t *list = allocated(json_array());
    size_t count = ranking_sort(sites);
    for (size_t i = 0; i < count; i++) {
        const site *at = ranking_at(sites, i);
        json_t *object = json_object();
        json_put(object, "method", json_count(at->method_index));
        json_put(object, "key", json_count(at->key));
        json_put(object, "class", json_text(site_class_text(at->class)));
        json_put(object, "gain", json_count(at->gain));
        json_put(object, "total", json_count(at->total));
        json_put(object, "value", json_text(at->count ? value_text(at, 0) : ""));
        json_put(object, "count", json_count(at->top[0].count));
        json_push(list, object);
    }
    return list;
}

static void write_profile(const request *asked, const profile *source, FILE *out)
{
    report_writer writer = {
        .out = out, .events = allocated(json_array()), .sites = RANKING(site, LISTED_SITES)};
    write_index(source, out);
    for (size_t i = 0; i < source->methods.count; i++) {
        em_saved_method *method = profile_open(source, i);
        add_details(&writer, method, i);
        em_saved_method_close(method);
        if (writer.chunk.count >= CHUNK_BYTES || i + 1 == source->methods.count)
            write_chunk(&writer, i + 1);
    }
    json_t *facts = json_object();
    json_put(facts, "title", json_text(inputs_text(asked)));
    json_put(facts, "runs", json_count(em_saved_runs(source->saved)));
    json_put(facts, "duration_ns", json_count(em_saved_duration_ns(source->saved)));
    json_put(facts, "work", json_share(source->work));
    json_put(facts, "sites", json_count(writer.sites.offered));
    write_data("facts", facts, out);
    write_data("events", writer.events, out);
    write_data("sites", best_sites_json(&writer.sites), out);
    ranking_free(&writer.sites);
    free(writer.chunk.items);
}

void run_report(const request *asked, FILE *out)
{
    refuse_terminal(out, "a report");
    profile source =
        profile_scan(read_inputs(asked->inputs, asked->input_count), asked->filter, NULL, NULL);
    profile_rank(&source, by_work, asked->top);
    const char *head_end = strstr(report_html, "</head>");
    fprintf(out, "%.*s<style>\n%s</style>\n%s", (int)(head_end - report_html), report_html,
            report_css, head_end);
    write_profile(asked, &source, out);
    fprintf(out, "<script>\n%s%s%s%s</script>\n", report_common_js, report_graph_js,
            report_timeline_js, report_js);
    profile_free(&source);
}
