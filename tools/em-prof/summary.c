/* The summary command. */
#include "census.h"
#include "findings.h"
#include "prof.h"

#include <stdlib.h>
#include <string.h>

static void show_findings(sheet *page, const profile *source, census *all)
{
    static const column columns[] = {
        {"kind", NULL}, {"share", NULL}, {"method", NULL}, {"what", NULL}, {"advice", NULL}};
    findings found = findings_of(source, all);
    sheet_table(page, "findings", NULL, columns, LENGTH(columns));
    for (size_t i = 0; i < found.count; i++) {
        const finding *each = &found.items[i];
        if (sheet_is_json(page))
            SHEET_ROW(page, TEXT(each->kind), SHARE(each->share), TEXT(each->method.name),
                      TEXT(each->what), TEXT(each->advice));
        else
            sheet_item(page, i + 1, each->what, advice_in_turn(&found, i));
    }
}

static void show_times(sheet *page, const profile *source, census *all)
{
    compile_totals made = census_compiles(all, source);
    bool timed = source->time_ns > 0;
    sheet_fact(page, "time_ns", NULL, timed ? TIME(all->time_ns) : NONE);
    sheet_fact(page, NULL, "Time in methods",
               timed ? TEXT(JOINED(time_text(all->time_ns), ", estimated from samples")) : NONE);
    sheet_fact(page, "waiting_ns", NULL, timed ? TIME(all->waiting_ns) : NONE);
    sheet_fact(page, NULL, "Waiting",
               all->waiting_ns
                   ? TEXT(JOINED("up to ", time_text(all->waiting_ns),
                                 " of that was in code that a compile was due to replace"))
                   : NONE);
    sheet_fact(page, "compiles", NULL, COUNT(made.compiles));
    sheet_fact(page, "compile_ns", NULL, TIME(made.compile_ns));
    sheet_fact(page, NULL, "Compiling",
               TEXT(JOINED(time_text(made.compile_ns), " for ", count_text(made.compiles),
                           made.compiles == 1 ? " compile" : " compiles",
                           made.whole ? "" : " in the histories")));
}

static void show_totals(sheet *page, const request *asked, const profile *source, census *all)
{
    size_t accesses = em_saved_access_count(source->saved);
    sheet_fact(page, "profile", "Profile", TEXT(inputs_text(asked->inputs)));
    sheet_fact(page, "runs", "Runs", COUNT(em_saved_runs(source->saved)));
    sheet_fact(page, "duration_ns", "Duration", TIME(em_saved_duration_ns(source->saved)));
    show_times(page, source, all);
    sheet_fact(page, "method_count", NULL, COUNT(source->passed));
    sheet_fact(page, "ran", NULL, COUNT(all->ran));
    sheet_fact(page, "promoted", NULL, COUNT(all->promoted));
    sheet_fact(page, NULL, "Methods",
               TEXT(formatted("%s, of which %s ran and %s ended above the first tier",
                              count_text(source->passed), count_text(all->ran),
                              count_text(all->promoted))));
    sheet_fact(page, "waiting", "Still queued", if_any(COUNT(all->waiting)));
    sheet_fact(page, "entries", "Entries", counted(all->precision, all->entries));
    sheet_fact(page, "work", "Work", counted(all->precision, all->work));
    sheet_fact(page, "counts", NULL, TEXT(precision_names[all->precision]));
    for (site_class class = SITE_MONO; class <= SITE_UNKNOWN; class ++)
        sheet_fact(page, site_class_names[class], NULL, COUNT(all->classes[class]));
    sheet_fact(
        page, NULL, "Value sites",
        TEXT(formatted("%s monomorphic, %s polymorphic, %s megamorphic",
                       count_text(all->classes[SITE_MONO]), count_text(all->classes[SITE_POLY]),
                       count_text(all->classes[SITE_MEGA]))));
    sheet_fact(page, "access_subjects", "Access subjects", if_any(COUNT(accesses)));
    sheet_fact(page, "approximate", NULL, FLAG(all->approximate));
}

static void show_tiers(sheet *page, const profile *source, census *all)
{
    static const column columns[] = {{"tier", "TIER"},         {"time_share", " SHARE"},
                                     {"time_ns", "TIME"},      {"methods", "ENDED HERE"},
                                     {"share", " THEIR WORK"}, {"compiles", "COMPILES"},
                                     {"busy_ns", "BUSY"},      {"longest_wait_ns", "LONGEST WAIT"},
                                     {"failures", "FAILED"},   {"deopts", "DEOPTS"}};
    sheet_table(page, "tiers", "Tiers", columns, LENGTH(columns));
    for (uint32_t i = 0; i < EM_MAX_TIERS; i++) {
        tier_totals *tier = &all->tiers[i];
        bool timed = source->time_ns > 0;
        if (tier->methods || tier->time_ns || tier->compiles || tier->failures || tier->deopts)
            SHEET_ROW(page, NUMBER(i), timed ? BAR((double)tier->time_ns / source->time_ns) : NONE,
                      timed ? TIME(tier->time_ns) : NONE, COUNT(tier->methods),
                      timed && !sheet_is_json(page) ? NONE
                                                    : BAR(share_of(tier->work, source->work)),
                      if_any(COUNT(tier->compiles)), if_any(TIME(census_busy_ns(all, i, i))),
                      if_any(TIME(tier->longest_wait_ns)), if_any(COUNT(tier->failures)),
                      if_any(COUNT(tier->deopts)));
    }
}

static double by_time_while_waiting(const digest *method)
{
    return method->waiting ? by_time(method) : 0;
}

/* Ranks a copy of the methods whose score is not 0. */
static void show_troubled(sheet *page, const request *asked, const profile *source,
                          double (*score)(const digest *), const char *key, const char *heading)
{
    profile troubled = *source;
    memset(&troubled.methods, 0, sizeof troubled.methods);
    for (size_t i = 0; i < source->methods.count; i++)
        if (score(&source->methods.items[i]) > 0)
            PUSH(troubled.methods, source->methods.items[i]);
    profile_rank(&troubled, score, asked->top);
    show_methods(page, &troubled, key, heading);
    free(troubled.methods.items);
}

void run_summary(const request *asked, FILE *out)
{
    census all = {.sites = RANKING(site, asked->top)};
    filter wanted = asked->filter;
    wanted.hottest = emi_max(asked->top, MOST_SUSPECTS);
    profile source = profile_scan(read_inputs(asked->inputs), wanted,
                                  (visitor){census_visit, &all, EM_SAVED_VALUES});
    sheet *page = sheet_open(out, asked->json);
    show_findings(page, &source, &all);
    show_totals(page, asked, &source, &all);
    show_tiers(page, &source, &all);
    show_troubled(page, asked, &source, by_setbacks, "setbacks",
                  "Failed or deoptimised most often");
    show_troubled(page, asked, &source, by_time_while_waiting, "queued",
                  "Hot, but still waiting for a compile at the end");
    profile_rank(&source, by_time, asked->top);
    show_methods(page, &source, "methods", "Hottest methods");
    show_values(page, &source, "Sites most worth specialising", &all.sites, true);
    if (all.classes[SITE_UNKNOWN])
        sheet_note(page, TONE_WARY,
                   formatted("No value is known at %s of the sites: their values died, or the "
                             "host's name_value did not name them.",
                             count_text(all.classes[SITE_UNKNOWN])));
    if (all.approximate)
        sheet_note(page, TONE_WARY, "Threads outnumbered the lanes, so counts may be low.");
    if (source.time_ns <= 0 && source.work > 0)
        sheet_note(page, TONE_DIM,
                   "This profile has no time, so shares are of the blocks that were counted. Slow "
                   "blocks count no more than quick ones, and code without probes not at all.");
    sheet_close(page);
    census_free(&all);
    profile_free(&source);
}
