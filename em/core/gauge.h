/* A gauge measures the heat of one profile, or of one of its loop sites: how much it has run
 * lately, in multiples of its threshold. It also arms the counter that reports the next crossing.
 */
#ifndef EMI_EM_CORE_GAUGE_H
#define EMI_EM_CORE_GAUGE_H

#include "em/core/method.h"

typedef struct emi_gauge {
    struct emi_gauge *next;
    em_profile *profile; /* NULL for ticks and samples */
    uint32_t site;
    uint32_t tier; /* of a site: the lowest tier whose code it can enter */
    double heat, work, rate;
    uint64_t unit; /* the threshold that those are in; for a whole method, of entries */
    double wait;   /* that it is armed with */
    uint64_t entries, backedges; /* at the last crossing */
    double calls, loops;         /* since it started over */
    uint64_t started_at_time_ns; /* the method's time in the tier, when it did */
    double learnt_passes;        /* how much of the counts, and of that time, */
    uint64_t learnt_time_ns;     /* the JIT's fit already has */
    double forgone_ns;           /* its part of the next JIT's */
    uint64_t crossed_ns, decayed_ns;
    uint64_t hot_ns;       /* when it first asked for the code that it has or awaits, or 0 */
    int32_t ticks_from;    /* what the host's counter was last wound back to */
    emi_setbacks setbacks; /* of a site */
    bool last_word;        /* its latest crossing may not be reported again, so it cannot wait */
    bool was_hot;          /* in earlier runs, so its next crossing need not wait */
    bool sync;             /* its latest crossing would have compiled on the thread that crossed */
    bool looping;          /* one of the method's loops is hot */
    bool code_changed;     /* the site's code, and the host has not yet been told */
} emi_gauge;

/* Finds or adds it. The method has its `tiering`. NULL without memory. */
emi_gauge *emi_gauge_locked(emi_method *method, em_profile *profile, uint32_t site);
emi_gauge *emi_site_gauge_locked(emi_method *method, uint32_t site); /* in any of its profiles */

/* The tier of the code that it counts. */
uint32_t emi_gauge_running_tier(const emi_method *method, const emi_gauge *gauge);

emi_thresholds emi_gauge_thresholds_locked(const emi_method *method, const em_profile *profile);
uint64_t emi_heat_to_count(double heat, uint64_t threshold);
void emi_gauge_arm_locked(const emi_method *method, emi_gauge *gauge, double wait);
void emi_gauge_decay_locked(const em_manager *manager, emi_gauge *gauge, uint64_t now_ns);
void emi_gauge_add_locked(em_manager *manager, emi_gauge *gauge, double gain);
double emi_gauge_catch_up_locked(const emi_method *method, emi_gauge *gauge,
                                 const emi_crossing *crossing);
void emi_gauge_start_over_locked(emi_method *method, emi_gauge *gauge);

/* These apply to every gauge of the method, or of its site. */
void emi_gauges_restart_locked(emi_method *method, uint32_t site);
void emi_site_refresh_locked(emi_method *method, uint32_t site);
void emi_gauges_reprofile_locked(emi_method *method);
void emi_gauges_review_locked(emi_method *method);

#endif
