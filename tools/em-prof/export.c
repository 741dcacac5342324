/* The text formats of `export`: LLVM's proftext, lcov's tracefile, and JSON. */
#include "prof.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* proftext */

/* LLVM reserves the two largest counts as marks for hot and warm functions. */
static uint64_t llvm_count(uint64_t count)
{
    return count < UINT64_MAX - 2 ? count : UINT64_MAX - 2;
}

/* On a line of its own, a name must not read as a comment, a header, a bitmap or a number. */
static const char *llvm_name(const char *name)
{
    return escaped_for(*name ? name : "(unnamed)", "#:$* 0123456789", "");
}

static void write_llvm_site(const site *at, FILE *out)
{
    /* What is not known keeps the site's total right, except among integers, which have no way to
     * say it. */
    bool has_rest = at->unknown && at->kind != EM_VALUE_INTEGER;
    fprintf(out, "%zu\n", at->count + has_rest);
    for (size_t i = 0; i < at->count; i++)
        fprintf(out, "%s:%" PRIu64 "\n",
                at->symbols[i] ? llvm_name(at->symbols[i]) : number_text(at->top[i].value),
                llvm_count(at->top[i].count));
    if (has_rest)
        fprintf(out, "** External Symbol **:%" PRIu64 "\n", llvm_count(at->unknown));
}

static void write_llvm_values(const em_saved_method *method, FILE *out)
{
    /* In LLVM's numbering: indirect call targets, memory operation sizes, virtual tables. */
    static const em_value_kind kinds[] = {EM_VALUE_TARGET, EM_VALUE_INTEGER, EM_VALUE_OBJECT};
    size_t count, of_kind[LENGTH(kinds)] = {0}, kinds_used = 0;
    const em_value_counts *all = em_snapshot_values(method->snapshot, &count);
    for (size_t i = 0; i < count; i++)
        kinds_used += of_kind[all[i].kind]++ == 0;
    if (kinds_used)
        fprintf(out, "# Value kinds:\n%zu\n", kinds_used);
    for (size_t k = 0; k < LENGTH(kinds); k++) {
        if (of_kind[kinds[k]])
            fprintf(out, "# Kind, then its sites:\n%zu\n%zu\n", k, of_kind[kinds[k]]);
        for (size_t i = 0; i < count; i++) {
            if (all[i].kind != kinds[k])
                continue;
            site at = site_of(method, &all[i]);
            write_llvm_site(&at, out);
        }
    }
}

static void write_llvm_counter(uint64_t count, FILE *out)
{
    /* Most of the file is these lines, and fprintf() would take most of the time. */
    char line[DECIMAL_DIGITS + 1], *start = decimal(line + DECIMAL_DIGITS, llvm_count(count));
    line[DECIMAL_DIGITS] = '\n';
    fwrite_unlocked(start, 1, (size_t)(line + sizeof line - start), out);
}

static void write_proftext(const profile *source, FILE *out)
{
    fputs("# From libem. A function's counters are its entries, then its edges by key.\n:fe\n",
          out);
    bool *homonyms = profile_homonyms(source);
    for (size_t i = 0; i < source->methods.count; i++) {
        const digest *totals = &source->methods.items[i];
        em_saved_method *method = profile_open(source, i);
        size_t count;
        const em_edge_count *edges = edges_of(method, &count);
        fprintf(out, "\n%s\n# Func Hash:\n%" PRIu32 "\n# Num Counters:\n%zu\n# Counter Values:\n",
                llvm_name(unique_name(totals, homonyms[i])), method->checksum,
                1 + (count ? count : totals->backedges > 0));
        write_llvm_counter(totals->entries, out);
        for (size_t k = 0; k < count; k++)
            write_llvm_counter(edges[k].count, out);
        if (!count && totals->backedges)
            write_llvm_counter(totals->backedges, out);
        write_llvm_values(method, out);
        em_saved_method_close(method);
    }
    free(homonyms);
}

/* lcov */

typedef struct line_count {
    uint32_t line;
    size_t method; /* its place in the profile */
    uint64_t count;
} line_count;

typedef struct branch_count {
    uint32_t line;
    size_t block, arm; /* blocks are numbered through the file, as methods can share a line */
    uint64_t count;
    bool reached;
} branch_count;

typedef struct function_line {
    uint32_t line;
    size_t method;
} function_line;

typedef struct source_file {
    const char *path;
    size_t blocks;
    VECTOR(function_line) functions;
    VECTOR(line_count) lines;
    VECTOR(branch_count) branches;
} source_file;

static void gather_coverage(source_file *file, const em_saved_method *method, size_t place)
{
    size_t block_count, edge_count;
    const em_block_count *blocks = em_snapshot_blocks(method->snapshot, &block_count);
    const em_edge_count *edges = edges_of(method, &edge_count);
    PUSH(file->functions, (function_line){first_line_of(method), place});
    for (size_t i = 0; i < block_count; i++)
        if (blocks[i].line)
            PUSH(file->lines, (line_count){blocks[i].line, place, blocks[i].count});

    struct {
        size_t all, seen;
    } *arms = allocated(calloc(block_count + 1, sizeof *arms));
    for (size_t i = 0; i < edge_count; i++)
        arms[edges[i].from].all++;
    for (size_t i = 0; i < edge_count; i++) {
        uint32_t from = edges[i].from;
        if (arms[from].all > 1 && blocks[from].line)
            PUSH(file->branches,
                 (branch_count){blocks[from].line, file->blocks + from, arms[from].seen++,
                                edges[i].count, blocks[from].count > 0});
    }
    file->blocks += block_count;
    free(arms);
}

static int compare_lines(const void *left, const void *right)
{
    const line_count *a = left, *b = right;
    if (a->line != b->line)
        return a->line < b->line ? -1 : 1;
    return (a->method > b->method) - (a->method < b->method);
}

/* A line ran as often as its busiest block, added up over the methods that share it. */
static void write_lcov_lines(source_file *file, FILE *out)
{
    size_t found = 0, hit = 0;
    const line_count *at = file->lines.items, *end = at + file->lines.count;
    qsort(file->lines.items, file->lines.count, sizeof *at, compare_lines);
    while (at < end) {
        uint32_t line = at->line;
        uint64_t total = 0;
        while (at < end && at->line == line) {
            uint64_t busiest = 0;
            for (const line_count *first = at; at < end && compare_lines(first, at) == 0; at++)
                busiest = at->count > busiest ? at->count : busiest;
            total = saturating_add(total, busiest);
        }
        fprintf(out, "DA:%" PRIu32 ",%" PRIu64 "\n", line, total);
        found++;
        hit += total > 0;
    }
    fprintf(out, "LF:%zu\nLH:%zu\n", found, hit);
}

static void write_lcov_file(source_file *file, const profile *source, const bool *homonyms,
                            FILE *out)
{
    /* genhtml copies a file's name into its pages as it is. */
    fprintf(out, "TN:\nSF:%s\n", escaped_for(file->path, "", "<>\""));
    size_t hit = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < file->functions.count; i++) {
            function_line function = file->functions.items[i];
            const digest *method = &source->methods.items[function.method];
            fprintf(out, "%s:%" PRIu64 ",%s\n", pass ? "FNDA" : "FN",
                    pass ? method->entries : function.line,
                    escaped_for(unique_name(method, homonyms[function.method]), "", ","));
            hit += pass && method->entries;
        }
    }
    fprintf(out, "FNF:%zu\nFNH:%zu\n", file->functions.count, hit);
    hit = 0;
    for (size_t i = 0; i < file->branches.count; i++) {
        const branch_count *branch = &file->branches.items[i];
        fprintf(out, branch->reached ? "BRDA:%u,%zu,%zu,%" PRIu64 "\n" : "BRDA:%u,%zu,%zu,-\n",
                branch->line, branch->block, branch->arm, branch->count);
        hit += branch->count > 0;
    }
    fprintf(out, "BRF:%zu\nBRH:%zu\n", file->branches.count, hit);
    write_lcov_lines(file, out);
    fputs("end_of_record\n", out);
}

static void write_lcov(const profile *source, FILE *out)
{
    names paths = {0};
    VECTOR(source_file) files = {0};
    for (size_t i = 0; i < source->methods.count; i++) {
        const char *path = source->methods.items[i].file;
        em_saved_method *method = profile_open(source, i);
        if (path && *path && first_line_of(method)) {
            size_t number = names_number(&paths, path);
            if (number >= files.count)
                PUSH(files, (source_file){.path = path});
            gather_coverage(&files.items[number], method, i);
        }
        em_saved_method_close(method);
    }
    if (!files.count)
        fail("lcov needs source lines, and the profile has none: for em-run, compile with -g");
    bool *homonyms = profile_homonyms(source);
    for (size_t i = 0; i < files.count; i++) {
        source_file *file = &files.items[i];
        write_lcov_file(file, source, homonyms, out);
        free(file->functions.items);
        free(file->lines.items);
        free(file->branches.items);
    }
    free(homonyms);
    free(files.items);
    names_free(&paths);
}

/* JSON */

static void write_everything(const profile *source, FILE *out)
{
    static const column access_columns[] = {
        {"kind", NULL}, {"name", NULL}, {"reads", NULL}, {"writes", NULL}, {"order", NULL}};
    sheet *page = sheet_open(out, true);
    sheet_fact(page, "version", NULL, NUMBER(1));
    sheet_fact(page, "runs", NULL, COUNT(em_saved_runs(source->saved)));
    sheet_fact(page, "duration_ns", NULL, TIME(em_saved_duration_ns(source->saved)));
    sheet_table(page, "methods", NULL, NULL, 0);
    for (size_t i = 0; i < source->methods.count; i++) {
        em_saved_method *method = profile_open(source, i);
        encode_method(sheet_json_row(page), method);
        em_saved_method_close(method);
    }
    sheet_table(page, "accesses", NULL, access_columns, LENGTH(access_columns));
    em_access_count access;
    for (size_t i = 0; em_saved_access_at(source->saved, i, &access); i++)
        SHEET_ROW(page, TEXT(access.kind), TEXT(access.name), COUNT(access.reads),
                  COUNT(access.writes), NUMBER(access.order));
    sheet_close(page);
}

void run_export(const request *asked, FILE *out)
{
    static void (*const writers[])(const profile *, FILE *) = {write_proftext, write_everything,
                                                               write_pprof, write_lcov};
    static const char formats[] = "proftext, json, pprof, lcov";
    if (!asked->format)
        fail_usage("export needs --format, one of %s", formats);
    size_t format = choose("--format", asked->format, formats);
    if (writers[format] == write_pprof)
        refuse_terminal(out, "pprof");
    profile source =
        profile_scan(read_inputs(asked->inputs, asked->input_count), asked->filter, NULL, NULL);
    if (asked->top != SIZE_MAX)
        profile_rank(&source, by_work, asked->top);
    writers[format](&source, out);
    profile_free(&source);
}
