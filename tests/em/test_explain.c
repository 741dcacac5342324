/* What em_method_explain() says must be true. */
#include "tests/support/mock_host.h"

#include <criterion/criterion.h>

#include <string.h>

static void expect_words(mock_method *method, const char *present, const char *absent)
{
    em_explanation why = mock_explain(method);
    cr_assert(strstr(why.text, present) && !strstr(why.text, absent), "%s", why.text);
    cr_assert(!why.due_entries || why.due_entries > why.entries, "%s", why.text);
    cr_assert(!why.due_backedges || why.due_backedges > why.backedges, "%s", why.text);
}

Test(explain, a_method_whose_loop_has_code_is_not_called_cold)
{
    mock_host *host = mock_host_create(&(mock_options){.threshold = 100, .osr = true});
    mock_method *method = mock_add(host, "main", 10, NULL);
    mock_call(method, 1);
    mock_loop(method, 2, 5000);
    expect_words(method, "queued for tier 1 at site 2", "hot enough");
    mock_settle(host);
    expect_words(method, "its loop at site 2 has code in tier 1", "hot enough");
    mock_host_destroy(host);
}

static em_decision put_off(void *host, const em_policy_input *input)
{
    (void)host, (void)input;
    return (em_decision){.wait = 3};
}

Test(explain, a_method_that_the_policy_puts_off_is_not_called_cold)
{
    mock_host *host = mock_host_create(&(mock_options){.threshold = 100, .policy = put_off});
    mock_method *method = mock_add(host, "f", 10, NULL);
    mock_call(method, 99);
    expect_words(method, "not yet hot enough", "past its threshold");
    mock_call(method, 1000);
    expect_words(method, "past its threshold", "hot enough");
    mock_host_destroy(host);
}

static bool inline_callee(mock_host *host, em_job *job)
{
    mock_method *callee = *(mock_method **)host->options.test;
    bool inlined = em_job_inline(job, callee->method) == EM_OK;
    expect_words(callee, "not yet hot enough", "inlined");
    return inlined;
}

Test(explain, being_inlined_is_given_as_a_reason_while_that_code_is_valid)
{
    mock_method *callee;
    mock_host *host = mock_host_create(
        &(mock_options){.threshold = 100, .in_compile = inline_callee, .test = (void *)&callee});
    callee = mock_add(host, "callee", 10, NULL);
    mock_method *caller = mock_add(host, "caller", 10, NULL);
    cr_assert_eq(em_method_request(caller->method, 1, EM_URGENCY_NOW), EM_OK);
    expect_words(callee, "it runs in tier 1 where caller has inlined it", "queued");
    cr_assert_eq(em_method_invalidate(caller->method, EM_VERSION_ALL, 3, "a test"), EM_OK);
    expect_words(callee, "not yet hot enough", "inlined");
    mock_host_destroy(host);
}

static bool depend_on_callee(mock_host *host, em_job *job)
{
    return em_job_depend(job, (*(mock_method **)host->options.test)->method) == EM_OK;
}

Test(explain, a_callee_that_is_only_relied_on_is_not_said_to_be_inlined)
{
    mock_method *callee;
    mock_host *host = mock_host_create(
        &(mock_options){.threshold = 100, .in_compile = depend_on_callee, .test = (void *)&callee});
    callee = mock_add(host, "callee", 10, NULL);
    mock_method *caller = mock_add(host, "caller", 10, NULL);
    cr_assert_eq(em_method_request(caller->method, 1, EM_URGENCY_NOW), EM_OK);
    expect_words(callee, "not yet hot enough", "inlined");
    cr_assert_eq(em_method_invalidate(callee->method, EM_VERSION_ALL, EM_SITE_NONE, "new"), EM_OK);
    cr_assert_eq(mock_tier(caller), 0);
    mock_host_destroy(host);
}
