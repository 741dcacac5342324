#include "tests/support/mock_host.h"

#include "tests/support/check.h"

static uint64_t read_clock(void *context)
{
    return ((mock_host *)context)->now_ns;
}

static bool keep_value(void *context, em_value_kind kind, uint64_t *value)
{
    (void)context;
    (void)kind;
    return value != NULL;
}

static void reenter(mock_host *host)
{
    if (!host->options.reenters)
        return;
    mock_stats(host);
    em_manager_visit_values(host->manager, keep_value, NULL);
}

static void install(void *context, em_method *method, uint32_t site, void *code)
{
    reenter(context);
    mock_method *mock = em_method_handle(method);
    if (site == EM_SITE_NONE)
        mock->installed = code;
    else
        mock->installed_at[site] = code;
}

static void wake(void *context)
{
    reenter(context);
    ((mock_host *)context)->wakes++;
}

static void *start_worker(void *context)
{
    reenter(context);
    ((mock_host *)context)->live_workers++;
    return context;
}

static void stop_worker(void *context, void *worker)
{
    CHECK(worker == context);
    reenter(context);
    ((mock_host *)context)->live_workers--;
}

static void note_profile_ready(void *context, em_method *method, em_collector *collector)
{
    CHECK(em_profile_find(collector, method));
    reenter(context);
    ((mock_host *)context)->profiles_ready++;
}

static void discard(void *context, em_method *method, void *code)
{
    mock_host *host = context;
    CHECK(method);
    reenter(context);
    host->live_code--;
    host->discards++;
    free(code);
}

static void count_event(void *context, const em_event *event)
{
    reenter(context);
    ((mock_host *)context)->events[event->kind]++;
}

static bool should_fail(mock_host *host)
{
    int left = host->failing_compiles;
    while (left > 0 && !atomic_compare_exchange_weak(&host->failing_compiles, &left, left - 1))
        continue;
    return left != 0;
}

void *mock_compile(void *context, em_job *job)
{
    mock_host *host = context;
    mock_method *method = em_method_handle(em_job_method(job));
    int turn = host->attempts++;
    if (turn < MOCK_LOG)
        host->log[turn] = method;
    reenter(context);
    method->attempts++;
    host->now_ns += host->options.compile_ns;
    if (should_fail(host))
        return em_job_fail(job, host->options.failure, "the mock was told to fail");
    if (host->options.in_compile && !host->options.in_compile(host, job))
        return NULL;

    mock_code *code = malloc(sizeof *code);
    CHECK(code);
    *code = (mock_code){em_job_tier(job), em_job_site(job), em_job_version(job), 0, {0}};
    const em_value_counts *site = em_snapshot_value(em_job_snapshot(job), MOCK_GUARD);
    if (site && code->tier > 0 && em_job_may_speculate(job, MOCK_GUARD)) {
        code->guard_count = em_advise_guards(site);
        for (size_t i = 0; i < code->guard_count; i++)
            code->guards[i] = site->top[i].value;
    }
    host->live_code++;
    return code;
}

static void add_tier(mock_host *host, uint32_t tier)
{
    static const char *const names[MOCK_TIERS] = {"t0", "t1", "t2", "t3"};
    const mock_options *options = &host->options;
    em_collector_desc counts = {sizeof counts,     EM_PROFILE_ENTRY_BACKEDGE, options->trigger,
                                names[tier],       options->threshold,        options->threshold,
                                options->threshold};
    if (tier + 1 < options->tiers)
        CHECK_OK(em_collector_create(host->manager, &counts, &host->counts[tier]));
    em_jit_desc jit = {.size = sizeof jit,
                       .name = names[tier],
                       .context = host,
                       .compile = tier || options->compiles_tier_0 ? mock_compile : NULL,
                       .discard = discard,
                       .profile_ready = note_profile_ready,
                       .generates = {host->counts[tier], tier ? NULL : host->values},
                       .uses = {tier ? host->counts[tier - 1] : NULL, host->values},
                       .osr = tier && options->osr,
                       .side_exits = options->side_exits};
    CHECK_OK(em_jit_register(host->manager, &jit, &host->jits[tier]));
}

mock_host *mock_host_create(const mock_options *options)
{
    mock_host *host = calloc(1, sizeof *host);
    CHECK(host);
    host->options = *options;
    host->options.tiers = options->tiers ? options->tiers : 2;
    host->failing_compiles = options->failing_compiles;
    em_host hooks = {.size = sizeof hooks,
                     .context = host,
                     .allocator = options->allocator,
                     .now_ns = read_clock,
                     .policy = options->policy,
                     .install = install,
                     .wake = wake,
                     .worker_start = start_worker,
                     .worker_stop = stop_worker};
    CHECK_OK(em_manager_create(&hooks, &host->manager));

    em_profiler *profiler;
    em_profiler_desc listener = {.size = sizeof listener, .state = host};
    CHECK_OK(em_profiler_attach(em_manager_observer(host->manager), &listener, &profiler));
    for (em_event_kind kind = EM_EVENT_START; kind <= EM_EVENT_RESUME; kind++)
        CHECK_OK(em_profiler_subscribe(profiler, kind, count_event));

    em_collector_desc values = {.size = sizeof values, .type = EM_PROFILE_VALUE};
    CHECK_OK(em_collector_create(host->manager, &values, &host->values));
    for (uint32_t tier = 0; tier < host->options.tiers; tier++)
        add_tier(host, tier);
    CHECK_OK(em_settings_set(host->manager, options->settings ? options->settings : ""));
    return host;
}

void mock_host_destroy(mock_host *host)
{
    CHECK_OK(em_manager_shutdown(host->manager, EM_FOREVER));
    em_stats stats = mock_stats(host);
    em_manager_destroy(host->manager);
    CHECK_EQ(stats.compiled + stats.failed + stats.cancelled, stats.requested);
    CHECK_EQ(host->events[EM_EVENT_COMPILE_QUEUED], stats.requested);
    CHECK_EQ(host->events[EM_EVENT_COMPILE_DONE], stats.compiled);
    CHECK_EQ(host->events[EM_EVENT_COMPILE_FAILED], stats.failed + stats.cancelled);
    CHECK_EQ(host->events[EM_EVENT_DEOPTIMIZE], stats.invalidated);
    CHECK_EQ(host->events[EM_EVENT_SHUTDOWN], 1);
    CHECK_EQ(host->live_code, 0);
    CHECK_EQ(host->live_workers, 0);
    for (mock_method *method = host->methods, *next; method; method = next) {
        next = method->next;
        free(method);
    }
    free(host);
}

void mock_register(mock_host *host, mock_method *method, uint32_t size, em_module *module)
{
    static const uint32_t sites[MOCK_SITES] = {0, 1, 2, 3, 4, 5, 6, 7}, guard = MOCK_GUARD;
    em_method_desc desc = {sizeof desc, method, method->name, module, size, 0};
    em_backedge_desc loops = {sizeof loops, sites, MOCK_SITES};
    em_value_desc values = {sizeof values, &guard, 1, NULL, EM_VALUE_OBJECT};
    CHECK_OK(em_method_register(host->manager, &desc, &method->method));
    for (uint32_t tier = 0; tier + 1 < host->options.tiers; tier++)
        CHECK_OK(
            em_backedge_create(host->counts[tier], method->method, &loops, &method->counts[tier]));
    CHECK_OK(em_value_create(host->values, method->method, &values, &method->values));
}

mock_method *mock_add(mock_host *host, const char *name, uint32_t size, em_module *module)
{
    mock_method *method = calloc(1, sizeof *method);
    CHECK(method);
    snprintf(method->name, sizeof method->name, "%s", name);
    method->next = atomic_exchange(&host->methods, method);
    mock_register(host, method, size, module);
    return method;
}

void mock_call(mock_method *method, uint64_t times)
{
    em_lane lane = em_lane_current();
    while (times--) {
        uint32_t tier = mock_tier(method);
        if (tier == EM_TIER_NONE)
            CHECK_OK(em_method_prepare(method->method, NULL));
        em_profile *counts = method->counts[tier == EM_TIER_NONE ? 0 : tier];
        if (counts)
            em_check(em_profile_entry(counts), lane);
    }
}

mock_code *mock_loop(mock_method *method, uint32_t site, uint64_t times)
{
    em_counter *counter = em_profile_counter(method->counts[0], site);
    em_lane lane = em_lane_current();
    mock_code *code = NULL;
    while (times-- && !code)
        code = em_check(counter, lane);
    return code;
}

uint64_t mock_pass(mock_method *method, uint64_t value, uint64_t times)
{
    uint64_t misses = 0;
    while (times--) {
        const mock_code *code = mock_entry(method);
        if (!code || code->tier == 0) {
            em_record(em_profile_value_site(method->values, MOCK_GUARD), em_lane_current(), value);
            mock_call(method, 1);
            continue;
        }
        bool hit = code->guard_count == 0;
        for (size_t i = 0; i < code->guard_count; i++)
            hit |= code->guards[i] == value;
        misses += !hit;
        if (!hit)
            em_method_guard_failed(method->method, code->version, MOCK_GUARD, 1);
    }
    return misses;
}

uint64_t mock_calls_until_compile(mock_host *host, mock_method *method, uint64_t most)
{
    int before = method->attempts;
    for (uint64_t calls = 1; calls <= most; calls++) {
        mock_call(method, 1);
        em_manager_poll(host->manager, SIZE_MAX);
        if (method->attempts != before)
            return calls;
    }
    return 0;
}

void mock_settle(mock_host *host)
{
    CHECK_OK(em_manager_wait(host->manager, EM_FOREVER));
}

em_stats mock_stats(mock_host *host)
{
    em_stats stats = {.size = sizeof stats};
    CHECK_OK(em_manager_stats(host->manager, &stats));
    return stats;
}

em_explanation mock_explain(mock_method *method)
{
    em_explanation explanation = {.size = sizeof explanation};
    CHECK_OK(em_method_explain(method->method, &explanation));
    return explanation;
}
