#include "findings.h"

#include "hot_spot.h"
#include "plan.h"
#include "site_notes.h"
#include "verdict.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Less than this of the run is not worth a reader's attention. */
static const double least_share = 1 / (double)MOST_SUSPECTS;

typedef struct inquiry {
    const profile *source;
    census *all;
    bool timed;
    double in_methods;        /* the share of the run in which a method was using a core */
    VECTOR(size_t) explained; /* the records of the methods that a fault accounts for */
    ranking found;
} inquiry;

typedef struct kind {
    const char *name;
    bool is_fault; /* otherwise it says only where time went, or how much may have been lost */
    bool of_run;   /* its share is of the run, and not of the time in methods */
} kind;

#define FAULT(name) ((kind){name, .is_fault = true})

/* Findings are weighed by their share of the whole run. One that names no fault counts half, since
 * much of that time may be needed. */
static void add(inquiry *search, kind of, double share, const digest *method, const char *what,
                const char *advice)
{
    double at_stake = of.is_fault ? share : share / 2;
    if (at_stake >= least_share)
        ranking_add(
            &search->found, of.of_run ? at_stake : at_stake * search->in_methods,
            &(finding){of.name, share, method ? *method : (digest){0}, kept(what), kept(advice)});
}

static bool is_mostly_outside(const inquiry *search)
{
    return search->in_methods <= 0.5;
}

static const char *portion_text(const inquiry *search, double share)
{
    return JOINED(share_text(share), !search->timed              ? " of the counted work"
                                     : is_mostly_outside(search) ? " of the time in methods"
                                                                 : " of the time");
}

/* Findings about the whole run */

static double waiting_share(const inquiry *search, const digest *method)
{
    return search->timed     ? (double)method->waiting_ns / search->source->time_ns
           : method->waiting ? share_in(search->source, method)
                             : 0;
}

static void find_waiting(inquiry *search)
{
    if (!search->all->waiting && !search->all->waiting_ns)
        return;
    const digest *methods = search->source->methods.items, *largest = NULL, *longest = methods;
    double share = 0, most = 0;
    for (const digest *each = methods; each < methods + search->source->methods.count; each++) {
        double own = waiting_share(search, each);
        share += own;
        if (own > most)
            most = own, largest = each;
        if (each->compile_ns > longest->compile_ns)
            longest = each;
    }
    if (!largest)
        return;
    bool hogged =
        longest->compile_ns >= emi_max(em_saved_duration_ns(search->source->saved) / 4, 1);
    add(search, (kind){.name = "waiting"}, share, hogged ? longest : largest,
        formatted(
            "Hot methods spent as much as %s waiting for their compiles, and %s waited most.%s",
            portion_text(search, share), short_name(largest->name),
            hogged ? JOINED(" Compiling ", short_name(longest->name), " took ",
                            time_text(longest->compile_ns), ".")
                   : ""),
        JOINED(hogged ? "Make that method smaller, give" : "Give",
               " the manager more workers, or start warm from a saved profile."));
}

static void find_outside(inquiry *search)
{
    if (!is_mostly_outside(search))
        return;
    double share = 1 - search->in_methods;
    add(search, (kind){"outside", .of_run = true}, share, NULL,
        formatted("No method was using a core for %s of the run's %s. Compiling took %s.",
                  share_text(share), time_text(total_duration_ns(search->source->saved)),
                  time_text(census_compiles(search->all, search->source).compile_ns)),
        "The program was waiting for input, a lock, a free core or a compile, or was in the host's "
        "own code. A system profiler can say which.");
}

/* Findings about one method. Each returns whether it applies. */

typedef struct suspect {
    record method;
    const digest *totals;
    double share;
    const char *opening; /* "f takes 40% of the time" */
} suspect;

static bool find_blocked(inquiry *search, const suspect *at)
{
    if (at->method.raw->state != EM_STATE_BLOCKED)
        return false;
    const em_history *failure = last_event(at->method.raw, EM_HISTORY_FAILED);
    add(search, FAULT("blocked"), at->share, at->totals,
        formatted("%s, and cannot leave tier %u: %s.", at->opening, at->totals->tier,
                  failure && *failure->reason ? failure->reason : at->method.raw->obstacle),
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
        last_event(at->method.raw, deopts ? EM_HISTORY_INVALIDATED : EM_HISTORY_FAILED);
    add(search, FAULT("setbacks"), at->share, totals,
        JOINED(at->opening, deopts ? ", and was deoptimised " : ", and failed to compile ",
               times_text(deopts ? totals->deopts : totals->failures), *last->reason ? ": " : "",
               reason_text(&at->method, last), "."),
        deopts ? "What its code assumes keeps changing. Give each kind of input a method of its "
                 "own, or stop speculating at that site."
               : "Remove the cause of the failure.");
    return true;
}

static bool find_drift(inquiry *search, const suspect *at)
{
    enum { USUAL = 2 }; /* a change of phase, and then code for the mixture */
    size_t count;
    const char *again = recompiles_text(&at->method, &count);
    if (count <= USUAL)
        return false;
    add(search, FAULT("drift"), at->share, at->totals, JOINED(at->opening, ", and ", again),
        "Its behaviour keeps changing, so its code is often out of date. Give each phase of the "
        "program a method of its own.");
    return true;
}

static bool find_unpromoted(inquiry *search, const suspect *at)
{
    enum { LONG_ENOUGH_NS = 100000000 }; /* to repay nearly any compile */
    if (at->method.raw->state != EM_STATE_COUNTING || at->totals->time_ns < LONG_ENOUGH_NS ||
        at->totals->compiles || is_mostly_in_calls(&at->method))
        return false;
    add(search, FAULT("unpromoted"), at->share, at->totals,
        formatted("%s, and was never compiled above tier %u. It was called %s.", at->opening,
                  at->totals->tier, times_text(at->totals->entries)),
        "Lower `patience` or the thresholds, or check that its loops are counted. If it spends the "
        "time in calls that leave the runtime, compiling will not help.");
    return true;
}

/* A value that is evicted loses its count, so many evictions make every share too low. */
static const char *spread_text(const site *at)
{
    return at->unknown > at->top[0].count
               ? "it sees more values than a profile keeps"
               : JOINED("the commonest value has only ",
                        share_text(share_of((double)at->top[0].count, (double)at->total)));
}

static bool find_megamorphic(inquiry *search, const suspect *at)
{
    const em_value_counts *sites = at->method.sites, *worst = NULL;
    for (size_t i = 0; i < at->method.site_count; i++)
        if (sites[i].kind != EM_VALUE_INTEGER && site_class_of(&sites[i]) == SITE_MEGA &&
            !is_passed_pointer(&at->method, &sites[i]) &&
            sites[i].total > (worst ? worst->total : 0))
            worst = &sites[i];
    if (!worst || (double)worst->total < busy_site * (double)at->totals->work)
        return false;
    site found = site_of(&at->method, worst);
    site_notes said = notes_of(search->source, &found);
    const char *notes = "";
    for (size_t i = 0; i < LENGTH(said.texts); i++)
        if (said.texts[i])
            notes = JOINED(notes, " ", said.texts[i]);
    add(search, FAULT("megamorphic"), at->share, at->totals,
        formatted("%s. Its site %s%s ran %s and is megamorphic: %s.%s", at->opening,
                  site_text(&found), quotation_text(place_of_site(found.name, found.file)),
                  roughly_times(at->totals->precision, found.total), spread_text(&found), notes),
        "No one guard covers it, and the processor may mispredict it. Handle like values together, "
        "or give each kind a site of its own.");
    return true;
}

/* A call matters if it is made often, and costs about as much as the callee's own work. */
static bool find_refused_call(inquiry *search, const suspect *at)
{
    enum { FEW_BLOCKS = 8, OFTEN = 10 }; /* once in so many of the caller's blocks, or calls */
    planned_call worst = {0};
    uint64_t busiest = 0;
    FOR_ROWS (rows, at->totals, EM_SECTION_PLAN) {
        planned_call call = planned_call_of(&rows);
        busiest = emi_max(busiest, call.count);
        if (call.verdict != EM_VERDICT_INLINED && call.verdict != EM_VERDICT_RECURSIVE &&
            call.verdict != EM_VERDICT_SPLIT && *call.callee && call.count > worst.count)
            worst = call;
    }
    digest callee;
    if (worst.count <= busiest / OFTEN || !callee_of(at->totals, worst.callee, &callee) ||
        callee.index == at->totals->index || callee.entries <= at->totals->work / OFTEN ||
        callee.work / FEW_BLOCKS > callee.entries)
        return false;
    PUSH(search->explained, callee.index);
    double share = fmin(at->share + share_in(search->source, &callee), 1);
    add(search, FAULT("not_inlined"), share, at->totals,
        JOINED(short_name(at->totals->name), " and ", short_name(worst.callee), " take ",
               portion_text(search, share), ". The call between them",
               call_place_text(at->totals, &worst),
               " was not inlined: ", em_verdict_name(worst.verdict), ". The callee ran ",
               roughly_times(callee.precision, callee.entries), ", and does little each time."),
        worst.verdict == EM_VERDICT_FORBIDDEN
            ? "Look for what keeps the compiler from inlining it, such as an attribute."
            : "Move the callee's rare paths out of it, or split the caller.");
    return true;
}

static void find_fault(inquiry *search, const suspect *at)
{
    if (find_blocked(search, at) || find_setbacks(search, at) || find_drift(search, at) ||
        find_unpromoted(search, at) || find_megamorphic(search, at) ||
        find_refused_call(search, at) || waiting_share(search, at->totals) > at->share / 2)
        PUSH(search->explained, at->totals->index);
}

static void find_unexplained(inquiry *search, const suspect *at)
{
    for (size_t i = 0; i < search->explained.count; i++)
        if (search->explained.items[i] == at->totals->index)
            return;
    hot_spot found = hot_spot_of(search->source, &at->method);
    add(search, (kind){.name = "hot"}, at->share, at->totals, JOINED(at->opening, ".", found.what),
        found.advice);
}

findings findings_of(const profile *source, census *all)
{
    double duration_ns = (double)total_duration_ns(source->saved);
    bool timed = source->time_ns > 0;
    inquiry search = {source, all, timed, .found = RANKING(finding, MOST_FINDINGS),
                      .in_methods =
                          timed && duration_ns > 0 ? fmin(source->time_ns / duration_ns, 1) : 1};
    find_waiting(&search);
    find_outside(&search);
    VECTOR(suspect) large = {0};
    for (size_t i = 0; i < source->methods.count; i++) {
        const digest *each = &source->methods.items[i];
        double share = share_in(source, each);
        if (share < least_share)
            continue;
        const char *opening =
            kept(JOINED(short_name(each->name), " takes ", portion_text(&search, share)));
        suspect at = {record_of(each, WANT_ALL), each, share, opening};
        find_fault(&search, &at);
        PUSH(large, at);
    }
    for (size_t i = 0; i < large.count; i++) {
        find_unexplained(&search, &large.items[i]);
        em_saved_method_close(large.items[i].method.raw);
    }
    free(large.items);
    free(search.explained.items);
    findings found = {0};
    for (const finding *each; (each = ranking_next(&search.found));)
        found.items[found.count++] = *each;
    return found;
}

const char *advice_in_turn(const findings *found, size_t place)
{
    const char *advice = found->items[place].advice;
    return place && strcmp(advice, found->items[place - 1].advice) == 0 ? "The same applies."
                                                                        : advice;
}
