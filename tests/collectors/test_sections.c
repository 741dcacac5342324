/* Sections of saved profiles: gathering, checking, merging and reading them. */
#include "base/alloc.h"
#include "base/arith.h"
#include "collectors/saved/saved.h"
#include "tests/support/saved_host.h"

#include <criterion/criterion.h>

#define TABLE "table:kK+><T"
#define LIST "list:nt"

static em_allocator allocator;
static emi_sections gathered;
static emi_packer packers[8];
static size_t packers_used;

static void set_up(void)
{
    emi_allocator_init(&allocator, NULL);
    gathered.fields.allocator = &allocator;
}

static void tear_down(void)
{
    emi_sections_free(&gathered);
    for (size_t i = 0; i < packers_used; i++)
        emi_free(&allocator, packers[i].bytes);
}

TestSuite(sections, .init = set_up, .fini = tear_down);

static emi_packer *fresh_packer(void)
{
    packers[packers_used].allocator = &allocator;
    return &packers[packers_used++];
}

static void add(uint64_t key, const char *name, uint64_t number, const char *label)
{
    EMI_SECTION_ADD(&gathered, TABLE, {.number = key}, {.text = name}, {.number = number},
                    {.number = number}, {.number = number}, {.text = label});
}

static emi_span pack(void)
{
    emi_packer *out = fresh_packer();
    emi_sections_pack(&gathered, out);
    cr_assert(emi_sections_valid(emi_packed(out)));
    return emi_packed(out);
}

static emi_span merge(emi_span ours, emi_span theirs, uint64_t weight, emi_list_choice choice)
{
    emi_packer *out = fresh_packer();
    emi_sections_merge(out, ours, theirs, weight, choice);
    cr_assert(emi_sections_valid(emi_packed(out)));
    return emi_packed(out);
}

static const char *show(emi_span packed, const char *section)
{
    static char text[512];
    FILE *stream = fmemopen(memset(text, 0, sizeof text), sizeof text, "w");
    em_rows rows;
    for (emi_sections_find(packed, section, &rows); em_rows_next(&rows); fputc(';', stream)) {
        for (size_t i = 0; rows.columns[i]; i++) {
            if (rows.row[i].text)
                fprintf(stream, " %s", rows.row[i].text);
            else
                fprintf(stream, " %ju", (uintmax_t)rows.row[i].number);
        }
    }
    fclose(stream);
    return text;
}

Test(sections, a_table_is_sorted_and_folded_and_a_list_keeps_its_order)
{
    add(300, "a", 5, "x");
    EMI_SECTION_ADD(&gathered, LIST, {.number = 9}, {.text = "first"});
    add(2, "b", 1, "");
    add(300, "a", 7, "w");
    EMI_SECTION_ADD(&gathered, LIST, {.number = 1}, {.text = "second"});
    add(2, "a", 3, "y");
    emi_span packed = pack();
    cr_assert_str_eq(show(packed, TABLE), " 2 a 3 3 3 y; 2 b 1 1 1 ; 300 a 12 7 5 x;");
    cr_assert_str_eq(show(packed, LIST), " 9 first; 1 second;");
    cr_assert_str_eq(show(packed, "table:k+"), "");
}

Test(sections, a_merge_weighs_only_sums_and_saturates)
{
    add(1, "a", 10, "x");
    add(3, "a", UINT64_MAX - 1, "x");
    emi_span ours = pack();
    add(1, "a", 4, "y");
    add(2, "a", 5, "y");
    add(3, "a", 1, "");
    cr_assert_str_eq(
        show(merge(ours, pack(), 3, EMI_LIST_OURS), TABLE),
        " 1 a 22 10 4 y; 2 a 15 5 5 y; 3 a 18446744073709551615 18446744073709551614 1 x;");
}

Test(sections, a_merge_keeps_one_list_whole)
{
    EMI_SECTION_ADD(&gathered, LIST, {.number = 1}, {.text = "short"});
    emi_span brief = pack();
    EMI_SECTION_ADD(&gathered, LIST, {.number = 2}, {.text = "the longer"});
    emi_span full = pack();
    cr_assert_str_eq(show(merge(brief, full, 5, EMI_LIST_OURS), LIST), " 1 short;");
    cr_assert_str_eq(show(merge(brief, full, 5, EMI_LIST_THEIRS), LIST), " 2 the longer;");
    cr_assert_str_eq(show(merge(full, brief, 5, EMI_LIST_LONGER), LIST), " 2 the longer;");
    cr_assert_str_eq(show(merge((emi_span){0}, brief, 5, EMI_LIST_OURS), LIST), " 1 short;");
}

Test(sections, merges_give_the_same_bytes_in_any_order_or_grouping)
{
    uint64_t seed = 1;
    for (int round = 0; round < 300; round++) {
        emi_span each[3];
        for (size_t i = 0; i < 3; i++) {
            for (uint64_t left = 1 + emi_random_below(&seed, 8); left; left--) {
                const char *text = &"abc"[emi_random_below(&seed, 4)];
                if (emi_random_below(&seed, 4))
                    add(emi_random_below(&seed, 4), text, emi_random(&seed) >> round % 64,
                        &"xy"[left % 3]);
                else
                    EMI_SECTION_ADD(&gathered, LIST, {.number = left}, {.text = text});
            }
            each[i] = pack();
        }
        const emi_list_choice longer = EMI_LIST_LONGER;
        cr_assert(emi_span_equal(merge(merge(each[0], each[1], 1, longer), each[2], 1, longer),
                                 merge(merge(each[2], each[1], 1, longer), each[0], 1, longer)));
        while (packers_used)
            packers[--packers_used].length = 0;
    }
    packers_used = sizeof packers / sizeof *packers;
}

Test(sections, a_forked_child_keeps_only_what_it_added)
{
    add(1, "a", 10, "x");
    add(2, "a", 10, "x");
    EMI_SECTION_ADD(&gathered, "idle:+", {.number = 4});
    emi_span earlier = pack();
    add(1, "a", 10, "x");
    add(2, "a", 25, "x");
    add(3, "a", 1, "x");
    EMI_SECTION_ADD(&gathered, "idle:+", {.number = 4});
    emi_packer *own = fresh_packer();
    emi_sections_subtract(own, pack(), earlier);
    cr_assert(emi_sections_valid(emi_packed(own)));
    cr_assert_str_eq(show(emi_packed(own), TABLE), " 2 a 15 25 25 x; 3 a 1 1 1 x;");
    cr_assert_str_eq(show(emi_packed(own), "idle:+"), "");
}

#define VALID(text)     \
    emi_sections_valid( \
        (emi_span){(const uint8_t *)(text), (const uint8_t *)(text) + sizeof(text) - 1})

Test(sections, malformed_ones_are_refused)
{
    cr_assert(VALID("a:k+\0\4\1\7\2\7"));
    cr_assert(!VALID("a:k+\0\4\2\7\1\7"), "keys fall");
    cr_assert(!VALID("a:k+\0\4\1\7\1\7"), "a key repeats");
    cr_assert(!VALID("a:k+\0\3\1\7\2"), "half a row");
    cr_assert(!VALID("a:k+\0\5\1\7"), "too long");
    cr_assert(!VALID("a:k+\0\0"), "no rows");
    cr_assert(!VALID("a:+k\0\2\1\7"), "a late key");
    cr_assert(!VALID("a:n+\0\2\1\7"), "half a list");
    cr_assert(!VALID("a:kn\0\2\1\7"), "half a table");
    cr_assert(!VALID("a:\0\1\1") && !VALID("a\0\1\1"), "no columns");
    cr_assert(!VALID("b:+\0\1\1"
                     "a:+\0\1\1"),
              "names fall");
    cr_assert(!VALID("a:nnnnnnnnnnnnnnnnn\0\21"
                     "12345678901234567"),
              "too many columns");
}

/* As a later libem would write it. */
Test(sections, an_unknown_one_survives_reading_and_merging)
{
    saved_host host;
    saved_host_open(&host, NULL);
    host.now_ns += 500;
    em_saved *saved;
    CHECK_OK(em_saved_capture(host.manager, &saved));
    em_manager_destroy(host.manager);
    add(1, "a", 21, "x");
    CHECK_OK(emi_saved_add_sections(saved, pack(), 1, EMI_LIST_OURS));
    CHECK_OK(em_saved_write(saved, saved_path("later")));
    em_saved_destroy(saved);

    CHECK_OK(em_saved_read(NULL, saved_merge("sum", saved_path("later"), saved_path("later"), NULL),
                           &saved));
    em_rows rows;
    cr_assert(em_saved_rows(saved, EM_SAVED_WHOLE, TABLE, &rows) && em_rows_next(&rows));
    cr_assert(rows.row[2].number == 42 && !em_rows_next(&rows));
    cr_assert(em_saved_rows(saved, EM_SAVED_WHOLE, EM_SECTION_DURATION, &rows) &&
              em_rows_next(&rows));
    cr_assert_eq(rows.row[0].number, 1000);
    cr_assert(!em_saved_rows(saved, 0, TABLE, &rows) && !em_rows_next(&rows));
    cr_assert(!em_saved_rows(NULL, EM_SAVED_WHOLE, TABLE, &rows) && !em_rows_next(NULL));
    em_saved_destroy(saved);
}
