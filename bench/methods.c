/* Registering and finding methods, beside a mutex around tsearch().
 *
 * Both sides keep a record with a copy of the name, and take it from malloc. Handles are the
 * addresses of objects of 32 to 272 bytes. They come in order, which suits a tree best, or
 * shuffled. Each run is in a process of its own, so that both sides pay for fresh memory. */
#include "base/arith.h"
#include "bench/support/profiles.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST = 1000000, MOST_RUNS = 31, LEAST_FINDS = 200000, NAME_BYTES = 16 };

typedef struct input {
    size_t count;
    void *created[MOST], *found[MOST];
    char names[MOST][NAME_BYTES];
} input;

typedef struct timing {
    double create_ns, find_ns;
} timing;

typedef struct tree_record {
    void *handle;
    char name[];
} tree_record;

static em_manager *manager;
static pthread_mutex_t tree_lock = PTHREAD_MUTEX_INITIALIZER;
static void *tree;

static void our_create(void *handle, const char *name)
{
    em_method_desc desc = {.size = sizeof desc, .handle = handle, .name = name};
    bench_check(em_method_register(manager, &desc, NULL));
}

static void *our_find(void *handle)
{
    return em_method_handle(em_method_find(manager, handle));
}

static int tree_compare(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const tree_record *)left)->handle;
    uintptr_t b = (uintptr_t)((const tree_record *)right)->handle;
    return (a > b) - (a < b);
}

static void tree_create(void *handle, const char *name)
{
    size_t name_bytes = strlen(name) + 1;
    tree_record *record = malloc(sizeof *record + name_bytes);
    if (!record)
        abort();
    record->handle = handle;
    memcpy(record->name, name, name_bytes);
    pthread_mutex_lock(&tree_lock);
    if (!tsearch(record, &tree, tree_compare))
        abort();
    pthread_mutex_unlock(&tree_lock);
}

static void *tree_find(void *handle)
{
    pthread_mutex_lock(&tree_lock);
    tree_record **node = tfind(&(tree_record){handle}, &tree, tree_compare);
    void *found = node ? (*node)->handle : NULL;
    pthread_mutex_unlock(&tree_lock);
    return found;
}

static void do_nothing(void *context, int thread)
{
    (void)context;
    (void)thread;
}

static timing time_side(const input *in, bool ours)
{
    bench_on_threads(1, do_nothing, NULL); /* until then, libc's locks skip their atomics */
    bench_check(em_manager_create(NULL, &manager));
    (ours ? our_create : tree_create)(&manager, "pages in the code");
    double start = bench_now_ns();
    for (size_t i = 0; i < in->count; i++)
        (ours ? our_create : tree_create)(in->created[i], in->names[i]);
    double middle = bench_now_ns();
    size_t finds = 0;
    for (; finds < LEAST_FINDS; finds += in->count)
        for (size_t i = 0; i < in->count; i++)
            if ((ours ? our_find : tree_find)(in->found[i]) != in->found[i])
                abort();
    return (timing){(middle - start) / (double)in->count,
                    (bench_now_ns() - middle) / (double)finds};
}

static timing time_in_a_child(const input *in, bool ours, timing *shared)
{
    pid_t child = fork();
    if (child == 0) {
        *shared = time_side(in, ours);
        _exit(0);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child || status != 0)
        abort();
    return *shared;
}

static void fill_handles(void **handles, size_t count, uint64_t *shuffle_seed)
{
    uintptr_t address = 0x7f0000000000;
    for (size_t i = 0; i < count; i++, address += 32 + 16 * (emi_mix(i) % 16)) {
        size_t other = shuffle_seed ? emi_random_below(shuffle_seed, i + 1) : i;
        handles[i] = handles[other];
        handles[other] = (void *)address;
    }
}

static void report_row(const char *action, const input *in, bool shuffled, double ours, double peer)
{
    bench_report(
        (bench_row){"Methods", "ns", ours, "mutex and tsearch", peer, "no slower", ours <= peer},
        "%s, %zu methods, %s", action, in->count, shuffled ? "shuffled" : "in order");
}

static void report_size(input *in, bool shuffled, timing *shared)
{
    uint64_t seed = 1;
    fill_handles(in->created, in->count, shuffled ? &seed : NULL);
    fill_handles(in->found, in->count, shuffled ? &seed : NULL);
    size_t runs = in->count == MOST ? 3 : emi_min(MOST / 2 / in->count, MOST_RUNS);
    double create[2][MOST_RUNS], find[2][MOST_RUNS];
    for (size_t run = 0; run < runs; run++) {
        for (int ours = 0; ours < 2; ours++) {
            timing took = time_in_a_child(in, ours, shared);
            create[ours][run] = took.create_ns;
            find[ours][run] = took.find_ns;
        }
    }
    report_row("create", in, shuffled, bench_median(create[1], runs),
               bench_median(create[0], runs));
    report_row("look up", in, shuffled, bench_median(find[1], runs), bench_median(find[0], runs));
}

int main(void)
{
    static input in;
    timing *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        abort();
    for (unsigned i = 0; i < MOST; i++)
        snprintf(in.names[i], NAME_BYTES, "method%u", i);
    for (in.count = 1000; in.count <= MOST; in.count *= 10) {
        report_size(&in, false, shared);
        report_size(&in, true, shared);
    }
    return 0;
}
