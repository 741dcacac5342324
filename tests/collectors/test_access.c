/* The access log, on one thread. */
#include "tests/support/saved_host.h"
#include "tests/support/test_allocator.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <string.h>

typedef struct thing {
    const char *name;
    em_access_naming naming;
    int asked;
    bool frees_itself;
} thing;

static test_allocator allocator;
static em_manager *manager;
static em_access_kind *types, *tables;
static thing a = {.name = "a"}, b = {.name = "b"}, c = {.name = "c"};

static em_access_naming name_thing(void *context, const void *subject, char *name, size_t capacity)
{
    (void)context;
    thing *it = (thing *)subject;
    it->asked++;
    em_access_resume();
    em_access_log(types, &c, EM_ACCESS_READ); /* as a namer that walks the host's data would */
    if (it->frees_itself)
        em_access_forget(types, it);
    errno = EDOM;
    snprintf(name, capacity, "%s", it->name);
    return it->naming;
}

static em_status declare(const char *name, em_access_kind **out)
{
    em_access_desc desc = {.size = sizeof desc, .name = name, .name_subject = name_thing};
    return em_access_declare(manager, &desc, out);
}

static void start(void)
{
    test_allocator_init(&allocator, 0);
    em_host host = {.size = sizeof host, .allocator = &allocator.hook};
    CHECK_OK(em_manager_create(&host, &manager));
    CHECK_OK(declare("type", &types));
    CHECK_OK(declare("table", &tables));
    em_access_enable_all(manager, true);
}

static void finish(void)
{
    em_manager_destroy(manager);
    CHECK_EQ(allocator.live, 0);
}

TestSuite(access, .init = start, .fini = finish);

static void describe(void *text, const em_access_count *count)
{
    sprintf(strchr(text, '\0'), "%d %s:%s r%d w%d; ", (int)count->order, count->kind, count->name,
            (int)count->reads, (int)count->writes);
}

static const char *logged(void)
{
    static char text[500];
    *text = '\0';
    CHECK_OK(em_access_visit(manager, describe, text));
    return text;
}

static void reads(thing *it, int times)
{
    while (times--)
        em_access_log(types, it, EM_ACCESS_READ);
}

Test(access, gives_counts_in_order_of_first_touch)
{
    errno = EPIPE;
    em_access_log(types, &b, EM_ACCESS_WRITE);
    em_access_log(tables, &a, EM_ACCESS_READ);
    reads(&a, 300);
    reads(&b, 2);
    cr_assert_eq(errno, EPIPE);
    cr_assert_str_eq(logged(), "0 type:b r2 w1; 1 table:a r1 w0; 2 type:a r300 w0; ");
    cr_assert(b.asked == 1 && c.asked == 0);
}

Test(access, logs_nothing_while_off_frozen_or_suppressed)
{
    em_access_enable(types, false);
    reads(&a, 1);
    em_access_log(tables, &a, EM_ACCESS_READ);
    em_access_enable(types, true);
    em_manager_freeze(manager, true);
    reads(&a, 1);
    em_manager_freeze(manager, false);
    em_access_resume();
    em_access_suppress();
    em_access_suppress();
    em_access_resume();
    reads(&a, 1);
    em_access_resume();
    reads(&b, 1);
    cr_assert_str_eq(logged(), "0 table:a r1 w0; 1 type:b r1 w0; ");
}

Test(access, subject_that_is_not_ready_keeps_its_counts_and_its_place)
{
    a.naming = EM_ACCESS_NOT_READY;
    reads(&a, 1000);
    reads(&b, 1);
    cr_assert(a.asked > 1 && a.asked <= 12, "asked %d times", a.asked);
    cr_assert_eq(em_access_flush(manager), 1);
    cr_assert_str_eq(logged(), "0 type:b r1 w0; ");
    a.naming = EM_ACCESS_NAMED;
    cr_assert_str_eq(logged(), "0 type:a r1000 w0; 1 type:b r1 w0; ");
    cr_assert_eq(em_access_flush(manager), 0);
}

Test(access, ignored_subject_is_asked_about_once)
{
    a.naming = EM_ACCESS_IGNORED;
    reads(&a, 100);
    cr_assert_str_empty(logged());
    cr_assert_eq(a.asked, 1);
}

Test(access, forgotten_subject_is_named_first_and_its_address_reused)
{
    a.naming = b.naming = EM_ACCESS_NOT_READY;
    reads(&a, 3);
    reads(&b, 1);
    a.naming = EM_ACCESS_NAMED;
    em_access_forget(types, &a);
    em_access_forget(types, &b);
    em_access_forget(types, &c);
    b.asked = 0;
    a.name = "reborn";
    reads(&a, 5);
    cr_assert_str_eq(logged(), "0 type:a r3 w0; 1 type:reborn r5 w0; ");
    cr_assert(b.asked == 0 && em_access_flush(manager) == 0);
}

Test(access, namer_may_forget_its_own_subject)
{
    a.frees_itself = true;
    reads(&a, 2);
    cr_assert_str_eq(logged(), "0 type:a r2 w0; ");
}

Test(access, memory_is_flat_as_subjects_come_and_go)
{
    static thing things[10000];
    long live = 0;
    for (size_t i = 0; i < 10000; i++) {
        things[i].name = "a";
        reads(&things[i], 1);
        em_access_forget(types, &things[i]);
        live = i == 10 ? allocator.live : live;
    }
    cr_assert_eq(allocator.live, live);
    cr_assert_str_eq(logged(), "0 type:a r10000 w0; ");
}

Test(access, is_saved_and_merged)
{
    reads(&a, 1);
    reads(&b, 2);
    em_access_log(tables, &a, EM_ACCESS_WRITE);
    CHECK_OK(em_manager_save(manager, saved_path("first")));
    finish();
    start();
    em_access_log(tables, &a, EM_ACCESS_WRITE);
    CHECK_OK(em_manager_save(manager, saved_path("second")));

    em_saved *sum;
    em_saved_input inputs[] = {{saved_path("first"), 1}, {saved_path("second"), 10}};
    CHECK_OK(em_saved_merge(NULL, inputs, 2, &sum));
    char text[200] = "";
    em_access_count count;
    for (size_t i = 0; em_saved_access_at(sum, i, &count); i++)
        describe(text, &count);
    cr_assert_str_eq(text, "0 table:a r0 w11; 0 type:a r1 w0; 1 type:b r2 w0; ");
    em_saved_destroy(sum);
}

Test(access, bad_arguments_are_refused)
{
    em_access_kind *kind;
    cr_assert_eq(declare("type", &kind), EM_ERR_EXISTS);
    cr_assert_null(kind);
    cr_assert_eq(declare(NULL, &kind), EM_ERR_ARGUMENT);
    cr_assert_eq(em_access_declare(manager, NULL, &kind), EM_ERR_ARGUMENT);
    cr_assert_eq(em_access_visit(manager, NULL, NULL), EM_ERR_ARGUMENT);
    em_access_record(NULL, &a, EM_ACCESS_READ);
    em_access_forget(NULL, &a);
    cr_assert_eq(em_access_flush(NULL), 0);
}

Test(access, survives_the_failure_of_each_allocation)
{
    for (long failing = 1, reached = 1; reached; failing++) {
        allocator.failing_call = allocator.calls + failing;
        char text[200] = "";
        em_access_kind *kind;
        em_status status = declare("third", &kind);
        reads(&a, 2);
        reads(&b, 2);
        em_access_forget(types, &a);
        status = status ? status : em_access_visit(manager, describe, text);
        cr_assert(status == EM_ERR_MEMORY || (status == EM_OK && strstr(text, "type:b")));
        reached = allocator.calls >= allocator.failing_call;
        finish();
        start();
    }
}
