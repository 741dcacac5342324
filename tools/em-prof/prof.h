/* The command line as the commands see it, and the commands. */
#ifndef PROF_PROF_H
#define PROF_PROF_H

#include "analysis.h"

#include <em/manager.h>

typedef struct request {
    em_saved_input *inputs;
    size_t input_count;
    filter filter;
    size_t top; /* SIZE_MAX for all */
    bool json;
    const char *sort, *format, *kind, *output; /* each may be NULL */
} request;

/* Finds `word` in `choices`, which reads like "a, b, c", or fails with a message that lists them.
 * Letter case does not matter. NULL picks the first. */
size_t choose(const char *what, const char *word, const char *choices);

/* The sum of the inputs. */
em_saved *read_inputs(const em_saved_input *inputs, size_t count);

/* The inputs' file names, for a heading. Temporary. */
const char *inputs_text(const request *asked);

void run_summary(const request *asked, FILE *out);
void run_methods(const request *asked, FILE *out);
void run_values(const request *asked, FILE *out);
void run_edges(const request *asked, FILE *out);
void run_explain(const request *asked, FILE *out);
void run_diff(const request *asked, FILE *out);
void run_order(const request *asked, FILE *out);
void run_report(const request *asked, FILE *out);
void run_export(const request *asked, FILE *out);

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

edge edge_of(const em_saved_method *method, const em_edge_count *counts);
const char *source_text(const edge *at); /* "name.c:12 -> 15", or NULL. Temporary */

/* Parts of one command's answer that others show too. */
void show_values(sheet *page, const char *heading, ranking *sites, bool name_methods);
void show_edges(sheet *page, const char *heading, ranking *edges, bool name_methods);
void offer_edges(ranking *edges, const em_saved_method *method, bool only_branches);

#endif
