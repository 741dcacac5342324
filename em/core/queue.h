/* The jobs that wait for a compiler, in two heaps, and those that are running. */
#ifndef EMI_EM_CORE_QUEUE_H
#define EMI_EM_CORE_QUEUE_H

#include "em/core/job.h"

typedef struct emi_job_heap {
    em_job **jobs;
    size_t count, capacity;
} emi_job_heap;

typedef struct emi_queue {
    emi_job_heap all;       /* the most pressing on top */
    emi_job_heap droppable; /* those that the host did not request; the coldest on top */
    em_job *running;
    size_t live_jobs;       /* in any state */
    uint64_t busy_ns;       /* for which any job has been running, up to `busy_since_ns` */
    uint64_t busy_since_ns; /* when the present run of jobs began */
    struct emi_waiter *waiters;
} emi_queue;

/* On the stack of a thread that waits for another's compile. */
typedef struct emi_waiter {
    struct emi_waiter *next;
    pthread_t thread;
    const emi_method *method; /* or NULL while it waits for a serial JIT: */
    const em_jit *jit;
    uint32_t tier;
} emi_waiter;

/* The clock by which jobs go stale. It stands still while nothing is being compiled. */
static inline uint64_t emi_busy_ns_locked(const em_manager *manager, uint64_t age_ns)
{
    return manager->queue->busy_ns +
           (manager->queue->running ? emi_sub_sat(age_ns, manager->queue->busy_since_ns) : 0);
}

bool emi_queue_reserve(emi_queue *queue, const em_allocator *allocator, size_t count);
void emi_queue_free(emi_queue *queue, const em_allocator *allocator);
void emi_queue_push(emi_queue *queue, em_job *job);
void emi_queue_remove(emi_queue *queue, em_job *job);
void emi_queue_rerank(emi_queue *queue, em_job *job, emi_rank rank, double priority,
                      bool requested);

/* The job that keeps a serial JIT from beginning another, or NULL. */
em_job *emi_jit_holder_locked(const em_jit *jit);

static inline bool emi_jit_is_free_locked(const em_jit *jit)
{
    return !jit->unready && !emi_jit_holder_locked(jit);
}

/* The most pressing job of `jit`; or with NULL, of any JIT that is free. Unless `most_ns` is
 * EM_FOREVER, it is expected to take less than that, and to be worth a core of the program's. */
em_job *emi_queue_best(const emi_queue *queue, const em_jit *jit, uint64_t most_ns);
size_t emi_queue_place(const emi_queue *queue, const em_job *job);

#endif
