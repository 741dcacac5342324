/* The access log, off and on. The peer is a model of CoreCLR's logger, which takes one lock for
 * each access and then finds the subject's entry in a hash table. */
#include "bench/support/bench.h"

#include <em/em.h>

#include <pthread.h>
#include <stdlib.h>
#include <uthash.h>

enum { ACCESSES = 2000000, ROUNDS = 3 };

typedef struct model_entry {
    const void *subject;
    uint64_t reads;
    UT_hash_handle hh;
} model_entry;

typedef struct workload {
    size_t subjects; /* a power of two */
    em_access_kind *kind;
    pthread_mutex_t lock;
    model_entry *table, *unused;
} workload;

static em_access_naming name_subject(void *context, const void *subject, char *name, size_t room)
{
    (void)context;
    snprintf(name, room, "%p", subject);
    return EM_ACCESS_NAMED;
}

/* Visits every subject, scattered, before it repeats one. */
static const void *subject_at(size_t subjects, size_t step)
{
    return (const void *)(0x10000 + (step * 2654435761U & (subjects - 1)) * 64);
}

static void log_ours(void *context, int thread)
{
    em_access_kind *kind = ((workload *)context)->kind;
    size_t subjects = ((workload *)context)->subjects;
    for (size_t i = 0; i < ACCESSES; i++)
        em_access_log(kind, subject_at(subjects, (i + (size_t)thread) * 40503), EM_ACCESS_READ);
}

static void log_model(void *context, int thread)
{
    workload *work = context;
    for (size_t i = 0; i < ACCESSES; i++) {
        const void *subject = subject_at(work->subjects, (i + (size_t)thread) * 40503);
        model_entry *entry;
        pthread_mutex_lock(&work->lock);
        HASH_FIND_PTR(work->table, &subject, entry);
        if (!entry) {
            entry = work->unused++;
            entry->subject = subject;
            HASH_ADD_PTR(work->table, subject, entry);
        }
        entry->reads++;
        pthread_mutex_unlock(&work->lock);
    }
}

static double ns_per_access(int threads, void (*log)(void *, int), workload *work)
{
    double samples[ROUNDS];
    for (int i = 0; i < ROUNDS; i++)
        samples[i] = bench_on_threads(threads, log, work) / (double)ACCESSES;
    return bench_median(samples, ROUNDS);
}

static void time_log(size_t subjects, int threads, bool enabled)
{
    em_manager *manager = NULL;
    model_entry *entries = calloc(subjects, sizeof *entries);
    workload work = {.subjects = subjects, .lock = PTHREAD_MUTEX_INITIALIZER, .unused = entries};
    em_access_desc desc = {.size = sizeof desc, .name = "data", .name_subject = name_subject};
    bench_check(entries ? em_manager_create(NULL, &manager) : EM_ERR_MEMORY);
    bench_check(em_access_declare(manager, &desc, &work.kind));
    em_access_enable(work.kind, enabled);

    bench_row row = {.group = "Access log", .unit = "ns"};
    row.ours = ns_per_access(threads, log_ours, &work);
    if (enabled) {
        row.peer_name = "CoreCLR's lock and table (model)";
        row.peer = ns_per_access(threads, log_model, &work);
    }
    bench_report(row, "%s, %zu subjects, %d thread%s", enabled ? "on" : "off", subjects, threads,
                 threads > 1 ? "s" : "");
    HASH_CLEAR(hh, work.table);
    free(entries);
    em_manager_destroy(manager);
}

int main(void)
{
    time_log(1024, 1, false);
    time_log(1024, 1, true);
    time_log(1024, 2, true);
    time_log(1 << 20, 1, true);
    return 0;
}
