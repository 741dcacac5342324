#include "findings.h"

#include "plan.h"
#include "site_notes.h"
#include "verdict.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Less than this of the run is not worth a reader's attention. */
static const double least_share = 0.05;

typedef struct inquiry {
    const profile *source;
    census *all;
    bool timed;
    findings found;
} inquiry;

static void add(inquiry *search, const char *kind, double share, const digest *method,
                const char *what, const char *advice)
{
    findings *found = &search->found;
    size_t place = found->count;
    while (place && found->items[place - 1].share < share)
        place--;
    if (share < least_share || place == MOST_FINDINGS)
        return;
    if (found->count == MOST_FINDINGS) {
        free(found->items[--found->count].what);
        free(found->items[found->count].advice);
    }
    memmove(found->items + place + 1, found->items + place,
            (found->count++ - place) * sizeof(finding));
    found->items[place] = (finding){kind, share, method ? *method : (digest){0},
                                    allocated(strdup(what)), allocated(strdup(advice))};
}

static const char *portion_text(const inquiry *search, double share)
{
    return JOINED(share_text(share), search->timed ? " of the time" : " of the counted work");
}

/* "about 5,000 times", but not "about once". */
static const char *roughly_times(precision how, uint64_t count)
{
    return JOINED(how == COUNTS_ESTIMATED && count <= 2 ? "" : precision_words(how),
                  times_text(count));
}

/* Findings about the whole run */

static const digest *longest_compile(const inquiry *search, uint64_t *ns)
{
    const digest *methods = search->source->methods.items, *longest = NULL;
    for (size_t i = 0; i < search->source->methods.count; i++)
        if (methods[i].compile_ns > (longest ? longest->compile_ns : 0))
            longest = &methods[i];
    *ns = longest ? longest->compile_ns : 0;
    return longest;
}

static double waiting_share(const inquiry *search, const digest *method)
{
    return search->timed     ? (double)method->waiting_ns / search->source->time_ns
           : method->waiting ? share_in(search->source, method)
                             : 0;
}

static void find_waiting(inquiry *search)
{
    const digest *largest = NULL;
    double share = 0, most = 0;
    if (!search->all->waiting && !search->all->waiting_ns)
        return;
    for (size_t i = 0; i < search->source->methods.count; i++) {
        double own = waiting_share(search, &search->source->methods.items[i]);
        share += own;
        if (own > most)
            most = own, largest = &search->source->methods.items[i];
    }
    if (!largest)
        return;
    uint64_t longest_ns;
    const digest *longest = longest_compile(search, &longest_ns);
    bool hogged = longest && longest_ns >= em_saved_duration_ns(search->source->saved) / 4;
    add(search, "waiting", share, hogged ? longest : largest,
        formatted(
            "Hot methods spent as much as %s waiting for their compiles, and %s waited most.%s",
            portion_text(search, share), short_name(largest->name),
            hogged ? JOINED(" Compiling ", short_name(longest->name), " took ",
                            time_text(longest_ns), ".")
                   : ""),
        JOINED(hogged ? "Make that method smaller, give" : "Give",
               " the manager more workers, or start warm from a saved profile."));
}

static void find_outside(inquiry *search)
{
    static const double worth_telling = 0.5;
    double duration_ns = (double)total_duration_ns(search->source->saved);
    double share = 1 - share_of(search->source->time_ns, duration_ns);
    if (!search->timed || duration_ns <= 0 || share < worth_telling)
        return;
    add(search, "outside", share, NULL,
        formatted("No method was using a core for %s of the run's %s. Compiling took %s.",
                  share_text(share), time_text((uint64_t)duration_ns),
                  time_text(census_compiles(search->all, search->source).compile_ns)),
        "The program was waiting for input, a lock, a free core or a compile, or was in the host's "
        "own code. A system profiler can say which.");
}

/* Findings about one method. Each returns whether it applies. */

typedef struct suspect {
    const em_saved_method *record;
    const digest *totals;
    double share;
    const char *opening; /* "f takes 40% of the time" */
} suspect;

static const em_history *last_event(const em_saved_method *method, em_history_kind kind)
{
    for (size_t i = method->history_count; i-- > 0;)
        if (method->history[i].kind == kind)
            return &method->history[i];
    return NULL;
}

static bool find_blocked(inquiry *search, const suspect *at)
{
    if (at->record->state != EM_STATE_BLOCKED)
        return false;
    const em_history *failure = last_event(at->record, EM_HISTORY_FAILED);
    add(search, "blocked", at->share, at->totals,
        formatted("%s, and cannot leave tier %u: %s.", at->opening, at->totals->tier,
                  failure && *failure->reason ? failure->reason : at->record->obstacle),
        failure ? "Move what the compiler refuses out of this method, or teach the compiler to "
                  "handle it."
                : "Lift that limit, unless it is meant.");
    return true;
}

static bool find_setbacks(inquiry *search, const suspect *at)
{
    enum { USUAL = 1 }; /* one is the ordinary price of speculating */
    const digest *totals = at->totals;
    if (totals->deopts + totals->failures <= USUAL)
        return false;
    bool deopts = totals->deopts >= totals->failures;
    const em_history *last =
        last_event(at->record, deopts ? EM_HISTORY_INVALIDATED : EM_HISTORY_FAILED);
    add(search, "setbacks", at->share, totals,
        JOINED(at->opening, deopts ? ", and was deoptimised " : ", and failed to compile ",
               times_text(deopts ? totals->deopts : totals->failures), *last->reason ? ": " : "",
               last->reason, "."),
        deopts ? "What its code assumes keeps changing. Give each kind of input a method of its "
                 "own, or stop speculating at that site."
               : "Remove the cause of the failure.");
    return true;
}

static bool find_drift(inquiry *search, const suspect *at)
{
    enum { USUAL = 2 }; /* a change of phase, and then code for the mixture */
    size_t count;
    const char *again = recompiles_text(at->record, &count);
    if (count <= USUAL)
        return false;
    add(search, "drift", at->share, at->totals, JOINED(at->opening, ", and ", again),
        "Its behaviour keeps changing, so its code is often out of date. Give each phase of the "
        "program a method of its own.");
    return true;
}

static bool find_unpromoted(inquiry *search, const suspect *at)
{
    enum { LONG_ENOUGH_NS = 100000000 }; /* to repay nearly any compile */
    if (at->record->state != EM_STATE_COUNTING || at->totals->time_ns < LONG_ENOUGH_NS ||
        at->totals->compiles)
        return false;
    add(search, "unpromoted", at->share, at->totals,
        formatted("%s, and was never compiled above tier %u. It was called %s.", at->opening,
                  at->totals->tier, times_text(at->totals->entries)),
        "Lower the thresholds, or check that its loops are counted. If it spends the time in "
        "calls that leave the runtime, compiling will not help.");
    return true;
}

static const char *quoted(source_place place)
{
    const char *text = source_line(place);
    return text ? JOINED(" (", text, ")") : "";
}

static void append_note(void *notes, const char *text)
{
    *(const char **)notes = JOINED(*(const char **)notes, " ", text);
}

static bool find_megamorphic(inquiry *search, const suspect *at)
{
    static const double busy = 0.05; /* events for each block that the method ran */
    size_t count;
    const em_value_counts *sites = em_snapshot_values(at->record->snapshot, &count), *worst = NULL;
    for (size_t i = 0; i < count; i++)
        if (sites[i].kind != EM_VALUE_INTEGER && site_class_of(&sites[i]) == SITE_MEGA &&
            !is_passed_pointer(at->record, &sites[i]) &&
            sites[i].total > (worst ? worst->total : 0))
            worst = &sites[i];
    if (!worst || (double)worst->total < busy * (double)at->totals->work)
        return false;
    site found = site_of(at->record, at->totals, worst);
    const char *notes = "";
    each_site_note(search->source, &found, append_note, (void *)&notes);
    add(search, "megamorphic", at->share, at->totals,
        formatted("%s. Its site %s%s ran %s and is megamorphic: the commonest value has only %s.%s",
                  at->opening, site_text(&found), quoted(place_of_site(found.name, found.file)),
                  roughly_times(at->totals->precision, found.total),
                  share_text(share_of((double)found.top[0].count, (double)found.total)), notes),
        "No one guard covers it, and the processor may mispredict it. Handle like values together, "
        "or give each kind a site of its own.");
    return true;
}

/* A call matters if it is made often, and costs about as much as the callee's own work. */
static bool find_refused_call(inquiry *search, const suspect *at)
{
    enum { FEW_BLOCKS = 8, OFTEN = 10 }; /* once in so many of the caller's blocks */
    planned_call worst = {0};
    FOR_ROWS (rows, at->totals, EM_SECTION_PLAN) {
        planned_call call = planned_call_of(&rows);
        if (call.verdict != EM_VERDICT_INLINED && call.verdict != EM_VERDICT_RECURSIVE &&
            call.verdict != EM_VERDICT_SPLIT && *call.callee && call.count > worst.count)
            worst = call;
    }
    digest callee;
    if (!worst.count || !callee_of(at->totals, worst.callee, &callee) ||
        callee.entries <= at->totals->work / OFTEN || callee.work / FEW_BLOCKS > callee.entries)
        return false;
    source_place place = {at->totals->file, worst.depth == 1 ? worst.line : 0};
    add(search, "not_inlined", fmin(at->share + share_in(search->source, &callee), 1), at->totals,
        JOINED(at->opening, ". Its call of ", short_name(worst.callee),
               place.line ? JOINED(" at ", place_text(place)) : "",
               " was not inlined: ", em_verdict_name(worst.verdict), ". That method was called ",
               roughly_times(callee.precision, callee.entries), ", and does little each time."),
        worst.verdict == EM_VERDICT_FORBIDDEN
            ? "Look for what keeps the compiler from inlining it, such as an attribute."
            : "Move the callee's rare paths out of it, or split the caller.");
    return true;
}

/* Its callee is NULL if the method inlined nothing. */
static planned_call busiest_inlined(const digest *method)
{
    planned_call busiest = {0};
    FOR_ROWS (rows, method, EM_SECTION_PLAN) {
        planned_call call = planned_call_of(&rows);
        if (call.verdict == EM_VERDICT_INLINED && call.count >= busiest.count)
            busiest = call;
    }
    return busiest;
}

/* The time of a block, if that is too long for the code to account for; otherwise 0. Counts that
 * stopped early are those of tier 0, which is allowed more. Other time may be that of inlined
 * blocks. */
static double slow_block_ns(const suspect *at)
{
    enum { SLOW_NS = 15, SLOW_IN_TIER_0_NS = 30, FEWEST_SAMPLES = 3 };
    const digest *totals = at->totals;
    bool partial = totals->precision == COUNTS_PARTIAL;
    uint64_t ns = partial || busiest_inlined(totals).callee ? 0 : totals->time_ns;
    FOR_ROWS (times, totals, EM_SECTION_TIME)
        if (partial && !times.row[0].number && times.row[2].number >= FEWEST_SAMPLES)
            ns = times.row[1].number;
    double block_ns = first_line_of(at->record) ? share_of((double)ns, (double)totals->work) : 0;
    return block_ns >= (partial ? SLOW_IN_TIER_0_NS : SLOW_NS) ? block_ns : 0;
}

static const char *hot_loop_text(const suspect *at, uint64_t *trips)
{
    size_t count;
    const em_site_count *loops = em_snapshot_sites(at->record->snapshot, &count), *loop = NULL;
    for (size_t i = 0; i < count; i++)
        loop = loops[i].count > (loop ? loop->count : 0) ? &loops[i] : loop;
    *trips = loop ? loop->count / emi_max(at->totals->entries, 1) : 0;
    if (!*trips)
        return "";
    source_place place = place_of_loop(at->record, loop->key);
    return JOINED(", and its hottest loop",
                  place.line ? JOINED(" at ", place_text(place), quoted(place)) : "",
                  " went round ", roughly_times(at->totals->precision, *trips), " a call");
}

static void find_hot_spot(inquiry *search, const suspect *at)
{
    enum { LONG_LOOP = 1000, MANY_CALLS = 1000, SMALL = 200 };
    const digest *totals = at->totals;
    double block_ns = slow_block_ns(at);
    const char *inlined = busiest_inlined(totals).callee;
    uint64_t trips;
    const char *what =
        JOINED(at->opening, ". It was called ", roughly_times(totals->precision, totals->entries),
               hot_loop_text(at, &trips), ".",
               inlined ? JOINED(" Its time includes what it inlined, of which ",
                                short_name(inlined), " ran most often.")
                       : "",
               block_ns > 0 ? formatted(" Each block takes about %.0f ns.", block_ns) : "");
    add(search, "hot", at->share, totals, what,
        block_ns > 0
            ? "That is slow for so little code, so look for cache misses, costly instructions, or "
              "calls that leave the runtime."
        : trips >= LONG_LOOP && totals->entries >= MANY_CALLS && totals->size <= SMALL
            ? "A long loop that is run so often may be a search or a scan that could be avoided."
            : "No fault of tiering shows here, so the cost is in the program. Make it do less, "
              "call it less often, or look for cache misses.");
}

static void examine(inquiry *search, const digest *totals, double share)
{
    em_saved_method *record = open_record(totals->saved, totals->index, WANT_ALL);
    digest whole = digest_of(totals->saved, totals->index, record);
    char *opening =
        allocated(strdup(JOINED(short_name(totals->name), " takes ", portion_text(search, share))));
    suspect at = {record, &whole, share, opening};
    bool only_waited = waiting_share(search, totals) > share / 2;
    if (!find_blocked(search, &at) && !find_setbacks(search, &at) && !find_drift(search, &at) &&
        !find_unpromoted(search, &at) && !find_megamorphic(search, &at) &&
        !find_refused_call(search, &at) && !only_waited && share >= 2 * least_share)
        find_hot_spot(search, &at);
    free(opening);
    em_saved_method_close(record);
}

findings findings_of(const profile *source, census *all)
{
    inquiry search = {.source = source, .all = all, .timed = source->time_ns > 0};
    find_waiting(&search);
    find_outside(&search);
    for (size_t i = 0; i < source->methods.count; i++) {
        double share = share_in(source, &source->methods.items[i]);
        if (share >= least_share)
            examine(&search, &source->methods.items[i], share);
    }
    return search.found;
}

void findings_free(findings *found)
{
    for (size_t i = 0; i < found->count; i++) {
        free(found->items[i].what);
        free(found->items[i].advice);
    }
}
