/* The methods command, and its table. */
#include "prof.h"

static double by_entries(const digest *method)
{
    return (double)method->entries;
}

static double by_backedges(const digest *method)
{
    return (double)method->backedges;
}

static double by_compile_time(const digest *method)
{
    return (double)method->compile_ns;
}

static double by_size(const digest *method)
{
    return method->size;
}

void show_methods(sheet *page, const profile *source, const char *key, const char *heading)
{
    static const column columns[] = {
        {"share", " SHARE"},    {"time_ns", "TIME"},         {"work", "WORK"},
        {"entries", "ENTRIES"}, {"backedges", "BACKEDGES"},  {"size", "SIZE"},
        {"tier", "TIER"},       {"compile_ns", "COMPILING"}, {"deopts", "DEOPTS"},
        {"failures", "FAILED"}, {"module", "MODULE"},        {"name", "METHOD"},
        {"counts", NULL}};
    sheet_table(page, key, heading, columns, LENGTH(columns));
    for (size_t i = 0; i < source->methods.count; i++) {
        const digest *method = &source->methods.items[i];
        precision how = method->precision;
        SHEET_ROW(page, BAR(share_in(source, method)), if_any(TIME(method->time_ns)),
                  counted(how, method->work), counted(how, method->entries),
                  if_any(counted(how, method->backedges)), if_any(COUNT(method->size)),
                  NUMBER(method->tier), if_any(TIME(method->compile_ns)),
                  if_any(COUNT(method->deopts)), if_any(COUNT(method->failures)),
                  source->many_modules || sheet_is_json(page) ? TONED(method->module, TONE_DIM)
                                                              : NONE,
                  NAME(method->name), TEXT(precision_names[how]));
    }
}

void run_methods(const request *asked, FILE *out)
{
    static double (*const scores[])(const digest *) = {
        by_time, by_work, by_entries, by_backedges, by_compile_time, by_setbacks, by_size};
    size_t key =
        choose("--sort", asked->sort, "time, work, entries, backedges, compile, deopts, size");
    profile source = profile_scan(read_inputs(asked->inputs), asked->filter, NO_VISITOR);
    size_t all = source.methods.count;
    profile_rank(&source, scores[key], asked->top);
    sheet *page = sheet_open(out, asked->json);
    sheet_fact(page, "total", NULL, COUNT(all));
    show_methods(page, &source, "methods", NULL);
    note_rest(page, source.methods.count, all, "methods");
    sheet_close(page);
    profile_free(&source);
}
