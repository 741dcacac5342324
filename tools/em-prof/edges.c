/* The edges command, and its table. */
#include "prof.h"

#include <inttypes.h>
#include <string.h>

static edge edge_of(const em_saved_method *method, const em_edge_count *counts)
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
    const char *file = at->file ? basename(at->file) : "";
    if (!from)
        return formatted("-> %s:%" PRIu32, file, to);
    return to && to != from ? formatted("%s:%" PRIu32 " -> %" PRIu32, file, from, to)
                            : formatted("%s:%" PRIu32, file, from);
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

static void visit_edges(void *edges, const em_saved_method *method, const digest *totals)
{
    (void)totals;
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
