/* The records of watched methods and code. em/watch/ fills them in and reviews them; the state
 * machine retires them through `records`, so that other hosts link none of that folder. */
#ifndef EMI_EM_CORE_WATCH_H
#define EMI_EM_CORE_WATCH_H

#include "collectors/bare.h"
#include "collectors/divergence.h"
#include "em/core/method.h"

enum { EMI_CAUSE_BYTES = sizeof((em_history){0}.reason) };

/* A poll or a guard probe. */
typedef struct emi_poll {
    emi_bare bare;
    struct emi_poll *next;
    struct emi_watched_code *code; /* immutable, as is the rest of this group */
    uint32_t site, copy, block;
    uint32_t iterations; /* of loops, that each pass stands for */
    bool is_guard;
    double expected; /* a guard's share of misses */
    uint64_t seed;

    atomic_bool may_burst;    /* a poll's; written under the lock, read without it */
    uint64_t total, gain;     /* when it was last read, and since the last review */
    uint64_t unsettled;       /* iterations that it has seen since the estimates were settled */
    uint32_t long_reviews;    /* in a row, in which a loop's poll was passed and hardly any call */
    double misses, tries;     /* a guard's, since it was last found to be within its rate */
    emi_misses alone;         /* a guard's, in code that has no bursts */
    double all_tries;         /* a guard's, as `total` is all its misses */
    uint32_t awaited_verdict; /* a guard that is over its rate: see emi_drift; otherwise 0 */
} emi_poll;

/* The root of a compiled body, or a callee inlined in it. Callers come before their callees. */
typedef struct emi_copy_record {
    const void *handle; /* the callee may be unloaded, so it is looked up each time */
    uint32_t ordinal, caller, block;
    double share;
    uint32_t changes;         /* its method's, when this was compiled */
    const em_snapshot *shape; /* valid only while passes are being credited, */
    double scale;             /* as is this factor from it to those passes */
    double events;            /* its share of all that the code would count */
    double calls; /* of this copy, and of its method anywhere before this was compiled */
    double calls_before;
    double call_events; /* in one call, as `events` assumed */
} emi_copy_record;

typedef struct emi_watched_code {
    struct emi_watched_code *next;
    struct emi_watch *watch; /* immutable, as is the next */
    bool counts;             /* its JIT generates profiles, so it has no use for bursts */
    emi_version *version;    /* not filled in until `installed` */
    bool installed;
    atomic_bool left; /* frames are to leave; written under the lock, read without it */
    emi_poll *probes;
    emi_copy_record *copies;
    size_t copy_count, copy_capacity;
    uint64_t compile_ns;
    uint64_t passes; /* that ran here, and are not yet in the whole-run estimates */
    uint64_t calls;  /* among those */
    bool has_polls;
    bool ran; /* between the last two reviews */

    /* If its entry poll can be switched off. */
    uint64_t *switch_word, word_on, word_off;
    uint32_t weight; /* the poll is on for one review in so many */
    bool paused;
    uint64_t timed_ns;              /* the clock of pauses.c when the next two last grew */
    double on_ns, off_ns;           /* since the poll was last read */
    double recent_calls, recent_ns; /* while it was on, with older ones fading */

    /* Once it is known to be out of date. */
    double loss;    /* the share of its time that new code is expected to save; or 0 */
    double lost_ns; /* so far */
    uint32_t guard; /* to blame, or EM_SITE_NONE */
    bool by_callee;
    uint32_t tries; /* to replace it */
    uint64_t next_try_ns;
    char cause[EMI_CAUSE_BYTES];
} emi_watched_code;

/* What the probes of one guard counted, in code that has since been freed. */
typedef struct emi_past_guard {
    struct emi_past_guard *next;
    uint32_t site;
    uint64_t misses;
    double tries, expected_misses;
} emi_past_guard;

/* Whether a method still does what its code was compiled for. */
typedef struct emi_drift {
    em_snapshot *basis;         /* the profile that its code was compiled from */
    uint32_t changes, verdicts; /* times that `basis` has been replaced, and trials have ended */
    uint32_t level;             /* each doubles the length of a trial */
    uint32_t false_alarms;
    bool on_trial;
    uint32_t
        guard; /* whose misses call for a fresh profile whatever the verdict; or EM_SITE_NONE */
    uint64_t suspected_ns; /* the start of the latest trial */
    uint64_t
        calm_ns; /* since when it has had no trial and no recompile, and nothing was forgotten */
    uint64_t samples;               /* in this trial */
    em_snapshot *first_half;        /* its profile when it was half as long; or NULL */
    uint64_t half_ns, half_samples; /* its length then */
    double loss;                    /* of the latest change, which took so long to confirm: */
    uint64_t trial_ns;
    emi_divergence change; /* that one, or since then the value that makes `guard` miss */
    bool unnamed; /* `cause` is still to get the host's name for a value, so recompiles wait */
    char cause[EMI_CAUSE_BYTES];
} emi_drift;

/* A sum of windows. */
typedef struct emi_sample {
    em_snapshot *counts; /* or NULL */
    uint64_t bursts;     /* the method's own */
    uint64_t size;       /* the bursts, of any method, that it comes from */
} emi_sample;

typedef struct emi_samples {
    emi_sample latest;
    emi_sample
        younger; /* the last windows of `latest`, which take its place once there are enough */
} emi_samples;

typedef struct emi_watch_calls {
    void (*leave)(emi_watched_code *code);
    void (*free_code)(emi_watched_code *code);
    void (*free_watch)(struct emi_watch *watch);
} emi_watch_calls;

typedef struct emi_watch {
    emi_method *method; /* immutable, as are the next two */
    const emi_watch_calls *records;
    struct emi_plugin *watcher;
    emi_watched_code *codes;
    emi_past_guard *past_guards;
    struct emi_watch *prev, *next; /* among the active */
    bool active;

    /* Slow paths use these without the lock. */
    struct emi_watch *next_woken;
    atomic_bool awake;       /* it is active, or among the woken */
    _Atomic uint64_t gap;    /* the mean number of passes from one burst to the next; 0 for none */
    _Atomic uint64_t bursts; /* in the open window */

    uint64_t reviewed_ns, time_ns; /* the clock at the last review, and the method's time then */
    uint64_t ran_ns;               /* the clock at the last review that found it had run */
    double time_share;             /* of one core, lately */
    double pass_rate;              /* a second, when its polls were last on */
    uint32_t weight;               /* the greatest of its codes' */
    double unseen_ns;              /* the time of its codes' `passes` */

    /* The open window. */
    uint64_t opened_ns;      /* 0 before the first */
    uint64_t lent_samples;   /* bursts of the callers that inline it */
    uint64_t lent_ns;        /* when those were last added to */
    uint64_t counted_passes; /* the bursts among its codes' `passes` */
    double inlined_calls;    /* that ran inlined, and are not yet in the whole-run estimates */
    double lent_rate;        /* bursts a second that those callers spare for it */
    bool mixed;              /* code that counts has run for other reasons than bursts */

    emi_samples own, inlined;   /* what its own passes are like, and its calls that ran inlined */
    uint32_t outliers;          /* windows in a row that counted more than there was time for */
    double calls;               /* ever, that were polled or inlined */
    double credited_iterations; /* that its passes were taken for, since it was last settled */
    double burst_events; /* counted in one burst, with those of inlined callees; 0 if unknown */
    struct {
        double events, entries, iterations;
    } first; /* in the profile that its first code was compiled from */
    emi_drift drift;
} emi_watch;

/* These accept NULL. */

static inline void emi_watched_code_install_locked(emi_watched_code *code, uint64_t compile_ns,
                                                   bool replaces)
{
    if (!code)
        return;
    code->installed = true;
    code->watch->mixed |= !replaces; /* frames were waiting for it */
    code->compile_ns = compile_ns;
}

static inline void emi_watched_code_leave_locked(emi_watched_code *code)
{
    if (code)
        code->watch->records->leave(code);
}

static inline void emi_watched_code_free_locked(emi_watched_code *code)
{
    if (code)
        code->watch->records->free_code(code);
}

static inline void emi_watch_free_locked(emi_watch *watch)
{
    if (watch)
        watch->records->free_watch(watch);
}

#endif
