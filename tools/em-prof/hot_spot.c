#include "hot_spot.h"

#include "plan.h"
#include "site_notes.h"
#include "verdict.h"

#include <math.h>
#include <string.h>

/* What a method's plan says of where its time may have gone. */
typedef struct inlining {
    planned_call heaviest[2]; /* of its own calls that were inlined; the callee is NULL if none */
    double sizes[2];          /* of the code that each ran, with all that was inlined into it */
    bool recursive;
    planned_call slowest; /* the inlined call whose callee had most time in code of its own */
    uint64_t slowest_ns;
    double work; /* of the inlined callees, from all callers; infinite if that is not known */
} inlining;

static void weigh_call(inlining *found, planned_call call, double size)
{
    if (size <= found->sizes[1])
        return;
    size_t place = size <= found->sizes[0];
    found->heaviest[1] = found->heaviest[0];
    found->sizes[1] = found->sizes[0];
    found->heaviest[place] = call;
    found->sizes[place] = size;
}

static void weigh_callee(inlining *found, const digest *method, planned_call call)
{
    digest callee;
    if (!callee_of(method, call.callee, &callee)) {
        found->work = INFINITY;
        return;
    }
    found->work += callee.precision == COUNTS_PARTIAL ? INFINITY : (double)callee.work;
    if (callee.time_ns > found->slowest_ns)
        found->slowest = call, found->slowest_ns = callee.time_ns;
}

static inlining inlining_of(const digest *method)
{
    inlining found = {0};
    planned_call own = {0};
    double size = 0;
    FOR_ROWS (rows, method, EM_SECTION_PLAN) {
        planned_call call = planned_call_of(&rows);
        bool itself = strcmp(call.callee, method->name) == 0;
        found.recursive |= itself;
        if (call.verdict == EM_VERDICT_INLINED)
            weigh_callee(&found, method, call);
        if (call.depth == 1) {
            weigh_call(&found, own, size);
            own = call, size = 0;
        }
        if (call.verdict == EM_VERDICT_INLINED &&
            strcmp(own.callee ? own.callee : "", method->name) != 0)
            size += (double)call.count * (double)call.size;
    }
    weigh_call(&found, own, size);
    return found;
}

/* Where blocks are slow, the amount of code that a callee ran says nothing of its time. */
static const char *inlined_text(const digest *method, const inlining *found, bool slow)
{
    static const double minor = 10; /* so many times less code than the heaviest ran */
    if (slow && found->slowest.callee)
        return JOINED(" Its time includes what it inlined, of which ",
                      short_name(found->slowest.callee), call_place_text(method, &found->slowest),
                      " took longest when it ran by itself.");
    if (!found->heaviest[0].callee)
        return "";
    bool both = found->sizes[1] > found->sizes[0] / minor &&
                strcmp(found->heaviest[0].callee, found->heaviest[1].callee) != 0;
    return JOINED(" Its time includes what it inlined, such as ",
                  short_name(found->heaviest[0].callee),
                  call_place_text(method, &found->heaviest[0]),
                  both ? JOINED(" and ", short_name(found->heaviest[1].callee)) : "", ".");
}

/* For each block, this is more than cache misses account for. */
static const double outside_ns = 500;

/* The time of a block, if that is too long for the code to account for; otherwise 0. Counts that
 * stopped early are those of tier 0, which is allowed more. So are those of inlined callees, which
 * are rougher. */
static double slow_block_ns(const record *method, const inlining *inlined)
{
    enum { SLOW_NS = 15, SLOW_IF_ROUGH_NS = 30, FEWEST_SAMPLES = 3 };
    const digest *totals = &method->totals;
    bool partial = totals->precision == COUNTS_PARTIAL;
    uint64_t ns = partial ? 0 : totals->time_ns;
    FOR_ROWS (times, totals, EM_SECTION_TIME)
        if (partial && !times.row[0].number && times.row[2].number >= FEWEST_SAMPLES)
            ns = times.row[1].number;
    double work = (double)totals->work + (partial ? 0 : inlined->work);
    double block_ns = first_line_of(method) ? share_of((double)ns, work) : 0;
    return block_ns >= (partial || inlined->work > 0 ? SLOW_IF_ROUGH_NS : SLOW_NS) ? block_ns : 0;
}

bool is_mostly_in_calls(const record *method)
{
    return slow_block_ns(method, &(inlining){0}) >= outside_ns;
}

enum { MANY_CALLS = 1000 }; /* fewer cannot be told from samples */

/* How often it was called, and its hottest loop. `trips` is that loop's for each call, or 0. */
static const char *activity_text(const record *method, uint64_t *trips)
{
    const digest *totals = &method->totals;
    const em_site_count *loops = method->loops, *loop = NULL;
    for (size_t i = 0; i < method->loop_count; i++)
        loop = loops[i].count > (loop ? loop->count : 0) ? &loops[i] : loop;
    bool exact = totals->precision == COUNTS_EXACT,
         calls_known = exact || totals->entries >= MANY_CALLS;
    const char *calls =
        JOINED(" It was called ", roughly_times(totals->precision, totals->entries));
    *trips = loop && calls_known ? loop->count / emi_max(totals->entries, 1) : 0;
    if (!loop || (calls_known && !*trips))
        return calls_known ? JOINED(calls, ".") : "";
    source_place place = place_of_loop(method, loop->key);
    const char *where = place.line ? JOINED(" at ", place_text(place), quotation_text(place)) : "";
    if (!calls_known)
        return JOINED(" Its hottest loop", where, " went round ",
                      roughly_times(totals->precision, loop->count), ".");
    return JOINED(calls, ", and its hottest loop", where, " went round ",
                  roughly_times(exact ? COUNTS_EXACT : COUNTS_ESTIMATED, *trips), " a call.");
}

/* The call in `caller`'s own text that leads to `callee`, by its plan. */
static bool call_towards(const digest *caller, const char *callee, planned_call *out)
{
    planned_call own = {0};
    uint64_t most = 0;
    FOR_ROWS (rows, caller, EM_SECTION_PLAN) {
        planned_call call = planned_call_of(&rows);
        own = call.depth == 1 ? call : own;
        if (own.callee && call.count > most && strcmp(call.callee, callee) == 0)
            most = call.count, *out = own;
    }
    return most > 0;
}

/* A method that is called very often may be blameless. Only plans record who calls it, and this
 * names the caller that has most time, since a thin wrapper has little. */
static const char *caller_text(const profile *source, const digest *callee)
{
    const digest *best = NULL;
    planned_call call = {0};
    for (size_t i = 0; callee->entries >= MANY_CALLS && i < source->methods.count; i++) {
        const digest *each = &source->methods.items[i];
        if (each->compiles && each->index != callee->index &&
            (!best || by_time(each) > by_time(best)) && strcmp(each->module, callee->module) == 0 &&
            call_towards(each, callee->name, &call))
            best = each;
    }
    if (!best)
        return "";
    return JOINED(
        " One caller is ", short_name(best->name),
        strcmp(call.callee, callee->name) != 0 ? JOINED(", through ", short_name(call.callee)) : "",
        call_place_text(best, &call), ".");
}

/* Describes the busiest megamorphic site of `owner`, if that ran more than `*most` times. */
static void weigh_unguarded(const digest *owner, double *most, const char **text)
{
    record method = record_of(owner, WANT_ALL);
    for (size_t i = 0; i < method.site_count; i++) {
        const em_value_counts *counts = &method.sites[i];
        if ((double)counts->total <= *most || site_class_of(counts) != SITE_MEGA ||
            is_argument(&method, counts))
            continue;
        site found = site_of(&method, counts);
        *most = (double)found.total;
        *text = kept(JOINED(
            " The site ", site_text(&found), quotation_text(place_of_site(found.name, found.file)),
            " in ", short_name(owner->name), " ran ", roughly_times(owner->precision, found.total),
            ", with no usual value to specialise on."));
    }
    em_saved_method_close(method.raw);
}

/* Such as a division, in the method or in what it inlined, that no guard can make cheaper. */
static const char *unguarded_text(const digest *method, const inlining *inlined)
{
    double most = busy_site * ((double)method->work + inlined->work);
    const char *text = "";
    digest callee;
    weigh_unguarded(method, &most, &text);
    FOR_ROWS (rows, method, EM_SECTION_PLAN) {
        planned_call call = planned_call_of(&rows);
        if (call.verdict == EM_VERDICT_INLINED && callee_of(method, call.callee, &callee))
            weigh_unguarded(&callee, &most, &text);
    }
    return text;
}

static const char *hot_spot_advice(const digest *totals, const inlining *inlined, uint64_t trips,
                                   double block_ns)
{
    enum { LONG_LOOP = 1000, SMALL = 200, VERY_MANY_CALLS = 1000000, LITTLE = 5 };
    if (block_ns >= outside_ns)
        return "That is far too slow for so little code, so the time is in the library or system "
               "calls that it makes. Make fewer of them, or give them less to do.";
    if (block_ns > 0)
        return "That is slow for so little code, so look for cache misses, costly "
               "instructions, or calls that leave the runtime.";
    if (inlined->recursive && totals->entries >= VERY_MANY_CALLS && !trips)
        return "It calls itself, so it may be working out the same results again and again.";
    if (trips >= LONG_LOOP && totals->entries >= MANY_CALLS && totals->size <= SMALL)
        return "A long loop that is run so often may be a search or a scan that could be avoided.";
    if (!totals->compiles && !totals->tier && !totals->inlined && totals->time_ns)
        return "It never left the first tier, perhaps because the run was too short to repay a "
               "compile. "
               "Make it do less, call it less often, or have it compiled sooner.";
    return JOINED(
        totals->waiting_ns > totals->time_ns / LITTLE
            ? "Part of that was spent waiting for a compile. The rest"
            : "No fault of tiering shows here, so the cost",
        " is in this code, or in the library "
        "and system calls that it makes. Make it do less, call it less often, or look for "
        "cache misses.",
        inlined->heaviest[0].callee
            ? " A run without inlining would give each callee a time of its own."
            : "");
}

hot_spot hot_spot_of(const profile *source, const record *method)
{
    inlining inlined = inlining_of(&method->totals);
    double block_ns = slow_block_ns(method, &inlined);
    uint64_t trips;
    const char *unguarded = unguarded_text(&method->totals, &inlined);
    const char *what = JOINED(
        activity_text(method, &trips), caller_text(source, &method->totals),
        inlined_text(&method->totals, &inlined, block_ns > 0), unguarded,
        block_ns >= 1000 ? JOINED(" Each block takes about ", time_text((uint64_t)block_ns), ".")
        : block_ns > 0   ? formatted(" Each block takes about %.0f ns.", block_ns)
                         : "");
    return (hot_spot){what, hot_spot_advice(&method->totals, &inlined, trips, block_ns)};
}
