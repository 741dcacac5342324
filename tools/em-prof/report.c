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

static void add_details(report_writer *writer, const em_saved_method *method, size_t place)
{
    encode_method(&writer->chunk, method);
    encode_line(&writer->chunk, false);
    offer_sites(&writer->sites, method, place);
    for (size_t i = 0; i < method->history_count; i++) {
        const em_history *event = &method->history[i];
        const uint64_t fields[] = {place, event_kind_of(event), event->tier, event->time_ns / 1000,
                                   event->compile_ns / 1000};
        for (size_t k = 0; k < LENGTH(fields); k++)
            encode_count(&writer->events, NULL, fields[k]);
    }
}

/* The order of the fields is that of `methods` in report.js. */
static encoder encode_index(const profile *source)
{
    encoder json = {0};
    encode_open(&json, NULL, '[');
    for (size_t i = 0; i < source->methods.count; i++) {
        const digest *method = &source->methods.items[i];
        const uint64_t fields[] = {method->work,
                                   method->entries,
                                   method->tier,
                                   method->compile_ns,
                                   (uint64_t)method->deopts + method->failures,
                                   method->waiting};
        encode_line(&json, true);
        encode_open(&json, NULL, '[');
        encode_text(&json, NULL, method->name);
        encode_text(&json, NULL, source->many_modules ? method->module : "");
        for (size_t k = 0; k < LENGTH(fields); k++)
            encode_count(&json, NULL, fields[k]);
        encode_close(&json, ']');
    }
    encode_close(&json, ']');
    return json;
}

static encoder encode_best_sites(ranking *sites)
{
    encoder json = {0};
    encode_open(&json, NULL, '[');
    size_t count = ranking_sort(sites);
    for (size_t i = 0; i < count; i++) {
        const site *at = ranking_at(sites, i);
        encode_open(&json, NULL, '{');
        encode_count(&json, "method", at->method_index);
        encode_count(&json, "key", at->key);
        encode_text(&json, "class", site_class_text(at->class));
        encode_count(&json, "gain", at->gain);
        encode_count(&json, "total", at->total);
        encode_text(&json, "value", at->count ? value_text(at, 0) : "");
        encode_count(&json, "count", at->top[0].count);
        encode_close(&json, '}');
    }
    encode_close(&json, ']');
    return json;
}

static encoder encode_facts(const request *asked, const profile *source, size_t site_count)
{
    encoder json = {0};
    encode_open(&json, NULL, '{');
    encode_text(&json, "title", inputs_text(asked));
    encode_count(&json, "runs", em_saved_runs(source->saved));
    encode_count(&json, "duration_ns", em_saved_duration_ns(source->saved));
    encode_real(&json, "work", source->work);
    encode_count(&json, "sites", site_count);
    encode_close(&json, '}');
    return json;
}

static void write_profile(const request *asked, const profile *source, FILE *out)
{
    report_writer writer = {.out = out, .sites = RANKING(site, LISTED_SITES)};
    write_data("methods", encode_index(source), out);
    encode_open(&writer.events, NULL, '[');
    for (size_t i = 0; i < source->methods.count; i++) {
        em_saved_method *method = profile_open(source, i);
        add_details(&writer, method, i);
        em_saved_method_close(method);
        if (writer.chunk.text.count >= CHUNK_BYTES || i + 1 == source->methods.count)
            write_chunk(&writer, i + 1);
    }
    encode_close(&writer.events, ']');
    write_data("facts", encode_facts(asked, source, writer.sites.offered), out);
    write_data("events", writer.events, out);
    write_data("sites", encode_best_sites(&writer.sites), out);
    ranking_free(&writer.sites);
    free(writer.chunk.text.items);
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
