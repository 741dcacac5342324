/* The code map beside what a runtime would write for itself: a mutex around tsearch. */
#include "base/arith.h"
#include "bench/support/bench.h"

#include <em/observer.h>

#include <malloc.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { RANGE_BYTES = 256, MOST_RANGES = 1000000, LEAST_OPERATIONS = 300000 };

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

enum { ADD, LOOK_UP, LOOK_UP_TOGETHER, REMOVE, OPERATIONS };

typedef struct workload {
    const map *ranges;
    const char **shuffled;
    size_t count, rounds;
} workload;

static void look_up(void *context, int thread)
{
    const workload *work = context;
    em_code code = {.size = sizeof code};
    for (size_t round = 0; round < work->rounds; round++) {
        for (size_t i = 0; i < work->count; i++) {
            const char *start = work->shuffled[thread ? work->count - 1 - i : i];
            if (!work->ranges->find(start + 9, &code) || code.start != start)
                bench_check(EM_ERR_NOT_FOUND);
        }
    }
}

/* Code is emitted in order of address, and is looked up and freed in any order. */
static void time_map(const map *ranges, const char **shuffled, size_t count, double ns[OPERATIONS])
{
    workload work = {ranges, shuffled, count, emi_max(1, LEAST_OPERATIONS / count)};
    em_code code = {.size = sizeof code, .bytes = RANGE_BYTES, .name = "method"};
    bool right = true;
    for (size_t round = 0; round < work.rounds; round++) {
        double start = bench_now_ns();
        for (uintptr_t i = 1; i <= count; i++) {
            code.start = (void *)(i * RANGE_BYTES);
            right &= ranges->add(&code);
        }
        ns[ADD] += bench_now_ns() - start;
        if (round == 0) {
            ns[LOOK_UP] = bench_on_threads(1, look_up, &work);
            ns[LOOK_UP_TOGETHER] = bench_on_threads(2, look_up, &work);
        }
        start = bench_now_ns();
        for (size_t i = 0; i < count; i++)
            right &= ranges->remove(shuffled[i]);
        ns[REMOVE] += bench_now_ns() - start;
    }
    for (int i = 0; i < OPERATIONS; i++)
        ns[i] /= (double)(count * work.rounds);
    bench_check(right ? EM_OK : EM_ERR_NOT_FOUND);
}

static void compare_maps(size_t count)
{
    static const char *const names[OPERATIONS] = {"register", "look up", "look up on 2 threads",
                                                  "unregister"};
    static const char *shuffled[MOST_RANGES];
    uint64_t seed = 1;
    for (size_t i = 0; i < count; i++) {
        size_t other = emi_random_below(&seed, i + 1);
        shuffled[i] = shuffled[other];
        shuffled[other] = (const char *)((i + 1) * RANGE_BYTES);
    }
    double ours[OPERATIONS] = {0}, theirs[OPERATIONS] = {0};
    bench_check(em_observer_create(NULL, &observer));
    time_map(&(map){our_add, our_find, our_remove}, shuffled, count, ours);
    em_observer_destroy(observer);
    malloc_trim(0); /* so that neither starts on the other's scattered free lists */
    time_map(&(map){tree_add, tree_find, tree_remove}, shuffled, count, theirs);
    malloc_trim(0);
    for (int i = 0; i < OPERATIONS; i++)
        bench_report(
            (bench_row){"Code map", "ns", ours[i], "mutex and tsearch", theirs[i], .goal = NULL},
            "%s, %zu ranges", names[i], count);
}

/* `file_format` gives, from the process id, a file that the module leaves behind. */
static void time_module(const char *name, const char *args, const char *file_format)
{
    enum { COUNT = 100000, LINES = 16 };
    static char text[COUNT][RANGE_BYTES];
    char description[64], file[64];
    snprintf(description, sizeof description, "%s:%s", name, args);
    snprintf(file, sizeof file, file_format, getpid());
    bench_check(em_observer_create(NULL, &observer));
    bench_check(em_observer_load(observer, description));
    unlink(file);
    em_line lines[LINES];
    for (uint32_t i = 0; i < LINES; i++)
        lines[i] = (em_line){i * RANGE_BYTES / LINES, i + 1, 1, "source/of/method.js"};
    em_code code = {sizeof code, .bytes = RANGE_BYTES, .name = "method", .lines = lines, LINES};
    double start = bench_now_ns();
    for (size_t i = 0; i < COUNT; i++) {
        code.start = text[i];
        bench_check(em_code_register(observer, &code));
    }
    double ns = (bench_now_ns() - start) / (double)COUNT;
    bench_check(em_observer_shutdown(observer));
    em_observer_destroy(observer);
    bench_report((bench_row){"Code map", "ns", .ours = ns}, "register %d lines, to the %s module",
                 LINES, name);
}

int main(void)
{
    compare_maps(1000);
    compare_maps(MOST_RANGES);
    time_module("perfmap", "", "/tmp/perf-%d.map");
    time_module("jitdump", "dir=/tmp", "/tmp/jit-%d.dump");
    time_module("gdb", "", "");
}
