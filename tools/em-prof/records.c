#include "records.h"

#include "base/call.h"
#include "base/cpus.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* A view's records are checked as they are opened, and a failure must name the file. */
typedef struct viewed_file {
    const em_saved *saved;
    const char *path;
} viewed_file;

static VECTOR(viewed_file) viewed;

/* The mapping lasts as long as the program. NULL for what cannot be mapped, such as a pipe. */
static const void *map_file(const char *path, size_t *size)
{
    struct stat facts;
    int file =
        stat(path, &facts) == 0 && S_ISREG(facts.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return NULL;
    *size = fstat(file, &facts) == 0 ? (size_t)facts.st_size : 0;
    void *bytes =
        *size ? mmap(NULL, *size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file, 0) : MAP_FAILED;
    close(file);
    return bytes == MAP_FAILED ? NULL : bytes;
}

static void show_merged(void *context, double done)
{
    (void)context;
    progress("Merging", done);
}

em_saved *merge_inputs(inputs files)
{
    em_saved *sum;
    require(em_saved_merge_with_progress(&prof_allocator, files.items, files.count, show_merged,
                                         NULL, &sum));
    return sum;
}

em_saved *read_inputs(inputs files)
{
    if (files.count != 1 || files.items->weight != 1)
        return merge_inputs(files);
    em_saved *saved;
    size_t size;
    const void *bytes = map_file(files.items->path, &size);
    if (!bytes)
        require(em_saved_read(&prof_allocator, files.items->path, &saved));
    else if (em_saved_view(&prof_allocator, bytes, size, &saved) != EM_OK)
        fail("%s: %s", files.items->path, em_last_error());
    PUSH(viewed, (viewed_file){saved, files.items->path});
    return saved;
}

const char *inputs_text(inputs files)
{
    const char *first = files.items->path;
    return files.count == 1 ? first : formatted("%s and %zu more", first, files.count - 1);
}

em_saved_method *open_method(const em_saved *saved, size_t index, unsigned wanted)
{
    em_saved_method *method;
    em_status status = em_saved_method_open_some(saved, index, wanted, &method);
    for (size_t i = viewed.count; status == EM_ERR_FORMAT && i-- > 0;)
        if (viewed.items[i].saved == saved)
            fail("%s: %s", viewed.items[i].path, em_last_error());
    require(status);
    return method;
}

enum { BATCH = 128, MOST_THREADS = 8, LEAST_BATCHES = 32 /* that are worth threads */ };

typedef struct pipeline_state {
    const pipeline *work;
    size_t batch;
    atomic_size_t claimed, consumed; /* items */
} pipeline_state;

/* A turn comes within microseconds, which is sooner than a sleeping thread would wake. */
static void *work_through(void *argument)
{
    EMI_CALL; /* which makes those inside it cheaper */
    pipeline_state *state = argument;
    const pipeline *work = state->work;
    size_t batch = state->batch;
    char *items = allocated(calloc(batch, work->item_size));
    for (size_t first; (first = atomic_fetch_add(&state->claimed, batch)) < work->count;) {
        size_t count = emi_min(batch, work->count - first);
        for (size_t i = 0; i < count; i++)
            work->prepare(work->context, first + i, items + i * work->item_size);
        while (state->consumed != first)
            sched_yield();
        for (size_t i = 0; i < count; i++)
            work->consume(work->context, first + i, items + i * work->item_size);
        if (work->step && work->count >= LEAST_BATCHES * batch)
            progress(work->step, (double)first / (double)work->count);
        state->consumed = first + count;
        for (size_t i = 0; work->release && i < count; i++)
            work->release(items + i * work->item_size);
    }
    if (work->finish)
        work->finish(items);
    free(items);
    return NULL;
}

static void *help(void *state)
{
    work_through(state);
    temporaries_free();
    return NULL;
}

void pipeline_run(const pipeline *work)
{
    pipeline_state state = {.work = work, .batch = work->finish ? 1 : BATCH};
    pthread_t helpers[MOST_THREADS];
    size_t threads =
        work->count < LEAST_BATCHES * state.batch ? 1 : emi_min(emi_cpu_count(), MOST_THREADS);
    size_t started = 0;
    while (started + 1 < threads && pthread_create(&helpers[started], NULL, help, &state) == 0)
        started++;
    work_through(&state);
    while (started)
        pthread_join(helpers[--started], NULL);
}
