/* A job is one compile of one method, or of an entry at one of its loop sites. */
#ifndef EMI_EM_CORE_JOB_H
#define EMI_EM_CORE_JOB_H

#include "em/core/chain.h"
#include "em/core/gauge.h"

enum { EMI_REASON_BYTES = 200 };
enum { EMI_MOST_TRIES = 32 }; /* of one request, if each compile is invalidated as it runs */

typedef enum emi_job_state {
    EMI_JOB_NEW,
    EMI_JOB_QUEUED,
    EMI_JOB_RUNNING,
    EMI_JOB_ENDED
} emi_job_state;

typedef enum emi_rank { EMI_RANK_IDLE, EMI_RANK_HOT, EMI_RANK_URGENT } emi_rank;

struct em_job {
    emi_notice notice;
    em_job *sibling;     /* among its method's */
    em_job *prev, *next; /* among the running */
    em_jit *jit;         /* immutable, as are the next three */
    uint32_t tier, site, version_id;
    emi_version *version; /* allocated beforehand, so that installing cannot fail */
    emi_gauge *gauge;     /* whose crossing asked for it, or NULL */
    emi_job_state state;
    pthread_t thread; /* that owns it, unless it is queued */

    emi_rank rank;
    double priority;
    uint64_t sequence;
    size_t places[2];        /* in the queue's heaps */
    uint64_t active_busy_ns; /* emi_busy_ns_locked() at its last crossing */
    uint64_t changes_before; /* manager->changes when it began */
    bool requested;          /* by the host, so never dropped */
    bool requeues;           /* it belongs in the queue if it is put back */
    bool first;              /* the method cannot run without it */
    bool taken;              /* by the host, which ends it */
    uint8_t tries;           /* earlier jobs for the same request, which invalidations cancelled */
    bool sabotaged;          /* by stress */
    atomic_bool cancelled;

    char cause[sizeof((em_history){0}.reason)]; /* immutable */
    const char *cancelled_for;                  /* static text */
    uint64_t entries, backedges;
    uint64_t created_ns, begun_ns, ended_ns;
    uint64_t expected_ns;     /* of its compile, when it was made; 0 if unknown */
    uint64_t batched_size;    /* of the methods whose jobs its compile took */
    uint64_t taken_at_cpu_ns; /* of the thread that took it; 0 if that was not measured */
    uint32_t from_tier;       /* equals `tier` unless it changed the method's */
    void *refused_code;

    /* These belong to `thread`, and need no lock. */
    bool announced;
    void *worker;
    uint64_t cpu_ns; /* in the `compile` callback; 0 if that was not measured */
    em_snapshot *snapshot;
    em_failure failure;
    em_status status;
    char reason[EMI_REASON_BYTES];
};

/* The method's job for the site, of a tier from `low` to `high`, that is not cancelled; or NULL. */
em_job *emi_job_find_locked(const emi_method *method, uint32_t site, uint32_t low, uint32_t high);

#endif
