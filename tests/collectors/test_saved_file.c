/* The file format, by way of a file of each version, which must stay readable. */
#include "base/crc.h"
#include "base/packed.h"
#include "tests/support/saved_host.h"

#include <criterion/criterion.h>
#include <string.h>
#include <unistd.h>

#define FIXTURE "tests/fixtures/version-1.emprof"
#define FIXTURE_2 "tests/fixtures/version-2.emprof"

static saved_bytes file;

static void read_fixture(void)
{
    saved_slurp(FIXTURE, &file);
}

TestSuite(saved_file, .init = read_fixture);

static void expect_refusal(size_t size, const char *cause)
{
    em_saved *saved;
    saved_spill(saved_path("bad"), file.bytes, size);
    em_status status = em_saved_read(NULL, saved_path("bad"), &saved);
    cr_assert(status != EM_OK && !saved);
    cr_assert(strstr(em_last_error(), saved_path("bad")));
    cr_assert(strstr(em_last_error(), cause), "%s, not %s", em_last_error(), cause);
    cr_assert_eq(em_saved_decode(NULL, file.bytes, size, &saved), status);
    if (!strstr(cause, "malformed: method"))
        cr_assert_eq(em_saved_view(NULL, file.bytes, size, &saved), status);
}

Test(saved_file, version_1_reads_as_it_was_written)
{
    saved_view view = saved_view_open(FIXTURE, "hot");
    const em_saved_method *hot = view.method;
    cr_assert(em_saved_method_count(view.saved) == 2 && em_saved_runs(view.saved) == 1);
    cr_assert(hot->checksum == 0x1234 && hot->size == 40 && hot->tier == 1);
    cr_assert(hot->state == EM_STATE_FINAL && hot->hot_at_ns == 5000 && hot->part_count == 3);
    cr_assert(hot->history_count == 1 && hot->history->time_ns == 7000);
    cr_assert_eq(em_snapshot_entries(hot->snapshot), 1000);
    cr_assert_eq(em_snapshot_sites(hot->snapshot, NULL)->count, 123456789012);
    cr_assert_eq(em_snapshot_edge(hot->snapshot, SAVED_RIGHT_OUT)->count, 100);
    const em_value_counts *call = em_snapshot_value(hot->snapshot, SAVED_CALL);
    cr_assert_str_eq(em_saved_symbol(hot, call->top->value), "target-4");
    cr_assert_eq(call->top->count, 900);
    em_access_count count;
    cr_assert(em_saved_access_at(view.saved, 1, &count) && count.writes == 1 && count.order == 1);
    cr_assert(!strcmp(count.kind, "table") && !strcmp(count.name, "second"));

    CHECK_OK(em_saved_write(view.saved, saved_path("copy")));
    file.bytes[8] = 2; /* nothing else changes */
    saved_spill(saved_path("renumbered"), file.bytes, file.size);
    cr_assert(saved_same_bytes(saved_path("renumbered"), saved_path("copy")));
    cr_assert(saved_same_bytes(saved_path("renumbered"), saved_merge("alone", FIXTURE, NULL)));
    saved_view_close(view);
}

/* Adds up a column over the whole profile and every method; a NULL `column` counts the rows. */
static uint64_t sum_rows(const em_saved *saved, const char *section, const size_t *column)
{
    uint64_t sum = 0;
    for (size_t i = 0; i <= em_saved_method_count(saved); i++) {
        em_rows rows;
        em_saved_rows(saved, i < em_saved_method_count(saved) ? i : EM_SAVED_WHOLE, section, &rows);
        while (em_rows_next(&rows))
            sum += column ? rows.row[*column].number : 1;
    }
    return sum;
}

static saved_view open_step(const char *path)
{
    saved_view view;
    size_t index;
    CHECK_OK(em_saved_read(NULL, path, &view.saved));
    CHECK(em_saved_find(view.saved, "llvm", "step", 0, &index));
    CHECK_OK(em_saved_method_open(view.saved, index, &view.method));
    return view;
}

/* It is a merge of two real runs. In one, "step" divided by 7 and then by 10. */
Test(saved_file, version_2_has_every_section_and_merges_each_by_its_columns)
{
    static const char *const sections[] = {
        EM_SECTION_TIME,     EM_SECTION_GUARDS,   EM_SECTION_LOOPS,   EM_SECTION_TRAPS,
        EM_SECTION_INLINERS, EM_SECTION_RECENT,   EM_SECTION_PLAN,    EM_SECTION_AGES,
        EM_SECTION_ACTIVITY, EM_SECTION_EXPECTED, EM_SECTION_COSTS,   EM_SECTION_RECORDING,
        EM_SECTION_TIERS,    EM_SECTION_DURATION, EM_SECTION_COMPILES};
    saved_view once = open_step(FIXTURE_2);
    saved_view twice = open_step(saved_merge("twice", FIXTURE_2, FIXTURE_2, NULL));
    for (size_t i = 0; i < sizeof sections / sizeof *sections; i++) {
        const char *section = sections[i], *columns = strchr(section, ':') + 1;
        cr_assert_gt(sum_rows(once.saved, section, NULL), 0, "%s", section);
        for (size_t at = 0; columns[at]; at++)
            cr_assert_eq(sum_rows(twice.saved, section, &at),
                         sum_rows(once.saved, section, &at) * (columns[at] == '+' ? 2 : 1), "%s",
                         section);
    }
    cr_assert(em_snapshot_is_estimated(twice.method->snapshot));
    const em_value_counts *divisor = em_snapshot_value(once.method->snapshot, 1);
    cr_assert(divisor->count == 2 && divisor->top[0].value + divisor->top[1].value == 7 + 10);
    CHECK_OK(em_saved_write(once.saved, saved_path("copy")));
    cr_assert(saved_same_bytes(FIXTURE_2, saved_path("copy")));
    saved_view_close(once);
    saved_view_close(twice);
}

Test(saved_file, version_1_may_not_have_sections)
{
    saved_slurp(FIXTURE_2, &file);
    file.bytes[8] = 1;
    expect_refusal(file.size, "malformed");
}

Test(saved_file, every_truncation_is_refused)
{
    for (size_t size = 0; size < file.size; size++)
        expect_refusal(size, size ? "truncated" : "empty");
    expect_refusal(file.size + 1, "goes on past");
}

Test(saved_file, every_flipped_bit_is_refused)
{
    for (size_t at = 0; at < file.size; at++) {
        const char *cause = at > 0 && at < 5      ? "not a saved profile"
                            : at < 8              ? "damaged at its start"
                            : at < 12             ? "format version"
                            : at >= 16 && at < 20 ? " bytes"
                            : at >= 20 && at < 24 ? "4 GiB"
                                                  : "checksum";
        for (int bit = 0; bit < 8; bit++) {
            file.bytes[at] ^= (uint8_t)(1 << bit);
            expect_refusal(file.size, cause);
            file.bytes[at] ^= (uint8_t)(1 << bit);
        }
    }
}

Test(saved_file, wrong_record_is_refused_even_with_the_right_checksum)
{
    uint8_t *target = memmem(file.bytes, file.size, "target-4", 9);
    target[10] = 0x7f; /* a count of 900 becomes more than the site's total */
    uint32_t crc = emi_crc32(0, file.bytes + 24, file.size - 24);
    memcpy(file.bytes + 12, &crc, sizeof crc);
    expect_refusal(file.size, "malformed: method 0");

    /* A view finds the damage only if it is asked for that part of that record. */
    em_saved *view;
    em_saved_method *method;
    CHECK_OK(em_saved_view(NULL, file.bytes, file.size, &view));
    cr_assert(em_saved_method_open(view, 0, &method) == EM_ERR_FORMAT && !method);
    CHECK_OK(em_saved_method_open_some(view, 0, EM_SAVED_EDGES, &method));
    em_saved_method_close(method);
    em_saved_destroy(view);
}

Test(saved_file, a_record_opens_with_only_what_is_wanted)
{
    em_saved *view;
    CHECK_OK(em_saved_view(NULL, file.bytes, file.size, &view));
    for (unsigned wanted = 0; wanted <= (EM_SAVED_EDGES | EM_SAVED_VALUES); wanted++) {
        em_saved_method *hot;
        CHECK_OK(em_saved_method_open_some(view, 0, wanted, &hot));
        cr_assert(em_snapshot_entries(hot->snapshot) == 1000 && hot->history_count == 1);
        cr_assert_eq(em_snapshot_blocks(hot->snapshot, NULL)->count, 1000);
        cr_assert(!em_snapshot_is_estimated(hot->snapshot));
        cr_assert_eq(!em_snapshot_edge(hot->snapshot, SAVED_RIGHT_OUT), !(wanted & EM_SAVED_EDGES));
        cr_assert_eq(!em_snapshot_value(hot->snapshot, SAVED_CALL), !(wanted & EM_SAVED_VALUES));
        em_saved_method_close(hot);
    }
    em_saved_destroy(view);
}

static void note_progress(void *latest, double done)
{
    cr_assert(done >= *(double *)latest && done <= 1);
    *(double *)latest = done;
}

Test(saved_file, a_merge_tells_how_far_it_has_got)
{
    const em_saved_input inputs[] = {{FIXTURE, 1}, {FIXTURE, 2}};
    double latest = 0;
    em_saved *sum;
    CHECK_OK(em_saved_merge_with_progress(NULL, inputs, 2, note_progress, &latest, &sum));
    cr_assert(latest >= 0.5 && em_saved_runs(sum) == 3);
    em_saved_destroy(sum);
}

Test(saved_file, is_read_from_a_pipe)
{
    int ends[2];
    char path[32];
    cr_assert(!pipe(ends) && write(ends[1], file.bytes, file.size) == (ssize_t)file.size);
    close(ends[1]);
    snprintf(path, sizeof path, "/dev/fd/%d", ends[0]);
    cr_assert_eq(saved_entries(saved_merge("sum", path, FIXTURE, NULL), "hot"), 2000);
}

Test(saved_file, other_things_are_refused_with_their_cause)
{
    em_saved *saved;
    em_saved_method *method;
    cr_assert_eq(em_saved_read(NULL, saved_path("."), &saved), EM_ERR_SYSTEM);
    cr_assert(strstr(em_last_error(), "directory"));
    cr_assert_eq(em_saved_read(NULL, __FILE__, &saved), EM_ERR_FORMAT);
    cr_assert_eq(em_saved_read(NULL, NULL, &saved), EM_ERR_ARGUMENT);
    CHECK_OK(em_saved_decode(NULL, file.bytes, file.size, &saved));
    cr_assert_eq(em_saved_method_open(saved, 2, &method), EM_ERR_ARGUMENT);
    cr_assert(!em_saved_find(saved, "", "absent", 0, &(size_t){0}));
    cr_assert_eq(em_saved_method_count(NULL), 0);
    em_saved_destroy(saved);
}

Test(saved_file, checksum_is_the_crc_of_zlib)
{
    const char *text = "The quick brown fox jumps over the lazy dog";
    cr_assert_eq(emi_crc32(0, "123456789", 9), 0xcbf43926);
    for (size_t cut = 0; cut <= 43; cut++)
        cr_assert_eq(emi_crc32(emi_crc32(0, text, cut), text + cut, 43 - cut), 0x414fa339);

    /* Long runs take another path than single bytes do. */
    uint8_t bytes[300];
    uint32_t bytewise = 7;
    for (size_t i = 0; i < sizeof bytes; i++) {
        bytes[i] = (uint8_t)(i * i * 31 + i);
        bytewise = emi_crc32(bytewise, bytes + i, 1);
        cr_assert_eq(emi_crc32(7, bytes, i + 1), bytewise);
    }
}

Test(saved_file, number_has_one_spelling)
{
    uint8_t bytes[EMI_NUMBER_BYTES];
    for (int bits = 0; bits < 64; bits++) {
        emi_span in = {bytes, emi_store_number(bytes, UINT64_MAX >> bits)};
        cr_assert(emi_unpack_number(&in) == UINT64_MAX >> bits && emi_span_done(in));
    }
    const char *wrong[] = {"\x81\x00", "\x81\x81", "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02"};
    for (size_t i = 0; i < 3; i++) {
        emi_span in = {(const uint8_t *)wrong[i], (const uint8_t *)wrong[i] + (i < 2 ? 2 : 10)};
        cr_assert(emi_unpack_number(&in) == 0 && !in.at);
    }
}
