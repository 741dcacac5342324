/* The commands, and the tables that several of them show. */
#ifndef PROF_PROF_H
#define PROF_PROF_H

#include "analysis.h"
#include "sheet.h"

/* The command line, as the commands see it. */
typedef struct request {
    inputs inputs;
    size_t first_new; /* the inputs before --versus, or 0 */
    filter filter;
    size_t top; /* SIZE_MAX for all */
    bool json;
    const char *sort, *format, *kind, *output; /* each may be NULL */
} request;

void run_summary(const request *asked, FILE *out);
void run_methods(const request *asked, FILE *out);
void run_values(const request *asked, FILE *out);
void run_edges(const request *asked, FILE *out);
void run_explain(const request *asked, FILE *out);
void run_diff(const request *asked, FILE *out);
void run_tune(const request *asked, FILE *out);
void run_order(const request *asked, FILE *out);
void run_report(const request *asked, FILE *out);
void run_export(const request *asked, FILE *out);

/* Everything about a method, as `export --format json` and the report give it. */
void encode_method(encoder *json, const profile *source, const record *opened, bool with_source);
void encode_site_members(encoder *json, const profile *source, const site *at, bool with_source);
void write_pprof(const profile *source, FILE *out);

/* A copy that outlives the method's record. */
typedef struct edge {
    const char *module, *method;
    em_edge_count counts;
    bool has_graph; /* without one, the rest is zero */
    const char *file;
    em_block_count from;
    uint32_t to_line;
} edge;

/* Parts of one command's answer that others show too. */
void show_methods(sheet *page, const profile *source, const char *key, const char *heading);
size_t show_values(sheet *page, const profile *source, const char *heading, ranking *sites,
                   bool name_methods);
void show_edges(sheet *page, const char *heading, ranking *edges, bool name_methods);
void offer_edges(ranking *edges, const record *method, bool only_branches);

#endif
