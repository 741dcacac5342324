#include "recording.h"

#include <em/sections.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct activity {
    size_t method;
    uint32_t tier;
    double at_ns, ns, guess_ns, work_ns;
} activity;

typedef struct compile {
    size_t method;
    uint32_t tier;
    bool repeated;
    double queued_ns, begun_ns, ended_ns;
} compile;

/* Sums over a method's activity in tier 0. */
typedef struct totals {
    double ns, guess_ns, passes;
    double all_passes; /* as its profile has them, with those that bursts stand for */
    double counted_ns; /* its work in any tier that counts */
} totals;

typedef struct reader {
    recording run;
    VECTOR(activity) rows;
    VECTOR(compile) compiles;
    VECTOR(totals) totals;
} reader;

static void read_setup(recording *run, const em_saved *saved)
{
    em_rows rows;
    em_saved_rows(saved, EM_SAVED_WHOLE, EM_SECTION_RECORDING, &rows);
    if (!em_rows_next(&rows))
        fail("the profile has no recording; run the program with the setting record=on");
    if (rows.row[0].number != 1)
        fail("the profile is a sum of recordings or a forked child's, and cannot be replayed");
    run->duration_ns = (double)rows.row[1].number;
    run->spare_cores = (uint32_t)emi_min(rows.row[2].number, UINT8_MAX);
    run->settings = allocated(strdup(rows.row[3].text));
    double speed = 1;
    for (em_saved_rows(saved, EM_SAVED_WHOLE, EM_SECTION_TIERS, &rows); em_rows_next(&rows);) {
        if (run->tiers == REPLAY_TIERS)
            fail("a replay has room for %d tiers", REPLAY_TIERS);
        speed *= run->tiers ? fmax((double)rows.row[3].number / EM_FIXED_POINT, 1) : 1;
        run->jits[run->tiers++] =
            (recorded_jit){rows.row[0].number != 0, rows.row[1].number,
                           (double)rows.row[2].number / EM_FIXED_POINT, speed};
    }
    if (!run->tiers)
        fail("the recording has no tiers, or its methods used several chains of JITs");
}

static void read_compiles(reader *in, recorded_method *method, const em_saved_method *saved)
{
    bool whole[REPLAY_TIERS] = {false};
    for (size_t i = 0; i < saved->history_count; i++) {
        const em_history *event = &saved->history[i];
        if (event->kind != EM_HISTORY_COMPILED || event->tier >= in->run.tiers || !event->tier)
            continue;
        method->compile_ns[event->tier] = 0; /* for price_compiles() to measure */
        double begun_ns = (double)emi_sub_sat(event->time_ns, event->compile_ns);
        PUSH(in->compiles,
             (compile){in->run.methods.count, event->tier, whole[event->tier],
                       begun_ns - (double)event->waited_ns, begun_ns, (double)event->time_ns});
        whole[event->tier] |= event->site == EM_SITE_NONE;
    }
}

static void read_method(reader *in, const em_saved *saved, size_t index)
{
    recorded_method method = {.index = index};
    totals sums = {0};
    em_rows rows;
    size_t first = in->rows.count;
    for (em_saved_rows(saved, index, EM_SECTION_ACTIVITY, &rows); em_rows_next(&rows);) {
        const em_row_field *row = rows.row;
        if (row[1].number >= in->run.tiers)
            continue;
        activity added = {in->run.methods.count, (uint32_t)row[1].number, (double)row[0].number,
                          (double)row[2].number, (double)row[5].number,   0};
        PUSH(in->rows, added);
        in->run.timed |= added.ns > 0;
        method.calls += (double)row[3].number;
        method.loops += (double)row[4].number;
        if (added.tier == 0) {
            sums.ns += added.ns;
            sums.guess_ns += added.guess_ns;
            sums.passes += (double)row[3].number + (double)row[4].number;
        }
    }
    if (in->rows.count == first)
        return;
    for (em_saved_rows(saved, index, EM_SECTION_EXPECTED, &rows); em_rows_next(&rows);)
        if (rows.row[0].number < REPLAY_TIERS)
            method.compile_ns[rows.row[0].number] = (double)rows.row[1].number;
    em_saved_method *record;
    require(em_saved_method_open(saved, index, &record));
    method.size = record->size;
    sums.all_passes = (double)em_snapshot_entries(record->snapshot) +
                      (double)em_snapshot_backedges(record->snapshot);
    read_compiles(in, &method, record);
    em_saved_method_close(record);
    PUSH(in->run.methods, method);
    PUSH(in->totals, sums);
}

static int by_time(const void *left, const void *right)
{
    const activity *a = left, *b = right;
    return a->at_ns != b->at_ns ? (a->at_ns > b->at_ns) - (a->at_ns < b->at_ns)
                                : (a->method > b->method) - (a->method < b->method);
}

static double overlap_ns(double from, double to, double other_from, double other_to)
{
    return fmax(fmin(to, other_to) - fmax(from, other_from), 0);
}

/* Each job of a batch reports the time of all. */
static void price_compiles(reader *in)
{
    for (const compile *job = in->compiles.items; job < in->compiles.items + in->compiles.count;
         job++) {
        double ns = job->ended_ns - job->begun_ns, together_ns = 0;
        for (size_t i = 0; i < in->compiles.count; i++)
            together_ns += overlap_ns(job->begun_ns, job->ended_ns, in->compiles.items[i].begun_ns,
                                      in->compiles.items[i].ended_ns);
        ns *= fmin(1, share_of(ns * fmax(in->run.spare_cores, 1), together_ns));
        recorded_method *method = &in->run.methods.items[job->method];
        method->paid_ns += ns;
        method->waited_ns += job->begun_ns - job->queued_ns;
        method->compile_ns[job->tier] += job->repeated ? 0 : ns;
    }
}

/* How far the guesses from counts are out. With no times, the busiest stretch bounds it. */
static double guess_scale(const reader *in)
{
    double ns = 0, guess_ns = 0;
    for (size_t i = 0; i < in->totals.count; i++) {
        ns += in->totals.items[i].ns;
        guess_ns += in->totals.items[i].guess_ns;
    }
    return in->run.timed ? (ns > 0 && guess_ns > 0 ? ns / guess_ns : 1)
                         : share_of(in->run.duration_ns, guess_ns);
}

/* Time samples are sparse, so counts say when tier 0 ran, and the samples say how fast. */
static double counted_work_ns(const totals *sums, double guess_ns, double scale, bool timed)
{
    const double doubt_ns = 2e6;
    return guess_ns * scale *
           (timed ? (sums->ns + doubt_ns) / (sums->guess_ns * scale + doubt_ns) : 1);
}

/* If bursts kept the profiles up to date, they tell how much work the optimised code did. */
static void measure_speedup(reader *in, double scale)
{
    double work_ns = 0, ns = 0;
    for (size_t i = 0; i < in->totals.count; i++) {
        const totals *sums = &in->totals.items[i];
        work_ns += counted_work_ns(sums, sums->guess_ns, scale, true) *
                   share_of(fmax(sums->all_passes - sums->passes, 0), sums->passes);
    }
    for (size_t i = 0; i < in->rows.count; i++)
        ns += in->rows.items[i].tier ? in->rows.items[i].ns : 0;
    if (in->run.tiers == 2 && ns > 0 && work_ns > ns)
        in->run.jits[1].speed = work_ns / ns;
}

static void measure_work(reader *in)
{
    double scale = guess_scale(in);
    measure_speedup(in, scale);
    for (activity *row = in->rows.items; row < in->rows.items + in->rows.count; row++) {
        totals *sums = &in->totals.items[row->method];
        double speed = in->run.jits[row->tier].speed;
        if (row->tier == 0 && sums->guess_ns > 0)
            row->work_ns = counted_work_ns(sums, row->guess_ns, scale, in->run.timed);
        else
            row->work_ns = speed * (in->run.timed ? row->ns : row->guess_ns * scale);
        in->run.methods.items[row->method].work_ns += row->work_ns;
        in->run.methods.items[row->method].saved_ns += row->work_ns * (1 - 1 / speed);
        sums->counted_ns += row->guess_ns > 0 ? row->work_ns : 0;
    }
    /* Code that did not count is taken to have run as the code that did. */
    for (size_t i = 0; i < in->run.methods.count; i++) {
        recorded_method *method = &in->run.methods.items[i];
        method->calls *= share_of(method->work_ns, in->totals.items[i].counted_ns);
        method->loops *= share_of(method->work_ns, in->totals.items[i].counted_ns);
    }
}

/* Adds the rows of one sweep. Several threads are replayed as one that does a share of each. */
static void add_slice(reader *in, const activity *first, const activity *end, double from_ns,
                      double to_ns)
{
    recording *run = &in->run;
    double busy_ns = 0, free_ns = to_ns - from_ns;
    for (const activity *row = first; row < end; row++)
        busy_ns += row->work_ns / run->jits[row->tier].speed;
    for (const compile *job = in->compiles.items; job < in->compiles.items + in->compiles.count;
         job++) {
        if (!run->spare_cores)
            free_ns -= overlap_ns(from_ns, to_ns, job->begun_ns, job->ended_ns);
        double queued =
            share_of(overlap_ns(from_ns, to_ns, job->queued_ns, job->begun_ns), to_ns - from_ns);
        for (const activity *row = first; queued > 0 && row < end; row++)
            if (row->method == job->method && row->tier < job->tier)
                run->methods.items[row->method].lost_ns +=
                    queued * row->work_ns *
                    (1 / run->jits[row->tier].speed - 1 / run->jits[job->tier].speed);
    }
    PUSH(run->slices, (recorded_slice){run->steps.count, run->steps.count + (size_t)(end - first),
                                       fmax(free_ns, 0) - busy_ns});
    for (const activity *row = first; row < end; row++)
        PUSH(run->steps, (recorded_step){row->method, row->work_ns});
}

/* Estimates are uneven, so a slice that seems to hold more than its length borrows from the rest.
 */
static void balance_slices(recording *run)
{
    double spare_ns = 0, excess_ns = 0;
    for (size_t i = 0; i < run->slices.count; i++) {
        spare_ns += fmax(run->slices.items[i].other_ns, 0);
        excess_ns += fmax(-run->slices.items[i].other_ns, 0);
    }
    for (size_t i = 0; i < run->slices.count; i++)
        run->slices.items[i].other_ns =
            fmax(run->slices.items[i].other_ns, 0) * fmax(1 - share_of(excess_ns, spare_ns), 0);
}

recording recording_read(const em_saved *saved)
{
    reader in = {0};
    read_setup(&in.run, saved);
    for (size_t i = 0; i < em_saved_method_count(saved); i++)
        read_method(&in, saved, i);
    RESERVE(in.rows, 1);
    RESERVE(in.compiles, 1);
    qsort(in.rows.items, in.rows.count, sizeof *in.rows.items, by_time);
    price_compiles(&in);
    measure_work(&in);
    const activity *row = in.rows.items, *end = row + in.rows.count;
    double from_ns = 0;
    for (const activity *first = row; first < end; first = row) {
        while (row < end && row->at_ns == first->at_ns)
            row++;
        add_slice(&in, first, row, from_ns, first->at_ns);
        from_ns = first->at_ns;
    }
    add_slice(&in, end, end, from_ns, fmax(from_ns, in.run.duration_ns));
    balance_slices(&in.run);
    free(in.rows.items);
    free(in.compiles.items);
    free(in.totals.items);
    return in.run;
}

void recording_free(recording *run)
{
    free(run->settings);
    free(run->methods.items);
    free(run->steps.items);
    free(run->slices.items);
}
