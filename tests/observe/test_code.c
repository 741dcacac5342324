#include "base/arith.h"
#include "tests/observe/fixture.h"
#include "tests/support/test_allocator.h"

#include <criterion/criterion.h>

Test(code, a_range_comes_back_as_a_copy_and_bad_ones_are_refused)
{
    em_observer *observer = new_observer();
    char name[] = "stub", file[] = "a.js";
    em_line lines[] = {{0, 3, 1, file}, {8, 4, 1, NULL}};
    em_code code = {sizeof code,    (void *)0x1000, 16, EM_CODE_TRAMPOLINE, 2, .name = name,
                    .lines = lines, .line_count = 2};
    CHECK_OK(em_code_register(observer, &code));
    name[0] = file[0] = 'x';
    em_code found = {.size = sizeof found};
    cr_assert(em_code_find(observer, (void *)0x100f, &found));
    cr_assert_str_eq(found.name, "stub");
    cr_assert_str_eq(found.lines[0].file, "a.js");
    cr_assert(found.kind == EM_CODE_TRAMPOLINE && found.tier == 2 && found.lines[1].line == 4);
    cr_assert_not(code_at(observer, 0xfff) || code_at(observer, 0x1010) || code_at(observer, 0));

    cr_assert_eq(add_code(observer, 0xf00, 0x1000, "wide"), EM_ERR_EXISTS);
    cr_assert(error_mentions("overlaps stub"));
    cr_assert_eq(add_code(observer, 0x2000, 0, "empty"), EM_ERR_ARGUMENT);
    cr_assert_eq(add_code(observer, UINTPTR_MAX - 3, 8, "wraps"), EM_ERR_ARGUMENT);
    cr_assert_eq(add_code(observer, 0x2000, 8, NULL), EM_ERR_ARGUMENT);
    code.bytes = 8;
    cr_assert_eq(em_code_register(observer, &code), EM_ERR_ARGUMENT);
    cr_assert_eq(em_code_unregister(observer, (void *)0x1001), EM_ERR_NOT_FOUND);
    em_observer_destroy(observer);
}

enum { SPACE = 1 << 16 };

static void check_against_model(uint64_t seed, bool starved)
{
    static uint32_t owner[SPACE + 64]; /* the start of the range at each address */
    memset(owner, 0, sizeof owner);
    test_allocator allocator;
    test_allocator_init(&allocator, 0);
    em_observer *observer;
    CHECK_OK(em_observer_create(&allocator.hook, &observer));
    for (int step = 0; step < 120000; step++) {
        uint32_t start = 1 + (uint32_t)emi_random_below(&seed, SPACE);
        bool shrinking = step / 30000 % 2;
        allocator.failing_call = starved ? allocator.calls + 1 + step % 3 : 0;
        while (shrinking && start < SPACE && !owner[start])
            start++;
        CHECK_EQ(code_at(observer, start), owner[start]);
        if (owner[start]) {
            start = owner[start];
            CHECK_OK(em_code_unregister(observer, (void *)(uintptr_t)start));
            for (uint32_t at = start; owner[at] == start; at++)
                owner[at] = 0;
            continue;
        }
        uint32_t end = start + 1 + (uint32_t)emi_random_below(&seed, step % 8 ? 4 : 60), at = start;
        while (at < end && !owner[at])
            at++;
        em_status status = add_code(observer, start, end - start, "r");
        if (!starved || status != EM_ERR_MEMORY)
            CHECK_EQ(status, at < end ? EM_ERR_EXISTS : EM_OK);
        for (at = start; status == EM_OK && at < end; at++)
            owner[at] = start;
    }
    for (uint32_t at = 0; at < SPACE; at++)
        CHECK_EQ(code_at(observer, at), owner[at]);
    em_observer_destroy(observer);
    cr_assert_eq(allocator.live, 0);
}

Test(code, random_changes_agree_with_an_array)
{
    check_against_model(1, false);
}

Test(code, and_still_do_when_allocations_fail)
{
    check_against_model(2, true);
}

Test(code, a_million_ranges_are_found_and_give_their_memory_back)
{
    enum { COUNT = 1000000 };
    test_allocator allocator;
    test_allocator_init(&allocator, 0);
    em_observer *observer;
    CHECK_OK(em_observer_create(&allocator.hook, &observer));
    for (uintptr_t i = COUNT; i > 0; i--)
        CHECK_OK(add_code(observer, i * 64, 48, "r"));
    cr_assert_lt(allocator.live, COUNT + COUNT / 10);
    for (uintptr_t i = 1; i <= COUNT; i++) {
        CHECK_EQ(code_at(observer, i * 64 + 47), i * 64);
        CHECK_EQ(code_at(observer, i * 64 + 48), 0);
        CHECK_OK(em_code_unregister(observer, (void *)(i * 64)));
    }
    cr_assert_lt(allocator.live, 500);
    em_observer_destroy(observer);
}

Test(code, a_reclaimed_method_takes_its_code_with_it)
{
    static atomic_long unloads;
    em_observer *observer = new_observer();
    em_method method = {.name = "f"};
    CHECK_OK(
        em_profiler_subscribe(new_profiler(observer, &unloads), EM_EVENT_CODE_UNLOAD, count_event));
    for (uintptr_t start = 16; start <= 48; start += 16) {
        em_code code = {sizeof code, (void *)start, 16, .method = &method};
        CHECK_OK(em_code_register(observer, &code));
    }
    CHECK_OK(em_code_unregister(observer, (void *)32));
    CHECK_OK(add_code(observer, 32, 16, "another's"));
    emi_observer_forget_method(observer, &method);
    cr_assert_eq(unloads, 3);
    cr_assert(!code_at(observer, 16) && code_at(observer, 32) && !code_at(observer, 48));
    em_observer_destroy(observer);
}
