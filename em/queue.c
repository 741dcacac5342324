/* The compile queue: two binary heaps of jobs, each of which knows its places. */
#include "em/core.h"

typedef enum queue_order { QUEUE_BEST_ON_TOP, QUEUE_WORST_ON_TOP } queue_order;

static bool queue_precedes(const em_job *a, const em_job *b)
{
    if (a->rank != b->rank)
        return a->rank > b->rank;
    if (a->rank != EMI_RANK_URGENT && a->priority != b->priority)
        return a->priority > b->priority;
    return a->sequence < b->sequence;
}

static bool queue_is_above(queue_order order, const em_job *a, const em_job *b)
{
    return order == QUEUE_BEST_ON_TOP ? queue_precedes(a, b) : queue_precedes(b, a);
}

static void queue_put(emi_job_heap *heap, queue_order order, size_t place, em_job *job)
{
    heap->jobs[place] = job;
    job->places[order] = place;
}

/* Fills the hole at `place`, moving `job` up or down to where it belongs. */
static void queue_settle(emi_job_heap *heap, queue_order order, size_t place, em_job *job)
{
    em_job **jobs = heap->jobs;
    for (; place && queue_is_above(order, job, jobs[(place - 1) / 2]); place = (place - 1) / 2)
        queue_put(heap, order, place, jobs[(place - 1) / 2]);
    for (size_t child; (child = 2 * place + 1) < heap->count; place = child) {
        child += child + 1 < heap->count && queue_is_above(order, jobs[child + 1], jobs[child]);
        if (!queue_is_above(order, jobs[child], job))
            break;
        queue_put(heap, order, place, jobs[child]);
    }
    queue_put(heap, order, place, job);
}

static void queue_take_out(emi_job_heap *heap, queue_order order, const em_job *job)
{
    em_job *last = heap->jobs[--heap->count];
    if (last != job)
        queue_settle(heap, order, job->places[order], last);
}

static bool queue_grow(emi_job_heap *heap, const em_allocator *allocator, size_t count)
{
    em_job **jobs = emi_grow(allocator, heap->jobs, &heap->capacity, count, sizeof(em_job *));
    if (jobs)
        heap->jobs = jobs;
    return jobs != NULL;
}

bool emi_queue_reserve(emi_queue *queue, const em_allocator *allocator, size_t count)
{
    return queue_grow(&queue->all, allocator, count) &&
           queue_grow(&queue->droppable, allocator, count);
}

void emi_queue_free(emi_queue *queue, const em_allocator *allocator)
{
    emi_free(allocator, queue->all.jobs);
    emi_free(allocator, queue->droppable.jobs);
}

void emi_queue_push(emi_queue *queue, em_job *job)
{
    queue_settle(&queue->all, QUEUE_BEST_ON_TOP, queue->all.count++, job);
    if (!job->requested)
        queue_settle(&queue->droppable, QUEUE_WORST_ON_TOP, queue->droppable.count++, job);
}

void emi_queue_remove(emi_queue *queue, em_job *job)
{
    queue_take_out(&queue->all, QUEUE_BEST_ON_TOP, job);
    if (!job->requested)
        queue_take_out(&queue->droppable, QUEUE_WORST_ON_TOP, job);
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

/* Goes below a job only if that is another JIT's. */
static em_job *queue_best_under(const emi_queue *queue, size_t place, const em_jit *jit)
{
    if (place >= queue->all.count)
        return NULL;
    if (!jit || queue->all.jobs[place]->jit == jit)
        return queue->all.jobs[place];
    em_job *left = queue_best_under(queue, 2 * place + 1, jit);
    em_job *right = queue_best_under(queue, 2 * place + 2, jit);
    return !left || (right && queue_precedes(right, left)) ? right : left;
}

em_job *emi_queue_best(const emi_queue *queue, const em_jit *jit)
{
    return queue_best_under(queue, 0, jit);
}

size_t emi_queue_place(const emi_queue *queue, const em_job *job)
{
    size_t place = 1;
    for (size_t i = 0; i < queue->all.count; i++)
        place += queue_precedes(queue->all.jobs[i], job);
    return place;
}
