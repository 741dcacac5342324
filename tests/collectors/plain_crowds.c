/* Very many threads, and too few lanes for them. Each case has a process of its own, since the
 * number of lanes is settled once in a process. */
#include "collectors/access/access.h"
#include "collectors/saved/saved.h"
#include "collectors/store.h"
#include "tests/support/bare_store.h"
#include "tests/support/check.h"

#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_MEMBERS = EM_LANE_COUNT + 2, HITS = 1000, STACK_BYTES = 256 * 1024 };

/* A thread that does one task at a time, when asked. */
typedef struct member {
    pthread_t thread;
    sem_t asked;
    void (*task)(void);
} member;

static member members[MOST_MEMBERS];
static sem_t answered;
static bare_store *bare;
static em_counter *counter;
static em_value_site *site;

static void *serve(void *argument)
{
    member *self = argument;
    em_lane_current();
    while (sem_post(&answered) == 0 && sem_wait(&self->asked) == 0 && self->task)
        self->task();
    return NULL;
}

static void hire(size_t count)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, STACK_BYTES); /* sanitizers raise it as they need */
    for (size_t i = 0; i < count; i++) {
        sem_init(&members[i].asked, 0, 0);
        CHECK_EQ(pthread_create(&members[i].thread, &small, serve, &members[i]), 0);
        sem_wait(&answered);
    }
    pthread_attr_destroy(&small);
}

/* The members from `first` up to `end` do the task together; with none, they exit. */
static void ask(size_t first, size_t end, void (*task)(void))
{
    for (size_t i = first; i < end; i++) {
        members[i].task = task;
        sem_post(&members[i].asked);
    }
    for (size_t i = first; i < end; i++)
        CHECK_EQ(task ? sem_wait(&answered) : pthread_join(members[i].thread, NULL), 0);
}

static void count_hits(void)
{
    for (int i = 0; i < HITS; i++)
        em_count(counter, em_lane_current());
}

static void count_and_record(void)
{
    count_hits();
    for (int i = 0; i < HITS; i++)
        em_record(site, em_lane_current(), 42);
}

static void check_once(void)
{
    em_check(counter, em_lane_current());
}

static em_profile *new_counter(size_t method)
{
    em_profile *profile = bare_edge(bare, method, (em_edge_desc){.count = 1});
    counter = em_profile_entry(profile);
    return profile;
}

static size_t lanes_read(void)
{
    EMI_BULK_READ;
    emi_lane_set lanes;
    emi_chunk_counted(emi_block_of((emi_cell *)counter)->chunk, EMI_READ_EXACT, &lanes);
    size_t count = 0;
    EMI_EACH_LANE (lane, &lanes)
        count++;
    return count;
}

static size_t private_lanes(void)
{
    return emi_lanes_capacity() - EMI_FIRST_PRIVATE_LANE;
}

static void every_lane_is_exact_and_one_value_is_all_of_a_site(void)
{
    size_t count = private_lanes();
    new_counter(0);
    site = em_profile_value_site(bare_values(bare, 0, 1, EM_VALUE_INTEGER), 0);
    hire(count);
    ask(0, count, count_and_record);
    const em_snapshot *snapshot = bare_snapshot(bare, 0);
    CHECK_EQ(em_snapshot_entries(snapshot), count * HITS);
    CHECK_EQ(em_snapshot_value(snapshot, 0)->total, count * HITS);
    CHECK_EQ(em_snapshot_value(snapshot, 0)->top->count, count * HITS);
    CHECK(!em_snapshot_is_approximate(snapshot));
    ask(0, count, NULL);
    CHECK_EQ(em_counter_total(counter), count * HITS);
}

static void a_crowd_crosses_before_three_times_the_threshold(void)
{
    size_t count = private_lanes(), threshold = 3 * count, hits = 0;
    emi_collector_set_thresholds(bare->edge, threshold, threshold, threshold);
    new_counter(0);
    hire(count);
    for (; !bare->crossings && hits < 3 * threshold; hits++)
        ask(hits % count, hits % count + 1, check_once);
    CHECK(hits >= threshold && hits < 3 * threshold);
    ask(0, count, NULL);
}

static void unwritten_lanes_are_not_read(void)
{
    enum { COUNT = 60 };
    new_counter(0);
    hire(COUNT);
    ask(40, 41, count_hits);
    CHECK_EQ(em_counter_total(counter), HITS);
    size_t before = lanes_read();
    if (before == 1 + COUNT)
        puts("skipped in part: this system does not say which pages are written");
    else
        CHECK_EQ(before, 2);
    ask(50, 51, count_hits);
    ask(0, COUNT, NULL);
    CHECK_EQ(em_counter_total(counter), 2 * HITS);

    /* Nor, on any system, are those whose threads had gone before the counters were made. */
    bare_store_destroy(bare);
    bare = bare_store_create(EM_TRIGGER_NOTIFY);
    new_counter(0);
    CHECK_EQ(lanes_read(), 1);
}

static void counts_are_exact_with_no_descriptor_to_spare(void)
{
    struct rlimit files;
    new_counter(0);
    hire(60);
    ask(30, 60, count_hits);
    ask(0, 45, NULL);
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, files.rlim_max});
    uint64_t total = em_counter_total(counter);
    setrlimit(RLIMIT_NOFILE, &files);
    CHECK_EQ(total, 30 * HITS);
    ask(45, 60, NULL);
}

static void the_scan_sees_a_resting_thread_wake(void)
{
    bare_store_destroy(bare);
    bare = bare_store_create(EM_TRIGGER_ASYNC);
    emi_collector_set_thresholds(bare->edge, 41 * (uint64_t)HITS, 1, 1);
    new_counter(0);
    hire(40);
    ask(0, 40, count_hits);
    for (int pass = 0; pass < 10; pass++)
        CHECK_EQ(emi_store_scan(bare->module.store), 0);
    ask(39, 40, count_hits);
    size_t crossings = 0;
    for (int pass = 0; pass < 256 && !crossings; pass++)
        crossings = emi_store_scan(bare->module.store);
    CHECK_EQ(crossings, 1);
    ask(0, 40, NULL);
}

static void sharing_is_flagged_where_it_happened_and_ends(void)
{
    emi_lanes_capacity();
    emi_lanes_shrink();
    size_t count = private_lanes();
    CHECK_EQ(count, EMI_LEAST_PRIVATE_LANES);
    hire(count + 2);
    new_counter(0);
    ask(0, count, count_hits);
    em_profile *shared = new_counter(1);
    ask(count, count + 2, count_hits);
    CHECK(!em_snapshot_is_approximate(bare_snapshot(bare, 0)));
    CHECK_EQ(em_snapshot_entries(bare_snapshot(bare, 0)), count * HITS);
    CHECK_EQ(em_advise_edge(bare_snapshot(bare, 0), 0), EM_HEAT_NEVER);
    CHECK(em_snapshot_is_approximate(bare_snapshot(bare, 1)));
    CHECK_EQ(em_advise_edge(bare_snapshot(bare, 1), 0), EM_HEAT_COLD);

    ask(0, 2, NULL);
    CHECK_OK(em_profile_reset(shared));
    ask(count, count + 2, count_hits);
    CHECK(!em_snapshot_is_approximate(bare_snapshot(bare, 1)));
    CHECK_EQ(em_counter_total(counter), 2 * HITS);
    ask(2, count + 2, NULL);
}

static em_access_kind *kind;

/* The first thread to ask ends in the middle of the call. */
static em_access_naming name_or_exit(void *asked, const void *subject, char *name, size_t capacity)
{
    (void)subject;
    if (!atomic_exchange((atomic_bool *)asked, true))
        pthread_exit(NULL);
    snprintf(name, capacity, "subject");
    return EM_ACCESS_NAMED;
}

static void log_reads(void)
{
    for (int i = 0; i < HITS; i++)
        em_access_record(kind, &kind, EM_ACCESS_READ);
}

static void the_access_log_is_exact_in_overflow_lanes_and_outlives_a_namer(void)
{
#ifndef __GLIBC__
    puts("skipped a namer that exits: pthread_exit() does not unwind in this C library");
    return;
#endif
    static const uint8_t frozen;
    atomic_bool asked = false;
    emi_access_log *log;
    emi_lanes_capacity();
    emi_lanes_shrink();
    const em_allocator *allocator = &bare->module.store->allocator;
    em_access_desc desc = {sizeof desc, "kind", &asked, name_or_exit};
    CHECK_OK(emi_access_create(allocator, &frozen, &log));
    CHECK_OK(emi_access_declare(log, &desc, &kind));
    size_t count = 3 * private_lanes();
    hire(count + 1);
    members[count].task = log_reads;
    sem_post(&members[count].asked);
    CHECK_EQ(pthread_join(members[count].thread, NULL), 0);
    ask(0, count, log_reads);
    ask(0, count, NULL);
    em_access_forget(kind, &kind);

    em_saved *saved;
    em_access_count logged;
    CHECK_OK(emi_saved_create(allocator, &saved));
    CHECK_OK(emi_access_collect(log, saved));
    CHECK(em_saved_access_at(saved, 0, &logged));
    CHECK_EQ(logged.reads, count * HITS + 1);
    em_saved_destroy(saved);
    emi_access_destroy(log);
}

static rlim_t mapped_bytes(void)
{
    char text[64] = "";
    FILE *facts = fopen("/proc/self/statm", "r");
    CHECK(facts && fgets(text, sizeof text, facts));
    fclose(facts);
    return (rlim_t)(strtol(text, NULL, 10) * getpagesize());
}

static void a_refused_chunk_makes_do_with_fewer_lanes(void)
{
    struct rlimit space;
    emi_lanes_capacity();
    getrlimit(RLIMIT_AS, &space);
    setrlimit(RLIMIT_AS, &(struct rlimit){mapped_bytes() + (128 << 20), space.rlim_max});
    new_counter(0);
    setrlimit(RLIMIT_AS, &space);
    count_hits();
    CHECK_EQ(em_counter_total(counter), HITS);
    CHECK(getenv("EMULATOR") || private_lanes() == EMI_LEAST_PRIVATE_LANES);
}

static uint64_t turn_events;
static uint64_t turn_values[2];

static void record_turn(void)
{
    for (uint64_t i = 0; i < turn_events; i++)
        em_record(site, em_lane_current(), turn_values[i >= turn_events / 4]);
}

static bool is_bounded(const em_value_counts *counts, uint64_t value, uint64_t truth)
{
    for (const em_value_count *row = counts->top; row < counts->top + counts->count; row++)
        if (row->value == value)
            return row->low <= truth && truth <= row->high && row->count > truth * 3 / 4;
    return false;
}

/* One thread sees 1 for a long time. Then each of a pool sees a few 2s, and then some 3s. */
static void value_bounds_hold_for_a_pool_of_short_runs(void)
{
    enum { POOL = 60, TRIALS = 100 };
    int bounded[3] = {0};
    hire(POOL);
    for (size_t trial = 0; trial < TRIALS; trial++) {
        uint64_t first = 90000 + 1000 * trial;
        site = em_profile_value_site(bare_values(bare, trial, 1, EM_VALUE_INTEGER), 0);
        turn_events = first, turn_values[0] = turn_values[1] = 1;
        record_turn();
        turn_events = 160 + 4 * trial, turn_values[0] = 2, turn_values[1] = 3;
        for (size_t i = 0; i < POOL; i++)
            ask(i, i + 1, record_turn);
        const em_value_counts *counts = em_snapshot_value(bare_snapshot(bare, trial), 0);
        bounded[0] += is_bounded(counts, 1, first);
        bounded[1] += is_bounded(counts, 2, POOL * turn_events / 4);
        bounded[2] += is_bounded(counts, 3, POOL * turn_events / 4 * 3);
    }
    CHECK(bounded[0] >= 99 && bounded[1] >= 99 && bounded[2] >= 99);
    ask(0, POOL, NULL);
}

static void address_space_follows_the_live_counters(void)
{
    for (size_t edges = 100; edges < 3000; edges += edges / 4) {
        for (size_t method = 0; method < 200; method++) {
            em_profile *profile = bare_edge(bare, method, (em_edge_desc){.count = edges + method});
            CHECK_EQ(em_counter_total(em_profile_counter(profile, 7)), 0);
            em_count(em_profile_counter(profile, 7), em_lane_current());
        }
        for (size_t method = 0; method < 200; method++)
            emi_profiles_free(&bare->methods[method * 7 % 200]);
        size_t blocks = 0;
        for (const emi_cell_block *block = bare->edge->heap.newest; block; block = block->older)
            blocks++;
        for (const emi_cell_block *block = bare->module.store->spares.first; block;
             block = block->older)
            blocks++;
        CHECK_EQ(blocks, EMI_CHUNK_BLOCKS);
    }
}

/* mlockall() makes resident all that is accessible. A system call cannot read the rest. */
static void lanes_that_nobody_claimed_are_inaccessible(void)
{
    em_lane_current();
    emi_chunk *chunk = emi_chunk_map();
    CHECK(chunk);
    size_t accessible = 0;
    for (size_t lane = 0; lane < chunk->pages.lanes; lane++)
        accessible +=
            syscall(SYS_faccessat, AT_FDCWD, chunk->cells + lane * EMI_LANE_STRIDE, F_OK) == 0 ||
            errno != EFAULT;
    CHECK(accessible >= emi_lanes_used());
    CHECK(accessible <= 2 * emi_lanes_used() || emi_lanes_capacity() < EMI_LANES);
    emi_chunk_unmap(chunk);
}

int main(void)
{
    void (*const cases[])(void) = {
        every_lane_is_exact_and_one_value_is_all_of_a_site,
        a_crowd_crosses_before_three_times_the_threshold,
        unwritten_lanes_are_not_read,
        counts_are_exact_with_no_descriptor_to_spare,
        the_scan_sees_a_resting_thread_wake,
        sharing_is_flagged_where_it_happened_and_ends,
        the_access_log_is_exact_in_overflow_lanes_and_outlives_a_namer,
        a_refused_chunk_makes_do_with_fewer_lanes,
        value_bounds_hold_for_a_pool_of_short_runs,
        address_space_follows_the_live_counters,
        lanes_that_nobody_claimed_are_inaccessible,
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        pid_t child = fork();
        if (child == 0) {
            sem_init(&answered, 0, 0);
            bare = bare_store_create(EM_TRIGGER_NOTIFY);
            cases[i]();
            bare_store_destroy(bare);
            return 0;
        }
        int status;
        CHECK_EQ(waitpid(child, &status, 0), child);
        CHECK_EQ(status, 0);
    }
    return 0;
}
