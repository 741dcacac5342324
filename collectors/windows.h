/* The profiles of a method that goes on being sampled after its promotion.
 *
 * Its counts are cut into windows. The closed ones make up two sums: the whole run, which also has
 * estimates for what ran unobserved, and the recent profile, in which older windows fade. A
 * snapshot is one of those sums plus the open window. A method that never closed one has only that.
 *
 * These use the method's newest profile of each type. They reach no callback. */
#ifndef EMI_COLLECTORS_WINDOWS_H
#define EMI_COLLECTORS_WINDOWS_H

#include "collectors/collector.h"

/* Ends the open window, after multiplying the recent profile by `keep`, and gives the window's
 * snapshot for the caller to release. Value sites start afresh. After EM_ERR_MEMORY or EM_ERR_STATE
 * (frozen), the window is still open and `*window` is NULL. */
em_status emi_window_close(em_method *method, double keep, em_snapshot **window);

/* A new snapshot of one window plus `earlier`, which is NULL or such a sum. NULL without memory. */
em_snapshot *emi_window_sum(em_method *method, const em_snapshot *window,
                            const em_snapshot *earlier);

/* A new snapshot of the loops of `shape`: those counts that exceed its calls. `polled` gives the
 * iterations that polls saw at loop sites. If there is a graph, they give each nest of loops its
 * share, so that a loop which has ended gets no part in a later one's. NULL without memory. */
em_snapshot *emi_window_loops(em_method *method, const em_snapshot *shape,
                              const em_site_count *polled, size_t polled_count);

/* Adds `factor` times what `shape` measured to the whole run, which is an estimate from then on.
 * Entries are given apart, since polls count them and a few bursts would only guess. */
em_status emi_window_extrapolate(em_method *method, const em_snapshot *shape, double factor,
                                 double calls);

/* As emi_snapshot_take(), for the recent profile. Once a window after the first has had counts, the
 * method has a profile of its own behaviour now, and the amend hook is not asked. */
em_status emi_snapshot_take_recent(const em_method *method, em_collector *const *from, size_t count,
                                   bool amended, em_snapshot **out);

/* A trial's profile is that of the windows since it began. The recent profile keeps the earlier
 * ones too, unless they are forgotten at its end, so a compile meanwhile has them to go by. */
void emi_window_begin_trial(em_method *method);
em_status emi_snapshot_take_trial(const em_method *method, em_snapshot **out);
void emi_window_end_trial(em_method *method, bool forget);

#endif
