#include "site_notes.h"

#include "verdict.h"

#include <string.h>

bool guard_of(const digest *method, uint32_t key, guard_record *out)
{
    bool found = false;
    *out = (guard_record){0};
    FOR_ROWS (guards, method, EM_SECTION_GUARDS) {
        if (guards.row[0].number == key) {
            *out =
                (guard_record){guards.row[1].number, guards.row[2].number, guards.row[3].number, 0};
            found = true;
        }
    }
    FOR_ROWS (traps, method, EM_SECTION_TRAPS) {
        if (traps.row[0].number == key) {
            out->invalidations = traps.row[1].number;
            found |= out->invalidations > 0;
        }
    }
    return found;
}

static const char *rate_text(uint64_t part, uint64_t whole)
{
    return share_text(share_of((double)emi_min(part, whole), (double)whole));
}

const char *guard_text(guard_record guard)
{
    const char *lost = JOINED("forced new code ", times_text(guard.invalidations));
    if (!guard.misses)
        return guard.invalidations ? lost : "never missed";
    return JOINED("missed ", times_text(guard.misses),
                  guard.tries
                      ? JOINED(" (", rate_text(guard.misses, guard.tries), ", where ",
                               rate_text(guard.expected_misses, guard.tries), " was expected)")
                      : "",
                  guard.invalidations ? " and " : "", guard.invalidations ? lost : "");
}

/* Says nothing unless the latest values differ from the whole run's by more than sampling can. */
static const char *recent_text(const digest *method, const site *at)
{
    static const double least_move = 0.2;
    enum { FEWEST_EVENTS = 50 };
    FOR_ROWS (recent, method, EM_SECTION_RECENT) {
        if (recent.row[0].number != at->key || recent.row[4].number < FEWEST_EVENTS)
            continue;
        site latest = {.top[0].value = recent.row[1].number,
                       .top[0].symbol = at->kind == EM_VALUE_INTEGER ? NULL : recent.row[2].text,
                       .kind = at->kind};
        uint64_t overall = count_elsewhere(&latest, 0, at);
        double now = share_of((double)recent.row[3].number, (double)recent.row[4].number);
        if (now - share_of((double)overall, (double)at->total) >= least_move)
            return JOINED("Its values changed: by the end ", short_name(value_text(&latest, 0)),
                          " had ", rate_text(recent.row[3].number, recent.row[4].number),
                          ", against ", rate_text(overall, at->total), " over the run.");
    }
    return NULL;
}

/* The first of the contexts whose names do not sort before `prefix`. */
static size_t first_context(const profile *source, const char *prefix)
{
    size_t low = 0, high = source->contexts.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(source->contexts.items[middle].name, prefix) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const char *callers_text(const profile *source, const site *at)
{
    enum { NAMED = 4 };
    size_t length = strlen(at->method), seen = 0, monomorphic = 0;
    const char *list = "";
    for (size_t i = first_context(source, JOINED(at->method, "@")); i < source->contexts.count;
         i++) {
        const digest *context = &source->contexts.items[i];
        if (strncmp(context->name, at->method, length) != 0 || context->name[length] != '@')
            break;
        if (strcmp(context->module, at->module) != 0)
            continue;
        record copy = record_of(context, EM_SAVED_VALUES);
        const em_value_counts *counts = em_snapshot_value(copy.raw->snapshot, at->key);
        site own = counts ? site_of(&copy, counts) : (site){0};
        seen += own.total > 0;
        if (own.class == SITE_MONO && monomorphic++ < NAMED)
            list = JOINED(list, *list ? ", " : "", short_name(value_text(&own, 0)), " in ",
                          short_name(context->name));
        em_saved_method_close(copy.raw);
    }
    if (!monomorphic)
        return NULL;
    return JOINED("It is monomorphic for ", monomorphic == seen ? "each" : count_text(monomorphic),
                  " of the ", count_text(seen), " calls that were profiled apart: ", list,
                  monomorphic > NAMED ? ", ..." : ".");
}

site_notes notes_of(const profile *source, const site *at)
{
    /* This comes first, since it may use up the temporaries. */
    const char *callers =
        at->class != SITE_MONO && source->contexts.count ? callers_text(source, at) : NULL;
    digest method = {.saved = source->saved, .index = at->method_index};
    guard_record guard;
    const char *guarded = NULL;
    if (at->optimised && guard_of(&method, at->key, &guard))
        guarded = JOINED("A guard was installed, and ", guard_text(guard), ".");
    else if (at->inlined && at->guards)
        guarded = "Its method was inlined, so explain lists any guard under the caller.";
    return (site_notes){{guarded, at->optimised ? recent_text(&method, at) : NULL, callers}};
}
