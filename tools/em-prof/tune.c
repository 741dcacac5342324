/* The tune command: replays a recording under other settings. */
#include "prof.h"
#include "tools/em-prof/replay/simulator.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A smaller gain is within the error of a replay. */
#define LEAST_GAIN 0.05

typedef struct trial {
    const char *settings;
    simulation result;
} trial;

static cell time_cell(double ns)
{
    return TIME((uint64_t)fmin(fmax(ns, 0), 0x1p63));
}

/* The recorded settings, without those that the trials vary. */
static const char *common_settings(const char *recorded)
{
    const char *common = "";
    for (char *rest = kept(recorded), *each; (each = strsep(&rest, ","));)
        if (!after_prefix(each, "threshold.") && !after_prefix(each, "patience=") &&
            !after_prefix(each, "tier.max="))
            common = JOINED(common, each, rest ? "," : "");
    return kept(common);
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
    const char *common = common_settings(run->settings);
    for (size_t i = 0; i < count; i++) {
        progress("replaying", (double)i / (double)count);
        trials[i] = (trial){choices[i], simulate_libem(run, JOINED(common, "\n", choices[i]))};
    }
    progress(NULL, 0);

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

/* A row of either table of methods. */
typedef struct loss {
    double first_ns, second_ns;
    size_t index;
} loss;

static void show_losses(sheet *page, const em_saved *saved, ranking *losses)
{
    for (const loss *each; (each = ranking_next(losses));) {
        em_saved_method *method;
        require(em_saved_method_open(saved, each->index, &method));
        SHEET_ROW(page, time_cell(each->first_ns), time_cell(each->second_ns), NAME(method->name));
        em_saved_method_close(method);
    }
    if (losses->offered)
        note_rest(page, losses->given, losses->offered, "methods");
}

void run_tune(const request *asked, FILE *out)
{
    static const column unpaid_columns[] = {
        {"compile_ns", "Compiling"}, {"saved_ns", "Saved"}, {"method", "Method"}};
    static const column delayed_columns[] = {
        {"waited_ns", "Waited"}, {"lost_ns", "Lost"}, {"method", "Method"}};
    const double least_delay = 0.001; /* of the run */
    em_saved *saved = read_inputs(asked->inputs);
    recording run = recording_read(saved);
    bool complete = true;
    ranking unpaid = RANKING(loss, asked->top), delayed = RANKING(loss, asked->top);
    for (size_t i = 0; i < run.methods.count; i++) {
        const recorded_method *each = &run.methods.items[i];
        complete &= run.timed || each->paid_ns == 0;
        if (run.timed && each->paid_ns > each->saved_ns)
            ranking_add(&unpaid, each->paid_ns - each->saved_ns,
                        &(loss){each->paid_ns, each->saved_ns, each->index});
        if (each->lost_ns > least_delay * run.duration_ns)
            ranking_add(&delayed, each->lost_ns,
                        &(loss){each->waited_ns, each->lost_ns, each->index});
    }

    sheet *page = sheet_open(out, asked->json);
    sheet_fact(page, "profile", "Profile", TEXT(inputs_text(asked->inputs)));
    sheet_fact(page, "recorded_ns", "Recorded run", time_cell(run.duration_ns));
    sheet_fact(page, "spare_cores", "Spare cores", COUNT(run.spare_cores));
    if (complete) {
        double as_run_ns = simulate_libem(&run, run.settings).now_ns;
        sheet_fact(page, "replayed_ns", "Its replay", time_cell(as_run_ns));
        show_trials(page, asked, &run, as_run_ns);
        sheet_table(page, "unpaid", "Compiles that never paid back", unpaid_columns,
                    LENGTH(unpaid_columns));
        show_losses(page, saved, &unpaid);
    } else {
        sheet_note(
            page, TONE_WARY,
            "The host reports no time, so what compiled code did is unknown, and the run cannot be "
            "replayed. Record it with tier.max=0, or report time as docs/watching.md describes.");
    }
    sheet_table(page, "delayed", "Methods that waited too long for a compiler", delayed_columns,
                LENGTH(delayed_columns));
    show_losses(page, saved, &delayed);
    sheet_close(page);
    recording_free(&run);
    em_saved_destroy(saved);
}
