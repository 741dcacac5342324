/* The code map beside what a runtime would write for itself: a mutex around tsearch. */
#include "base/arith.h"
#include "bench/support/bench.h"

#include <em/observer.h>

#include <malloc.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>

enum { RANGE_BYTES = 256, LEAST_OPERATIONS = 300000 };

typedef struct map {
    bool (*add)(const em_code *code);
    bool (*find)(const char *address, em_code *out);
    bool (*remove)(const char *start);
} map;

static em_observer *observer;

static bool our_add(const em_code *code)
{
    return em_code_register(observer, code) == EM_OK;
}

static bool our_find(const char *address, em_code *out)
{
    return em_code_find(observer, address, out);
}

static bool our_remove(const char *start)
{
    return em_code_unregister(observer, start) == EM_OK;
}

static void *tree;
static pthread_mutex_t tree_lock = PTHREAD_MUTEX_INITIALIZER;

static int compare_ranges(const void *first, const void *second)
{
    const em_code *a = first, *b = second;
    return ((uintptr_t)a->start >= (uintptr_t)b->start + b->bytes) -
           ((uintptr_t)b->start >= (uintptr_t)a->start + a->bytes);
}

static bool tree_add(const em_code *code)
{
    em_code *copy = malloc(sizeof *copy);
    if (!copy)
        return false;
    *copy = *code;
    pthread_mutex_lock(&tree_lock);
    bool added = tsearch(copy, &tree, compare_ranges) != NULL;
    pthread_mutex_unlock(&tree_lock);
    return added; // NOLINT(clang-analyzer-unix.Malloc): the tree has it
}

static bool tree_find(const char *address, em_code *out)
{
    pthread_mutex_lock(&tree_lock);
    em_code **found = tfind(&(em_code){.start = address, .bytes = 1}, &tree, compare_ranges);
    if (found)
        *out = **found;
    pthread_mutex_unlock(&tree_lock);
    return found;
}

static bool tree_remove(const char *start)
{
    pthread_mutex_lock(&tree_lock);
    em_code **found = tfind(&(em_code){.start = start, .bytes = 1}, &tree, compare_ranges);
    em_code *code = found ? *found : NULL;
    if (code)
        tdelete(code, &tree, compare_ranges);
    pthread_mutex_unlock(&tree_lock);
    free(code);
    return found;
}

enum { ADD, LOOK_UP, REMOVE, OPERATIONS };

/* Code is emitted in order of address, and is looked up and freed in any order. */
static void time_map(const map *ranges, const char **shuffled, size_t count, double ns[OPERATIONS])
{
    size_t rounds = emi_max(1, LEAST_OPERATIONS / count);
    bool right = true;
    for (size_t round = 0; round < rounds; round++) {
        em_code code = {.size = sizeof code, .bytes = RANGE_BYTES, .name = "method"};
        double marks[OPERATIONS + 1] = {bench_now_ns()};
        for (uintptr_t i = 1; i <= count; i++) {
            code.start = (void *)(i * RANGE_BYTES);
            right &= ranges->add(&code);
        }
        marks[LOOK_UP] = bench_now_ns();
        for (size_t i = 0; i < count; i++)
            right &= ranges->find(shuffled[i] + 9, &code) && code.start == shuffled[i];
        marks[REMOVE] = bench_now_ns();
        for (size_t i = 0; i < count; i++)
            right &= ranges->remove(shuffled[i]);
        marks[OPERATIONS] = bench_now_ns();
        for (int i = 0; i < OPERATIONS; i++)
            ns[i] += (marks[i + 1] - marks[i]) / (double)(count * rounds);
    }
    bench_check(right ? EM_OK : EM_ERR_NOT_FOUND);
}

int main(void)
{
    static const char *const names[OPERATIONS] = {"register", "look up", "unregister"};
    static const char *shuffled[1000000];
    bench_check(em_observer_create(NULL, &observer));
    for (size_t count = 1000; count <= 1000000; count *= 1000) {
        uint64_t seed = 1;
        for (size_t i = 0; i < count; i++) {
            size_t other = emi_random_below(&seed, i + 1);
            shuffled[i] = shuffled[other];
            shuffled[other] = (const char *)((i + 1) * RANGE_BYTES);
        }
        double ours[OPERATIONS] = {0}, theirs[OPERATIONS] = {0};
        time_map(&(map){our_add, our_find, our_remove}, shuffled, count, ours);
        malloc_trim(0); /* so that neither starts on the other's scattered free lists */
        time_map(&(map){tree_add, tree_find, tree_remove}, shuffled, count, theirs);
        malloc_trim(0);
        for (int i = 0; i < OPERATIONS; i++)
            bench_report((bench_row){"Code map", "ns", ours[i], "mutex and tsearch", theirs[i],
                                     .goal = NULL},
                         "%s, %zu ranges", names[i], count);
    }
    em_observer_destroy(observer);
}
