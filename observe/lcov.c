/* The coverage module: an lcov tracefile. A line's count is the highest of a method's points on it,
 * summed over methods, and a function's is that of its first point.
 * observer->reports protects its state. */
#include "base/error.h"
#include "observe/bundled.h"
#include "observe/tally.h"

#include <em/method.h>

#include <inttypes.h>

/* The key of a row. Names are interned, so equal ones are one pointer. */
typedef struct lcov_place {
    const char *file;
    const char *function; /* NULL in a row for a line */
    uint64_t line;
} lcov_place;

enum { LCOV_LAST_VISIT, LCOV_VISIT_COUNT }; /* a row's notes */
enum { LCOV_LAST_FILE, LCOV_FIRST_LINE };   /* a name's, of the functions that have it */

typedef struct lcov_agent {
    emi_agent agent;
    emi_family_file file;
    emi_tally *names, *rows;
    const em_method *visiting;
    uint64_t visit; /* counts methods */
    bool lost_some;
} lcov_agent;

static const char *intern_lcov_name(lcov_agent *lcov, const char *name)
{
    const emi_tally *entry =
        emi_tally_get(&lcov->agent.observer->allocator, &lcov->names, name, strlen(name));
    return entry ? entry->key : NULL;
}

static bool count_lcov_row(lcov_agent *lcov, lcov_place place, uint64_t count)
{
    emi_tally *row =
        emi_tally_get(&lcov->agent.observer->allocator, &lcov->rows, &place, sizeof place);
    if (!row)
        return false;
    uint64_t counted =
        row->notes[LCOV_LAST_VISIT] == lcov->visit ? row->notes[LCOV_VISIT_COUNT] : 0;
    row->count = emi_add_sat(row->count, emi_sub_sat(count, counted));
    row->notes[LCOV_LAST_VISIT] = lcov->visit;
    row->notes[LCOV_VISIT_COUNT] = emi_max(count, counted);
    return true;
}

static void gather_lcov_point(void *state, em_method *method, const em_line *place, uint64_t count)
{
    lcov_agent *lcov = state;
    if (place->line == 0 || !*place->file)
        return;
    const char *file = intern_lcov_name(lcov, place->file);
    bool counted = file != NULL;
    if (counted && method != lcov->visiting) {
        lcov->visiting = method;
        lcov->visit++;
        const char *function = intern_lcov_name(lcov, em_method_name(method));
        counted =
            function && count_lcov_row(lcov, (lcov_place){file, function, place->line}, count);
    }
    if (!counted || !count_lcov_row(lcov, (lcov_place){file, NULL, place->line}, count))
        lcov->lost_some = true;
}

static void gather_lcov(lcov_agent *lcov, em_method *method)
{
    lcov->visiting = NULL;
    emi_coverage_collect(lcov->agent.observer, method, gather_lcov_point, lcov);
}

static lcov_place place_of_row(const emi_tally *row)
{
    lcov_place place;
    memcpy(&place, row->key, sizeof place);
    return place;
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

/* lcov knows a function by its name alone, so later ones of that name in a file get their line. */
static void pack_lcov_function(emi_packer *out, const char *tag, uint64_t number, lcov_place place)
{
    emi_tally *name = (emi_tally *)(place.function - offsetof(emi_tally, key));
    if (name->notes[LCOV_LAST_FILE] != (uintptr_t)place.file) {
        name->notes[LCOV_LAST_FILE] = (uintptr_t)place.file;
        name->notes[LCOV_FIRST_LINE] = place.line;
    }
    emi_pack_format(out, "%s:%" PRIu64 ",", tag, number);
    emi_pack_name(out, *name->key ? name->key : "?", ',');
    if (place.line != name->notes[LCOV_FIRST_LINE])
        emi_pack_format(out, "@%" PRIu64, place.line);
    emi_pack_bytes(out, "\n", 1);
}

static bool is_lcov_row(const emi_tally *row, const char *file, bool of_function)
{
    return row && place_of_row(row).file == file && !!place_of_row(row).function == of_function;
}

/* Returns the first row of the next file. */
static const emi_tally *pack_lcov_file(emi_packer *out, const emi_tally *first)
{
    const char *file = place_of_row(first).file;
    const emi_tally *row;
    size_t found = 0, hit = 0;
    emi_pack_format(out, "TN:\nSF:");
    emi_pack_name(out, file, 0);
    emi_pack_bytes(out, "\n", 1);
    for (row = first; is_lcov_row(row, file, true); row = row->hh.next)
        pack_lcov_function(out, "FN", place_of_row(row).line, place_of_row(row));
    for (row = first; is_lcov_row(row, file, true); row = row->hh.next, found++) {
        pack_lcov_function(out, "FNDA", row->count, place_of_row(row));
        hit += row->count > 0;
    }
    emi_pack_format(out, "FNF:%zu\nFNH:%zu\n", found, hit);
    for (found = hit = 0; is_lcov_row(row, file, false); row = row->hh.next, found++) {
        emi_pack_format(out, "DA:%" PRIu64 ",%" PRIu64 "\n", place_of_row(row).line, row->count);
        hit += row->count > 0;
    }
    emi_pack_format(out, "LF:%zu\nLH:%zu\nend_of_record\n", found, hit);
    return row;
}

static em_status write_lcov(lcov_agent *lcov)
{
    emi_packer out = {.allocator = &lcov->agent.observer->allocator};
    gather_lcov(lcov, NULL);
    emi_tally_sort(&lcov->rows, compare_lcov_rows);
    for (const emi_tally *row = lcov->rows; row;)
        row = pack_lcov_file(&out, row);
    em_status status = emi_report_write(&lcov->file, &out);
    if (status == EM_OK && lcov->lost_some)
        status = emi_fail(EM_ERR_MEMORY, "%s is incomplete: out of memory", lcov->file.path);
    if (status == EM_OK && !lcov->rows)
        status = emi_fail(EM_ERR_NOT_FOUND,
                          "%s is empty: no method had source lines; is there debug information?",
                          lcov->file.path);
    return status;
}

static void follow_lcov(void *state, const em_event *event)
{
    lcov_agent *lcov = state;
    em_observer *observer = lcov->agent.observer;
    em_status status = EM_OK;
    pthread_mutex_lock(&observer->reports);
    if (event->kind == EM_EVENT_METHOD_UNLOAD)
        gather_lcov(lcov, event->method.method);
    else if (event->kind == EM_EVENT_SHUTDOWN)
        status = write_lcov(lcov);
    else if (event->fork.phase == EM_FORK_CHILD)
        emi_tally_free(&observer->allocator, &lcov->rows);
    pthread_mutex_unlock(&observer->reports);
    emi_agent_report(&lcov->agent, "coverage", status);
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
    em_status status = emi_agent_attach(observer, sizeof(lcov_agent),
                                        (em_profiler_desc){.release = release_lcov}, &agent);
    if (status != EM_OK)
        return status;
    status = emi_options_read(args, &out, 1);
    if (status == EM_OK)
        status = emi_family_file_prepare(&((lcov_agent *)agent)->file, out.value);
    if (status != EM_OK)
        return emi_agent_settle(agent, status);
    em_profiler_subscribe(agent->profiler, EM_EVENT_METHOD_UNLOAD, follow_lcov);
    em_profiler_subscribe(agent->profiler, EM_EVENT_FORK, follow_lcov);
    em_profiler_subscribe(agent->profiler, EM_EVENT_SHUTDOWN, follow_lcov);
    return em_profiler_filter_coverage(agent->profiler, cover_every_method);
}
