/* The compile queue: a binary heap of jobs, each of which knows its place. */
#include "em/core.h"

static bool queue_precedes(const em_job *a, const em_job *b)
{
    if (a->rank != b->rank)
        return a->rank > b->rank;
    if (a->rank != EMI_RANK_URGENT && a->priority != b->priority)
        return a->priority > b->priority;
    return a->sequence < b->sequence;
}

static void queue_put(emi_queue *queue, size_t place, em_job *job)
{
    queue->heap[place] = job;
    job->place = place;
}

/* Fills the hole at `place`, moving `job` up or down to where it belongs. */
static void queue_settle(emi_queue *queue, size_t place, em_job *job)
{
    em_job **heap = queue->heap;
    for (; place && queue_precedes(job, heap[(place - 1) / 2]); place = (place - 1) / 2)
        queue_put(queue, place, heap[(place - 1) / 2]);
    for (size_t child; (child = 2 * place + 1) < queue->count; place = child) {
        child += child + 1 < queue->count && queue_precedes(heap[child + 1], heap[child]);
        if (!queue_precedes(heap[child], job))
            break;
        queue_put(queue, place, heap[child]);
    }
    queue_put(queue, place, job);
}

bool emi_queue_reserve(emi_queue *queue, const em_allocator *allocator, size_t count)
{
    em_job **heap = emi_grow(allocator, queue->heap, &queue->capacity, count, sizeof(em_job *));
    if (heap)
        queue->heap = heap;
    return heap != NULL;
}

void emi_queue_push(emi_queue *queue, em_job *job)
{
    queue->droppable += !job->requested;
    queue_settle(queue, queue->count++, job);
}

void emi_queue_remove(emi_queue *queue, em_job *job)
{
    queue->droppable -= !job->requested;
    em_job *last = queue->heap[--queue->count];
    if (last != job)
        queue_settle(queue, job->place, last);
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
    if (place >= queue->count)
        return NULL;
    if (!jit || queue->heap[place]->jit == jit)
        return queue->heap[place];
    em_job *left = queue_best_under(queue, 2 * place + 1, jit);
    em_job *right = queue_best_under(queue, 2 * place + 2, jit);
    return !left || (right && queue_precedes(right, left)) ? right : left;
}

em_job *emi_queue_best(const emi_queue *queue, const em_jit *jit)
{
    return queue_best_under(queue, 0, jit);
}

em_job *emi_queue_coldest(const emi_queue *queue)
{
    em_job *coldest = NULL;
    for (size_t i = 0; i < queue->count; i++)
        if (!queue->heap[i]->requested && (!coldest || queue_precedes(coldest, queue->heap[i])))
            coldest = queue->heap[i];
    return coldest;
}

size_t emi_queue_place(const emi_queue *queue, const em_job *job)
{
    size_t place = 1;
    for (size_t i = 0; i < queue->count; i++)
        place += queue_precedes(queue->heap[i], job);
    return place;
}
