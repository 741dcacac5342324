/* Lanes under real threads: no count is lost, and a crossing is seen once and in time. */
#include "collectors/lanes.h"
#include "collectors/trigger.h"
#include "tests/support/bare_store.h"
#include "tests/support/check.h"

#include <em/watch.h>

enum { MOST_THREADS = 64, HITS = 1000000 };

static bare_store *bare;
static em_counter *entry;
static em_value_site *site;
static pthread_barrier_t barrier;
static atomic_bool stopping;

static void run_threads(unsigned count, void *(*work)(void *), void (*meanwhile)(void))
{
    pthread_t threads[MOST_THREADS];
    stopping = false;
    pthread_barrier_init(&barrier, NULL, count);
    for (uintptr_t i = 0; i < count; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, work, (void *)i), 0);
    if (meanwhile)
        meanwhile();
    stopping = true;
    for (unsigned i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&barrier);
}

static void begin(em_trigger trigger)
{
    if (bare)
        bare_store_destroy(bare);
    bare = bare_store_create(trigger);
    entry = em_profile_entry(bare_backedge(bare, 0, 0));
    site = em_profile_value_site(bare_values(bare, 0, 1, EM_VALUE_INTEGER), 0);
}

static void *hit_once(void *index)
{
    em_check(entry, em_lane_current());
    em_record(site, em_lane_current(), 1);
    return index;
}

static void short_lived_threads_reuse_one_lane(void)
{
    begin(EM_TRIGGER_ASYNC);
    unsigned threads = getenv("EMULATOR") ? 2 * BARE_ENTRY : 10000;
    for (unsigned i = 1; i <= threads; i++) {
        run_threads(1, hit_once, NULL);
        CHECK_EQ(emi_store_scan(bare->module.store), i == BARE_ENTRY);
    }
    CHECK_EQ(em_counter_total(entry), threads);
    CHECK_EQ(em_snapshot_value(bare_snapshot(bare, 0), 0)->total, threads);
    CHECK_EQ(emi_lanes_used(), EMI_FIRST_PRIVATE_LANE + 1);
}

static void *hit_half_a_threshold(void *index)
{
    em_count_by(entry, em_lane_current(), BARE_ENTRY / 2);
    return index;
}

static void freed_counts_in_an_idle_lane_hide_no_crossing(void)
{
    begin(EM_TRIGGER_ASYNC);
    run_threads(1, hit_half_a_threshold, NULL);
    entry = em_profile_entry(bare_backedge(bare, 1, 0));
    CHECK_EQ(emi_store_scan(bare->module.store), 0);
    emi_profiles_free(&bare->methods[0]);
    CHECK_EQ(emi_store_scan(bare->module.store), 0);
    run_threads(1, hit_half_a_threshold, NULL);
    run_threads(1, hit_half_a_threshold, NULL);
    CHECK_EQ(emi_store_scan(bare->module.store), 1);
}

static void *hit_a_million_times(void *index)
{
    em_lane lane = em_lane_current();
    CHECK_EQ(*(em_lane *)((char *)__builtin_thread_pointer() + em_lane_word_offset()), lane);
    CHECK(!*(void **)((char *)__builtin_thread_pointer() + em_running_word_offset()));
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < HITS; i++) {
        em_check(entry, lane);
        em_record(site, lane, i % 4 ? 7 : (uintptr_t)index + 100);
    }
    return NULL;
}

static void scan_and_fold(void)
{
    for (int i = 0; i < 200; i++) {
        emi_store_scan(bare->module.store);
        emi_cell_fold((emi_cell *)entry);
    }
}

static void eight_threads_lose_nothing_and_cross_once(em_trigger trigger)
{
    begin(trigger);
    run_threads(8, hit_a_million_times, scan_and_fold);
    scan_and_fold();
    em_snapshot *snapshot = bare_snapshot(bare, 0);
    const em_value_counts *values = em_snapshot_value(snapshot, 0);
    CHECK_EQ(em_snapshot_entries(snapshot), 8 * HITS);
    CHECK_EQ(*entry, 8 * HITS);
    CHECK_EQ(bare->crossings, 1);
    CHECK_EQ(values->total, 8 * HITS);
    CHECK_EQ(values->top->value, 7);
    /* How close the estimate is depends on the scheduler. The slack is for the 1 run in 100. */
    CHECK(values->top->low < values->total / 16 * 13 &&
          values->top->high > values->total / 16 * 11);
    CHECK(!em_snapshot_is_approximate(snapshot));
}

static void *hit_until_stopped(void *index)
{
    for (uint64_t i = 0; !stopping; i++) {
        em_check(entry, em_lane_current());
        em_record(site, em_lane_current(), i % 11);
    }
    return index;
}

static void snapshot_and_reset(void)
{
    for (int i = 0; i < 300; i++) {
        em_snapshot *snapshot = bare_snapshot(bare, 0);
        const em_value_counts *values = em_snapshot_value(snapshot, 0);
        uint64_t entries = em_snapshot_entries(snapshot), total = values->total;
        while (em_counter_total(entry) < entries + 100) {
        }
        for (em_profile *each = emi_profile_first(&bare->methods[0]); each && i % 3 == 0;
             each = emi_profile_next(each))
            CHECK_OK(em_profile_reset(each));
        uint64_t sum = values->unknown;
        for (size_t row = 0; row < values->count; row++)
            sum += values->top[row].count;
        CHECK_EQ(sum, total);
        CHECK_EQ(em_snapshot_entries(snapshot), entries);
        em_snapshot_release(snapshot);
    }
}

static void *take_turns(void *index)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    for (int round = 0; round < 2 * BARE_ENTRY / MOST_THREADS + 1; round++) {
        pthread_mutex_lock(&turn);
        em_check(entry, em_lane_current());
        pthread_mutex_unlock(&turn);
        pthread_barrier_wait(&barrier);
    }
    return index;
}

static void many_slow_threads_cross_before_twice_the_threshold(void)
{
    begin(EM_TRIGGER_SYNC);
    run_threads(MOST_THREADS, take_turns, NULL);
    CHECK_EQ(bare->crossings, 1);
    CHECK(bare->first.entries >= BARE_ENTRY && bare->first.entries < 2 * (uint64_t)BARE_ENTRY);
    CHECK(!em_snapshot_is_approximate(bare_snapshot(bare, 0)));
}

int main(void)
{
    short_lived_threads_reuse_one_lane();
    freed_counts_in_an_idle_lane_hide_no_crossing();
    eight_threads_lose_nothing_and_cross_once(EM_TRIGGER_NOTIFY);
    eight_threads_lose_nothing_and_cross_once(EM_TRIGGER_ASYNC);
    begin(EM_TRIGGER_NOTIFY);
    run_threads(1, hit_until_stopped, snapshot_and_reset);
    many_slow_threads_cross_before_twice_the_threshold();
    bare_store_destroy(bare);
    return 0;
}
