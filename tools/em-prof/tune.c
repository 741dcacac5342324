/* The tune command: replays a recording under other settings. */
#include "prof.h"
#include "tools/em-prof/replay/simulator.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A smaller gain is within the error of a replay. */
#define LEAST_GAIN 0.05

typedef struct trial {
    char settings[80];
    simulation result;
} trial;

static cell time_cell(double ns)
{
    return TIME((uint64_t)fmin(fmax(ns, 0), 0x1p63));
}

/* The recorded settings, without those that the trials vary. The caller frees it. */
static char *common_settings(const char *recorded)
{
    static const char *const varied[] = {"threshold.", "patience=", "tier.max="};
    char *common = allocated(calloc(strlen(recorded) + 1, 1));
    for (size_t length; *recorded; recorded += length) {
        length = strcspn(recorded, ",");
        length += recorded[length] == ',';
        bool keep = true;
        for (size_t i = 0; i < LENGTH(varied); i++)
            keep &= strncmp(recorded, varied[i], strlen(varied[i])) != 0;
        strncat(common, recorded, keep ? length : 0);
    }
    return common;
}

static int by_duration(const void *left, const void *right)
{
    const trial *a = left, *b = right;
    int order = (a->result.now_ns > b->result.now_ns) - (a->result.now_ns < b->result.now_ns);
    return order ? order : strcmp(a->settings, b->settings);
}

static void show_trials(sheet *page, const request *asked, const recording *run, double as_run_ns)
{
    static const char *const choices[] = {
        "patience=1",
        "patience=0.3",
        "patience=0.1",
        "patience=3",
        "patience=10",
        "patience=30",
        "tier.max=0",
        "threshold.entry=100,threshold.backedge=1000,threshold.site=1000",
        "threshold.entry=1e3,threshold.backedge=1e4,threshold.site=1e4",
        "threshold.entry=1e4,threshold.backedge=1e5,threshold.site=1e5",
        "threshold.entry=1e5,threshold.backedge=1e6,threshold.site=1e6",
        "threshold.entry=1e6,threshold.backedge=1e7,threshold.site=1e7"};
    static const column columns[] = {{"settings", "Settings"},
                                     {"predicted_ns", "Predicted"},
                                     {"change", "Change"},
                                     {"compiles", "Compiles"},
                                     {"compile_ns", "Compiling"}};
    trial trials[LENGTH(choices)];
    const size_t count = LENGTH(choices);
    char *common = common_settings(run->settings);
    for (size_t i = 0; i < count; i++) {
        progress("replaying", (double)i / (double)count);
        snprintf(trials[i].settings, sizeof trials[i].settings, "%s", choices[i]);
        trials[i].result = simulate_libem(run, JOINED(common, "\n", choices[i]));
    }
    progress(NULL, 0);
    free(common);

    /* Of those that are as good as the best, the first in the list is the nearest to the default.
     */
    double best_ns = INFINITY;
    for (size_t i = 0; i < count; i++)
        best_ns = fmin(best_ns, trials[i].result.now_ns);
    size_t first = 0;
    while (first + 1 < count && trials[first].result.now_ns > best_ns * (1 + LEAST_GAIN / 5))
        first++;
    const trial advised = trials[first];
    qsort(trials, count, sizeof *trials, by_duration);

    double gain = share_of(as_run_ns - advised.result.now_ns, as_run_ns);
    sheet_fact(page, "advice", NULL, gain < LEAST_GAIN ? NONE : TEXT(advised.settings));
    if (gain < LEAST_GAIN)
        sheet_note(page, TONE_GOOD,
                   formatted("No setting would help: none of %zu shortens the run by %s.", count,
                             share_text(LEAST_GAIN)));
    else
        sheet_note(
            page, TONE_BOLD,
            formatted("Try %s%s, which should shorten the run by %s.", advised.settings,
                      strstr(run->settings, "threshold.") && !strstr(advised.settings, "threshold.")
                          ? " in place of the thresholds"
                          : "",
                      share_text(gain)));
    sheet_table(page, "trials", "Replays, fastest first", columns, LENGTH(columns));
    for (const trial *each = trials; each < trials + emi_min(count, asked->top); each++)
        SHEET_ROW(page, TEXT(each->settings), time_cell(each->result.now_ns),
                  CHANGE(share_of(each->result.now_ns - as_run_ns, as_run_ns)),
                  COUNT(each->result.compiles), time_cell(each->result.compile_ns));
}

typedef struct ranked_method {
    double loss_ns, first_ns, second_ns;
    size_t index;
} ranked_method;

static int by_loss(const void *left, const void *right)
{
    const ranked_method *a = left, *b = right;
    return a->loss_ns != b->loss_ns ? (a->loss_ns < b->loss_ns) - (a->loss_ns > b->loss_ns)
                                    : (a->index > b->index) - (a->index < b->index);
}

static ranked_method rank_unpaid(const recorded_method *method)
{
    return (ranked_method){method->paid_ns - method->saved_ns, method->paid_ns, method->saved_ns,
                           method->index};
}

static ranked_method rank_delayed(const recorded_method *method)
{
    return (ranked_method){method->lost_ns, method->waited_ns, method->lost_ns, method->index};
}

/* Rows for the methods whose loss is above `least_ns`, the greatest first. */
static void show_losses(sheet *page, const request *asked, const em_saved *saved,
                        const recording *run, ranked_method (*rank)(const recorded_method *),
                        double least_ns)
{
    VECTOR(ranked_method) found = {0};
    RESERVE(found, 1);
    for (size_t i = 0; i < run->methods.count; i++)
        if (rank(&run->methods.items[i]).loss_ns > least_ns)
            PUSH(found, rank(&run->methods.items[i]));
    qsort(found.items, found.count, sizeof *found.items, by_loss);
    size_t shown = emi_min(found.count, asked->top);
    for (const ranked_method *each = found.items; each < found.items + shown; each++) {
        em_saved_method *method;
        require(em_saved_method_open(saved, each->index, &method));
        SHEET_ROW(page, time_cell(each->first_ns), time_cell(each->second_ns), NAME(method->name));
        em_saved_method_close(method);
    }
    if (found.count)
        note_rest(page, shown, found.count, "methods");
    free(found.items);
}

void run_tune(const request *asked, FILE *out)
{
    static const column unpaid[] = {
        {"compile_ns", "Compiling"}, {"saved_ns", "Saved"}, {"method", "Method"}};
    static const column delayed[] = {
        {"waited_ns", "Waited"}, {"lost_ns", "Lost"}, {"method", "Method"}};
    const double least_delay = 0.001; /* of the run */
    em_saved *saved = read_inputs(asked->inputs, asked->input_count);
    recording run = recording_read(saved);
    bool complete = true;
    for (size_t i = 0; i < run.methods.count; i++)
        complete &= run.timed || run.methods.items[i].paid_ns == 0;

    sheet *page = sheet_open(out, asked->json);
    sheet_fact(page, "profile", "Profile", TEXT(inputs_text(asked)));
    sheet_fact(page, "recorded_ns", "Recorded run", time_cell(run.duration_ns));
    sheet_fact(page, "spare_cores", "Spare cores", COUNT(run.spare_cores));
    if (complete) {
        double as_run_ns = simulate_libem(&run, run.settings).now_ns;
        sheet_fact(page, "replayed_ns", "Its replay", time_cell(as_run_ns));
        show_trials(page, asked, &run, as_run_ns);
        sheet_table(page, "unpaid", "Compiles that never paid back", unpaid, LENGTH(unpaid));
        show_losses(page, asked, saved, &run, rank_unpaid, 0);
    } else {
        sheet_note(
            page, TONE_WARY,
            "The host reports no time, so what compiled code did is unknown, and the run cannot be "
            "replayed. Record it with tier.max=0, or report time as docs/watching.md describes.");
    }
    sheet_table(page, "delayed", "Methods that waited too long for a compiler", delayed,
                LENGTH(delayed));
    show_losses(page, asked, saved, &run, rank_delayed, least_delay * run.duration_ns);
    sheet_close(page);
    recording_free(&run);
    em_saved_destroy(saved);
}
