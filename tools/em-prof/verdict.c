#include "verdict.h"

#include <inttypes.h>

const char *state_text(em_method_state state)
{
    static const char *const texts[] = {
        [EM_STATE_COUNTING] = "counting", [EM_STATE_BACKING_OFF] = "backing off",
        [EM_STATE_QUEUED] = "queued",     [EM_STATE_COMPILING] = "compiling",
        [EM_STATE_FINAL] = "final",       [EM_STATE_BLOCKED] = "blocked",
        [EM_STATE_UNLOADED] = "unloaded"};
    return texts[state];
}

static const char *times_text(uint32_t count)
{
    return count == 1 ? "once" : count == 2 ? "twice" : formatted("%" PRIu32 " times", count);
}

static const char *due_text(const em_saved_method *method)
{
    const char *entries = count_text(method->due_entries);
    const char *backedges = count_text(method->due_backedges);
    if (method->due_entries && method->due_backedges)
        return formatted(" It was next due at %s entries or %s backedges.", entries, backedges);
    if (method->due_entries)
        return formatted(" It was next due at %s entries.", entries);
    return method->due_backedges ? formatted(" It was next due at %s backedges.", backedges) : "";
}

static const char *outcome_text(const em_saved_method *method, const digest *totals)
{
    switch (method->state) {
    case EM_STATE_FINAL:
        return ", the last of its chain.";
    case EM_STATE_QUEUED:
        return ": it was hot, and still in the queue when the profile was saved.";
    case EM_STATE_COMPILING:
        return ": it was hot, and being compiled when the profile was saved.";
    case EM_STATE_UNLOADED:
        return ", and was unloaded.";
    case EM_STATE_BLOCKED:
        return formatted(", blocked%s%s.", *method->obstacle ? ": " : "", method->obstacle);
    case EM_STATE_BACKING_OFF:
        return formatted(", waiting longer after a setback.%s", due_text(method));
    default:
        if (!totals->work && !method->history_count)
            return ": no probe saw it run.";
        return formatted(": it was not hot enough for the next, with %s entries and %s "
                         "backedges%s.%s",
                         count_text(totals->entries), count_text(totals->backedges),
                         method->runs > 1 ? formatted(" in %s runs", count_text(method->runs)) : "",
                         due_text(method));
    }
}

static const char *setback_text(const em_saved_method *method, em_history_kind kind, uint32_t count)
{
    const em_history *last = NULL;
    for (size_t i = 0; i < method->history_count; i++)
        last = method->history[i].kind == kind ? &method->history[i] : last;
    if (!last)
        return "";
    return formatted(" %s %s%s%s%s%s.",
                     kind == EM_HISTORY_FAILED ? "Compiling it failed" : "It was deoptimised",
                     method->history_count == EM_MAX_HISTORY ? "at least " : "", times_text(count),
                     last->site == EM_SITE_NONE
                         ? ""
                         : formatted("%s at site %" PRIu32, count > 1 ? ", last" : "", last->site),
                     *last->reason ? ": " : "", last->reason);
}

static const char *loop_text(const em_saved_method *method)
{
    for (size_t i = method->history_count; i-- > 0;) {
        const em_history *event = &method->history[i];
        if (event_kind_of(event) == EVENT_LOOP && event->tier > method->tier)
            return formatted(" Its loop at site %" PRIu32 " reached tier %" PRIu32 ".", event->site,
                             event->tier);
    }
    return "";
}

const char *verdict_of(const em_saved_method *method)
{
    digest totals = digest_of(method, 0);
    return formatted("It ended in tier %" PRIu32 "%s%s%s%s", method->tier,
                     outcome_text(method, &totals), loop_text(method),
                     setback_text(method, EM_HISTORY_FAILED, totals.failures),
                     setback_text(method, EM_HISTORY_INVALIDATED, totals.deopts));
}
