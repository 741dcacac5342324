/* What becomes of code that inlined a method, and of contexts. */
#include "tests/support/mock_host.h"
#include "tests/support/saved_host.h"

#include <criterion/criterion.h>

static mock_host *host;
static mock_method *caller, *callee;
static em_method *called; /* by the caller, as its compile describes it */
static em_verdict verdict;
static void (*before_plan)(void), (*meanwhile)(void);

static bool inline_by_plan(mock_host *unused, em_job *job)
{
    (void)unused;
    if (em_job_method(job) != caller->method)
        return true;
    em_call call = {.count = 100, .callee = called};
    if (before_plan)
        before_plan();
    em_plan *plan;
    cr_assert_eq(em_job_plan(job, NULL, &plan), EM_OK);
    for (em_method *method; (method = em_plan_wanted(plan));)
        em_plan_describe(plan, &(em_body){sizeof(em_body), 10, 100, .calls = &call,
                                          .call_count = method == caller->method});
    if (meanwhile)
        meanwhile();
    verdict = em_plan_root(plan)->calls[0]->verdict;
    em_plan_destroy(plan);
    return true;
}

static void set_up(void)
{
    host = mock_host_create(&(mock_options){
        .threshold = 100, .in_compile = inline_by_plan, .settings = "context.budget=25"});
    caller = mock_add(host, "caller", 10, NULL);
    callee = mock_add(host, "callee", 10, NULL);
    called = callee->method;
}

static void tear_down(void)
{
    mock_host_destroy(host);
}

TestSuite(inlining, .init = set_up, .fini = tear_down);

static void compile_caller(void)
{
    cr_assert_eq(em_method_request(caller->method, 1, EM_URGENCY_NOW), EM_OK);
    cr_assert_eq(mock_tier(caller), 1);
}

static void invalidate_callee(void)
{
    before_plan = meanwhile = NULL;
    cr_assert_eq(em_method_invalidate(callee->method, EM_VERSION_ALL, EM_SITE_NONE, NULL), EM_OK);
}

Test(inlining, invalidating_a_callee_invalidates_the_caller_and_says_why)
{
    compile_caller();
    invalidate_callee();
    cr_assert_eq(mock_tier(caller), 0);
    em_history history[EM_MAX_HISTORY];
    cr_assert_eq(em_method_history(caller->method, history), 2);
    cr_assert_str_eq(history[1].reason, "it inlined callee, which was invalidated");
    cr_assert_eq(mock_explain(caller).deopts, 0);
}

Test(inlining, a_failed_guard_in_the_callees_own_code_spares_the_caller)
{
    cr_assert_eq(em_method_request(callee->method, 1, EM_URGENCY_NOW), EM_OK);
    compile_caller();
    em_method_invalidate(callee->method, EM_VERSION_ALL, MOCK_GUARD, NULL);
    cr_assert(mock_tier(callee) == 0 && mock_tier(caller) == 1);
}

Test(inlining, a_callee_that_is_forced_down_is_not_inlined_until_it_is_let_go)
{
    compile_caller();
    cr_assert_eq(em_method_force(callee->method, 1), EM_OK);
    cr_assert_eq(mock_tier(caller), 1);
    cr_assert_eq(em_method_force(callee->method, 0), EM_OK);
    cr_assert_eq(mock_tier(caller), 0);
    compile_caller();
    cr_assert_eq(verdict, EM_VERDICT_HELD);
    invalidate_callee();
    cr_assert_eq(mock_tier(caller), 1);
}

Test(inlining, either_may_be_unloaded_and_reclaimed_first)
{
    compile_caller();
    em_method_unload(callee->method);
    cr_assert_eq(mock_tier(caller), 0);
    em_manager_reclaim(host->manager, EM_MARK_NOW);

    callee = mock_add(host, "callee", 10, NULL);
    called = callee->method;
    compile_caller();
    em_method_unload(caller->method);
    em_manager_reclaim(host->manager, EM_MARK_NOW);
    invalidate_callee();
    cr_assert_eq(mock_stats(host).invalidated, 1);
}

Test(inlining, a_callee_that_changes_during_the_compile_has_it_made_again)
{
    meanwhile = invalidate_callee;
    compile_caller();
    cr_assert_eq(caller->attempts, 2);
    cr_assert_eq(mock_stats(host).cancelled, 1);
}

Test(inlining, so_does_one_that_changes_before_the_plan_is_complete)
{
    before_plan = invalidate_callee;
    compile_caller();
    cr_assert_eq(caller->attempts, 2);
    cr_assert_eq(mock_stats(host).cancelled, 1);
}

Test(inlining, an_absorbed_callee_loses_its_waiting_job)
{
    mock_call(callee, 100);
    cr_assert_eq(mock_explain(callee).state, EM_STATE_QUEUED);
    compile_caller();
    mock_settle(host);
    cr_assert_eq(callee->attempts, 0);
}

Test(inlining, contexts_are_named_bounded_and_go_with_their_origin)
{
    static char handles[3];
    em_method *refused;
    cr_assert_eq(em_method_split(callee->method, caller->method, 7, &handles[0], &called), EM_OK);
    cr_assert_str_eq(em_method_name(called), "callee@caller:7");
    cr_assert_eq(em_method_split(called, caller->method, 1, &handles[1], &refused),
                 EM_ERR_ARGUMENT);
    cr_assert_eq(em_method_split(callee->method, caller->method, 8, &handles[1], &called), EM_OK);
    cr_assert_eq(em_method_split(callee->method, caller->method, 9, &handles[2], &refused),
                 EM_ERR_LIMIT);
    cr_assert(!refused && !em_method_find(host->manager, &handles[2]));

    compile_caller();
    invalidate_callee();
    cr_assert_eq(mock_tier(caller), 0);
    em_method_unload(callee->method);
    cr_assert(!em_method_find(host->manager, &handles[0]) &&
              !em_method_find(host->manager, &handles[1]));
    cr_assert_eq(em_method_split(caller->method, caller->method, 0, &handles[2], &called), EM_OK);
}

typedef struct bare_host {
    em_manager *manager;
    em_jit *jit;
    em_method *user;
    em_profile *values;
} bare_host;

/* It has no callbacks, and two methods. The handle of the one called "target" is `target`. */
static bare_host open_bare_host(const char *loaded, void *target)
{
    static char user_handle;
    bare_host made;
    em_collector *collector;
    em_collector_desc values = {sizeof values, EM_PROFILE_VALUE, .trigger = EM_TRIGGER_NONE};
    em_method_desc first = {sizeof first, target, .name = "target"};
    em_method_desc second = {sizeof second, &user_handle, .name = "user"};
    em_value_desc site = {sizeof site, .count = 1, .kind = EM_VALUE_TARGET};
    cr_assert_eq(em_manager_create(&(em_host){.size = sizeof(em_host)}, &made.manager), EM_OK);
    cr_assert_eq(em_collector_create(made.manager, &values, &collector), EM_OK);
    em_jit_desc jit = {sizeof jit, .generates = {collector}};
    cr_assert_eq(em_jit_register(made.manager, &jit, &made.jit), EM_OK);
    cr_assert(!loaded || em_manager_load(made.manager, loaded) == EM_OK);
    cr_assert_eq(em_method_register(made.manager, &first, NULL), EM_OK);
    cr_assert_eq(em_method_register(made.manager, &second, &made.user), EM_OK);
    cr_assert_eq(em_value_create(collector, made.user, &site, &made.values), EM_OK);
    return made;
}

Test(inlining, a_target_that_is_a_handle_is_saved_by_name_and_found_again)
{
    static char before, after;
    const char *path = saved_path("targets");
    bare_host first = open_bare_host(NULL, &before);
    for (int i = 0; i < 100; i++)
        em_record(em_profile_value_site(first.values, 0), em_lane_current(), (uintptr_t)&before);
    cr_assert_eq(em_manager_save(first.manager, path), EM_OK);
    em_manager_destroy(first.manager);

    bare_host second = open_bare_host(path, &after);
    em_snapshot *snapshot;
    cr_assert_eq(em_jit_snapshot(second.jit, second.user, &snapshot), EM_OK);
    const em_value_counts *site = em_snapshot_value(snapshot, 0);
    cr_assert(site->count == 1 && site->top->value == (uintptr_t)&after);
    em_snapshot_release(snapshot);

    em_method_unload(em_method_find(second.manager, &after));
    cr_assert_eq(em_jit_snapshot(second.jit, second.user, &snapshot), EM_OK);
    cr_assert_eq(em_snapshot_value(snapshot, 0)->count, 0);
    em_snapshot_release(snapshot);
    em_manager_destroy(second.manager);
}

Test(inlining, the_plan_is_saved_with_its_method)
{
    mock_call(caller, 1);
    compile_caller();
    em_saved *saved;
    cr_assert_eq(em_saved_capture(host->manager, &saved), EM_OK);
    em_rows rows;
    size_t index = 0;
    while (index < 2 && !em_saved_rows(saved, index, EM_SECTION_PLAN, &rows))
        index++;
    cr_assert(em_rows_next(&rows));
    cr_assert(rows.row[0].number == 1 && rows.row[3].number == 100);
    cr_assert_eq(rows.row[6].number, EM_VERDICT_INLINED);
    cr_assert_str_eq(rows.row[7].text, "callee");
    cr_assert_not(em_rows_next(&rows));
    em_saved_destroy(saved);
}
