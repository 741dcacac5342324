/* The text formats of `export`: LLVM's proftext, lcov's tracefile, and JSON. */
#include "prof.h"

#include "base/tracefile.h"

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

static void put_text(text_buffer *out, const char *text)
{
    append(out, text, strlen(text));
}

/* Ends the line too. */
static void put_count(text_buffer *out, const char *before, uint64_t count)
{
    char line[DECIMAL_DIGITS + 2] = {[DECIMAL_DIGITS] = '\n'};
    if (*before)
        put_text(out, before);
    put_text(out, decimal(line + DECIMAL_DIGITS, llvm_count(count)));
}

static void put_llvm_site(text_buffer *out, const site *at)
{
    /* What is not known keeps the site's total right, except among integers, which have no way to
     * say it. */
    bool has_rest = at->unknown && at->kind != EM_VALUE_INTEGER;
    put_count(out, "", at->count + has_rest);
    for (size_t i = 0; i < at->count; i++) {
        put_text(out,
                 at->top[i].symbol ? llvm_name(at->top[i].symbol) : number_text(at->top[i].value));
        put_count(out, ":", at->top[i].count);
    }
    if (has_rest)
        put_count(out, "** External Symbol **:", at->unknown);
}

static void put_llvm_values(text_buffer *out, const record *method)
{
    /* In LLVM's numbering: indirect call targets, memory operation sizes, virtual tables. */
    static const em_value_kind kinds[] = {EM_VALUE_TARGET, EM_VALUE_INTEGER, EM_VALUE_OBJECT};
    size_t of_kind[LENGTH(kinds)] = {0}, kinds_used = 0;
    for (size_t i = 0; i < method->site_count; i++)
        kinds_used +=
            !is_passed_pointer(method, &method->sites[i]) && of_kind[method->sites[i].kind]++ == 0;
    if (kinds_used)
        put_count(out, "# Value kinds:\n", kinds_used);
    for (size_t k = 0; k < LENGTH(kinds); k++) {
        if (!of_kind[kinds[k]])
            continue;
        put_count(out, "# Kind, then its sites:\n", k);
        put_count(out, "", of_kind[kinds[k]]);
        for (size_t i = 0; i < method->site_count; i++) {
            if (method->sites[i].kind != kinds[k] || is_passed_pointer(method, &method->sites[i]))
                continue;
            site at = site_of(method, &method->sites[i]);
            put_llvm_site(out, &at);
        }
    }
}

typedef struct proftext_job {
    const profile *source;
    FILE *out;
} proftext_job;

static void prepare_llvm_function(const void *context, size_t place, void *item)
{
    enum { USUAL_BYTES = 512 };
    const proftext_job *job = context;
    const digest *totals = &job->source->methods.items[place];
    record method = record_of(totals, WANT_ALL);
    size_t count = method.edge_count;
    text_buffer *out = memset(item, 0, sizeof *out);
    RESERVE(*out, USUAL_BYTES);
    put_text(out, "\n");
    put_text(out, llvm_name(unique_name(totals)));
    put_count(out, "\n# Func Hash:\n", method.raw->checksum);
    put_count(out, "# Num Counters:\n", 1 + (count ? count : totals->backedges > 0));
    put_count(out, "# Counter Values:\n", totals->entries);
    for (size_t k = 0; k < count; k++)
        put_count(out, "", method.edges[k].count);
    if (!count && totals->backedges)
        put_count(out, "", totals->backedges);
    put_llvm_values(out, &method);
    em_saved_method_close(method.raw);
}

static void write_llvm_function(void *context, size_t place, void *item)
{
    (void)place;
    text_buffer *text = item;
    fwrite_unlocked(text->items, 1, text->count, ((proftext_job *)context)->out);
    free(text->items);
}

static void write_proftext(const profile *source, FILE *out)
{
    fputs("# From libem. A function's counters are its entries, then its edges by key.\n:fe\n",
          out);
    proftext_job job = {source, out};
    pipeline_run(&(pipeline){"Writing", source->methods.count, sizeof(text_buffer), &job,
                             prepare_llvm_function, write_llvm_function, NULL, NULL});
}

/* lcov */

typedef struct line_count {
    uint32_t line;
    size_t method; /* its place in the profile */
    uint64_t count;
} line_count;

typedef struct source_file {
    const char *path;
    size_t blocks; /* numbered through the file, as methods can share a line */
    VECTOR(emi_covered_function) functions;
    VECTOR(line_count) lines;
    VECTOR(emi_covered_branch) branches;
} source_file;

/* Its blocks ran as part of its callers, so their zeros say nothing. */
static bool is_only_folded(const record *method)
{
    return method->block_count && !method->blocks[0].count && method->totals.entries;
}

static void gather_lines(source_file *file, const record *method, size_t place)
{
    emi_covered_function function = {.line = first_line_of(method),
                                     .count = method->totals.entries};
    PUSH(file->lines, (line_count){function.line, place, function.count});
    for (size_t i = 0; i < method->block_count; i++) {
        if (method->blocks[i].line && !is_only_folded(method))
            PUSH(file->lines, (line_count){method->blocks[i].line, place, method->blocks[i].count});
        function.last_line = (uint32_t)emi_max(function.last_line, method->blocks[i].line);
    }
    if (function_name_length(method->totals.name) < strlen(method->totals.name))
        return;
    function.name = kept(unique_name(&method->totals));
    PUSH(file->functions, function);
}

static void gather_branches(source_file *file, const record *method)
{
    struct {
        uint32_t all, seen;
    } *arms = allocated(calloc(method->block_count + 1, sizeof *arms));
    for (size_t i = 0; i < method->edge_count; i++)
        arms[method->edges[i].from].all++;
    for (size_t i = 0; i < method->edge_count; i++) {
        uint32_t from = method->edges[i].from;
        if (arms[from].all > 1 && method->blocks[from].line)
            PUSH(file->branches, (emi_covered_branch){method->blocks[from].line, arms[from].seen++,
                                                      file->blocks + from, method->edges[i].count,
                                                      method->blocks[from].count > 0});
    }
    file->blocks += method->block_count;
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
static emi_covered_line *total_lines(source_file *file, size_t *count)
{
    emi_covered_line *totals = allocated(calloc(file->lines.count, sizeof *totals));
    const line_count *at = file->lines.items, *end = at + file->lines.count;
    qsort(file->lines.items, file->lines.count, sizeof *at, compare_lines);
    while (at < end) {
        uint32_t line = at->line;
        uint64_t total = 0;
        while (at < end && at->line == line) {
            uint64_t busiest = 0;
            for (const line_count *first = at; at < end && compare_lines(first, at) == 0; at++)
                busiest = at->count > busiest ? at->count : busiest;
            total = emi_add_sat(total, busiest);
        }
        totals[(*count)++] = (emi_covered_line){line, total};
    }
    return totals;
}

/* Frees what `file` holds. */
static void write_lcov_file(source_file *file, FILE *out)
{
    emi_covered_file covered = {.path = file->path,
                                .functions = file->functions.items,
                                .function_count = file->functions.count,
                                .branches = file->branches.items,
                                .branch_count = file->branches.count};
    emi_covered_line *lines = total_lines(file, &covered.line_count);
    covered.lines = lines;
    emi_packer text = {.allocator = &prof_allocator};
    emi_tracefile_pack(&text, &covered);
    fwrite(allocated(text.failed ? NULL : text.bytes), 1, text.length, out);
    free(text.bytes);
    free(lines);
    free(file->functions.items);
    free(file->lines.items);
    free(file->branches.items);
}

static void write_lcov(const profile *source, FILE *out)
{
    names paths = {0};
    VECTOR(source_file) files = {0};
    for (size_t i = 0; i < source->methods.count; i++) {
        record method = profile_open(source, i);
        if (method.raw->file && first_line_of(&method)) {
            char tidy[PATH_MAX];
            const char *path = emi_tracefile_path(method.raw->file, tidy);
            size_t number = names_number(&paths, path);
            if (number >= files.count)
                PUSH(files, (source_file){.path = kept(path)});
            gather_lines(&files.items[number], &method, i);
            if (!is_only_folded(&method))
                gather_branches(&files.items[number], &method);
        }
        em_saved_method_close(method.raw);
    }
    if (!files.count)
        fail("lcov needs source lines, and the profile has none: for em-run, compile with -g");
    for (size_t i = 0; i < files.count; i++)
        write_lcov_file(&files.items[i], out);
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
        record method = profile_open(source, i);
        encode_method(sheet_json_row(page), source, &method, false);
        em_saved_method_close(method.raw);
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
    profile source = profile_scan(read_inputs(asked->inputs), asked->filter, NO_VISITOR);
    if (asked->top != SIZE_MAX)
        profile_rank(&source, by_time, asked->top);
    if (writers[format] != write_everything)
        profile_mark_homonyms(&source);
    writers[format](&source, out);
    profile_free(&source);
}
