/* Registering, unloading, reclaiming, garbage collection and bad arguments. */
#include "base/arith.h"
#include "tests/support/mock_host.h"
#include "tests/support/test_allocator.h"

#include <criterion/criterion.h>

Test(lifetimes, a_method_that_never_crosses_holds_one_allocation_even_with_code)
{
    test_allocator allocator;
    test_allocator_init(&allocator, 0);
    mock_host *host =
        mock_host_create(&(mock_options){.allocator = &allocator.hook, .compiles_tier_0 = true});
    mock_call(mock_add(host, "first", 0, NULL), 1);
    static mock_method record;
    em_method *method;
    long before = allocator.live;
    em_method_desc desc = {.size = sizeof desc, .handle = &record};
    cr_assert_eq(em_method_register(host->manager, &desc, &method), EM_OK);
    cr_assert_eq(em_method_prepare(method, NULL), EM_OK);
    cr_assert_eq(allocator.live, before + 1);
    mock_host_destroy(host);
    cr_assert_eq(allocator.live, 0);
}

static bool unload_and_reuse(mock_host *host, em_job *job)
{
    mock_method *f = em_method_handle(em_job_method(job));
    int freed = host->events[EM_EVENT_METHOD_UNLOAD];
    cr_assert_eq(em_module_unload(em_method_module(f->method)), EM_OK);
    em_manager_reclaim(host->manager, EM_MARK_NOW);
    cr_assert(em_job_is_cancelled(job) && host->events[EM_EVENT_METHOD_UNLOAD] == freed);
    mock_register(host, f, 0, NULL);
    return true;
}

Test(lifetimes, a_result_for_an_unloaded_method_is_discarded_once_and_memory_stays_flat)
{
    test_allocator allocator;
    test_allocator_init(&allocator, 0);
    mock_host *host = mock_host_create(&(mock_options){
        .allocator = &allocator.hook, .threshold = 3, .in_compile = unload_and_reuse});
    mock_method f = {0};
    long settled = 0;
    for (int cycle = 1; cycle <= 10000; cycle++) {
        em_module *module;
        cr_assert_eq(em_module_register(host->manager, "plugin", NULL, &module), EM_OK);
        mock_register(host, &f, 0, module);
        mock_call(&f, 3);
        mock_settle(host);
        cr_assert(host->discards == cycle && mock_tier(&f) == 0 && !f.installed);
        cr_assert_eq(em_method_find(host->manager, &f), f.method);
        cr_assert_eq(em_method_unload(f.method), EM_OK);
        em_manager_reclaim(host->manager, EM_MARK_NOW);
        settled = cycle == 10 ? allocator.live : settled;
    }
    cr_assert_eq(allocator.live, settled);
    cr_assert_eq(host->events[EM_EVENT_MODULE_UNLOAD], 10000);
    mock_host_destroy(host);
}

Test(lifetimes, counters_are_not_reused_until_old_code_has_stopped)
{
    mock_host *host = mock_host_create(&(mock_options){.threshold = 10});
    mock_method *old = mock_add(host, "old", 0, NULL);
    em_counter *counter = em_profile_entry(old->counts[0]);
    uint64_t too_early = em_manager_mark(host->manager);
    cr_assert_eq(em_method_unload(old->method), EM_OK);
    cr_assert_eq(em_method_unload(old->method), EM_ERR_STATE);
    cr_assert_eq(em_method_request(old->method, 1, EM_URGENCY_NOW), EM_ERR_STATE);
    cr_assert_eq(mock_explain(old).state, EM_STATE_UNLOADED);
    em_manager_reclaim(host->manager, too_early);
    mock_method *young = mock_add(host, "young", 0, NULL);
    mock_call(old, 1000);
    mock_settle(host);
    cr_assert(host->attempts == 0 && mock_explain(young).entries == 0);

    em_manager_reclaim(host->manager, em_manager_mark(host->manager));
    mock_method *heir = mock_add(host, "heir", 0, NULL);
    cr_assert_eq(em_profile_entry(heir->counts[0]), counter);
    cr_assert_eq(mock_calls_until_compile(host, heir, 100), 10);
    mock_host_destroy(host);
}

typedef struct census {
    size_t count, module_changes;
    const em_module *module;
} census;

static bool count_method(void *context, em_method *method)
{
    census *seen = context;
    seen->count++;
    seen->module_changes += em_method_module(method) != seen->module;
    seen->module = em_method_module(method);
    return true;
}

Test(lifetimes, modules_keep_track_of_methods_that_come_and_go_in_any_order)
{
    enum { MODULES = 5, METHODS = 60 };
    static char handles[METHODS];
    em_manager *manager;
    em_module *modules[MODULES], *owner[METHODS] = {0};
    uint64_t seed = 1;
    cr_assert_eq(em_manager_create(NULL, &manager), EM_OK);
    for (int i = 0; i < MODULES; i++)
        cr_assert_eq(em_module_register(manager, "m", NULL, &modules[i]), EM_OK);
    for (int step = 0; step < 20000; step++) {
        uint64_t i = emi_random_below(&seed, METHODS);
        em_module **module = &modules[emi_random_below(&seed, MODULES)];
        em_method_desc desc = {.size = sizeof desc, .handle = &handles[i], .module = *module};
        if (step % 50 == 0) {
            cr_assert_eq(em_module_unload(*module), EM_OK);
            cr_assert_eq(em_method_register(manager, &desc, NULL), EM_ERR_STATE);
            for (int j = 0; j < METHODS; j++)
                owner[j] = owner[j] == *module ? NULL : owner[j];
            cr_assert_eq(em_module_register(manager, "m", NULL, module), EM_OK);
            em_manager_reclaim(manager, EM_MARK_NOW);
        } else if (owner[i]) {
            cr_assert_eq(em_method_register(manager, &desc, NULL), EM_ERR_EXISTS);
            cr_assert_eq(em_method_unload(em_method_find(manager, desc.handle)), EM_OK);
            owner[i] = NULL;
        } else {
            cr_assert_eq(em_method_register(manager, &desc, NULL), EM_OK);
            owner[i] = *module;
        }
        census seen = {0};
        cr_assert_eq(em_method_each(manager, count_method, &seen), EM_OK);
        for (int j = 0; j < METHODS; j++) {
            seen.count -= owner[j] != NULL;
            if (em_method_module(em_method_find(manager, &handles[j])) != owner[j])
                cr_assert_fail("step %d, method %d", step, j);
        }
        cr_assert(seen.count == 0 && seen.module_changes <= MODULES);
    }
    em_manager_destroy(manager);
}

Test(lifetimes, handles_of_any_spacing_are_found_as_the_table_grows_and_empties)
{
    enum { METHODS = 5000 };
    static const uintptr_t spacings[] = {1, 16, 200, 1 << 16, (uintptr_t)1 << 40};
    mock_host *host = mock_host_create(&(mock_options){0});
    cr_assert_eq(host->events[EM_EVENT_START], 0);
    for (size_t i = 0; i < sizeof spacings / sizeof *spacings; i++) {
        uintptr_t step = spacings[i], wrong = 0;
        for (uintptr_t n = 1; n <= METHODS; n++) {
            em_method_desc desc = {.size = sizeof desc, .handle = (void *)(n * step)};
            wrong += em_method_register(host->manager, &desc, NULL) != EM_OK;
        }
        for (uintptr_t n = 1; n <= METHODS; n++) {
            void *handle = (void *)((1 + n * 7 % METHODS) * step);
            em_method *method = em_method_find(host->manager, handle);
            wrong += em_method_handle(method) != handle || em_method_unload(method) != EM_OK ||
                     em_method_find(host->manager, handle);
        }
        cr_assert(wrong == 0 && mock_stats(host).methods == 0, "spacing %zu", i);
    }
    cr_assert_eq(host->events[EM_EVENT_START], 1);
    mock_host_destroy(host);
}

static bool unload_each(void *context, em_method *method)
{
    mock_host *host = context;
    cr_assert_eq(em_method_unload(method), EM_OK);
    em_manager_reclaim(host->manager, EM_MARK_NOW);
    cr_assert_str_eq(em_method_name(method), "f");
    return true;
}

Test(lifetimes, nothing_is_freed_during_a_walk)
{
    mock_host *host = mock_host_create(&(mock_options){0});
    for (int i = 0; i < 3; i++)
        mock_add(host, "f", 0, NULL);
    cr_assert_eq(em_method_each(host->manager, unload_each, host), EM_OK);
    cr_assert(host->events[EM_EVENT_METHOD_UNLOAD] == 3 && mock_stats(host).unreclaimed == 0);
    mock_host_destroy(host);
}

enum { A = 0x100, B = 0x200, C = 0x300 };

static bool move_a_onto_dead_b(void *context, em_value_kind kind, uint64_t *value)
{
    (void)context;
    cr_assert_eq(kind, EM_VALUE_OBJECT);
    bool alive = *value != B;
    *value = *value == A ? B : *value;
    return alive;
}

static void expect_collected(const em_snapshot *snapshot)
{
    const em_value_counts *site = em_snapshot_value(snapshot, MOCK_GUARD);
    cr_assert(site->count == 2 && site->unknown == 30);
    cr_assert(site->top[0].value == B && site->top[0].count == 60);
    cr_assert(site->top[1].value == C && site->top[1].count == 10);
}

static bool collect_during_the_compile(mock_host *host, em_job *job)
{
    const em_snapshot *held = em_job_snapshot(job);
    cr_assert_eq(em_manager_visit_values(host->manager, move_a_onto_dead_b, NULL), EM_OK);
    expect_collected(held);
    return true;
}

Test(lifetimes, a_garbage_collector_reaches_profiles_and_the_snapshots_of_jobs)
{
    for (int during = 0; during < 2; during++) {
        mock_host *host = mock_host_create(&(mock_options){
            .threshold = 100, .in_compile = during ? collect_during_the_compile : NULL});
        mock_method *f = mock_add(host, "f", 0, NULL);
        mock_pass(f, A, 60);
        mock_pass(f, B, 30);
        mock_pass(f, C, 10);
        if (!during)
            cr_assert_eq(em_manager_visit_values(host->manager, move_a_onto_dead_b, NULL), EM_OK);
        mock_settle(host);
        cr_assert_eq(mock_entry(f)->guards[0], B);
        em_snapshot *snapshot;
        cr_assert_eq(em_snapshot_take(f->method, &snapshot), EM_OK);
        expect_collected(snapshot);
        em_snapshot_release(snapshot);
        mock_host_destroy(host);
    }
}

typedef struct pair {
    em_manager *manager;
    em_method *methods[2];
    int discards;
} pair;

static void *compile_nothing(void *context, em_job *job)
{
    (void)job;
    return context;
}

static void pair_create(pair *both, const em_allocator *allocator,
                        void (*discard)(void *context, em_method *method, void *code))
{
    em_host host = {.size = sizeof host, .allocator = allocator};
    em_jit_desc jit = {
        .size = sizeof jit, .context = both, .compile = compile_nothing, .discard = discard};
    cr_assert_eq(em_manager_create(&host, &both->manager), EM_OK);
    cr_assert_eq(em_jit_register(both->manager, &jit, NULL), EM_OK);
    for (int i = 0; i < 2; i++) {
        em_method_desc desc = {.size = sizeof desc, .handle = &both->methods[i], .name = "f"};
        cr_assert_eq(em_method_register(both->manager, &desc, &both->methods[i]), EM_OK);
        cr_assert_eq(em_method_prepare(both->methods[i], NULL), EM_OK);
    }
}

static void invalidate_the_other(void *context, em_method *method, void *code)
{
    (void)code;
    pair *both = context;
    both->discards++;
    em_method_invalidate(both->methods[method == both->methods[0]], 1, EM_SITE_NONE, NULL);
}

Test(lifetimes, code_that_is_invalidated_by_a_discard_in_destroy_still_comes_back)
{
    test_allocator allocator;
    test_allocator_init(&allocator, 0);
    pair both = {0};
    pair_create(&both, &allocator.hook, invalidate_the_other);
    em_manager_destroy(both.manager);
    cr_assert(both.discards == 2 && allocator.live == 0);
}

static void capture_the_profile(void *context, em_method *method, void *code)
{
    (void)method;
    (void)code;
    pair *both = context;
    em_saved *saved;
    cr_assert_eq(em_saved_capture(both->manager, &saved), EM_OK);
    em_saved_destroy(saved);
    both->discards++;
}

Test(lifetimes, a_profile_can_be_saved_while_a_method_is_being_reclaimed, .timeout = 120)
{
    pair both = {0};
    pair_create(&both, NULL, capture_the_profile);
    cr_assert_eq(em_method_unload(both.methods[0]), EM_OK);
    em_manager_reclaim(both.manager, EM_MARK_NOW);
    cr_assert_eq(both.discards, 1);
    em_manager_destroy(both.manager);
}

Test(lifetimes, a_stopped_manager_still_gives_a_method_its_first_code)
{
    mock_host *host = mock_host_create(&(mock_options){.threshold = 5, .compiles_tier_0 = true});
    mock_method *f = mock_add(host, "f", 0, NULL);
    cr_assert_eq(em_manager_shutdown(host->manager, 0), EM_OK);
    mock_call(f, 100);
    mock_settle(host);
    cr_assert(mock_tier(f) == 0 && f->attempts == 1);
    cr_assert_eq(em_method_request(f->method, 1, EM_URGENCY_NEXT), EM_ERR_STATE);
    em_manager_destroy(NULL);
    mock_host_destroy(host);
}

Test(lifetimes, bad_arguments_get_a_status_and_harm_nothing)
{
    mock_host *host = mock_host_create(&(mock_options){0}),
              *other = mock_host_create(&host->options);
    em_manager *manager = host->manager, *made = manager;
    em_method *method = mock_add(host, "f", 0, NULL)->method, *out = method;
    em_collector *collector;
    em_module *foreign;
    cr_assert_eq(em_module_register(other->manager, "m", NULL, &foreign), EM_OK);
    const em_status statuses[] = {
        em_manager_create(NULL, NULL),
        em_manager_create(&(em_host){0}, &made),
        em_collector_create(NULL, NULL, &collector),
        em_collector_create(manager, &(em_collector_desc){.size = sizeof(em_collector_desc)},
                            &collector),
        em_collector_set_thresholds(NULL, 1, 1, 1),
        em_jit_register(manager, NULL, NULL),
        em_jit_snapshot(other->jits[1], method, &(em_snapshot *){NULL}),
        em_chain_add(manager, NULL, 1, NULL),
        em_module_register(manager, NULL, NULL, &(em_module *){NULL}),
        em_module_unload(NULL),
        em_module_unload(em_method_module(method)),
        em_method_register(manager, &(em_method_desc){.size = sizeof(em_method_desc)}, &out),
        em_method_register(
            manager, &(em_method_desc){sizeof(em_method_desc), host, "", foreign, 0, 0}, NULL),
        em_method_set_body(NULL, 0, 0),
        em_method_each(manager, NULL, NULL),
        em_method_prepare(NULL, NULL),
        em_method_request(NULL, 0, EM_URGENCY_NOW),
        em_method_request(method, 2, EM_URGENCY_NOW),
        em_method_force(NULL, 0),
        em_method_invalidate(NULL, 0, 0, NULL),
        em_method_invalidate(method, 1, 0, NULL),
        em_method_explain(method, NULL),
        em_method_unload(NULL),
        em_manager_wait(NULL, 0),
        em_manager_stats(manager, &(em_stats){0}),
        em_manager_visit_values(manager, NULL, NULL),
        em_manager_shutdown(NULL, 0),
        em_settings_set(manager, NULL),
        em_settings_help(manager, NULL),
    };
    for (size_t i = 0; i < sizeof statuses / sizeof *statuses; i++)
        cr_assert_eq(statuses[i], EM_ERR_ARGUMENT, "call %zu", i);
    cr_assert(!made && !out && !collector);
    cr_assert(!em_method_find(NULL, host) && !em_method_entry(NULL) && !em_job_take(method, 64));
    cr_assert(!em_job_method(NULL) && !em_job_snapshot(NULL) && !em_manager_poll(NULL, 1));
    cr_assert_null(em_tick16_trip(manager, NULL, 0, &(int16_t){EM_TICK_TRIP}));
    cr_assert(em_method_guard_failed(method, 99, 0, 1000), "no such version is valid");
    cr_assert_eq(em_method_request(method, 1, EM_URGENCY_NOW), EM_OK);
    mock_host_destroy(host);
    mock_host_destroy(other);
}
