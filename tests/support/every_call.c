#include "tests/support/every_call.h"

#include "tests/support/check.h"

#include <stdatomic.h>

enum { THRESHOLD = 20, LOOP = 1, GUARD = 2, MOST_METHODS = 1 << 16 };

#define CHECK_ONE_OF(call, other) check_one_of(call, other, #call, __LINE__)

static callback_hook *hook;
static em_manager *manager;
static em_observer *observer;
static em_collector *counts, *edges, *values;
static em_jit *optimiser;
static em_access_kind *fields;
static em_profiler *listener;
static em_counter *probed_counter;
static em_value_site *probed_site;
static char handles[MOST_METHODS], code[MOST_METHODS];
static FILE *sink;
static atomic_uint serial;

/* `other` is what another thread's step may rightly cause. */
static void check_one_of(em_status status, em_status other, const char *text, int line)
{
    check_equal(status == other ? EM_OK : status, EM_OK, text, __FILE__, line);
}

static void *allocate(void *context, size_t bytes)
{
    (void)context;
    hook(false);
    return malloc(bytes);
}

static void release(void *context, void *memory)
{
    (void)context;
    hook(false);
    free(memory);
}

static const em_allocator allocator = {sizeof allocator, NULL, allocate, release};

static void called_back(void *context)
{
    (void)context;
    hook(true);
}

/* Nothing calls the host while a plan is held, so nothing can leak it. */
static void plan_inlining(em_job *job)
{
    em_plan *plan;
    CHECK_OK(em_plan_create(em_job_method(job), NULL, &plan));
    em_plan_destroy(plan);
    CHECK_OK(em_job_plan(job, NULL, &plan));
    CHECK(em_plan_wanted(plan));
    CHECK_OK(em_plan_describe(plan, &(em_body){.size = sizeof(em_body)}));
    CHECK(!em_plan_next(em_plan_root(plan)) && em_verdict_name(em_plan_root(plan)->verdict));
    em_plan_destroy(plan);
    CHECK_OK(em_job_inline(job, em_job_method(job)));
    CHECK_OK(em_job_depend(job, em_job_method(job)));
}

static void *compile(void *context, em_job *job)
{
    called_back(context);
    CHECK(em_job_method(job) && em_job_jit(job) && em_job_tier(job) == 1 && em_job_version(job));
    em_job_worker(job);
    em_job_may_speculate(job, em_job_site(job));
    em_snapshot_entries(em_job_snapshot(job));
    CHECK(em_job_poll(job, em_job_site(job), 1));
    static uint64_t is_off;
    CHECK(em_job_poll_switch(job, &is_off, 1));
    uint32_t copy = em_job_inlined(job, EM_COPY_ROOT, 1, em_job_method(job), 1);
    CHECK(em_job_guard(job, copy, 1, GUARD, 0));
    plan_inlining(job);
    called_back(context);
    return em_job_is_cancelled(job) ? em_job_fail(job, EM_FAILURE_PASSING, "too late") : code;
}

static void install(void *context, em_method *method, uint32_t site, void *entry)
{
    (void)method, (void)site, (void)entry;
    called_back(context);
}

static void discard(void *context, em_method *method, void *entry)
{
    install(context, method, EM_SITE_NONE, entry);
}

static bool name_value(void *context, em_value_kind kind, uint64_t value, char *name, size_t room)
{
    called_back(context);
    return snprintf(name, room, "%d/%" PRIu64, kind, value) > 0;
}

static em_access_naming name_subject(void *context, const void *subject, char *name, size_t room)
{
    name_value(context, EM_VALUE_OBJECT, (uintptr_t)subject, name, room);
    return EM_ACCESS_NAMED;
}

static void hear(void *context, const em_event *event)
{
    if (event->kind != EM_EVENT_FORK)
        called_back(context);
}

static bool visit_method(void *context, em_method *method)
{
    called_back(context);
    return method;
}

static void visit_access(void *context, const em_access_count *count)
{
    CHECK(count->name);
    called_back(context);
}

static void visit_line(void *context, em_method *method, const em_line *place, uint64_t count)
{
    (void)place, (void)count;
    visit_method(context, method);
}

static bool keep_value(void *context, em_value_kind kind, uint64_t *value)
{
    (void)context, (void)kind;
    hook(false);
    return value;
}

static unsigned want_calls(void *context, em_method *method)
{
    return visit_method(context, method) ? EM_CALLS_ENTER : 0;
}

static size_t walk_nothing(void *context, const void *ucontext, em_frame *frames, size_t capacity)
{
    (void)context, (void)ucontext, (void)frames, (void)capacity;
    return 0;
}

static em_status start_module(const em_profiler_api *api, em_observer *loader, const char *args)
{
    (void)api, (void)args;
    called_back(loader);
    return EM_OK;
}

static em_method_desc describe_new_method(void)
{
    unsigned number = serial++;
    CHECK(number < MOST_METHODS);
    return (em_method_desc){sizeof(em_method_desc), &handles[number], "f", NULL, 10, number};
}

/* A method with a profile of each type, which has run until it is hot. */
static em_method *add_method(em_module *module)
{
    static const uint32_t loop = LOOP, guard = GUARD;
    static const em_flow_edge graph[] = {{0, 1, 1, EM_FLOW_COUNTED}, {0, 2, 1, EM_FLOW_ANY}};
    em_method_desc desc = describe_new_method();
    em_backedge_desc loops = {sizeof loops, &loop, 1};
    em_edge_desc arms = {.size = sizeof arms, .count = 2, .edges = graph, .block_count = 3};
    em_value_desc sites = {sizeof sites, &guard, 1, NULL, EM_VALUE_OBJECT};
    em_method *method;
    em_profile *counted, *branched, *valued;
    desc.module = module;
    CHECK_OK(em_method_register(manager, &desc, &method));
    CHECK_OK(em_method_set_body(method, 12, desc.checksum));
    CHECK_OK(em_backedge_create(counts, method, &loops, &counted));
    CHECK_OK(em_edge_create(edges, method, &arms, &branched));
    CHECK_OK(em_value_create(values, method, &sites, &valued));
    CHECK_OK(em_method_prepare(method, NULL));
    em_lane lane = em_lane_current();
    for (unsigned i = 0; i < 2 * THRESHOLD; i++) {
        em_count(em_profile_counter(branched, 0), lane);
        em_count(em_profile_backedge(counted), lane);
        em_record(em_profile_value_site(valued, GUARD), lane, i % 3);
        em_check(em_profile_counter(counted, LOOP), lane);
        em_check(em_profile_entry(counted), lane);
    }
    CHECK_EQ(em_counter_total(em_profile_entry(counted)), 2 * THRESHOLD);
    return method;
}

static void step_compile(void)
{
    em_method *method = add_method(NULL);
    em_manager_poll(manager, 1);
    CHECK_ONE_OF(em_manager_wait(manager, 1000000), EM_ERR_BUSY);
    em_method_site_entry(method, LOOP);
    CHECK_OK(em_method_request(method, EM_TIER_TOP, EM_URGENCY_NOW));
    CHECK(em_method_entry(method) == *em_method_entry_slot(method) && em_method_tier(method) == 1);
    em_method_guard_failed(method, 1, GUARD, 1);
    CHECK_OK(em_method_invalidate(method, EM_VERSION_ALL, GUARD, "a test"));
    em_manager_await_installs(manager);
    em_method_heat(method, 1000);
    em_method_cool(method);
    em_method *context;
    if (em_method_split(method, method, 1, &context, &context) == EM_OK)
        CHECK_OK(em_method_unload(context));
    em_set_running(em_manager_running(manager), em_lane_current(), NULL);
    em_method_add_time(method, 1, 1000, 1);
    CHECK_EQ(em_method_time(method, 1, EM_VERSION_ALL), 1000);
    CHECK_OK(em_method_force(method, 1));
    em_explanation why = {.size = sizeof why};
    em_history history[EM_MAX_HISTORY];
    CHECK_OK(em_method_explain(method, &why));
    CHECK(em_method_history(method, history));
}

static void step_take_jobs(void)
{
    em_manager_pause(manager);
    em_manager_resume(manager);
    em_jit_set_ready(optimiser, true);
    em_job *job = em_job_take(add_method(NULL), 1);
    if (job)
        em_job_put_back(job);
    job = em_job_take_next(optimiser);
    if (job)
        em_job_finish(job, code);
}

static void step_tick(void)
{
    em_method_desc narrow = describe_new_method(), wide = describe_new_method();
    em_tick16_trip(manager, &narrow, EM_SITE_NONE, &(int16_t){EM_TICK_TRIP});
    em_tick32_trip(manager, &wide, LOOP, &(int32_t){EM_TICK_TRIP});
    em_method *method = em_method_find(manager, wide.handle);
    CHECK(em_method_handle(method) == wide.handle && *em_method_name(method));
    CHECK(em_method_ordinal(method) && em_method_size(method) && em_method_checksum(method));
    CHECK_OK(em_method_each(manager, visit_method, NULL));
}

/* Nothing is reclaimed before the end, since another thread may be in any call. */
static void step_unload(void)
{
    em_module *module;
    CHECK_OK(em_module_register(manager, "module", code, &module));
    CHECK(em_module_handle(em_method_module(add_method(module))) && *em_module_name(module));
    CHECK_OK(em_method_unload(add_method(NULL)));
    CHECK_OK(em_module_unload(module));
    em_manager_reclaim(manager, 0);
}

static void step_read(void)
{
    em_method *method = add_method(NULL);
    em_snapshot *snapshot;
    CHECK_OK(em_jit_snapshot(optimiser, method, &snapshot));
    em_snapshot_release(snapshot);
    CHECK_OK(em_snapshot_take(method, &snapshot));
    CHECK_EQ(em_snapshot_entries(snapshot), 2 * THRESHOLD);
    em_snapshot_release(snapshot);
    CHECK_OK(em_value_dump(em_profile_find(values, method), sink));
    CHECK_OK(em_profile_reset(em_profile_find(edges, method)));
    em_stats stats = {.size = sizeof stats};
    CHECK_OK(em_manager_stats(manager, &stats));
}

static void step_harmony(void)
{
    const EM_ProfileAccessInterface *table = em_profile_access();
    void *handle = describe_new_method().handle;
    em_profile *profile = table->eb_profiler_create_profile(counts, handle);
    *(uint64_t *)table->eb_profiler_get_entry_counter_addr(profile) = THRESHOLD;
    table->eb_profiler_sync_mode_callback(profile);
    profile = table->value_profiler_create_profile(values, handle, 1, &(uint32_t){GUARD});
    table->value_profiler_add_value(profile, GUARD, 7);
    CHECK_EQ(table->value_profiler_get_top_value(profile, GUARD), 7);
}

static void step_save(void)
{
    em_saved *saved;
    em_saved_method *record;
    em_saved_part part;
    CHECK_OK(em_manager_save(manager, "step.emprof"));
    CHECK_OK(em_saved_merge(&allocator, &(em_saved_input){"step.emprof", 2}, 1, &saved));
    em_saved_destroy(saved);
    CHECK_OK(em_saved_merge_with_progress(&allocator, NULL, 0, NULL, NULL, &saved));
    CHECK_EQ(em_saved_method_open_some(saved, 0, EM_SAVED_VALUES, &record), EM_ERR_ARGUMENT);
    CHECK(!em_saved_method_rows(record, EM_SECTION_TIME, &(em_rows){0}));
    em_saved_destroy(saved);
    CHECK_EQ(em_saved_view(&allocator, "damaged", 7, &saved), EM_ERR_FORMAT);
    CHECK_EQ(em_saved_decode(&allocator, "damaged", 7, &saved), EM_ERR_FORMAT);
    CHECK_OK(em_saved_capture(manager, &saved));
    CHECK_OK(em_saved_write(saved, "copy.emprof"));
    em_saved_destroy(saved);
    CHECK_OK(em_saved_read(&allocator, "copy.emprof", &saved));
    CHECK_OK(em_saved_method_open(saved, 0, &record));
    if (record->part_count) {
        CHECK_OK(em_saved_part_take(record, 0, &part));
        em_snapshot_release(part.snapshot);
    }
    em_saved_method_close(record);
    em_saved_destroy(saved);
}

static void step_log_accesses(void)
{
    const void *subject = describe_new_method().handle;
    em_access_enable_all(manager, true);
    em_access_enable(fields, true);
    em_access_log(fields, subject, EM_ACCESS_WRITE);
    em_access_flush(manager);
    CHECK_OK(em_access_visit(manager, visit_access, NULL));
    em_access_forget(fields, subject);
}

static void step_observe(void)
{
    em_profiler *profiler;
    em_method *method = add_method(NULL);
    const char *start = &code[em_method_checksum(method)];
    em_code range = {.size = sizeof range, .start = start, .bytes = 1, .method = method};
    uint64_t *covered;
    em_profiler_desc desc = {.size = sizeof desc, .release = called_back};
    CHECK_OK(em_profiler_attach(observer, &desc, &profiler));
    CHECK_OK(em_code_register(observer, &range));
    CHECK_OK(em_profiler_subscribe(profiler, EM_EVENT_CODE_LOAD, hear));
    CHECK_OK(em_profiler_filter_calls(profiler, want_calls));
    CHECK_OK(em_profiler_filter_coverage(profiler, visit_method));
    CHECK(em_calls_wanted(observer, method) && em_coverage_wanted(observer, method));
    CHECK_OK(em_coverage_create(observer, method, &(em_coverage_point){0}, 1, &covered));
    CHECK_OK(em_coverage_read(observer, NULL, visit_line, NULL));
    em_method_enter(observer, method);
    em_method_leave(observer, method);
    em_observer_raise(observer, &(em_event){.kind = EM_EVENT_GC});
    CHECK_OK(em_observer_enumerate(observer, hear, NULL));
    CHECK(em_code_find(observer, start, &range));
    CHECK_OK(em_code_unregister(observer, start));
    CHECK_OK(em_profiler_detach(profiler));
}

static void step_trace(void)
{
    static const em_field field = {"count", EM_FIELD_U8, 0};
    char name[32];
    snprintf(name, sizeof name, "type%u", serial++);
    em_record_type desc = {sizeof desc, name, &field, 1, 1, EM_LEVEL_INFO, 0, 0};
    em_trace_options options = {.size = sizeof options, .directory = "traces"};
    const em_record_type *type;
    em_trace *trace;
    CHECK_OK(em_trace_start(observer, &options, &trace));
    CHECK_OK(em_record_define(observer, &desc, &type));
    CHECK(em_records_wanted(observer, type));
    em_raise_records(observer, (em_records_event){type, "x", 1});
    CHECK_OK(em_trace_flush(trace, NULL));
    CHECK_OK(em_trace_stop(trace, NULL));
}

static void step_sample(void)
{
    em_sampling settings = {.size = sizeof settings, .clock = EM_SAMPLE_CPU, .hz = 1000};
    CHECK_OK(em_sampling_set(listener, &settings));
    CHECK(em_sampling_get(listener, &settings) && em_sampling_enabled(observer));
    CHECK_OK(em_sampling_flush(observer, NULL));
}

static void step_lone_observer(void)
{
    static const em_profiler_module module = {EM_PROFILER_VERSION, "linked", start_module};
    em_observer *lone;
    em_profiler *profiler;
    CHECK_OK(em_observer_create(&allocator, &lone));
    CHECK_OK(em_observer_link(lone, &module));
    CHECK_OK(em_observer_load(lone, "linked"));
    CHECK_OK(em_observer_load(lone, "calls:out=calls.txt"));
    CHECK_OK(em_sampling_set_walker(lone, walk_nothing, NULL));
    CHECK(!em_allocations_wanted(lone));
    CHECK_OK(
        em_profiler_attach(lone, &(em_profiler_desc){.size = sizeof(em_profiler_desc)}, &profiler));
    em_observer_fork(lone, EM_FORK_PREPARE);
    em_observer_fork(lone, EM_FORK_PARENT);
    em_profiler_fail(profiler, EM_ERR_SYSTEM, "a test");
    CHECK_EQ(em_observer_shutdown(lone), EM_ERR_SYSTEM);
    em_observer_destroy(lone);
}

/* What needs the world stopped is done to a manager that no other thread knows. */
static void step_lone_manager(void)
{
    static const em_setting key = {"host.key", EM_SETTING_INTEGER, "1", 0, 0, "A key."};
    em_host host = {.size = sizeof host, .allocator = &allocator, .install = install};
    em_jit_desc compiler = {.size = sizeof compiler, .compile = compile, .discard = discard};
    em_collector_desc sites = {.size = sizeof sites, .type = EM_PROFILE_VALUE};
    em_value_desc one = {.size = sizeof one, .count = 1, .kind = EM_VALUE_OBJECT};
    em_method_desc desc = describe_new_method();
    em_manager *lone;
    em_jit *jits[2];
    em_collector *collector;
    em_method *method;
    em_profile *profile;
    CHECK_OK(em_manager_create(&host, &lone));
    CHECK_OK(em_settings_define(lone, &key, 1));
    CHECK_OK(em_settings_load(lone, "/dev/null"));
    CHECK(em_settings_number(lone, key.key) == 1 && em_settings_text(lone, key.key));
    CHECK_OK(em_settings_help(lone, sink));
    CHECK_OK(em_collector_create(lone, &sites, &collector));
    CHECK_OK(em_jit_register(lone, &(em_jit_desc){.size = sizeof compiler}, &jits[0]));
    CHECK_OK(em_jit_register(lone, &compiler, &jits[1]));
    CHECK_OK(em_chain_add(lone, jits, 2, "+name=f"));
    CHECK_OK(em_manager_load(lone, "step.emprof"));
    CHECK_OK(em_method_register(lone, &desc, &method));
    CHECK_EQ(em_method_check_saved(method), EM_ERR_MISMATCH);
    CHECK_OK(em_value_create(collector, method, &one, &profile));
    em_record(em_profile_value_site(profile, 0), em_lane_current(), 1);
    CHECK_OK(em_manager_visit_values(lone, keep_value, NULL));
    em_manager_freeze(lone, true);
    CHECK(*em_manager_frozen_flag(lone));
    em_manager_freeze(lone, false);
    em_manager_fork(lone, EM_FORK_PREPARE);
    em_manager_fork(lone, EM_FORK_PARENT);
    CHECK_OK(em_method_force(method, 1));
    CHECK_OK(em_method_unload(method));
    em_manager_reclaim(lone, em_manager_mark(lone));
    em_manager_stop(lone);
    CHECK_OK(em_manager_shutdown(lone, EM_FOREVER));
    em_manager_destroy(lone);
}

static void step_configure(void)
{
    em_collector_desc desc = {.size = sizeof desc};
    CHECK_OK(em_settings_set(manager, "queue.limit=1000"));
    CHECK_OK(em_collector_set_thresholds(counts, THRESHOLD, THRESHOLD, THRESHOLD));
    CHECK_OK(em_collector_describe(counts, &desc));
    CHECK(em_jit_collector(optimiser, EM_PROFILE_VALUE, EM_ROLE_USES) == values);
}

static void (*const steps[])(void) = {
    step_compile,       step_take_jobs,    step_tick,         step_unload,   step_read,
    step_harmony,       step_save,         step_log_accesses, step_observe,  step_trace,
    step_lone_observer, step_lone_manager, step_sample,       step_configure};
const size_t every_call_steps = sizeof steps / sizeof *steps;

void every_call_step(size_t step)
{
    steps[step]();
}

static em_collector *add_collector(em_profile_type type, em_trigger trigger)
{
    em_collector *collector;
    em_collector_desc desc = {.size = sizeof desc, .type = type, .trigger = trigger};
    CHECK_OK(em_collector_create(manager, &desc, &collector));
    return collector;
}

void every_call_begin(const char *settings, callback_hook *on_callback)
{
    hook = on_callback;
    sink = fopen("/dev/null", "w");
    em_host host = {.size = sizeof host,
                    .settings = settings,
                    .allocator = &allocator,
                    .install = install,
                    .wake = called_back,
                    .name_value = name_value};
    CHECK_OK(em_manager_create(&host, &manager));
    observer = em_manager_observer(manager);
    counts = add_collector(EM_PROFILE_ENTRY_BACKEDGE, EM_TRIGGER_NOTIFY);
    edges = add_collector(EM_PROFILE_EDGE, EM_TRIGGER_NONE);
    values = add_collector(EM_PROFILE_VALUE, EM_TRIGGER_NOTIFY);
    em_jit_desc first = {.size = sizeof first, .generates = {counts, edges, values}};
    em_jit_desc second = {.size = sizeof second,
                          .compile = compile,
                          .discard = discard,
                          .uses = {counts, edges, values},
                          .osr = true};
    CHECK_OK(em_jit_register(manager, &first, NULL));
    CHECK_OK(em_jit_register(manager, &second, &optimiser));
    step_configure();

    em_access_desc kind = {sizeof kind, "field", NULL, name_subject};
    em_profiler_desc profiler = {.size = sizeof profiler};
    em_autosave_desc autosave = {sizeof autosave, "exit.emprof", 0, true};
    CHECK_OK(em_access_declare(manager, &kind, &fields));
    CHECK_OK(em_profiler_attach(observer, &profiler, &listener));
    for (em_event_kind each = 0; each < EM_EVENT_ALLOCATION; each++)
        CHECK_OK(em_profiler_subscribe(listener, each, hear));
    CHECK_OK(em_manager_autosave(manager, &autosave));

    em_method *method = add_method(NULL);
    probed_counter = em_profile_entry(em_profile_find(edges, method));
    probed_site = em_profile_value_site(em_profile_find(values, method), GUARD);
    step_save();
}

void every_call_probe(void)
{
    em_check(probed_counter, em_lane_current());
    em_record(probed_site, em_lane_current(), 1);
}

void every_call_end(void)
{
    em_manager_resume(manager); /* in case a step was cut short after its pause */
    em_method *method = add_method(NULL);
    CHECK_OK(em_manager_wait(manager, EM_FOREVER));
    CHECK_EQ(em_method_tier(method), 1);
    em_manager_reclaim(manager, EM_MARK_NOW);
    CHECK_OK(em_manager_shutdown(manager, EM_FOREVER));
    em_manager_destroy(manager);
}
