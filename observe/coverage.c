/* Coverage counters, and the answers that filters gave. observer->lock protects all of it. */
#include "base/error.h"
#include "base/hash.h"
#include "observe/lines.h"
#include "observe/observer.h"
#include "observe/readers.h"

#include <em/method.h>

enum { COVERAGE_MAX_COUNTERS = 1 << 24 };

typedef struct emi_coverage {
    em_method *method;
    bool asked, answered, wanted;
    bool collected;
    uint64_t *counters; /* one block, with the points and their file names */
    size_t counter_count;
    em_coverage_point *points;
    size_t point_count;
    UT_hash_handle hh;
} emi_coverage;

static emi_coverage *find_coverage(em_observer *observer, em_method *method)
{
    emi_coverage *coverage;
    HASH_FIND_PTR(observer->coverages, &method, coverage);
    return coverage;
}

static void restart_coverage(em_observer *observer)
{
    for (emi_coverage *coverage = observer->coverages; coverage; coverage = coverage->hh.next) {
        coverage->asked = coverage->answered;
        if (coverage->counters)
            memset(coverage->counters, 0, coverage->counter_count * sizeof(uint64_t));
    }
}

static void forget_coverage(em_observer *observer, em_method *method)
{
    const em_allocator *allocator = &observer->allocator;
    EMI_LOCKED(&observer->lock);
    while (emi_visits_wait_locked(observer, method)) /* readers can still find it */
        continue;
    emi_coverage *coverage = find_coverage(observer, method);
    if (coverage) {
        HASH_DEL(observer->coverages, coverage);
        emi_free(allocator, coverage->counters);
        emi_free(allocator, coverage);
    }
}

static void free_coverage(em_observer *observer)
{
    while (observer->coverages)
        forget_coverage(observer, observer->coverages->method);
}

static const emi_service coverage_service = {
    .forget = forget_coverage, .restart = restart_coverage, .free = free_coverage};

static emi_coverage *ensure_coverage(em_observer *observer, em_method *method)
{
    const em_allocator *allocator = &observer->allocator;
    emi_coverage *coverage = find_coverage(observer, method);
    if (coverage)
        return coverage;
    coverage = emi_new(allocator, emi_coverage, 1);
    if (!coverage)
        return NULL;
    coverage->method = method;
    observer->services[EMI_COVERAGE] = &coverage_service;
    HASH_ADD_PTR(observer->coverages, method, coverage);
    if (emi_hash_added(coverage))
        return coverage;
    emi_free(allocator, coverage);
    return NULL;
}

static bool ask_coverage_filters_locked(em_observer *observer, const emi_coverage *coverage)
{
    em_method *method = coverage->method;
    EMI_VISIT(observer, .subject = coverage, .method = method);
    bool wanted = false;
    EMI_READING(reading);
    for (uint32_t left = reading.reader ? observer->attached : 0; left; left &= left - 1) {
        em_profiler *profiler = &observer->profilers[__builtin_ctz(left)];
        em_coverage_filter_fn *filter = profiler->coverage_filter;
        if (filter && filter(profiler->desc.state, method))
            wanted = true;
    }
    return wanted;
}

static void abandon_coverage_question(void *coverage)
{
    ((emi_coverage *)coverage)->asked = false;
}

/* The first thread asks, and any other waits for its answer. */
static bool decide_coverage_locked(em_observer *observer, emi_coverage *coverage)
{
    while (coverage->asked && !coverage->answered && emi_visits_wait_locked(observer, coverage))
        continue;
    if (coverage->asked)
        return coverage->wanted;
    coverage->asked = true;
    pthread_cleanup_push(abandon_coverage_question, coverage);
    coverage->wanted = ask_coverage_filters_locked(observer, coverage);
    pthread_cleanup_pop(false);
    coverage->answered = true;
    return coverage->wanted;
}

bool em_coverage_wanted(em_observer *observer, em_method *method)
{
    if (!observer || !method || !observer->coverage_filtered)
        return false;
    EMI_CALL;
    emi_mutex_lock(&observer->lock);
    emi_coverage *coverage = ensure_coverage(observer, method);
    bool wanted = coverage && decide_coverage_locked(observer, coverage);
    emi_mutex_unlock(&observer->lock);
    if (!coverage)
        emi_observer_fail(observer, EM_ERR_MEMORY, "coverage is incomplete: out of memory");
    return wanted;
}

static em_status fill_coverage(em_observer *observer, emi_coverage *coverage,
                               const em_coverage_point *points, size_t count)
{
    emi_line_keeper keeper = {0};
    size_t counters = 0;
    for (size_t i = 0; i < count; i++) {
        emi_keep_line(&keeper, points[i].place);
        counters = emi_max(counters, (size_t)points[i].counter + 1);
    }
    if (counters > COVERAGE_MAX_COUNTERS)
        return emi_fail(EM_ERR_LIMIT, "%s asks for %zu coverage counters; the limit is %d",
                        em_method_name(coverage->method), counters, COVERAGE_MAX_COUNTERS);
    coverage->counters =
        emi_alloc(&observer->allocator, 1,
                  counters * sizeof(uint64_t) + count * sizeof *points + keeper.bytes);
    if (!coverage->counters)
        return emi_fail_memory();
    coverage->counter_count = counters;
    coverage->points = (em_coverage_point *)(coverage->counters + counters);
    coverage->point_count = count;
    keeper = (emi_line_keeper){.text = (char *)(coverage->points + count)};
    for (size_t i = 0; i < count; i++)
        coverage->points[i] =
            (em_coverage_point){emi_keep_line(&keeper, points[i].place), points[i].counter};
    return EM_OK;
}

static em_status match_coverage(const emi_coverage *coverage, const em_coverage_point *points,
                                size_t count)
{
    bool same = count == coverage->point_count;
    for (size_t i = 0; same && i < count; i++) {
        const em_coverage_point *ours = &coverage->points[i];
        same = ours->counter == points[i].counter && ours->place.line == points[i].place.line &&
               ours->place.offset == points[i].place.offset;
    }
    return same ? EM_OK
                : emi_fail(EM_ERR_MISMATCH, "%s already has other coverage points",
                           em_method_name(coverage->method));
}

em_status em_coverage_create(em_observer *observer, em_method *method,
                             const em_coverage_point *points, size_t count, uint64_t **counters)
{
    EMI_CALL;
    if (counters)
        *counters = NULL;
    if (!observer || !method || (count && !points) || !counters)
        return emi_fail_null();
    EMI_LOCKED(&observer->lock);
    emi_coverage *coverage = ensure_coverage(observer, method);
    if (!coverage)
        return emi_fail_memory();
    EMI_TRY(coverage->counters ? match_coverage(coverage, points, count)
                               : fill_coverage(observer, coverage, points, count));
    *counters = coverage->counters;
    return EM_OK;
}

bool emi_coverage_visit(em_observer *observer, em_method *method, bool collect,
                        em_coverage_fn *visit, void *state)
{
    EMI_CALL;
    bool found = false;
    EMI_LOCKED(&observer->lock);
    for (emi_coverage *coverage = method ? find_coverage(observer, method) : observer->coverages;
         coverage; coverage = method ? NULL : coverage->hh.next) {
        if (!coverage->counters || (collect && coverage->collected))
            continue;
        found = true;
        coverage->collected |= collect;
        EMI_VISIT(observer, .method = coverage->method);
        for (size_t i = 0; i < coverage->point_count; i++) {
            const em_coverage_point *point = &coverage->points[i];
            visit(state, coverage->method, &point->place,
                  __atomic_load_n(&coverage->counters[point->counter], __ATOMIC_RELAXED));
        }
    }
    return found;
}

em_status em_coverage_read(em_observer *observer, em_method *method, em_coverage_fn *visit,
                           void *state)
{
    if (!observer || !visit)
        return emi_fail_null();
    if (!emi_coverage_visit(observer, method, false, visit, state) && method)
        return emi_fail(EM_ERR_NOT_FOUND, "%s has no coverage counters", em_method_name(method));
    return EM_OK;
}
