#include "analysis.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Methods */

const char *const precision_names[] = {"exact", "estimated", "partial"};

em_rows rows_of(const digest *method, const char *section)
{
    em_rows rows;
    em_saved_rows(method->saved, method->index, section, &rows);
    return rows;
}

/* When in the run a method used its time is not known, so this takes the worst case: that what it
 * spent below its best tier was spent while the compiles for that tier were queued or running. */
static void add_time(digest *totals, const em_saved_method *method)
{
    uint32_t best_tier = totals->waiting ? UINT32_MAX : method->tier;
    uint64_t waited_ns = 0, below_ns = 0, since_ns = method->hot_at_ns;
    for (size_t i = 0; i < method->history_count; i++) {
        const em_history *event = &method->history[i];
        if (event->kind == EM_HISTORY_COMPILED && event->tier) {
            best_tier = (uint32_t)emi_max(best_tier, event->tier);
            waited_ns = emi_add_sat(waited_ns, emi_add_sat(event->waited_ns, event->compile_ns));
        }
        since_ns = event->time_ns;
    }
    if (totals->waiting)
        waited_ns =
            emi_add_sat(waited_ns, emi_sub_sat(em_saved_duration_ns(totals->saved), since_ns));
    totals->time_ns = totals->samples = 0;
    em_rows times;
    for (em_saved_method_rows(method, EM_SECTION_TIME, &times); em_rows_next(&times);) {
        totals->time_ns = emi_add_sat(totals->time_ns, times.row[1].number);
        totals->samples = emi_add_sat(totals->samples, times.row[2].number);
        if (times.row[0].number < best_tier && (times.row[0].number <= method->tier))
            below_ns = emi_add_sat(below_ns, times.row[1].number);
    }
    totals->waiting_ns = emi_min(below_ns, emi_mul_sat(waited_ns, method->runs));
}

static void add_history(digest *totals, const em_saved_method *method)
{
    totals->compile_ns = totals->compiles = totals->failures = totals->deopts = 0;
    totals->history_cut = method->history_count == EM_MAX_HISTORY;
    em_rows inliners;
    totals->inlined =
        em_saved_method_rows(method, EM_SECTION_INLINERS, &inliners) && em_rows_next(&inliners);
    totals->precision = method->tier || totals->inlined ? COUNTS_PARTIAL : COUNTS_EXACT;
    for (size_t i = 0; i < method->history_count; i++) {
        const em_history *event = &method->history[i];
        totals->compile_ns = emi_add_sat(totals->compile_ns, event->compile_ns);
        totals->compiles += event->kind == EM_HISTORY_COMPILED;
        totals->failures += event->kind == EM_HISTORY_FAILED;
        totals->deopts += event->kind == EM_HISTORY_INVALIDATED;
        if (event->kind == EM_HISTORY_COMPILED && event->tier)
            totals->precision = COUNTS_PARTIAL;
    }
    if (em_snapshot_is_estimated(method->snapshot))
        totals->precision = COUNTS_ESTIMATED;
}

static void take_lists(record *method, unsigned wanted)
{
    const em_snapshot *counts = method->raw->snapshot;
    method->blocks = em_snapshot_blocks(counts, &method->block_count);
    method->edge_count = method->loop_count = method->site_count = 0;
    if (wanted & EM_SAVED_VALUES)
        method->sites = em_snapshot_values(counts, &method->site_count);
    if (wanted & EM_SAVED_EDGES) {
        method->loops = em_snapshot_sites(counts, &method->loop_count);
        em_snapshot_edges(counts, em_snapshot_checksum(counts), &method->edges,
                          &method->edge_count);
    }
}

/* In place, since zeroing or copying a digest would take as long as filling it. */
void record_open(record *out, const em_saved *saved, size_t index, unsigned wanted)
{
    const em_saved_method *method = out->raw = open_method(saved, index, wanted);
    take_lists(out, wanted);
    digest *totals = &out->totals;
    totals->saved = saved;
    totals->index = index;
    totals->homonym = false;
    totals->module = method->module;
    totals->name = method->name;
    totals->file = method->file;
    totals->size = method->size;
    totals->tier = method->tier;
    totals->entries = em_snapshot_entries(method->snapshot);
    totals->backedges = em_snapshot_backedges(method->snapshot);
    uint64_t work = out->block_count ? 0 : emi_add_sat(totals->entries, totals->backedges);
    for (size_t i = 0; i < out->block_count; i++)
        work = emi_add_sat(work, out->blocks[i].count);
    totals->work = emi_max(work, totals->entries); /* a folded copy runs in its caller's blocks */
    add_history(totals, method);
    /* A warm start also asks for what never runs. */
    totals->hot = method->hot_runs && (work || method->tier);
    totals->waiting =
        totals->hot && (method->state == EM_STATE_QUEUED || method->state == EM_STATE_COMPILING);
    add_time(totals, method);
}

record record_of(const digest *method, unsigned wanted)
{
    record opened = {*method, .raw = open_method(method->saved, method->index, wanted)};
    take_lists(&opened, wanted);
    return opened;
}

static const em_edge_count *edge_in_graph(const record *method, uint32_t key)
{
    return method->block_count ? em_snapshot_edge(method->raw->snapshot, key) : NULL;
}

source_place place_of_loop(const record *method, uint32_t key)
{
    const em_edge_count *back = edge_in_graph(method, key);
    uint32_t head = back && back->to != EM_FLOW_EXIT ? method->blocks[back->to].line : 0;
    return (source_place){method->raw->file,
                          head || !back ? head : method->blocks[back->from].line};
}

uint32_t first_line_of(const record *method)
{
    for (size_t i = 0; i < method->block_count; i++)
        if (method->blocks[i].line)
            return method->blocks[i].line;
    return 0;
}

event_kind event_kind_of(const em_history *event)
{
    if (event->kind == EM_HISTORY_COMPILED)
        return event->site == EM_SITE_NONE ? EVENT_COMPILED : EVENT_LOOP;
    return event->kind == EM_HISTORY_FAILED ? EVENT_FAILED : EVENT_DEOPTIMISED;
}

const char *event_text(const em_history *event)
{
    static const char *const texts[] = {"compiled", "loop compiled", "failed", "deoptimised"};
    return texts[event_kind_of(event)];
}

const em_history *last_event(const em_saved_method *method, em_history_kind kind)
{
    for (size_t i = method->history_count; i-- > 0;)
        if (method->history[i].kind == kind)
            return &method->history[i];
    return NULL;
}

bool is_recompile(const em_saved_method *method, const em_history *event)
{
    for (const em_history *earlier = event; earlier > method->history;) {
        if ((--earlier)->kind == EM_HISTORY_INVALIDATED)
            break;
        if (earlier->kind == EM_HISTORY_COMPILED && earlier->site == event->site &&
            earlier->tier == event->tier)
            return event->kind == EM_HISTORY_COMPILED;
    }
    return false;
}

/* If `text` begins with `word` and a key, gives what follows them; otherwise NULL. */
static const char *after_key(const char *text, const char *word, uint32_t *key)
{
    const char *digits = after_prefix(text, word);
    if (!digits || !isdigit((unsigned char)*digits))
        return NULL;
    char *end;
    *key = (uint32_t)strtoul(digits, &end, 10);
    return end;
}

const char *reason_text(const record *method, const em_history *event)
{
    uint32_t key;
    const char *rest = after_key(event->reason, "guard ", &key);
    if (rest && !em_snapshot_value(method->raw->snapshot, key))
        return JOINED("a guard for a cold path or in inlined code", rest);
    if (rest && em_saved_site_name(method->raw, key))
        return JOINED("the guard of #", number_text(key), " ", em_saved_site_name(method->raw, key),
                      rest);
    const em_edge_count *named =
        after_key(event->reason, "edge ", &key) ? edge_in_graph(method, key) : NULL;
    const char *place =
        named ? place_text((source_place){method->raw->file, method->blocks[named->from].line})
              : NULL;
    return place ? JOINED(event->reason, ", at ", place) : event->reason;
}

/* Value sites */

bool is_argument(const record *method, const em_value_counts *counts)
{
    const char *name = em_saved_site_name(method->raw, counts->key);
    return name && after_prefix(name, "argument ");
}

bool is_passed_pointer(const record *method, const em_value_counts *counts)
{
    return counts->kind != EM_VALUE_INTEGER && is_argument(method, counts);
}

site_class site_class_of(const em_value_counts *counts)
{
    enum { FEW = 4 };
    static const double one_covers = 0.99, few_cover = 0.95;
    if (!counts->count)
        return counts->total ? SITE_UNKNOWN : SITE_UNUSED;
    double covered = 0, total = (double)counts->total;
    for (size_t i = 0; i < counts->count && i < FEW; i++) {
        covered += (double)counts->top[i].count;
        /* A lone value is not made polymorphic by events that the sampler had yet to reach. */
        if (i == 0 && covered >= (counts->count == 1 ? few_cover : one_covers) * total)
            return SITE_MONO;
    }
    return covered >= few_cover * total ? SITE_POLY : SITE_MEGA;
}

static uint64_t gain_of(const em_value_counts *counts, size_t guards)
{
    enum { FAILED_GUARDS_PER_DISPATCH = 4 };
    uint64_t caught = 0, cost = 0;
    for (size_t i = 0; i < guards; i++) {
        caught = emi_add_sat(caught, counts->top[i].count);
        cost += caught < counts->total ? (counts->total - caught) / FAILED_GUARDS_PER_DISPATCH : 0;
    }
    return caught > cost ? caught - cost : 0;
}

/* An event that a guard catches is taken to save the time of one of its method's blocks, and all
 * together under half of its time. A method with no time of its own, such as an inlined one, is
 * taken to run a block in a nanosecond. */
static double saving_of(const digest *method, const em_value_counts *counts, uint64_t gain)
{
    return method->time_ns ? (double)method->time_ns * (double)gain /
                                 ((double)method->work + 2 * (double)counts->total)
                           : (double)gain;
}

void site_fill(site *out, const record *method, const em_value_counts *counts)
{
    out->method_index = method->totals.index;
    out->module = method->raw->module;
    out->method = method->raw->name;
    out->name = em_saved_site_name(method->raw, counts->key);
    out->file = method->raw->file;
    out->key = counts->key;
    out->kind = counts->kind;
    out->class = site_class_of(counts);
    out->precision = method->totals.precision;
    out->optimised = method->totals.compiles || method->totals.precision != COUNTS_EXACT;
    out->inlined = method->totals.inlined;
    out->total = counts->total;
    out->unknown = counts->unknown;
    out->guards = em_advise_guards(counts);
    out->gain = gain_of(counts, out->guards);
    out->saving_ns =
        out->gain ? (uint64_t)fmin(saving_of(&method->totals, counts, out->gain), 0x1p63) : 0;
    out->count = counts->count;
    for (size_t i = 0; i < counts->count; i++) {
        em_value_count top = counts->top[i];
        out->top[i] = (site_value){
            top.value, top.count, top.low, top.high,
            counts->kind == EM_VALUE_INTEGER ? NULL : em_saved_symbol(method->raw, top.value)};
    }
}

site site_of(const record *method, const em_value_counts *counts)
{
    site result = {0};
    site_fill(&result, method, counts);
    return result;
}

const char *const site_class_names[] = {"unused", "monomorphic", "polymorphic", "megamorphic",
                                        "unknown"};

const char *const site_kind_names[] = {
    [EM_VALUE_INTEGER] = "integer", [EM_VALUE_TARGET] = "target", [EM_VALUE_OBJECT] = "object"};

const char *site_text(const site *at)
{
    return JOINED("#", number_text(at->key), at->name ? " " : "", at->name ? at->name : "");
}

const char *value_text(const site *at, size_t place)
{
    uint64_t number = at->top[place].value;
    return at->top[place].symbol ? at->top[place].symbol
           : number > INT64_MAX  ? JOINED("-", number_text(-number))
                                 : number_text(number);
}

uint64_t count_elsewhere(const site *at, size_t place, const site *other)
{
    for (size_t i = 0; i < other->count; i++)
        if (at->top[place].symbol && other->top[i].symbol
                ? strcmp(at->top[place].symbol, other->top[i].symbol) == 0
                : at->kind == other->kind && at->top[place].value == other->top[i].value)
            return other->top[i].count;
    return 0;
}

void offer_sites(ranking *sites, const record *method)
{
    for (size_t i = 0; i < method->site_count; i++) {
        const em_value_counts *counts = &method->sites[i];
        if (!counts->total)
            continue;
        if (!ranking_may_take(sites, saving_of(&method->totals, counts, counts->total))) {
            sites->offered++;
            continue;
        }
        /* Sites with nothing to gain come last, the busiest of them first. */
        uint64_t gain = gain_of(counts, em_advise_guards(counts));
        double score = gain ? saving_of(&method->totals, counts, gain) : -1 / (double)counts->total;
        site *room =
            ranking_offer(sites, score, offsetof(site, top) + counts->count * sizeof(site_value));
        if (room)
            site_fill(room, method, counts);
    }
}

/* Profiles */

uint64_t total_duration_ns(const em_saved *saved)
{
    em_rows rows;
    return em_saved_rows(saved, EM_SAVED_WHOLE, EM_SECTION_DURATION, &rows) && em_rows_next(&rows)
               ? rows.row[0].number
               : emi_mul_sat(em_saved_duration_ns(saved), em_saved_runs(saved));
}

static void keep_exact_matches(profile *source, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < source->methods.count; i++)
        if (is_named(source->methods.items[i].name, name))
            source->methods.items[count++] = source->methods.items[i];
    if (count)
        source->methods.count = count;
}

static bool passes(const digest *method, filter wanted)
{
    return (!wanted.name || name_matches(method->name, wanted.name)) &&
           (!wanted.module || name_matches(method->module, wanted.module));
}

static void conclude_filter(profile *source, filter wanted)
{
    if (!source->passed && !wanted.may_pass_none && (wanted.name || wanted.module))
        fail("none of the profile's %s methods matches%s%s",
             count_text(em_saved_method_count(source->saved)),
             wanted.name ? formatted(" the name '%s'", wanted.name) : "",
             wanted.module ? formatted(" in a module '%s'", wanted.module) : "");
    if (wanted.name && wanted.prefer_exact)
        keep_exact_matches(source, wanted.name);
}

typedef struct scan {
    profile result;
    filter wanted;
    visitor visitor;
    const char *first_module;
    ranking hottest; /* of the indices so far */
} scan;

typedef struct scanned {
    record method; /* closed early unless it is to be visited, so that its memory is used again */
    bool passes, is_context;
} scanned;

static void scan_prepare(const void *context, size_t index, void *item)
{
    const scan *job = context;
    scanned *found = item;
    record_open(&found->method, job->result.saved, index, job->visitor.wanted);
    found->passes = passes(&found->method.totals, job->wanted);
    found->is_context = strchr(found->method.totals.name, '@');
    if (!found->passes || !job->visitor.visit) {
        em_saved_method_close(found->method.raw);
        found->method.raw = NULL;
    }
}

static bool is_worth_keeping(scan *job, const digest *method)
{
    bool hot = ranking_may_take(&job->hottest, by_time(method));
    if (hot)
        ranking_add(&job->hottest, by_time(method), &method->index);
    return hot || method->compiles || method->failures || method->deopts || method->waiting;
}

static void scan_consume(void *context, size_t index, void *item)
{
    scan *job = context;
    const scanned *found = item;
    const digest *totals = &found->method.totals;
    profile *result = &job->result;
    result->work += (double)totals->work;
    result->time_ns += (double)totals->time_ns;
    if (!index)
        job->first_module = totals->module;
    if (!result->many_modules && strcmp(job->first_module, totals->module) != 0)
        result->many_modules = true;
    if (found->is_context)
        PUSH(result->contexts, *totals);
    result->passed += found->passes;
    if (found->passes && (!job->wanted.hottest || is_worth_keeping(job, totals)))
        PUSH(result->methods, *totals);
    if (found->method.raw)
        job->visitor.visit(job->visitor.context, &found->method);
}

static void scan_release(void *item)
{
    if (((scanned *)item)->method.raw)
        em_saved_method_close(((scanned *)item)->method.raw);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const digest *)a)->name, ((const digest *)b)->name);
}

profile profile_scan(em_saved *saved, filter wanted, visitor visitor)
{
    scan job = {.result.saved = saved,
                .wanted = wanted,
                .visitor = visitor,
                .hottest = RANKING(size_t, wanted.hottest)};
    size_t count = em_saved_method_count(saved);
    RESERVE(job.result.methods, wanted.name || wanted.hottest ? 1 : count);
    pipeline_run(&(pipeline){"Reading", count, sizeof(scanned), &job, scan_prepare, scan_consume,
                             scan_release, NULL});
    ranking_free(&job.hottest);
    if (job.result.contexts.count)
        qsort(job.result.contexts.items, job.result.contexts.count, sizeof(digest), compare_names);
    conclude_filter(&job.result, wanted);
    return job.result;
}

void profile_filter(profile *source, filter wanted)
{
    size_t count = 0;
    for (size_t i = 0; i < source->methods.count; i++)
        if (passes(&source->methods.items[i], wanted))
            source->methods.items[count++] = source->methods.items[i];
    source->passed = source->methods.count = count;
    conclude_filter(source, wanted);
}

void profile_free(profile *source)
{
    free(source->methods.items);
    free(source->contexts.items);
    em_saved_destroy(source->saved);
}

record profile_open(const profile *source, size_t place)
{
    enum { EVERY = 1 << 12 };
    if (place % EVERY == EVERY - 1)
        progress("Working", (double)place / (double)source->methods.count);
    return record_of(&source->methods.items[place], WANT_ALL);
}

double by_work(const digest *method)
{
    return (double)method->work;
}

double by_time(const digest *method)
{
    return method->time_ns ? (double)method->time_ns : by_work(method) * 0x1p-65;
}

double by_setbacks(const digest *method)
{
    return (double)method->deopts + (double)method->failures;
}

void profile_rank(profile *source, double (*score)(const digest *), size_t top)
{
    ranking best = RANKING(digest, top);
    for (size_t i = 0; i < source->methods.count; i++) {
        double points = score(&source->methods.items[i]);
        if (ranking_may_take(&best, points))
            ranking_add(&best, points, &source->methods.items[i]);
    }
    source->methods.count = 0;
    for (const digest *method; (method = ranking_next(&best));)
        PUSH(source->methods, *method);
}

void profile_mark_homonyms(profile *source)
{
    digest *methods = source->methods.items;
    size_t count = source->many_modules ? source->methods.count : 0;
    names seen = {0};
    VECTOR(digest *) first_with_name = {0}, firsts = {0}; /* by name, and by method */
    for (size_t i = 0; i < count; i++) {
        size_t number = names_number(&seen, methods[i].name);
        if (number >= first_with_name.count)
            PUSH(first_with_name, &methods[i]);
        digest *first = PUSH(firsts, first_with_name.items[number]);
        first->homonym |= strcmp(first->module, methods[i].module) != 0;
    }
    for (size_t i = 0; i < firsts.count; i++)
        methods[i].homonym = firsts.items[i]->homonym;
    free(firsts.items);
    free(first_with_name.items);
    names_free(&seen);
}

const char *unique_name(const digest *method)
{
    const char *name = *method->name ? method->name : "(unnamed)";
    return method->homonym ? formatted("%s;%s", method->module, name) : name;
}
