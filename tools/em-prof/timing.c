/* Several files on a side show how much its runs vary, and Welch's test then tells a change from
 * noise. A single file cannot, so its runs are assumed to vary as those on a quiet machine do. */
#include "timing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double assumed_deviation = 0.05, least_deviation = 0.002; /* of the mean */

static void measure_add(measure *sums, double value)
{
    sums->sum += value;
    sums->squares += value * value;
}

void timing_add(timing *both, int side, const profile *source)
{
    uint64_t runs = emi_max(em_saved_runs(source->saved), 1);
    double time_ns = 0;
    for (size_t i = 0; i < source->methods.count; i++) {
        const digest *each = &source->methods.items[i];
        if (!each->time_ns)
            continue;
        const char *key = JOINED(number_text(strlen(each->module)), " ", each->module, each->name);
        size_t number = names_number(&both->keys, key);
        if (number == both->methods.count)
            PUSH(both->methods,
                 (timed_method){.module = kept(each->module), .name = kept(each->name)});
        timed_method *method = &both->methods.items[number];
        method->pending_ns += (double)each->time_ns / (double)runs;
        method->total_ns += (double)each->time_ns;
        method->samples += (double)each->samples;
        time_ns += (double)each->time_ns / (double)runs;
    }
    for (size_t i = 0; i < both->methods.count; i++) {
        measure_add(&both->methods.items[i].time_ns[side], both->methods.items[i].pending_ns);
        both->methods.items[i].pending_ns = 0;
    }
    measure_add(&both->time_ns[side], time_ns);
    measure_add(&both->duration_ns[side], (double)total_duration_ns(source->saved) / (double)runs);
    both->files[side]++;
    both->timed_files[side] += source->time_ns > 0;
    both->runs[side] = emi_add_sat(both->runs[side], runs);
}

typedef struct change {
    double mean[2], noise; /* the two differ by more than `noise` one time in 20 by chance */
} change;

/* Student's t that is exceeded, either way, one time in 20. */
static double critical_t(double freedom)
{
    static const double table[] = {12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23};
    size_t whole = (size_t)fmax(freedom + 1e-9, 1);
    return whole <= LENGTH(table) ? table[whole - 1] : 1.96 + 2.7 / (double)whole;
}

/* `sample_ns` is the time that one sample stands for, or 0 if the time was measured. Measured
 * times are compared by their ratio, since a slower run also varies by more. */
static change change_of(const timing *both, const measure sides[2], double sample_ns)
{
    change result;
    bool by_ratio = sample_ns <= 0 && sides[OLD].sum > 0 && sides[NEW].sum > 0;
    double variance = 0, doubt = 0;
    for (int side = OLD; side <= NEW; side++) {
        double files = (double)both->files[side];
        double mean = result.mean[side] = sides[side].sum / files;
        double known = pow(mean * (files > 1 ? least_deviation : assumed_deviation), 2) +
                       fmax(mean, sample_ns) * sample_ns / (double)both->runs[side];
        double seen = files > 1 ? (sides[side].squares / files - mean * mean) / (files - 1) : 0;
        double own = fmax(seen, known) / (by_ratio ? mean * mean : 1);
        variance += own;
        doubt += seen > known ? own * own / (files - 1) : 0;
    }
    double freedom = doubt > 0 ? fmin(variance * variance / doubt, 1e6) : 1e6;
    result.noise = critical_t(freedom) * sqrt(variance);
    if (by_ratio)
        result.noise = expm1(result.noise) * fmin(result.mean[OLD], result.mean[NEW]);
    return result;
}

static bool is_real(change moved)
{
    return fabs(moved.mean[NEW] - moved.mean[OLD]) > moved.noise;
}

static const char *verdict_word(change moved)
{
    return !is_real(moved) ? "noise" : moved.mean[NEW] < moved.mean[OLD] ? "faster" : "slower";
}

static cell time_cell(double ns)
{
    return TIME((uint64_t)fmin(ns + 0.5, 0x1p63));
}

static const char *ns_text(double ns)
{
    return time_text(time_cell(ns).count);
}

static const char *headline(const timing *both, change run)
{
    double old = run.mean[OLD], new = run.mean[NEW];
    const char *figures = JOINED(ns_text(new), " a run against ", ns_text(old));
    const char *noise = JOINED(ns_text(run.noise),
                               both->files[OLD] > 1 && both->files[NEW] > 1
                                   ? ", judging by how the runs of each side vary."
                                   : ", if runs vary by 5%. To measure that instead, give several "
                                     "runs of each: em-prof diff OLD... --versus NEW...");
    if (!is_real(run))
        return JOINED("No real change: the new profile has ", figures, ". Noise can make up to ",
                      noise);
    return formatted("The new profile is %.2f times as %s: %s. Noise can make up only %s",
                     share_of(fmax(old, new), fmin(old, new)), new < old ? "fast" : "slow", figures,
                     noise);
}

/* A longer one than this is a period that the host measured, and has no error of sampling. */
static double sample_ns_of(const timed_method *method)
{
    static const double longest_sample_ns = 1e8;
    double ns = share_of(method->total_ns, method->samples);
    return ns <= longest_sample_ns ? ns : 0;
}

typedef struct method_change {
    const timed_method *method;
    change moved;
} method_change;

/* A run's length includes waiting, and its time in methods does not. */
static const char *disagreement_text(change run, change used)
{
    if (!is_real(used))
        return is_real(run) ? " That is within noise, so the difference lies outside them: in "
                              "waiting, in compiling, or in the machine's load."
                            : "";
    return strcmp(verdict_word(run), verdict_word(used)) != 0
               ? " That is a real change, which waiting, compiling or the machine's load hides in "
                 "the length of a run."
               : "";
}

/* A fix can leave a run too short to be sampled, and the other side then still says something. */
static const char *untimed_text(const timing *both)
{
    int side = both->timed_files[OLD] == both->files[OLD] ? OLD : NEW;
    const timed_method *slowest = NULL;
    for (size_t i = 0; i < both->methods.count; i++)
        if (both->methods.items[i].time_ns[side].sum > (slowest ? slowest->time_ns[side].sum : 0))
            slowest = &both->methods.items[i];
    if (!slowest || both->timed_files[side] != both->files[side])
        return "Not every profile has time by method, so it cannot say where.";
    return formatted(
        "The %s side has no time by method: its host gives none, or its methods ran too "
        "briefly to be sampled. On the other side, %s took most: %s a run.",
        side == OLD ? "new" : "old", short_name(slowest->name),
        ns_text(slowest->time_ns[side].sum / (double)both->files[side]));
}

static void show_methods_timed(const timing *both, sheet *page, size_t top)
{
    static const column columns[] = {
        {"verdict", "CHANGE"}, {NULL, "BY"},     {"old_ns", "OLD"}, {"new_ns", "NEW"},
        {"noise_ns", "NOISE"}, {"module", NULL}, {"name", "METHOD"}};
    /* Among many methods, one in 20 would pass by chance, so these must pass by more. */
    static const double margin = 1.5;
    ranking largest = RANKING(method_change, top);
    for (size_t i = 0; i < both->methods.count; i++) {
        const timed_method *method = &both->methods.items[i];
        change moved = change_of(both, method->time_ns, sample_ns_of(method));
        moved.noise *= margin;
        if (is_real(moved))
            ranking_add(&largest, fabs(moved.mean[NEW] - moved.mean[OLD]),
                        &(method_change){method, moved});
    }
    sheet_table(page, "times", "Methods whose time in a run changed by more than noise", columns,
                LENGTH(columns));
    for (const method_change *each; (each = ranking_next(&largest));) {
        double old = each->moved.mean[OLD], new = each->moved.mean[NEW];
        SHEET_ROW(page, TONED(verdict_word(each->moved), new < old ? TONE_GOOD : TONE_BAD),
                  time_cell(fabs(new - old)), time_cell(old), time_cell(new),
                  time_cell(each->moved.noise), TEXT(each->method->module),
                  NAME(each->method->name));
    }
    if (!largest.offered)
        sheet_note(page, TONE_PLAIN, "No method's time changed by more than noise.");
}

void timing_show(timing *both, sheet *page, size_t top)
{
    change run = change_of(both, both->duration_ns, 0), used = change_of(both, both->time_ns, 0);
    bool timed =
        both->timed_files[OLD] == both->files[OLD] && both->timed_files[NEW] == both->files[NEW];
    sheet_note(page, TONE_BOLD, headline(both, run));
    sheet_fact(page, "verdict", NULL, TEXT(verdict_word(run)));
    sheet_fact(page, "old_duration_ns", NULL, time_cell(run.mean[OLD]));
    sheet_fact(page, "new_duration_ns", NULL, time_cell(run.mean[NEW]));
    sheet_fact(page, "noise_ns", NULL, time_cell(run.noise));
    sheet_fact(page, "old_time_ns", NULL, timed ? time_cell(used.mean[OLD]) : NONE);
    sheet_fact(page, "new_time_ns", NULL, timed ? time_cell(used.mean[NEW]) : NONE);
    if (timed) {
        sheet_note(page, TONE_PLAIN,
                   JOINED("The time in methods, estimated from samples, went from ",
                          ns_text(used.mean[OLD]), " to ", ns_text(used.mean[NEW]), " a run.",
                          disagreement_text(run, used)));
        show_methods_timed(both, page, top);
    } else {
        sheet_note(page, TONE_PLAIN, untimed_text(both));
    }
    free(both->methods.items);
    names_free(&both->keys);
}
