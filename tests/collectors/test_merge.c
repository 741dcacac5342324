/* Merging saved profiles. */
#include "base/arith.h"
#include "tests/support/saved_host.h"
#include "tests/support/test_allocator.h"

#include <criterion/criterion.h>
#include <string.h>

enum { FLEET = 24, VALUES = 200 };

static em_saved_input fleet[FLEET];
static uint64_t true_counts[VALUES], true_total; /* of the method "f", weighted */

static const char *one_run(const char *file, const char *method, uint32_t checksum, uint64_t times)
{
    saved_host host;
    saved_host_open(&host, NULL);
    saved_host_run(&host, saved_host_method(&host, method, checksum), times, SAVED_LEFT, 1);
    return saved_host_close(&host, file);
}

/* Each run has favourite values of its own, so that the sum has far more than a site keeps. */
static void run_fleet(uint64_t seed)
{
    memset(true_counts, 0, sizeof true_counts);
    true_total = 0;
    for (int run = 0; run < FLEET; run++) {
        saved_host host;
        char name[16];
        saved_host_open(&host, NULL);
        snprintf(name, sizeof name, "m%d", run % 7);
        saved_host_run(&host, saved_host_method(&host, name, 1), 1, SAVED_LEFT, 1);
        em_method *f = saved_host_method(&host, "f", 1);
        uint64_t weight = 1 + emi_random_below(&seed, 3), own = emi_random_below(&seed, VALUES);
        for (int i = 0; i < 300; i++) {
            uint64_t value = emi_random_below(&seed, 1 + emi_random_below(&seed, 12));
            value = i % 4 ? (own + value) % VALUES : 0;
            saved_host_run(&host, f, 1, SAVED_LEFT, value);
            true_counts[value] += weight;
            true_total += weight;
        }
        snprintf(name, sizeof name, "run%d", run);
        fleet[run] = (em_saved_input){saved_host_close(&host, name), weight};
    }
}

static const char *merge_into(const char *name, const em_saved_input *inputs, size_t count)
{
    em_saved *sum;
    CHECK_OK(em_saved_merge(NULL, inputs, count, &sum));
    CHECK_OK(em_saved_write(sum, saved_path(name)));
    em_saved_destroy(sum);
    return saved_path(name);
}

static void expect_the_truth(const char *path)
{
    saved_view view = saved_view_open(path, "f");
    const em_snapshot *sum = view.method->snapshot;
    cr_assert_eq(em_snapshot_entries(sum), true_total);
    cr_assert_eq(em_snapshot_edge(sum, SAVED_LEFT_OUT)->count, true_total);
    cr_assert_eq(em_saved_runs(view.saved), true_total / 300);
    size_t count;
    const em_value_counts *site = em_snapshot_values(sum, &count);
    for (; count--; site++) {
        cr_assert(site->total == true_total && site->count == EM_MAX_VALUES);
        for (size_t i = 0; i < site->count; i++) {
            uint64_t value = site->top[i].value;
            if (site->kind == EM_VALUE_TARGET)
                value = strtoull(strchr(em_saved_symbol(view.method, value), '-') + 1, NULL, 10);
            cr_assert(i || value == 0);
            cr_assert_leq(site->top[i].low, true_counts[value]);
            cr_assert_geq(site->top[i].high, true_counts[value]);
        }
    }
    saved_view_close(view);
}

Test(merge, any_order_gives_the_same_bytes)
{
    run_fleet(1);
    const char *first = merge_into("first", fleet, FLEET);
    for (uint64_t seed = 0, round = 0; round < 5; round++) {
        for (size_t i = FLEET; i > 1; i--) {
            em_saved_input *other = &fleet[emi_random_below(&seed, i)], kept = *other;
            *other = fleet[i - 1];
            fleet[i - 1] = kept;
        }
        cr_assert(saved_same_bytes(first, merge_into("again", fleet, FLEET)));
    }
}

Test(merge, stages_keep_counts_exact_and_bounds_valid)
{
    for (uint64_t seed = 1; seed <= 4; seed++) {
        run_fleet(seed);
        expect_the_truth(merge_into("flat", fleet, FLEET));
        expect_the_truth(saved_merge("staged", merge_into("left", fleet, seed * 5),
                                     merge_into("right", fleet + seed * 5, FLEET - seed * 5),
                                     NULL));
    }
}

/* A weight takes the general path, and equal files take the quick ones. */
Test(merge, copies_add_up_to_the_same_bytes_as_a_weight)
{
    static const uint64_t near_a_byte[] = {0, 1, 42, 43, 63, 64, 127, 128, 5461, 5462, 8192};
    saved_host host;
    saved_host_open(&host, NULL);
    for (uint32_t i = 0; i < 11 * 11; i++) {
        em_method *method = saved_host_method(&host, "f", i + 1);
        saved_host_run(&host, method, near_a_byte[i % 11], SAVED_LEFT, i);
        saved_host_run(&host, method, near_a_byte[i / 11], SAVED_RIGHT, 7);
    }
    const char *one = saved_host_close(&host, "one");
    cr_assert(saved_same_bytes(saved_merge("copies", one, one, one, NULL),
                               merge_into("weighted", &(em_saved_input){one, 3}, 1)));
}

Test(merge, saturates_and_never_wraps)
{
    em_saved_input inputs[] = {{one_run("a", "f", 1, 3), UINT64_MAX / 4}, {saved_path("a"), 1}};
    cr_assert_eq(saved_entries(merge_into("near", inputs, 2), "f"), UINT64_MAX / 4 * 3 + 3);
    inputs[1] = (em_saved_input){saved_path("near"), UINT64_MAX};
    saved_view view = saved_view_open(merge_into("over", inputs, 2), "f");
    const em_snapshot *sum = view.method->snapshot;
    const em_value_counts *call = em_snapshot_value(sum, SAVED_CALL);
    cr_assert(em_snapshot_entries(sum) == UINT64_MAX && em_saved_runs(view.saved) == UINT64_MAX);
    cr_assert_eq(em_snapshot_edge(sum, SAVED_LEFT)->count, UINT64_MAX);
    cr_assert_eq(em_snapshot_edge(sum, SAVED_RIGHT)->count, 0);
    cr_assert(call->total == UINT64_MAX && call->top->count == UINT64_MAX && !call->unknown);
    saved_view_close(view);
}

Test(merge, versions_of_a_method_stay_apart)
{
    saved_host host;
    saved_host_open(&host, NULL);
    host.edge_checksum++;
    saved_host_run(&host, saved_host_method(&host, "f", 1), 7, SAVED_LEFT, 1);
    const char *path = saved_merge("sum", one_run("a", "f", 1, 3), one_run("b", "f", 2, 5),
                                   saved_host_close(&host, "c"), NULL);
    em_saved *sum;
    CHECK_OK(em_saved_read(NULL, path, &sum));
    for (uint32_t checksum = 1; checksum <= 2; checksum++) {
        size_t index;
        em_saved_method *f;
        cr_assert(em_saved_find(sum, "", "f", checksum, &index));
        CHECK_OK(em_saved_method_open(sum, index, &f));
        cr_assert_eq(f->part_count, checksum == 1 ? 3 : 2);
        cr_assert_eq(em_snapshot_entries(f->snapshot), checksum == 1 ? 7 : 5);
        em_saved_method_close(f);
    }
    em_saved_destroy(sum);
}

Test(merge, code_that_has_only_moved_adds_up)
{
    const char *sum = one_run("sum", "f", 1, 1);
    for (uint32_t build = 1; build < 100; build++) {
        saved_host host;
        saved_host_open(&host, NULL);
        host.lines_moved = build;
        saved_host_run(&host, saved_host_method(&host, "f", 1), 1, SAVED_LEFT, 1);
        saved_merge("sum", sum, saved_host_close(&host, "build"), NULL);
    }
    cr_assert_eq(saved_entries(sum, "f"), 100);
}

static test_allocator counted;
static long most_live;

static void *allocate_and_note_the_peak(void *context, size_t bytes)
{
    most_live = counted.live > most_live ? counted.live : most_live;
    return test_allocate(context, bytes);
}

Test(merge, memory_does_not_grow_with_the_number_of_inputs)
{
    em_saved_input inputs[200];
    for (size_t i = 0; i < 200; i++)
        inputs[i] = (em_saved_input){i ? inputs->path : one_run("a", "f", 1, 3), 1};
    long peaks[2];
    for (size_t i = 0; i < 2; i++) {
        test_allocator_init(&counted, 0);
        counted.hook.allocate = allocate_and_note_the_peak;
        most_live = 0;
        em_saved *sum;
        CHECK_OK(em_saved_merge(&counted.hook, inputs, i ? 200 : 100, &sum));
        peaks[i] = most_live;
        em_saved_destroy(sum);
    }
    cr_assert(peaks[0] > 0 && peaks[0] == peaks[1]);
}

Test(merge, bad_input_fails_it_and_is_named)
{
    saved_spill(saved_path("damaged"), "\211EMPF\r\n", 7);
    em_saved_input inputs[] = {{one_run("a", "f", 1, 3), 1}, {saved_path("damaged"), 1}};
    em_saved *sum;
    cr_assert_eq(em_saved_merge(NULL, inputs, 2, &sum), EM_ERR_FORMAT);
    cr_assert(!sum && strstr(em_last_error(), "damaged: truncated"));
    inputs[1].path = saved_path("missing");
    cr_assert_eq(em_saved_merge(NULL, inputs, 2, &sum), EM_ERR_NOT_FOUND);
    cr_assert(strstr(em_last_error(), inputs[1].path));
    inputs[0].weight = 0;
    cr_assert_eq(em_saved_merge(NULL, inputs, 1, &sum), EM_ERR_ARGUMENT);
    cr_assert_eq(em_saved_merge(NULL, NULL, 1, &sum), EM_ERR_ARGUMENT);
}
