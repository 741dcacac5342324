/* The values command, and its table. */
#include "prof.h"
#include "site_notes.h"

static void show_site(sheet *page, const profile *source, const site *at, bool name_method)
{
    enum { FEW = 4, SITE_COLUMN = 4 };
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
        SHEET_ROW(page,
                  !first                ? NONE
                  : source->time_ns > 0 ? TIME(at->saving_ns)
                                        : COUNT(at->gain),
                  first ? counted(at->precision, at->total) : NONE,
                  first ? TONED(site_class_names[at->class], tones[at->class]) : NONE,
                  first && name_method ? TONED(short_name(at->method), TONE_BOLD) : NONE,
                  first ? TEXT(site_text(at)) : NONE,
                  BAR(share_of((double)(i < shown ? at->top[i].count : others), total)),
                  i == shown       ? TONED("  (others)", TONE_DIM)
                  : i < at->guards ? TONED(JOINED("* ", short_name(value_text(at, i))), TONE_BOLD)
                                   : TEXT(JOINED("  ", short_name(value_text(at, i)))));
    }
    const char *line = source_line(place_of_site(at->name, at->file));
    if (line)
        sheet_remark(page, SITE_COLUMN, line);
    site_notes notes = notes_of(source, at);
    for (size_t i = 0; i < LENGTH(notes.texts); i++)
        if (notes.texts[i])
            sheet_remark(page, SITE_COLUMN, notes.texts[i]);
}

typedef struct site_table {
    const profile *source;
    const ranking *sites;
    uint64_t fewest_events;
    bool name_methods;
} site_table;

static void make_rows(sheet *page, const void *context, size_t place)
{
    enum { AHEAD = 8 }; /* sites, whose memory is fetched early */
    const site_table *table = context;
    const site *at = ranking_at(table->sites, place);
    if (place + AHEAD < table->sites->order.count) {
        const site *soon = ranking_at(table->sites, place + AHEAD / 2);
        const site *later = ranking_at(table->sites, place + AHEAD);
        __builtin_prefetch(later);
        __builtin_prefetch(&later->total);
        __builtin_prefetch(&later->top[1]);
        __builtin_prefetch(soon->method);
        __builtin_prefetch(soon->name);
        __builtin_prefetch(soon->count ? soon->top[0].symbol : NULL);
    }
    if (at->total < table->fewest_events)
        return;
    if (!sheet_is_json(page)) {
        show_site(page, table->source, at, table->name_methods);
        return;
    }
    encoder *json = sheet_json_row(page);
    encode_open(json, NULL, '{');
    encode_text(json, "method", at->method);
    encode_text(json, "module", at->module);
    encode_site_members(json, table->source, at, true);
    encode_close(json, '}');
}

size_t show_values(sheet *page, const profile *source, const char *heading, ranking *sites,
                   bool name_methods)
{
    enum { HARDLY = 1000 }; /* so many times fewer events than the busiest site in the table */
    static column columns[] = {{NULL, "GAIN"}, {NULL, "EVENTS"}, {NULL, "CLASS"},  {NULL, "METHOD"},
                               {NULL, "SITE"}, {NULL, " SHARE"}, {NULL, "  VALUE"}};
    columns[0].title = source->time_ns > 0 ? "SAVING" : "GAIN";
    sheet_table(page, "sites", heading, columns, LENGTH(columns));
    size_t count = ranking_sort(sites), shown = count;
    uint64_t fewest = 0;
    for (size_t i = 0; sites->limit != SIZE_MAX && i < count; i++)
        fewest = emi_max(fewest, ((const site *)ranking_at(sites, i))->total / HARDLY);
    for (size_t i = 0; fewest && i < count; i++)
        shown -= ((const site *)ranking_at(sites, i))->total < fewest;
    sheet_rows(page, count, make_rows, &(site_table){source, sites, fewest, name_methods});
    ranking_free(sites);
    return shown;
}

static void visit_sites(void *sites, const record *method)
{
    offer_sites(sites, method);
}

void run_values(const request *asked, FILE *out)
{
    ranking sites = RANKING(site, asked->top);
    profile source = profile_scan(read_inputs(asked->inputs), asked->filter,
                                  (visitor){visit_sites, &sites, EM_SAVED_VALUES});
    sheet *page = sheet_open(out, asked->json);
    sheet_fact(page, "total", NULL, COUNT(sites.offered));
    size_t shown = show_values(page, &source, NULL, &sites, true);
    if (sites.offered)
        sheet_note(page, TONE_DIM,
                   source.time_ns > 0 ? "* is worth a guard, and a note says if one was installed. "
                                        "SAVING is a rough guess at the time that such guards save."
                                      : "* is worth a guard, and a note says if one was installed. "
                                        "GAIN is the dispatches that those guards would save.");
    note_rest(page, shown, sites.offered, "value sites that ran");
    sheet_close(page);
    profile_free(&source);
}
