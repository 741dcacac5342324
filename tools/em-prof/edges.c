/* The edges command, and its table. */
#include "prof.h"

static edge edge_of(const record *method, const em_edge_count *counts)
{
    edge result = {.module = method->raw->module, .method = method->raw->name, .counts = *counts};
    if (method->block_count) {
        result.has_graph = true;
        result.file = method->raw->file;
        result.from = method->blocks[counts->from];
        result.to_line = counts->to == EM_FLOW_EXIT ? 0 : method->blocks[counts->to].line;
    }
    return result;
}

void offer_edges(ranking *edges, const record *method, bool only_branches)
{
    for (size_t i = 0; i < method->edge_count; i++) {
        const em_edge_count *each = &method->edges[i];
        if (only_branches && (!each->count || (method->block_count &&
                                               each->count == method->blocks[each->from].count)))
            continue;
        edge *room = ranking_offer(edges, (double)each->count, sizeof *room);
        if (room)
            *room = edge_of(method, each);
    }
}

/* "name.c:12 -> 15", or NULL. */
static const char *lines_text(const edge *at)
{
    uint32_t from = at->from.line, to = at->to_line;
    if (!from && !to)
        return NULL;
    const char *place = place_text((source_place){at->file, from ? from : to});
    return !from              ? JOINED("-> ", place)
           : to && to != from ? JOINED(place, " -> ", number_text(to))
                              : place;
}

void show_edges(sheet *page, const char *heading, ranking *edges, bool name_methods)
{
    static const column columns[] = {{"count", "COUNT"},  {"taken", " TAKEN"},  {"key", "EDGE"},
                                     {"from", "FROM"},    {"to", "TO"},         {NULL, "LINES"},
                                     {"how", "HOW"},      {"method", "METHOD"}, {"module", NULL},
                                     {"file", NULL},      {"from_line", NULL},  {"to_line", NULL},
                                     {"source", "SOURCE"}};
    sheet_table(page, "edges", heading, columns, LENGTH(columns));
    for (const edge *at; (at = ranking_next(edges));) {
        const em_edge_count *counts = &at->counts;
        SHEET_ROW(page, COUNT(counts->count),
                  at->has_graph ? BAR(share_of((double)counts->count, (double)at->from.count))
                                : NONE,
                  NUMBER(counts->key), at->has_graph ? NUMBER(counts->from) : NONE,
                  at->has_graph && counts->to != EM_FLOW_EXIT ? NUMBER(counts->to) : NONE,
                  TEXT(lines_text(at)),
                  counts->flags & EM_COUNT_ESTIMATED  ? TONED("estimated", TONE_DIM)
                  : counts->flags & EM_COUNT_REPAIRED ? TONED("repaired", TONE_WARY)
                  : counts->flags & EM_COUNT_DERIVED  ? TONED("derived", TONE_DIM)
                                                      : TONED("counted", TONE_DIM),
                  name_methods ? NAME(at->method) : NONE, TEXT(at->module), TEXT(at->file),
                  NUMBER(at->from.line), NUMBER(at->to_line),
                  TONED(source_line((source_place){at->file, at->from.line}), TONE_DIM));
    }
}

static void visit_edges(void *edges, const record *method)
{
    offer_edges(edges, method, false);
}

void run_edges(const request *asked, FILE *out)
{
    ranking edges = RANKING(edge, asked->top);
    profile source = profile_scan(read_inputs(asked->inputs), asked->filter,
                                  (visitor){visit_edges, &edges, EM_SAVED_EDGES});
    sheet *page = sheet_open(out, asked->json);
    sheet_fact(page, "total", NULL, COUNT(edges.offered));
    show_edges(page, NULL, &edges, true);
    note_rest(page, edges.order.count, edges.offered, "edges");
    sheet_close(page);
    profile_free(&source);
}
