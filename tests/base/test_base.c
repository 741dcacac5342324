#include "base/alloc.h"
#include "base/error.h"
#include "base/os.h"
#include "tests/support/test_allocator.h"

#include <criterion/criterion.h>
#include <signal.h>
#include <string.h>

Test(text, keeps_printable_utf8_and_escapes_the_rest)
{
    static const char *const cases[][2] = {
        {"plain <b> \"x\"", "plain <b> \"x\""},
        {"caf\xc3\xa9 \xe2\x82\xac \xf0\x9f\x99\x82", "caf\xc3\xa9 \xe2\x82\xac \xf0\x9f\x99\x82"},
        {"a\nb\033[0m\x7f", "a\\x0ab\\x1b[0m\\x7f"},
        {"\xc2\x9b", "\\xc2\\x9b"},          /* a C1 control */
        {"\xc0\xaf", "\\xc0\\xaf"},          /* overlong */
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"}, /* a surrogate */
        {"\xe2\x80\xa8", "\\xe2\\x80\\xa8"}, /* a line separator */
        {"cut \xe2\x82", "cut \\xe2\\x82"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char buffer[64];
        cr_assert_eq(em_text_escape(buffer, sizeof buffer, cases[i][0]), strlen(cases[i][1]));
        cr_assert_str_eq(buffer, cases[i][1]);
    }
}

Test(text, never_cuts_a_character)
{
    char buffer[4];
    cr_assert_eq(em_text_escape(buffer, sizeof buffer, "a\xe2\x82\xacz"), 5);
    cr_assert_str_eq(buffer, "a");
    cr_assert_eq(em_text_escape(NULL, 0, "\n"), 4);
}

Test(error, a_reason_can_quote_the_one_before)
{
    cr_assert_eq(emi_fail(EM_ERR_FORMAT, "bad\nbyte"), EM_ERR_FORMAT);
    emi_set_error("file: %s", em_last_error());
    cr_assert_str_eq(em_last_error(), "file: bad\\x0abyte");
}

Test(error, a_long_name_does_not_push_out_the_cause)
{
    static const char *const pieces[] = {"x", "\n", "\xe2\x82\xac"};
    for (size_t i = 0; i < sizeof pieces / sizeof *pieces; i++) {
        char name[6000] = "";
        size_t length = strlen(pieces[i]);
        for (size_t count = 0; count < 1500; count++) {
            memcpy(name + count * length, pieces[i], length);
            emi_set_error("method %s: the cause", name);
            const char *text = em_last_error(), *end = strrchr(text, ':');
            cr_assert(strncmp(text, "method ", 7) == 0 && end && strcmp(end, ": the cause") == 0 &&
                          (i == 1 || !strchr(text, '\\')),
                      "%s", text);
        }
        cr_assert_not_null(strstr(em_last_error(), "..."));
    }
}

static void *read_signal_mask(void *mask)
{
    pthread_sigmask(SIG_BLOCK, NULL, mask);
    return NULL;
}

Test(threads, take_no_signal_but_their_own_faults)
{
    pthread_t thread;
    sigset_t mask;
    cr_assert_eq(emi_thread_start(&thread, "test", read_signal_mask, &mask), EM_OK);
    pthread_join(thread, NULL);
    cr_assert(sigismember(&mask, SIGINT) && sigismember(&mask, SIGPROF));
    cr_assert(!sigismember(&mask, SIGSEGV) && !sigismember(&mask, SIGTRAP));
}

Test(sized, an_older_struct_reads_with_zeros_and_a_missing_size_is_refused)
{
    size_t older[] = {2 * sizeof(size_t), 7}, ours[] = {1, 1, 1};
    cr_assert_eq(emi_read_sized(ours, sizeof ours, older, "desc"), EM_OK);
    cr_assert(ours[1] == 7 && ours[2] == 0);
    older[0] = 0;
    cr_assert_eq(emi_read_sized(ours, sizeof ours, older, "desc"), EM_ERR_ARGUMENT);
    cr_assert_str_eq(em_last_error(), "desc.size is 0; set it to sizeof(desc)");
}

Test(alloc, overflow_and_failed_growth_lose_nothing)
{
    test_allocator allocator;
    test_allocator_init(&allocator, 2);
    cr_assert_null(emi_alloc(&allocator.hook, SIZE_MAX / 2, 4));
    size_t capacity = 0;
    int *items = NULL;
    cr_assert(EMI_RESERVE(&allocator.hook, items, capacity, 1));
    items[0] = 5;
    cr_assert_not(EMI_RESERVE(&allocator.hook, items, capacity, 9));
    cr_assert(EMI_RESERVE(&allocator.hook, items, capacity, 9));
    cr_assert(capacity >= 9 && items[0] == 5 && items[8] == 0);
    emi_free(&allocator.hook, items);
    cr_assert_eq(allocator.live, 0);
}
