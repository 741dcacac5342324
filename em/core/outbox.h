/* What the host, its JITs and the observer have yet to be told. A change of state is made under the
 * lock, where no callback may run, so it posts a notice. notice.c delivers them. */
#ifndef EMI_EM_CORE_OUTBOX_H
#define EMI_EM_CORE_OUTBOX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <utlist.h>

typedef struct emi_method emi_method;

typedef enum emi_notice_kind {
    EMI_NOTICE_JOB_NEW,
    EMI_NOTICE_JOB_ENDED,
    EMI_NOTICE_INVALIDATED
} emi_notice_kind;

/* The first member of a job and of a version. */
typedef struct emi_notice {
    struct emi_notice *prev, *next; /* among all that are posted and not yet done with */
    struct emi_notice *later;       /* among those that one thread delivers */
    emi_method *method;
    emi_notice_kind kind;
    uint8_t events_raised; /* belongs to the thread that delivers it */
} emi_notice;

typedef struct emi_outbox {
    emi_notice *notices;
    emi_notice *unclaimed, **unclaimed_end; /* those that no thread has begun to deliver */
    size_t wakeups;                         /* for workers, to be sent once the lock is free */
    bool host_wakeup, pause_changed;
} emi_outbox;

static inline void emi_outbox_offer(emi_outbox *outbox, emi_notice *notice)
{
    notice->later = NULL;
    *outbox->unclaimed_end = notice;
    outbox->unclaimed_end = &notice->later;
}

static inline void emi_outbox_wake(emi_outbox *outbox, size_t jobs, bool host)
{
    outbox->wakeups += jobs;
    outbox->host_wakeup = host;
}

static inline void emi_outbox_post(emi_outbox *outbox, emi_notice *notice, emi_notice_kind kind)
{
    notice->kind = kind;
    notice->events_raised = 0;
    DL_APPEND(outbox->notices, notice);
    emi_outbox_offer(outbox, notice);
}

#endif
