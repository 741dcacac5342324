/* The default policy's weighing of cost and benefit. */
#include "em/policy/fit.h"
#include "tests/support/mock_host.h"

#include <em/watch.h>

#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#define MILLISECOND UINT64_C(1000000)

/* A call of a method of size 100 is guessed to take 100 ns, and code to be three times as fast. So
 * 150,000 calls repay a compile of 10 ms. */
enum { BREAK_EVEN = 150000, PLENTY = 10 * BREAK_EVEN };

static mock_host *slow_host(const char *settings)
{
    return mock_host_create(&(mock_options){.settings = settings, .compile_ns = 10 * MILLISECOND});
}

static uint64_t calls_for_new_method(mock_host *host)
{
    return mock_calls_until_compile(host, mock_add(host, "f", 100, NULL), PLENTY);
}

static void expect_near(double actual, double expected)
{
    cr_assert(fabs(actual / expected - 1) < 0.01, "%g is not about %g", actual, expected);
}

Test(cost, the_first_compile_follows_the_threshold_and_later_ones_its_cost)
{
    mock_host *host = slow_host(NULL);
    cr_assert_eq(calls_for_new_method(host), 1000);
    expect_near((double)calls_for_new_method(host), BREAK_EVEN);
    cr_assert_eq(em_settings_set(host->manager, "patience=2"), EM_OK);
    expect_near((double)calls_for_new_method(host), 2 * BREAK_EVEN);
    mock_host_destroy(host);
}

Test(cost, a_spare_core_makes_a_compile_cheap_unless_it_is_synchronous)
{
    mock_host *host = slow_host("spare_cores=1");
    calls_for_new_method(host);
    cr_assert_lt(calls_for_new_method(host), BREAK_EVEN / 10);
    cr_assert_eq(em_settings_set(host->manager, "sync=on"), EM_OK);
    expect_near((double)calls_for_new_method(host), BREAK_EVEN);
    mock_host_destroy(host);
}

Test(cost, a_threshold_that_is_set_is_kept_and_a_repeatable_run_learns_nothing)
{
    const char *settings[] = {"threshold.entry=1000", "repeatable=on"};
    for (size_t i = 0; i < 2; i++) {
        mock_host *host = slow_host(settings[i]);
        for (int methods = 0; methods < 3; methods++)
            cr_assert_eq(calls_for_new_method(host), 1000);
        mock_host_destroy(host);
    }
}

Test(cost, reported_time_replaces_the_guess_and_teaches_the_speedup)
{
    mock_host *host = slow_host(NULL);
    calls_for_new_method(host);
    mock_method *slow = mock_add(host, "slow", 100, NULL),
                *next = mock_add(host, "next", 100, NULL);
    em_method_add_time(slow->method, 0, 10000, 10);
    expect_near((double)mock_calls_until_compile(host, slow, PLENTY), (double)BREAK_EVEN / 10);

    /* Its code saves a fifth, where two thirds were expected. */
    em_method_add_time(slow->method, 1, 800 * MOCK_SECOND, MOCK_SECOND);
    em_method_add_time(next->method, 0, 10000, 10);
    expect_near((double)mock_calls_until_compile(host, next, PLENTY), 50000);
    mock_host_destroy(host);
}

/* Runs a method whose calls take a quarter of the guess, with a sample each 2 ms. */
static void run_sampled(mock_host *host, int samples)
{
    mock_method *f = mock_add(host, "sampled", 100, NULL);
    for (int i = 0; i < samples; i++) {
        em_method_add_time(f->method, 0, 2 * MILLISECOND, 0);
        mock_call(f, 80000);
    }
}

/* The time that 400 calls of a new method are thought to take. */
static double spent_ms_of(mock_host *host, const char *name)
{
    mock_method *f = mock_add(host, name, 100, NULL);
    em_method_heat(f->method, 400);
    return (double)mock_explain(f).saving_ns * 1.5 / MILLISECOND;
}

Test(cost, samples_of_one_method_correct_the_guess_for_others_and_for_later_runs)
{
    char path[] = "/tmp/em-cost-XXXXXX";
    close(mkstemp(path));
    mock_host *host = slow_host("patience=1000");
    calls_for_new_method(host);
    expect_near(spent_ms_of(host, "first"), 0.04);
    run_sampled(host, 100);
    double spent_ms = spent_ms_of(host, "second");
    cr_assert(spent_ms > 0.0095 && spent_ms < 0.011, "%g", spent_ms);
    cr_assert_eq(em_manager_save(host->manager, path), EM_OK);
    mock_host_destroy(host);
    host = slow_host("patience=1000");
    cr_assert_eq(em_manager_load(host->manager, path), EM_OK);
    unlink(path);
    expect_near(spent_ms_of(host, "third"), spent_ms);
    mock_host_destroy(host);
}

Test(cost, a_methods_own_samples_count_for_more_as_they_add_up)
{
    const emi_fit fit = {.guessed_ns = 1e9, .timed_ns = 1e9};
    cr_assert_lt(emi_fit_spent_ns(&fit, 1e4, 2e6), 2e4); /* one sample may be chance */
    expect_near(emi_fit_spent_ns(&fit, 1e9, 3e9), 3e9);
    cr_assert_lt(emi_fit_spent_ns(&fit, 20e6, 0), 4e6);
}

Test(cost, a_method_whose_time_is_never_reported_is_compiled_all_the_same)
{
    mock_host *host = slow_host(NULL);
    calls_for_new_method(host);
    run_sampled(host, 1);
    mock_method *f = mock_add(host, "f", 100, NULL);
    for (int i = 0; i < 400 && mock_tier(f) == 0; i++) {
        em_method_heat(f->method, BREAK_EVEN);
        mock_settle(host);
    }
    cr_assert_eq(mock_tier(f), 1);
    mock_host_destroy(host);
}

static void *compile_at_once(void *context, em_job *job)
{
    (void)context;
    return em_job_method(job);
}

/* Heats so many methods in turn, and returns the calls of each before one is compiled. */
static double calls_until_one_compiles(em_manager *manager, char *handles, int count)
{
    enum { STEP = 1000 };
    em_method *methods[4];
    for (int i = 0; i < count; i++) {
        em_method_desc desc = {.size = sizeof desc, .handle = &handles[i], .code_size = 100};
        cr_assert_eq(em_method_register(manager, &desc, &methods[i]), EM_OK);
    }
    for (int calls = STEP; calls <= PLENTY; calls += STEP) {
        for (int i = 0; i < count; i++)
            em_method_heat(methods[i], STEP);
        if (em_manager_poll(manager, 1))
            return calls;
    }
    return 0;
}

/* Its JIT takes 40 ms to start. */
static em_manager *manager_with_startup(const char *settings, uint64_t compile_ns)
{
    em_manager *manager;
    em_host host = {.size = sizeof host, .settings = settings};
    em_jit_desc jits[] = {{.size = sizeof *jits},
                          {.size = sizeof *jits,
                           .compile = compile_at_once,
                           .compile_ns = compile_ns,
                           .startup_ns = 40 * MILLISECOND}};
    cr_assert_eq(em_manager_create(&host, &manager), EM_OK);
    for (int i = 0; i < 2; i++)
        cr_assert_eq(em_jit_register(manager, &jits[i], NULL), EM_OK);
    return manager;
}

Test(cost, hot_methods_share_the_price_of_starting_a_jit_which_is_paid_once)
{
    for (int count = 1; count <= 4; count += 3) {
        em_manager *manager = manager_with_startup("decay=0", 10 * MILLISECOND);
        char handles[5];
        expect_near(calls_until_one_compiles(manager, handles, count),
                    (double)BREAK_EVEN * (1 + 4.0 / count));
        if (count == 1)
            expect_near(calls_until_one_compiles(manager, &handles[4], 1), BREAK_EVEN);
        em_manager_destroy(manager);
    }
}

Test(cost, patience_applies_to_a_start_that_is_shared)
{
    em_manager *manager = manager_with_startup("decay=0, patience=2", 10 * MILLISECOND);
    char handles[4];
    expect_near(calls_until_one_compiles(manager, handles, 4), 2 * 2 * BREAK_EVEN);
    em_manager_destroy(manager);
}

Test(cost, a_start_is_shared_though_the_compile_time_is_unknown)
{
    em_manager *manager = manager_with_startup("decay=0", 0);
    char handles[4];
    expect_near(calls_until_one_compiles(manager, handles, 4), BREAK_EVEN);
    em_manager_destroy(manager);
}

Test(cost, the_explanation_gives_the_sum)
{
    mock_host *host = slow_host(NULL);
    calls_for_new_method(host);
    mock_method *f = mock_add(host, "f", 100, NULL);
    mock_call(f, 1000);
    em_explanation why = mock_explain(f);
    expect_near((double)why.saving_ns, 1e5 * 2 / 3);
    expect_near((double)why.price_ns, 10 * MILLISECOND);
    cr_assert(
        strstr(why.text, "3x faster would save 0.0667 of its 0.1 ms, against a price of 10 ms"),
        "%s", why.text);
    mock_host_destroy(host);
}

Test(cost, the_queue_is_in_order_of_time_saved_for_time_spent)
{
    mock_host *host = slow_host("spare_cores=1");
    calls_for_new_method(host);
    mock_method *busy = mock_add(host, "busy", 100, NULL),
                *slow = mock_add(host, "slow", 100, NULL);
    em_method_add_time(slow->method, 0, 100000, 1);
    mock_call(busy, 50000);
    mock_call(slow, 1000);
    cr_assert_eq(mock_explain(slow).queue_place, 1);
    cr_assert_eq(mock_explain(busy).queue_place, 2);
    mock_host_destroy(host);
}

Test(cost, costs_are_kept_in_saved_profiles)
{
    char path[] = "/tmp/em-cost-XXXXXX";
    close(mkstemp(path));
    mock_host *host = slow_host(NULL);
    calls_for_new_method(host);
    cr_assert_eq(em_manager_save(host->manager, path), EM_OK);
    mock_host_destroy(host);
    host = slow_host(NULL);
    cr_assert_eq(em_manager_load(host->manager, path), EM_OK);
    unlink(path);
    expect_near((double)mock_calls_until_compile(host, mock_add(host, "new", 100, NULL), PLENTY),
                BREAK_EVEN);
    mock_host_destroy(host);
}

Test(cost, the_fit_finds_the_exponent_and_outgrows_a_wrong_prior)
{
    emi_fit fit = {0};
    cr_assert_eq(emi_fit_compile_ns(&fit, 0, 1), 0);
    expect_near(emi_fit_compile_ns(&fit, 1000, 3), 2000);
    for (int i = 0; i < 5000; i++)
        emi_fit_add_compile(&fit, i % 50, 7000 * pow(1 + i % 50, 1.3));
    expect_near(emi_fit_compile_ns(&fit, 1e6, 99), 7000 * pow(100, 1.3));
}

Test(cost, a_loop_gets_an_entry_only_if_a_frame_stays_in_it)
{
    mock_host *host = mock_host_create(
        &(mock_options){.settings = "sync=on", .compile_ns = 10 * MILLISECOND, .osr = true});
    calls_for_new_method(host);
    mock_method *brief = mock_add(host, "brief", 100, NULL),
                *stuck = mock_add(host, "stuck", 100, NULL);
    for (int calls = 0; calls < PLENTY / 100 && mock_tier(brief) == 0; calls++) {
        mock_call(brief, 1);
        cr_assert_null(mock_loop(brief, 0, 100));
    }
    cr_assert(mock_tier(brief) == 1 && brief->attempts == 1);
    mock_call(stuck, 1);
    cr_assert_not_null(mock_loop(stuck, 0, PLENTY));
    cr_assert_eq(mock_tier(stuck), 0);
    mock_host_destroy(host);
}
