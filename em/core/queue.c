#include "em/core/queue.h"
#include "base/heap.h"

static bool queue_precedes(const em_job *a, const em_job *b)
{
    if (a->rank != b->rank)
        return a->rank > b->rank;
    if (a->rank != EMI_RANK_URGENT && a->priority != b->priority)
        return a->priority > b->priority;
    return a->sequence < b->sequence;
}

static bool queue_is_better(const void *a, const void *b)
{
    return queue_precedes(*(em_job *const *)a, *(em_job *const *)b);
}

static bool queue_is_worse(const void *a, const void *b)
{
    return queue_is_better(b, a);
}

static void queue_placed_in_all(void *job, size_t place)
{
    (*(em_job **)job)->places[0] = place;
}

static void queue_placed_in_droppable(void *job, size_t place)
{
    (*(em_job **)job)->places[1] = place;
}

static const emi_heap_order queue_best_first = {sizeof(em_job *), queue_is_better,
                                                queue_placed_in_all};
static const emi_heap_order queue_worst_first = {sizeof(em_job *), queue_is_worse,
                                                 queue_placed_in_droppable};

static inline void queue_add(emi_job_heap *heap, const emi_heap_order *order, em_job *job)
{
    heap->count++;
    emi_heap_fill(order, heap->jobs, heap->count, heap->count - 1, &job);
}

static inline void queue_take_out(emi_job_heap *heap, const emi_heap_order *order, size_t place)
{
    heap->count--;
    emi_heap_fill(order, heap->jobs, heap->count, place, &heap->jobs[heap->count]);
}

bool emi_queue_reserve(emi_queue *queue, const em_allocator *allocator, size_t count)
{
    return EMI_RESERVE(allocator, queue->all.jobs, queue->all.capacity, count) &&
           EMI_RESERVE(allocator, queue->droppable.jobs, queue->droppable.capacity, count);
}

void emi_queue_free(emi_queue *queue, const em_allocator *allocator)
{
    emi_free(allocator, queue->all.jobs);
    emi_free(allocator, queue->droppable.jobs);
}

void emi_queue_push(emi_queue *queue, em_job *job)
{
    queue_add(&queue->all, &queue_best_first, job);
    if (!job->requested)
        queue_add(&queue->droppable, &queue_worst_first, job);
}

void emi_queue_remove(emi_queue *queue, em_job *job)
{
    queue_take_out(&queue->all, &queue_best_first, job->places[0]);
    if (!job->requested)
        queue_take_out(&queue->droppable, &queue_worst_first, job->places[1]);
}

/* The job may be in any state. Its rank only rises, and it stays requested once it is. */
void emi_queue_rerank(emi_queue *queue, em_job *job, emi_rank rank, double priority, bool requested)
{
    bool queued = job->state == EMI_JOB_QUEUED;
    if (queued)
        emi_queue_remove(queue, job);
    job->rank = rank > job->rank ? rank : job->rank;
    job->priority = priority;
    job->requested |= requested;
    if (queued)
        emi_queue_push(queue, job);
}

em_job *emi_jit_holder_locked(const em_jit *jit)
{
    em_job *job = jit->desc.serial ? jit->manager->queue->running : NULL;
    while (job && job->jit != jit)
        job = job->next;
    return job;
}

static bool queue_suits(const em_job *job, const em_jit *jit, uint64_t most_ns)
{
    if (jit)
        return job->jit == jit;
    return emi_jit_is_free_locked(job->jit) &&
           (most_ns == EM_FOREVER ||
            (job->expected_ns < most_ns &&
             (job->rank == EMI_RANK_URGENT || (job->rank == EMI_RANK_HOT && job->priority >= 1))));
}

/* Goes below a job only if that does not suit. */
static em_job *queue_best_under(const emi_queue *queue, size_t place, const em_jit *jit,
                                uint64_t most_ns)
{
    if (place >= queue->all.count)
        return NULL;
    if (queue_suits(queue->all.jobs[place], jit, most_ns))
        return queue->all.jobs[place];
    em_job *left = queue_best_under(queue, 2 * place + 1, jit, most_ns);
    em_job *right = queue_best_under(queue, 2 * place + 2, jit, most_ns);
    return !left || (right && queue_precedes(right, left)) ? right : left;
}

em_job *emi_queue_best(const emi_queue *queue, const em_jit *jit, uint64_t most_ns)
{
    return queue_best_under(queue, 0, jit, most_ns);
}

size_t emi_queue_place(const emi_queue *queue, const em_job *job)
{
    size_t place = 1;
    for (size_t i = 0; i < queue->all.count; i++)
        place += queue_precedes(queue->all.jobs[i], job);
    return place;
}
