#include "verdict.h"

#include <inttypes.h>

const char *const state_names[] = {
    [EM_STATE_COUNTING] = "counting", [EM_STATE_BACKING_OFF] = "backing off",
    [EM_STATE_QUEUED] = "queued",     [EM_STATE_COMPILING] = "compiling",
    [EM_STATE_FINAL] = "final",       [EM_STATE_BLOCKED] = "blocked",
    [EM_STATE_UNLOADED] = "unloaded"};

const char *times_text(uint64_t count)
{
    return count == 1 ? "once" : count == 2 ? "twice" : JOINED(count_text(count), " times");
}

const char *precision_words(precision how)
{
    return how == COUNTS_ESTIMATED ? "about " : how == COUNTS_PARTIAL ? "at least " : "";
}

/* A count that has been passed was one counter's, and the total is of several. */
static const char *due_text(const em_saved_method *method, const digest *totals)
{
    bool by_entries = method->due_entries > totals->entries;
    bool by_backedges = method->due_backedges > totals->backedges;
    if (!by_entries && !by_backedges)
        return "";
    return JOINED(" It was next due at ",
                  by_entries ? JOINED(count_text(method->due_entries), " entries") : "",
                  by_entries && by_backedges ? " or " : "",
                  by_backedges ? JOINED(count_text(method->due_backedges), " backedges") : "", ".");
}

/* The compile that gave one of its loops better code than the method has, if that was kept. */
static const em_history *loop_code_of(const em_saved_method *method)
{
    for (size_t i = method->history_count; i-- > 0;) {
        const em_history *event = &method->history[i];
        if (event->kind == EM_HISTORY_INVALIDATED)
            break;
        if (event_kind_of(event) == EVENT_LOOP && event->tier > method->tier)
            return event;
    }
    return NULL;
}

static const char *counting_text(const em_saved_method *method, const digest *totals)
{
    if (loop_code_of(method))
        return totals->entries <= method->runs ? ": it was called only once."
                                               : ", and had not been compiled as a whole.";
    return formatted(": the policy did not find it worth the next, with %s%s entries and %s "
                     "backedges%s.%s",
                     precision_words(totals->precision), count_text(totals->entries),
                     count_text(totals->backedges),
                     method->runs > 1 ? JOINED(" in ", count_text(method->runs), " runs") : "",
                     due_text(method, totals));
}

static const char *outcome_text(const em_saved_method *method, const digest *totals)
{
    bool ran = has_run(totals);
    switch (method->state) {
    case EM_STATE_FINAL:
        return ", the last of its chain.";
    case EM_STATE_QUEUED:
    case EM_STATE_COMPILING:
        if (!ran)
            return ": no probe saw it run. A compile had been asked for ahead of its first call.";
        return JOINED(totals->hot ? ": it was hot, and " : ", and was ",
                      method->state == EM_STATE_QUEUED ? "still in the queue" : "being compiled",
                      " when the profile was saved.");
    case EM_STATE_UNLOADED:
        return ", and was unloaded.";
    case EM_STATE_BLOCKED:
        return JOINED(", blocked", *method->obstacle ? ": " : "", method->obstacle, ".");
    case EM_STATE_BACKING_OFF:
        return JOINED(", waiting longer after a setback.", due_text(method, totals));
    default:
        return ran ? counting_text(method, totals) : ": no probe saw it run.";
    }
}

static const char *setback_text(const record *method, em_history_kind kind, uint32_t count)
{
    const em_history *last = last_event(method->raw, kind);
    if (!last)
        return "";
    return formatted(" %s %s%s%s%s%s.",
                     kind == EM_HISTORY_FAILED ? "Compiling it failed" : "It was deoptimised",
                     method->totals.history_cut ? "at least " : "", times_text(count),
                     last->site == EM_SITE_NONE
                         ? ""
                         : formatted("%s at site %" PRIu32, count > 1 ? ", last" : "", last->site),
                     *last->reason ? ": " : "", reason_text(method, last));
}

static const char *loop_text(const record *method)
{
    const em_history *event = loop_code_of(method->raw);
    if (!event)
        return "";
    const char *place = place_text(place_of_loop(method, event->site));
    return formatted(" Its hot loop at %s%s had code of its own in tier %" PRIu32 ".",
                     place ? "" : "site ", place ? place : number_text(event->site), event->tier);
}

const char *recompiles_text(const record *method, size_t *count)
{
    const em_history *last = NULL;
    *count = 0;
    for (size_t i = 0; i < method->raw->history_count; i++)
        if (is_recompile(method->raw, &method->raw->history[i]))
            ++*count, last = &method->raw->history[i];
    return last ? JOINED("was recompiled ", times_text(*count), *count > 1 ? ", last" : "",
                         " because ", reason_text(method, last), ".")
                : NULL;
}

static const char *inliners_text(const digest *totals)
{
    enum { NAMED = 3 };
    const char *list = "";
    size_t count = 0;
    FOR_ROWS (callers, totals, EM_SECTION_INLINERS)
        if (count++ < NAMED)
            list = JOINED(list, *list ? ", " : "", short_name(callers.row[0].text));
    if (!count)
        return "";
    return JOINED("It was inlined into ", list,
                  count > NAMED ? JOINED(" and ", count_text(count - NAMED), " more") : "",
                  ", and ran as part of that code. ");
}

const char *verdict_of(const record *method)
{
    const digest *totals = &method->totals;
    uint64_t folded = 0;
    FOR_ROWS (rows, totals, EM_SECTION_FOLDED)
        folded = rows.row[0].number;
    if (folded && folded >= totals->entries && !method->raw->history_count)
        return "It was inlined wherever it was called, even in the first tier, so it ran only as "
               "part of its callers' code.";
    digest own = *totals;
    own.entries = emi_sub_sat(own.entries, folded);
    const char *inliners =
        JOINED(folded ? JOINED("Of its calls, ",
                               share_text(share_of((double)folded, (double)totals->entries)),
                               " were inlined even in the first tier. ")
                      : "",
               inliners_text(totals));
    const char *again = recompiles_text(method, &(size_t){0});
    bool absorbed = totals->inlined && method->raw->state == EM_STATE_COUNTING;
    return JOINED(inliners, *inliners ? "Its own code" : "It", " ended in tier ",
                  number_text(totals->tier), absorbed ? "." : outcome_text(method->raw, &own),
                  loop_text(method), again ? " It " : "", again ? again : "",
                  setback_text(method, EM_HISTORY_FAILED, totals->failures),
                  setback_text(method, EM_HISTORY_INVALIDATED, totals->deopts));
}

const char *roughly_times(precision how, uint64_t count)
{
    uint64_t unit = 1;
    while (how == COUNTS_ESTIMATED && count / unit >= 100)
        unit *= 10;
    return JOINED(precision_words(how), times_text(emi_add_sat(count, unit / 2) / unit * unit));
}
