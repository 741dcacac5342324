/* The inlining planner, on programs that are only descriptions. */
#include "base/arith.h"
#include "tests/support/mock_host.h"
#include "tests/support/test_allocator.h"

#include <criterion/criterion.h>
#include <math.h>

enum { METHODS = 40, CALLS = 8 };

static mock_host *host;
static em_plan *plan;
static struct described {
    em_method *method;
    em_body body;
    em_call calls[CALLS];
    int asked;
} program[METHODS];

static void set_up(void)
{
    host = mock_host_create(&(mock_options){0});
}

static void tear_down(void)
{
    em_plan_destroy(plan);
    mock_host_destroy(host);
}

TestSuite(plan, .init = set_up, .fini = tear_down);

static em_body *define(int number, uint32_t size, double entries)
{
    struct described *made = &program[number];
    *made = (struct described){
        .method = mock_add(host, "f", size, NULL)->method,
        .body = {sizeof(em_body), size, entries, .calls = made->calls, .optimized = true}};
    return &made->body;
}

/* A callee of -1 makes it indirect. */
static em_call *call(int caller, int callee, double count)
{
    uint32_t key = program[caller].body.call_count++;
    program[caller].calls[key] =
        (em_call){key, .count = count, .callee = callee < 0 ? NULL : program[callee].method};
    return &program[caller].calls[key];
}

static uint64_t value_of(int number)
{
    return (uintptr_t)em_method_handle(program[number].method);
}

static em_status try_plan(em_plan_options options)
{
    options.size = sizeof options;
    em_plan_destroy(plan);
    em_status status = em_plan_create(program->method, &options, &plan);
    for (em_method *wanted; (wanted = em_plan_wanted(plan));) {
        struct described *each = program;
        while (each->method != wanted)
            each++;
        each->asked++;
        status = em_plan_describe(plan, &each->body);
    }
    return status;
}

static const em_plan_node *const *plan_calls(em_plan_options options)
{
    cr_assert_eq(try_plan(options), EM_OK);
    return em_plan_root(plan)->calls;
}

#define SITE(site_kind, events, ...)                                                               \
    (&(em_value_counts){.kind = site_kind,                                                         \
                        .total = events,                                                           \
                        .count = sizeof((em_value_count[]){__VA_ARGS__}) / sizeof(em_value_count), \
                        .top = (em_value_count[]){__VA_ARGS__}})
#define SEEN(what, times) {.value = (what), .count = (times)}

Test(plan, counts_are_scaled_down_the_tree)
{
    define(0, 50, 100), define(1, 30, 4000), define(2, 10, 9000);
    call(0, 1, 1000), call(1, 2, 2000);
    const em_plan_node *middle = plan_calls((em_plan_options){0})[0], *leaf = middle->calls[0];
    cr_assert_eq(middle->scale, 0.25);
    cr_assert_eq(leaf->verdict, EM_VERDICT_INLINED);
    cr_assert_eq(leaf->count, 500);
    cr_assert_eq(leaf->depth, 2);
    cr_assert_eq(em_plan_next(middle), leaf);
    cr_assert_null(em_plan_next(leaf));
}

Test(plan, each_refusal_has_its_reason)
{
    define(0, 50, 100), define(1, 30, 100), define(2, 200, 100), define(3, 100000, 100);
    define(4, 5, 100)->forbidden = true;
    call(0, 1, 0), call(0, 1, 100)->forbidden = true, call(0, 4, 100), call(0, -1, 100);
    call(0, 2, 1), call(0, 3, 100), call(0, 2, 100), call(0, 2, 90);
    const em_plan_node *const *calls = plan_calls((em_plan_options){.budget = 200});
    const char *expected[] = {"never ran",
                              "forbidden by the host",
                              "forbidden by the host",
                              "no likely target",
                              "too large",
                              "too large",
                              "inlined",
                              "over the budget"};
    for (size_t i = 0; i < CALLS; i++)
        cr_expect_str_eq(em_verdict_name(calls[i]->verdict), expected[i], "call %zu", i);
    cr_assert_eq(program[2].asked, 1);
    cr_assert_eq(program[3].asked, 0);
}

Test(plan, recursion_and_depth_are_bounded)
{
    for (int i = 0; i < 5; i++)
        define(i, 1, 100);
    call(0, 0, 100), call(0, 1, 100), call(1, 2, 100), call(2, 3, 100), call(3, 4, 100);
    const em_plan_node *const *calls = plan_calls((em_plan_options){.most_depth = 2});
    cr_assert_eq(calls[0]->verdict, EM_VERDICT_INLINED);
    cr_assert_eq(calls[0]->calls[0]->verdict, EM_VERDICT_RECURSIVE);
    cr_assert_eq(calls[1]->calls[0]->calls[0]->verdict, EM_VERDICT_TOO_DEEP);
}

Test(plan, likely_targets_are_guarded_in_order)
{
    define(0, 50, 1000), define(1, 10, 600), define(2, 5000, 380), define(3, 10, 20);
    call(0, -1, 1000)->targets = SITE(EM_VALUE_TARGET, 1000, SEEN(value_of(1), 600),
                                      SEEN(value_of(2), 380), SEEN(value_of(3), 20));
    const em_plan_node *first = plan_calls((em_plan_options){0})[0], *second = first->next;
    cr_assert(first->verdict == EM_VERDICT_INLINED && first->target.kind == EM_OPERAND_GUARDED);
    cr_assert(first->method == program[1].method && first->count == 600);
    cr_assert(second->verdict == EM_VERDICT_TOO_LARGE && second->target.value == value_of(2));
    cr_assert_null(second->next);
}

Test(plan, a_constant_callback_is_followed_through_helpers_without_a_guard)
{
    define(0, 10, 100), define(3, 8, 1e6), define(4, 8, 1e6);
    em_body *outer = define(1, 10, 800), *inner = define(2, 400, 800);
    outer->parameters = &(em_parameter){0};
    inner->parameters = &(em_parameter){.gain = 10000};
    outer->parameter_count = inner->parameter_count = 1;
    em_call *first = call(0, 1, 100), *second = call(1, 2, 800), *third = call(2, -1, 8e5);
    first->arguments = &(em_operand){EM_OPERAND_CONSTANT, value_of(3)};
    second->arguments = &third->target;
    first->argument_count = second->argument_count = 1;
    third->target = (em_operand){EM_OPERAND_PARAMETER, 0};
    third->targets = SITE(EM_VALUE_TARGET, 1000, SEEN(value_of(4), 1000));

    const em_plan_node *leaf = plan_calls((em_plan_options){0})[0]->calls[0]->calls[0];
    cr_assert(leaf->method == program[3].method && leaf->verdict == EM_VERDICT_INLINED);
    cr_assert(leaf->target.kind == EM_OPERAND_CONSTANT && leaf->count == 1e5 && !leaf->next);

    first->argument_count = 0;
    cr_assert_eq(plan_calls((em_plan_options){0})[0]->calls[0]->verdict, EM_VERDICT_TOO_LARGE);
}

Test(plan, a_nearly_constant_argument_is_guarded_if_that_pays)
{
    define(0, 10, 100);
    const em_value_counts *usual = SITE(EM_VALUE_INTEGER, 100, SEEN(7, 95), SEEN(3, 5));
    em_body *helper = define(1, 40, 100);
    helper->parameters = (em_parameter[]){{500, usual}, {1, usual}};
    helper->parameter_count = 2;
    call(0, 1, 100);
    const em_operand *arguments = plan_calls((em_plan_options){0})[0]->arguments;
    cr_assert(arguments[0].kind == EM_OPERAND_GUARDED && arguments[0].value == 7);
    cr_assert_eq(arguments[1].kind, EM_OPERAND_UNKNOWN);
}

Test(plan, only_a_hot_call_of_a_polluted_helper_is_split_and_only_within_the_budget)
{
    define(0, 10, 1e6);
    em_body *helper = define(1, 40, 4e6), *clean = define(2, 40, 4e6);
    const em_value_counts *mixed =
        SITE(EM_VALUE_INTEGER, 8000000, SEEN(7, 4000000), SEEN(3, 4000000));
    const em_value_counts *pure = SITE(EM_VALUE_INTEGER, 8000000, SEEN(7, 8000000));
    helper->caller_sites = &mixed, clean->caller_sites = &pure;
    helper->caller_site_count = clean->caller_site_count = 1;
    call(0, 1, 1e6), call(0, 1, 9e5), call(0, 1, 100), call(0, 2, 1e6);

    const em_plan_node *const *calls = plan_calls((em_plan_options){.split_budget = 1000});
    cr_assert(calls[0]->verdict == EM_VERDICT_SPLIT && calls[1]->verdict == EM_VERDICT_SPLIT);
    cr_assert(calls[2]->verdict != EM_VERDICT_SPLIT && calls[3]->verdict == EM_VERDICT_INLINED);
    calls = plan_calls((em_plan_options){.split_budget = 79});
    cr_assert(calls[0]->verdict == EM_VERDICT_SPLIT && calls[1]->verdict == EM_VERDICT_INLINED);
    helper->code_size = 100; /* two mixed events are now little of its work */
    cr_assert_eq(plan_calls((em_plan_options){.split_budget = 1000})[0]->verdict,
                 EM_VERDICT_INLINED);
    helper->code_size = 40;
    helper->is_context = true;
    cr_assert_eq(plan_calls((em_plan_options){.split_budget = 1000})[0]->verdict,
                 EM_VERDICT_INLINED);
}

static void define_at_random(uint64_t seed)
{
    for (int i = 0; i < METHODS; i++)
        define(i, (uint32_t)(emi_mix(++seed) % (i % 2 ? 4 : 300)), 100);
    for (int i = 0; i < METHODS * CALLS; i++, seed += 2)
        call(i / CALLS, (int)(emi_mix(seed + 1) % METHODS), (double)(emi_mix(seed) % 500));
}

Test(plan, random_programs_stay_within_the_budget)
{
    for (uint64_t seed = 0; seed < 50; seed++) {
        define_at_random(seed << 32);
        plan_calls((em_plan_options){.budget = 500});
        uint32_t limit = 2 * (500 + program->body.code_size), size = 0, nodes = 0, inlined = 0;
        for (const em_plan_node *node = em_plan_root(plan); (node = em_plan_next(node)); nodes++) {
            cr_assert_eq(node->verdict == EM_VERDICT_INLINED, node->body != NULL);
            size += node->body ? node->code_size : 0;
            inlined += node->body != NULL;
        }
        cr_assert_leq(size, limit);
        cr_assert_leq(nodes, limit + CALLS);
        cr_assert_eq(nodes, (inlined + 1) * CALLS);
        for (int i = 0; i < METHODS; i++)
            cr_assert_leq(program[i].asked, 1);
    }
}

Test(plan, a_bad_description_fails_the_plan_and_names_the_method)
{
    define(0, 10, 100);
    call(0, 0, NAN);
    cr_assert_eq(try_plan((em_plan_options){0}), EM_ERR_ARGUMENT);
    cr_assert(strstr(em_last_error(), "the body of f has a count"));
    cr_assert_null(em_plan_root(plan));
    cr_assert_eq(em_plan_describe(plan, &program->body), EM_ERR_STATE);
    program->body.calls = NULL;
    cr_assert_eq(try_plan((em_plan_options){0}), EM_ERR_ARGUMENT);
}

Test(plan, any_allocation_may_fail)
{
    define_at_random(1);
    em_status status = EM_ERR_MEMORY;
    for (long failing = 1; status != EM_OK; failing++) {
        test_allocator allocator;
        test_allocator_init(&allocator, failing);
        status = try_plan((em_plan_options){.allocator = &allocator.hook, .budget = 100});
        cr_assert_eq(status, allocator.calls < failing ? EM_OK : EM_ERR_MEMORY);
        cr_assert_eq(em_plan_root(plan) != NULL, status == EM_OK);
        em_plan_destroy(plan);
        plan = NULL;
        cr_assert_eq(allocator.live, 0);
    }
}
