/* The access log. Each subject has two counters in lanes, found through a chained hash table.
 * The table is private because every logged access searches it without a lock, which uthash
 * forbids.
 *
 * Why the search needs no lock: entries are reused within their kind but never freed, and outgrown
 * bucket arrays are kept, so every pointer that a search follows is an entry's. A search that races
 * with a change can only stray and miss, and a miss is tried again under the lock. A hit is right,
 * since the host does not log a subject while it forgets it. */
#include "collectors/access/access.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/call.h"
#include "base/error.h"
#include "base/wait.h"
#include "collectors/cells.h"
#include "collectors/saved/saved.h"

#include <errno.h>
#include <pthread.h>

typedef enum access_state {
    ACCESS_FREE,
    ACCESS_DEFERRED, /* has no name yet */
    ACCESS_NAMING,   /* a thread is asking the host */
    ACCESS_SETTLED   /* has a name, or is ignored */
} access_state;

enum { ACCESS_MODES = 2, ACCESS_LONGEST_SEARCH = 32 };

/* Written under log->lock. A search reads the first four fields without it. */
typedef struct access_entry {
    _Atomic(const void *) subject;
    _Atomic(struct access_entry *) next; /* in its bucket, or among the free */
    emi_cell *cells;                     /* immutable; by em_access_mode */
    _Atomic access_state state;
    bool forgotten; /* by the thread that is naming it */
    pthread_t namer;
    char *name;
    uint64_t order;
    struct access_entry *older; /* immutable; in the kind */
} access_entry;

typedef struct access_buckets {
    struct access_buckets *outgrown;
    unsigned shift; /* from a hash to a bucket */
    _Atomic(access_entry *) heads[];
} access_buckets;

typedef struct access_kind {
    em_access_kind shown;              /* first, so that its address is ours */
    _Atomic(access_buckets *) buckets; /* written under log->lock */
    const uint8_t *frozen;             /* immutable, as are the next three */
    emi_access_log *log;
    em_access_desc desc;
    struct access_kind *older;
    access_entry *newest, *spare; /* log->lock, as are the next two */
    size_t entry_count;
    size_t unnamed_count;
} access_kind;

struct emi_access_log {
    const em_allocator *allocator; /* immutable */
    const uint8_t *frozen;         /* immutable */
    emi_mutex lock;                /* for the rest */
    emi_cond named;
    access_kind *kinds;
    uint64_t touched; /* subjects so far */
    size_t namers;
    em_saved *forgotten;
    emi_heap heap;
    emi_spares spares;
};

void em_access_suppress(void)
{
    emi_this_thread.access_suppressed++;
}

void em_access_resume(void)
{
    emi_this_thread.access_suppressed -= emi_this_thread.access_suppressed > 0;
}

em_status emi_access_create(const em_allocator *allocator, const uint8_t *frozen,
                            emi_access_log **out)
{
    emi_access_log *log = emi_new(allocator, emi_access_log, 1);
    if (!log || emi_saved_create(allocator, &log->forgotten) != EM_OK) {
        emi_free(allocator, log);
        return EM_ERR_MEMORY;
    }
    log->allocator = allocator;
    log->frozen = frozen;
    emi_mutex_init(&log->lock);
    *out = log;
    return EM_OK;
}

static void access_kind_free(const em_allocator *allocator, access_kind *kind)
{
    for (access_entry *entry = kind->newest, *older; entry; entry = older) {
        older = entry->older;
        emi_free(allocator, entry->name);
        emi_free(allocator, entry);
    }
    for (access_buckets *buckets = kind->buckets, *outgrown; buckets; buckets = outgrown) {
        outgrown = buckets->outgrown;
        emi_free(allocator, buckets);
    }
    emi_free(allocator, (char *)kind->desc.name);
    emi_free(allocator, kind);
}

void emi_access_destroy(emi_access_log *log)
{
    for (access_kind *kind = log->kinds, *older; kind; kind = older) {
        older = kind->older;
        access_kind_free(log->allocator, kind);
    }
    emi_heap_destroy(&log->heap, &log->spares);
    em_saved_destroy(log->forgotten);
    emi_free(log->allocator, log);
}

static _Atomic(access_entry *) *access_bucket(access_buckets *buckets, const void *subject)
{
    return &buckets->heads[emi_mix((uintptr_t)subject) >> buckets->shift];
}

static void access_link(access_buckets *buckets, access_entry *entry)
{
    _Atomic(access_entry *) *head = access_bucket(buckets, entry->subject);
    atomic_store_explicit(&entry->next, *head, memory_order_release);
    atomic_store_explicit(head, entry, memory_order_release); /* for access_search() */
}

/* Without memory, the chains just grow longer. */
static void access_rehash(access_kind *kind, unsigned shift)
{
    size_t count = (size_t)1 << (64 - shift);
    access_buckets *buckets =
        emi_alloc(kind->log->allocator, 1, sizeof *buckets + count * sizeof *buckets->heads);
    if (!buckets)
        return;
    buckets->outgrown = kind->buckets;
    buckets->shift = shift;
    for (access_entry *entry = kind->newest; entry; entry = entry->older)
        if (entry->state != ACCESS_FREE && !entry->forgotten)
            access_link(buckets, entry);
    kind->buckets = buckets;
}

em_status emi_access_declare(emi_access_log *log, const em_access_desc *desc, em_access_kind **out)
{
    access_kind *kind = emi_new(log->allocator, access_kind, 1);
    if (!kind)
        return EM_ERR_MEMORY;
    kind->log = log;
    kind->frozen = log->frozen;
    kind->desc = *desc;
    kind->desc.name = emi_strdup(log->allocator, desc->name);
    access_rehash(kind, 64 - 6);
    em_status status = kind->desc.name && kind->buckets ? EM_OK : EM_ERR_MEMORY;

    emi_mutex_lock(&log->lock);
    for (const access_kind *other = log->kinds; other; other = other->older)
        if (strcmp(other->desc.name, desc->name) == 0)
            status = emi_fail(EM_ERR_EXISTS, "the kind %s is already declared", desc->name);
    kind->older = log->kinds;
    if (status == EM_OK)
        log->kinds = kind;
    emi_mutex_unlock(&log->lock);

    if (status == EM_OK)
        *out = &kind->shown;
    else
        access_kind_free(log->allocator, kind);
    return status;
}

void em_access_enable(em_access_kind *kind, bool enabled)
{
    if (kind)
        __atomic_store_n(&kind->enabled, enabled, __ATOMIC_RELAXED);
}

void emi_access_enable_all(emi_access_log *log, bool enabled)
{
    EMI_LOCKED(&log->lock);
    for (access_kind *kind = log->kinds; kind; kind = kind->older)
        em_access_enable(&kind->shown, enabled);
}

static inline access_entry *access_search(access_kind *kind, const void *subject, size_t most_steps)
{
    access_entry *entry = *access_bucket(kind->buckets, subject);
    for (; entry && most_steps; entry = entry->next, most_steps--)
        if (entry->state != ACCESS_FREE && entry->subject == subject)
            return entry;
    return NULL;
}

/* The common holds what was counted for the entry's earlier subjects. */
static uint64_t access_total(const access_entry *entry, size_t mode)
{
    const emi_cell *cell = &entry->cells[mode];
    uint64_t total = 0;
    emi_lane_set lanes;
    emi_chunk_counted(emi_block_of(cell)->chunk, EMI_READ_EXACT, &lanes);
    EMI_EACH_LANE (lane, &lanes)
        total += emi_peek(emi_in_lane(cell, lane));
    return total - emi_peek(emi_common(cell));
}

/* The lanes are left alone, since they may be frozen. */
static void access_restart(access_entry *entry)
{
    for (size_t mode = 0; mode < ACCESS_MODES; mode++)
        *emi_common(&entry->cells[mode]) += access_total(entry, mode);
}

static em_status access_report(const access_kind *kind, const access_entry *entry, em_saved *saved)
{
    em_access_count count = {
        .kind = kind->desc.name,
        .name = entry->name,
        .reads = access_total(entry, EM_ACCESS_READ),
        .writes = access_total(entry, EM_ACCESS_WRITE),
        .order = entry->order,
    };
    return count.name && (count.reads || count.writes) ? emi_saved_add_access(saved, &count)
                                                       : EM_OK;
}

static access_entry *access_add_locked(access_kind *kind, const void *subject)
{
    emi_access_log *log = kind->log;
    access_entry *entry = kind->spare;
    if (entry) {
        kind->spare = entry->next;
    } else {
        unsigned shift = atomic_load(&kind->buckets)->shift;
        if (kind->entry_count >> (63 - shift))
            access_rehash(kind, shift - 1);
        entry = emi_new(log->allocator, access_entry, 1);
        if (entry)
            entry->cells = emi_cells_alloc(&log->heap, &log->spares, NULL, NULL, 0, ACCESS_MODES);
        if (!entry || !entry->cells) {
            emi_free(log->allocator, entry);
            return NULL;
        }
        entry->older = kind->newest;
        kind->newest = entry;
        kind->entry_count++;
    }
    entry->order = log->touched++;
    /* In this order, so that a search cannot take the entry for its last subject's. */
    atomic_store_explicit(&entry->subject, subject, memory_order_release);
    atomic_store_explicit(&entry->state, ACCESS_DEFERRED, memory_order_release);
    kind->unnamed_count++;
    access_link(kind->buckets, entry);
    return entry;
}

static void access_unlink_locked(access_kind *kind, access_entry *entry)
{
    _Atomic(access_entry *) *link = access_bucket(kind->buckets, entry->subject);
    while (*link != entry)
        link = &atomic_load(link)->next;
    *link = entry->next;
}

/* The entry has been unlinked. Without memory, its counts are lost. */
static void access_release_locked(access_kind *kind, access_entry *entry)
{
    access_report(kind, entry, kind->log->forgotten);
    access_restart(entry);
    emi_free(kind->log->allocator, entry->name);
    kind->unnamed_count -= entry->state != ACCESS_SETTLED;
    entry->name = NULL;
    entry->forgotten = false;
    entry->state = ACCESS_FREE;
    entry->next = kind->spare;
    kind->spare = entry;
}

typedef struct access_question {
    access_kind *kind;
    access_entry *entry;
    char *name;
    bool settled;
} access_question;

/* Takes the lock back, also when the host's namer has thrown or ended its thread. */
static void access_conclude(access_question *question)
{
    access_kind *kind = question->kind;
    access_entry *entry = question->entry;
    emi_this_thread.access_naming--;
    emi_mutex_lock(&kind->log->lock);
    kind->log->namers--;
    entry->name = question->name;
    entry->state = question->settled ? ACCESS_SETTLED : ACCESS_DEFERRED;
    kind->unnamed_count -= question->settled;
    if (entry->forgotten)
        access_release_locked(kind, entry);
    emi_cond_broadcast(&kind->log->named);
}

/* Asks the host about a deferred entry, letting go of the lock meanwhile. */
static void access_name_locked(access_kind *kind, access_entry *entry)
{
    if (entry->state != ACCESS_DEFERRED)
        return;
    entry->state = ACCESS_NAMING;
    entry->namer = pthread_self();
    kind->log->namers++;
    emi_mutex_unlock(&kind->log->lock);
    emi_this_thread.access_naming++;
    __attribute__((cleanup(access_conclude))) access_question question = {kind, entry, NULL, false};

    char name[EMI_SAVED_NAME_BYTES];
    *name = '\0';
    em_access_naming naming =
        kind->desc.name_subject(kind->desc.context, entry->subject, name, sizeof name);
    name[sizeof name - 1] = '\0';
    question.name = naming == EM_ACCESS_NAMED ? emi_strdup(kind->log->allocator, name) : NULL;
    question.settled = question.name || naming == EM_ACCESS_IGNORED;
}

static inline uint64_t access_count(access_entry *entry, em_access_mode mode, em_lane lane)
{
    return em_count_by((em_counter *)&entry->cells[mode == EM_ACCESS_WRITE], lane, 1);
}

/* Counts, unless the caller has, and names the subject if it can. The lock also keeps the threads
 * of an overflow lane from losing counts. */
__attribute__((noinline)) static void access_record_slowly(access_kind *kind, const void *subject,
                                                           em_access_mode mode, bool counted)
{
    EMI_CALL;
    int saved_errno = errno;
    em_lane lane = em_lane_current();
    emi_mutex_lock(&kind->log->lock);
    access_entry *entry = access_search(kind, subject, SIZE_MAX);
    if (!entry)
        entry = access_add_locked(kind, subject);
    if (entry && !counted)
        access_count(entry, mode, lane);
    if (entry)
        access_name_locked(kind, entry);
    emi_mutex_unlock(&kind->log->lock);
    errno = saved_errno;
}

__attribute__((aligned(64))) void em_access_record(em_access_kind *kind, const void *subject,
                                                   em_access_mode mode)
{
    access_kind *ours = (access_kind *)kind;
    emi_thread_probes thread = emi_this_thread;
    if (!ours || thread.access_suppressed | thread.access_naming ||
        __atomic_load_n(ours->frozen, __ATOMIC_RELAXED))
        return;
    em_lane lane = thread.lane;
    access_entry *entry =
        emi_lane_is_private(lane) ? access_search(ours, subject, ACCESS_LONGEST_SEARCH) : NULL;
    if (!entry) {
        access_record_slowly(ours, subject, mode, false);
        return;
    }
    /* A subject that is not ready is asked about each time a count doubles. */
    uint64_t count = access_count(entry, mode, lane);
    if (!(count & (count - 1)) && entry->state == ACCESS_DEFERRED)
        access_record_slowly(ours, subject, mode, true);
}

void em_access_forget(em_access_kind *kind, const void *subject)
{
    EMI_CALL;
    access_kind *ours = (access_kind *)kind;
    if (!ours)
        return;
    emi_mutex_lock(&ours->log->lock);
    access_entry *entry;
    while ((entry = access_search(ours, subject, SIZE_MAX)) && entry->state == ACCESS_NAMING &&
           !pthread_equal(entry->namer, pthread_self()))
        emi_cond_wait(&ours->log->named, &ours->log->lock, UINT64_MAX, EMI_OPEN_SIGNALS);
    if (entry) {
        access_unlink_locked(ours, entry);
        entry->forgotten = true;
        if (entry->state == ACCESS_SETTLED)
            access_release_locked(ours, entry);
        else
            access_name_locked(ours, entry); /* or the call that is under way releases it */
    }
    emi_mutex_unlock(&ours->log->lock);
}

size_t emi_access_flush(emi_access_log *log)
{
    size_t unnamed = 0;
    EMI_LOCKED(&log->lock);
    for (access_kind *kind = log->kinds; kind; kind = kind->older) {
        for (access_entry *entry = kind->newest; entry && kind->unnamed_count; entry = entry->older)
            access_name_locked(kind, entry);
        unnamed += kind->unnamed_count;
    }
    return unnamed;
}

em_status emi_access_collect(emi_access_log *log, em_saved *saved)
{
    em_saved *sum;
    EMI_TRY(emi_saved_create(log->allocator, &sum));
    emi_access_flush(log);
    EMI_BULK_READ;
    emi_mutex_lock(&log->lock);
    em_status status = emi_saved_add_accesses(sum, log->forgotten, 1);
    for (const access_kind *kind = log->kinds; kind; kind = kind->older)
        for (access_entry *entry = kind->newest; entry && status == EM_OK; entry = entry->older)
            status = access_report(kind, entry, sum);
    emi_mutex_unlock(&log->lock);
    if (status == EM_OK)
        status = emi_saved_sort_accesses(sum);
    em_access_count count;
    for (size_t rank = 0; status == EM_OK && em_saved_access_at(sum, rank, &count); rank++) {
        count.order = rank;
        status = emi_saved_add_access(saved, &count);
    }
    em_saved_destroy(sum);
    return status;
}

static void access_after_fork_locked(emi_access_log *log)
{
    emi_saved_clear(log->forgotten);
    for (emi_cell_block *block = log->heap.newest; block; block = block->older)
        if (!block->older || block->older->chunk != block->chunk)
            emi_chunk_wipe(block->chunk);
    for (access_kind *kind = log->kinds; kind && log->namers; kind = kind->older) {
        for (access_entry *entry = kind->newest; entry; entry = entry->older) {
            if (entry->state != ACCESS_NAMING || pthread_equal(entry->namer, pthread_self()))
                continue;
            log->namers--;
            entry->state = ACCESS_DEFERRED;
            if (entry->forgotten)
                access_release_locked(kind, entry);
        }
    }
}

void emi_access_fork(emi_access_log *log, em_fork_phase phase)
{
    if (phase == EM_FORK_PREPARE) {
        emi_mutex_lock(&log->lock);
        return;
    }
    if (phase == EM_FORK_CHILD)
        access_after_fork_locked(log);
    emi_mutex_unlock(&log->lock);
}
