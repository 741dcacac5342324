#include "tests/observe/fixture.h"

#include <criterion/criterion.h>

static em_observer *observer;
static em_method f = {.name = "f"}, g = {.name = "g"};

static void set_up(void)
{
    observer = new_observer();
}

static void tear_down(void)
{
    em_observer_destroy(observer);
}

TestSuite(profilers, .init = set_up, .fini = tear_down);

static void note_kind(void *state, const em_event *event)
{
    *(em_event_kind *)state = event->kind;
}

Test(profilers, each_kind_is_on_only_while_it_has_a_subscriber)
{
    em_event_kind heard;
    em_profiler *profiler;
    em_profiler_desc desc = {.size = sizeof desc, .state = &heard, .allocations = true};
    CHECK_OK(em_profiler_attach(observer, &desc, &profiler));
#define TRY_EVENT(KIND, name, member, level, keywords)                     \
    heard = EM_EVENT_COUNT;                                                \
    cr_assert_not(em_event_on(observer, EM_EVENT_##KIND));                 \
    CHECK_OK(em_profiler_subscribe(profiler, EM_EVENT_##KIND, note_kind)); \
    em_raise_##name(observer, (em_##member##_event){0});                   \
    cr_assert_eq(heard, EM_EVENT_##KIND);                                  \
    CHECK_OK(em_profiler_subscribe(profiler, EM_EVENT_##KIND, NULL));      \
    cr_assert_not(em_event_on(observer, EM_EVENT_##KIND));
    EM_EVENT_TABLE(TRY_EVENT)
}

Test(profilers, as_many_as_the_limit_each_keep_their_own_state)
{
    static atomic_long counts[EM_MAX_PROFILERS];
    em_profiler *profilers[EM_MAX_PROFILERS], *extra;
    for (int i = 0; i < EM_MAX_PROFILERS; i++) {
        profilers[i] = new_profiler(observer, &counts[i]);
        CHECK_OK(em_profiler_subscribe(profilers[i], EM_EVENT_METHOD_ENTER, count_event));
        em_method_enter(observer, &f);
        em_method_leave(observer, &f);
    }
    for (int i = 0; i < EM_MAX_PROFILERS; i++)
        cr_assert_eq(counts[i], EM_MAX_PROFILERS - i);
    em_profiler_desc desc = {.size = sizeof desc};
    cr_assert_eq(em_profiler_attach(observer, &desc, &extra), EM_ERR_LIMIT);
    CHECK_OK(em_profiler_detach(profilers[3]));
    CHECK_OK(em_profiler_attach(observer, &desc, &extra));
    em_method_enter(observer, &f);
    cr_assert_eq(counts[3], EM_MAX_PROFILERS - 3);
    cr_assert_eq(counts[4], EM_MAX_PROFILERS - 3);
}

static void try_to_leave(void *state, const em_event *event)
{
    em_profiler *self = *(em_profiler **)state;
    cr_assert_eq(em_profiler_detach(self), EM_ERR_STATE);
    CHECK_OK(em_profiler_subscribe(self, event->kind, NULL));
    em_observer_raise(observer, event);
}

Test(profilers, a_callback_can_clear_itself_but_not_detach)
{
    em_profiler *profiler = new_profiler(observer, &profiler);
    CHECK_OK(em_profiler_subscribe(profiler, EM_EVENT_GC, try_to_leave));
    em_raise_gc(observer, (em_gc_event){EM_GC_START, 0});
    cr_assert_not(em_event_on(observer, EM_EVENT_GC));
    CHECK_OK(em_profiler_detach(profiler));
    cr_assert_eq(em_profiler_detach(profiler), EM_ERR_ARGUMENT);
}

Test(profilers, allocation_events_are_opt_in_and_cannot_be_had_late)
{
    em_profiler *profiler = new_profiler(observer, NULL);
    cr_assert_eq(em_profiler_subscribe(profiler, EM_EVENT_ALLOCATION, count_event), EM_ERR_STATE);
    cr_assert_not(em_allocations_wanted(observer));
    em_profiler_desc desc = {.size = sizeof desc, .allocations = true};
    cr_assert_eq(em_profiler_attach(observer, &desc, &profiler), EM_ERR_STATE);
    cr_assert(error_mentions("too late"));

    em_observer *early = new_observer();
    CHECK_OK(em_profiler_attach(early, &desc, &profiler));
    cr_assert(em_allocations_wanted(early));
    em_observer_destroy(early);
}

typedef struct filter {
    unsigned answer, asked;
} filter;

static unsigned filter_calls(void *state, em_method *method)
{
    filter *self = state;
    self->asked++;
    return method == &f ? self->answer : 0;
}

static bool filter_coverage(void *state, em_method *method)
{
    return filter_calls(state, method);
}

Test(profilers, every_filter_is_asked_and_coverage_filters_only_once)
{
    filter filters[] = {{EM_CALLS_ENTER, 0}, {EM_CALLS_LEAVE, 0}, {0, 0}};
    cr_assert_not(em_coverage_wanted(observer, &f) || em_calls_wanted(observer, &f));
    for (int i = 0; i < 3; i++) {
        em_profiler *profiler = new_profiler(observer, &filters[i]);
        CHECK_OK(em_profiler_filter_calls(profiler, filter_calls));
        CHECK_OK(em_profiler_filter_coverage(profiler, filter_coverage));
    }
    cr_assert_eq(em_calls_wanted(observer, &f), EM_CALLS_ENTER | EM_CALLS_LEAVE);
    cr_assert_eq(em_calls_wanted(observer, &g), 0);
    for (int round = 0; round < 3; round++)
        cr_assert(em_coverage_wanted(observer, &f) && !em_coverage_wanted(observer, &g));
    for (int i = 0; i < 3; i++)
        cr_assert_eq(filters[i].asked, 4);
}

static void print_point(void *state, em_method *method, const em_line *place, uint64_t count)
{
    char *text = state;
    sprintf(text + strlen(text), "%s+%u %s:%u:%u=%d ", em_method_name(method), place->offset,
            place->file, place->line, place->column, (int)count);
}

Test(profilers, coverage_comes_back_per_offset_and_is_shared_by_tiers)
{
    char file[] = "a.js", text[200] = "";
    em_coverage_point points[] = {
        {{0, 1, 2, file}, 0}, {{4, 2, 9, file}, 0}, {{8, 7, 1, "b.js"}, 1}};
    uint64_t *counters, *again;
    CHECK_OK(em_coverage_create(observer, &f, points, 3, &counters));
    CHECK_OK(em_coverage_create(observer, &f, points, 3, &again));
    cr_assert_eq(again, counters);
    cr_assert_eq(em_coverage_create(observer, &f, points, 2, &again), EM_ERR_MISMATCH);
    file[0] = 'x';
    counters[0] = 5;
    CHECK_OK(em_coverage_read(observer, &f, print_point, text));
    cr_assert_str_eq(text, "f+0 a.js:1:2=5 f+4 a.js:2:9=5 f+8 b.js:7:1=0 ");
    emi_observer_forget_method(observer, &f);
    cr_assert_eq(em_coverage_read(observer, &f, print_point, text), EM_ERR_NOT_FOUND);
    points[0].counter = UINT32_MAX;
    cr_assert_eq(em_coverage_create(observer, &g, points, 1, &again), EM_ERR_LIMIT);
}

static void unload_at_once(void *state, const em_event *event)
{
    strncat(state, em_module_name(event->module.module), 1);
    emi_observer_remove_module(observer, event->module.module);
}

Test(profilers, a_late_subscriber_hears_of_live_modules_even_as_it_unloads_them)
{
    em_module modules[] = {{.name = "a"}, {.name = "b"}, {.name = "c"}, {.name = "d"}};
    char heard[8] = "";
    for (int i = 0; i < 3; i++)
        emi_observer_add_module(observer, &modules[i]);
    emi_observer_remove_module(observer, &modules[1]);
    CHECK_OK(
        em_profiler_subscribe(new_profiler(observer, heard), EM_EVENT_MODULE_LOAD, unload_at_once));
    emi_observer_add_module(observer, &modules[3]);
    cr_assert_str_eq(heard, "acd");
}

Test(profilers, the_first_failure_is_kept_and_shutdown_is_raised_once)
{
    static atomic_long heard;
    em_profiler *profiler = new_profiler(observer, &heard);
    CHECK_OK(em_profiler_subscribe(profiler, EM_EVENT_ERROR, count_event));
    CHECK_OK(em_profiler_subscribe(profiler, EM_EVENT_SHUTDOWN, count_event));
    em_profiler_fail(profiler, EM_ERR_SYSTEM, "first");
    em_profiler_fail(profiler, EM_ERR_MEMORY, "second");
    for (int round = 0; round < 2; round++)
        cr_assert_eq(em_observer_shutdown(observer), EM_ERR_SYSTEM);
    cr_assert_str_eq(em_last_error(), "first");
    cr_assert_eq(heard, 3);
}

static int starts;

static em_status init_linked(const em_profiler_api *api, em_observer *to, const char *args)
{
    cr_assert_eq(to, observer);
    starts++;
    return strcmp(args, "a:b") == 0 ? EM_OK : api->refuse(EM_ERR_FORMAT, "wants a:b");
}

EM_PROFILER_MODULE(linked, init_linked);

Test(profilers, a_linked_module_starts_once_with_its_arguments)
{
    cr_assert_eq(em_observer_load(observer, "linked"), EM_ERR_NOT_FOUND);
    cr_assert(error_mentions("libem-module-linked.so") && error_mentions("jitdump"));
    CHECK_OK(em_observer_link(observer, &em_profiler_module_linked));
    cr_assert_eq(em_observer_link(observer, &em_profiler_module_linked), EM_ERR_EXISTS);
    cr_assert_eq(em_observer_load(observer, "linked"), EM_ERR_FORMAT);
    cr_assert_str_eq(em_last_error(), "module linked: wants a:b");
    CHECK_OK(em_observer_load(observer, " Linked :a:b"));
    CHECK_OK(em_observer_load(observer, "linked:anything"));
    cr_assert_eq(starts, 2);
    em_profiler_module future = {EM_PROFILER_VERSION + 1, "future", init_linked};
    cr_assert_eq(em_observer_link(observer, &future), EM_ERR_MISMATCH);
}

Test(profilers, a_wrong_description_is_refused_with_its_cause)
{
    static const char *const cases[][2] = {
        {"", "NAME:ARGS"},
        {":out=x", "NAME:ARGS"},
        {"gdb:x=1", "unknown argument 'x'; it takes none"},
        {"calls:file=x", "unknown argument 'file'; it takes out="},
        {"calls:out", "out= needs a value"},
        {"coverage:out=/dev/null/x", "cannot write /dev/null/x"},
        {"sample:hz=-1", "hz=-1 is not a whole number"},
        {"sample:out=/dev/null,hz=0", "from 1 to 10000"},
        {"sample:clock=moon", "not one of cpu|wall"},
        {"trace:keywords=jit+sun", "keywords=sun is not one of"},
        {"trace:dir=/dev/null/x", "cannot make directory /dev/null/x"},
        {"jitdump:tiers=maybe", "tiers=maybe"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        cr_assert_neq(em_observer_load(observer, cases[i][0]), EM_OK);
        cr_assert(error_mentions(cases[i][1]), "%s gave: %s", cases[i][0], em_last_error());
    }
    for (em_event_kind kind = 0; kind < EM_EVENT_COUNT; kind++)
        cr_assert_not(em_event_on(observer, kind));
}

Test(profilers, a_wrong_record_type_is_refused)
{
    em_field fields[] = {{"a", EM_FIELD_U32, 0}, {"b", EM_FIELD_U64, 4}};
    em_record_type type = {sizeof type, "pair", fields, 2, .record_bytes = 11};
    const em_record_type *defined;
    cr_assert_eq(em_record_define(observer, &type, &defined), EM_ERR_ARGUMENT);
    type.record_bytes = 12;
    fields[1].name = "b; }";
    cr_assert_eq(em_record_define(observer, &type, &defined), EM_ERR_ARGUMENT);
    fields[1].name = "a";
    cr_assert_eq(em_record_define(observer, &type, &defined), EM_ERR_EXISTS);
    fields[1].name = "b";
    CHECK_OK(em_record_define(observer, &type, &defined));
    cr_assert_not(em_records_wanted(observer, defined));
    cr_assert_eq(em_record_define(observer, &type, &defined), EM_ERR_EXISTS);
    cr_assert_null(defined);
}

Test(profilers, null_handles_do_no_harm)
{
    em_profiler *profiler;
    em_method_enter(NULL, NULL);
    em_observer_raise(observer, &(em_event){.kind = EM_EVENT_COUNT});
    em_observer_fork(NULL, EM_FORK_PREPARE);
    em_profiler_fail(NULL, EM_ERR_SYSTEM, NULL);
    const em_status statuses[] = {em_observer_create(NULL, NULL),
                                  em_observer_shutdown(NULL),
                                  em_observer_load(observer, NULL),
                                  em_observer_link(observer, NULL),
                                  em_observer_enumerate(observer, NULL, NULL),
                                  em_profiler_attach(observer, NULL, &profiler),
                                  em_profiler_detach(NULL),
                                  em_profiler_subscribe(NULL, EM_EVENT_GC, NULL),
                                  em_profiler_filter_calls(NULL, NULL),
                                  em_code_register(observer, NULL),
                                  em_code_unregister(NULL, NULL),
                                  em_coverage_create(observer, NULL, NULL, 0, NULL),
                                  em_sampling_set(NULL, NULL),
                                  em_trace_start(observer, NULL, NULL),
                                  em_trace_stop(NULL, NULL)};
    for (size_t i = 0; i < sizeof statuses / sizeof *statuses; i++)
        cr_assert_eq(statuses[i], EM_ERR_ARGUMENT, "call %zu", i);
    cr_assert_str_empty(em_method_name(NULL));
}
