/* The coverage module: an lcov tracefile. A line's count is the highest of a method's points on it,
 * summed over methods, and a function's is that of its first point.
 * observer->reports protects its state. */
#include "base/error.h"
#include "base/tracefile.h"
#include "observe/agent.h"
#include "observe/modules/tally.h"

#include <em/method.h>

/* The key of a row. Names are interned, so equal ones are one pointer. */
typedef struct lcov_place {
    const char *file;
    const char *function; /* NULL in a row for a line */
    uint64_t line;
} lcov_place;

enum { LCOV_LAST_VISIT, LCOV_VISIT_COUNT }; /* the notes of a line's row */
enum { LCOV_LAST_LINE };                    /* of a function's */
enum { LCOV_LAST_FILE, LCOV_TIDY_PATH };    /* of a name */

typedef struct lcov_agent {
    emi_agent agent;
    emi_tally *names, *rows;
    const em_method *visiting;
    emi_tally *function; /* the row of the method being visited */
    uint64_t visit;      /* counts methods */
} lcov_agent;

static emi_tally *intern_lcov_name(lcov_agent *lcov, const char *name)
{
    return emi_tally_get(&lcov->agent.observer->allocator, &lcov->names, name, strlen(name));
}

static const char *intern_lcov_path(lcov_agent *lcov, const char *path)
{
    emi_tally *given = intern_lcov_name(lcov, path);
    if (given && !given->notes[LCOV_TIDY_PATH]) {
        char text[PATH_MAX];
        const emi_tally *tidy = intern_lcov_name(lcov, emi_tracefile_path(path, text));
        given->notes[LCOV_TIDY_PATH] = tidy ? (uintptr_t)tidy->key : 0;
    }
    return given ? (const char *)given->notes[LCOV_TIDY_PATH] : NULL;
}

static emi_tally *lcov_row_at(lcov_agent *lcov, lcov_place place)
{
    return emi_tally_get(&lcov->agent.observer->allocator, &lcov->rows, &place, sizeof place);
}

static lcov_place place_of_row(const emi_tally *row)
{
    lcov_place place;
    memcpy(&place, row->key, sizeof place);
    return place;
}

static void count_lcov_line(const lcov_agent *lcov, emi_tally *row, uint64_t count)
{
    uint64_t counted =
        row->notes[LCOV_LAST_VISIT] == lcov->visit ? row->notes[LCOV_VISIT_COUNT] : 0;
    row->count = emi_add_sat(row->count, emi_sub_sat(count, counted));
    row->notes[LCOV_LAST_VISIT] = lcov->visit;
    row->notes[LCOV_VISIT_COUNT] = emi_max(count, counted);
}

static bool count_lcov_function(lcov_agent *lcov, em_method *method, lcov_place place,
                                uint64_t count)
{
    const emi_tally *name = intern_lcov_name(lcov, em_method_name(method));
    lcov->function =
        name ? lcov_row_at(lcov, (lcov_place){place.file, name->key, place.line}) : NULL;
    if (!lcov->function)
        return false;
    lcov->visiting = method;
    lcov->visit++;
    lcov->function->count = emi_add_sat(lcov->function->count, count);
    return true;
}

static void gather_lcov_point(void *state, em_method *method, const em_line *point, uint64_t count)
{
    lcov_agent *lcov = state;
    if (point->line == 0 || !*point->file)
        return;
    lcov_place place = {intern_lcov_path(lcov, point->file), NULL, point->line};
    emi_tally *row = place.file ? lcov_row_at(lcov, place) : NULL;
    if (!row || (method != lcov->visiting && !count_lcov_function(lcov, method, place, count))) {
        lcov->agent.incomplete = true;
        return;
    }
    count_lcov_line(lcov, row, count);
    uint64_t *last_line = &lcov->function->notes[LCOV_LAST_LINE];
    if (place_of_row(lcov->function).file == place.file)
        *last_line = emi_max(*last_line, place.line);
}

static void gather_lcov(lcov_agent *lcov, em_method *method)
{
    lcov->visiting = NULL;
    emi_coverage_visit(lcov->agent.observer, method, true, gather_lcov_point, lcov);
}

/* By file, its functions before its lines. */
static int compare_lcov_rows(const emi_tally *first, const emi_tally *second)
{
    lcov_place a = place_of_row(first), b = place_of_row(second);
    if (a.file != b.file)
        return strcmp(a.file, b.file);
    if (!a.function != !b.function)
        return a.function ? -1 : 1;
    return (a.line > b.line) - (a.line < b.line);
}

/* lcov knows a function by its name alone, so later ones of that name in a file are marked. */
static emi_covered_function function_of_row(const emi_tally *row)
{
    lcov_place place = place_of_row(row);
    emi_tally *name = (emi_tally *)(place.function - offsetof(emi_tally, key));
    bool repeated = name->notes[LCOV_LAST_FILE] == (uintptr_t)place.file;
    name->notes[LCOV_LAST_FILE] = (uintptr_t)place.file;
    return (emi_covered_function){name->key, repeated, (uint32_t)place.line,
                                  (uint32_t)row->notes[LCOV_LAST_LINE], row->count};
}

/* Returns the first row of the next file. */
static const emi_tally *pack_lcov_file(emi_packer *out, const emi_tally *first)
{
    emi_covered_file file = {.path = place_of_row(first).file};
    const emi_tally *next = first;
    for (; next && place_of_row(next).file == file.path; next = next->hh.next)
        ++*(place_of_row(next).function ? &file.function_count : &file.line_count);
    emi_covered_function *functions =
        emi_new(out->allocator, emi_covered_function, file.function_count);
    emi_covered_line *lines = emi_new(out->allocator, emi_covered_line, file.line_count);
    file.functions = functions;
    file.lines = lines;
    if (functions && lines) {
        size_t i = 0;
        for (const emi_tally *row = first; row != next; row = row->hh.next, i++) {
            if (i < file.function_count)
                functions[i] = function_of_row(row);
            else
                lines[i - file.function_count] =
                    (emi_covered_line){(uint32_t)place_of_row(row).line, row->count};
        }
        emi_tracefile_pack(out, &file);
    } else {
        out->failed = true;
    }
    emi_free(out->allocator, functions);
    emi_free(out->allocator, lines);
    return next;
}

static void pack_lcov(emi_agent *agent, emi_packer *out)
{
    lcov_agent *lcov = (lcov_agent *)agent;
    EMI_LOCKED(&agent->observer->reports);
    gather_lcov(lcov, NULL);
    emi_tally_sort(&lcov->rows, compare_lcov_rows);
    for (const emi_tally *row = lcov->rows; row;)
        row = pack_lcov_file(out, row);
}

static void gather_unloaded_lcov(void *state, const em_event *event)
{
    EMI_CALL;
    lcov_agent *lcov = state;
    EMI_LOCKED(&lcov->agent.observer->reports);
    gather_lcov(lcov, event->method.method);
}

static void restart_lcov(emi_agent *agent)
{
    emi_tally_free(&agent->observer->allocator, &((lcov_agent *)agent)->rows);
}

static bool cover_every_method(void *state, em_method *method)
{
    (void)state;
    (void)method;
    return true;
}

static void release_lcov(void *state)
{
    lcov_agent *lcov = state;
    emi_tally_free(&lcov->agent.observer->allocator, &lcov->rows);
    emi_tally_free(&lcov->agent.observer->allocator, &lcov->names);
    emi_agent_free(lcov);
}

em_status emi_coverage_load(em_observer *observer, const char *args)
{
    emi_option out = {"out", "em.info"};
    emi_agent *agent;
    EMI_TRY(emi_options_read(args, &out, 1));
    emi_agent_desc desc = {"coverage",
                           sizeof(lcov_agent),
                           release_lcov,
                           .report = out.value,
                           .pack = pack_lcov,
                           .restart = restart_lcov,
                           .why_empty = "no method had source lines; is there debug information?"};
    EMI_TRY(emi_agent_attach(observer, desc, &agent));
    em_profiler_subscribe(agent->profiler, EM_EVENT_METHOD_UNLOAD, gather_unloaded_lcov);
    return em_profiler_filter_coverage(agent->profiler, cover_every_method);
}
