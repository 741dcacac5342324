/* Chains, their filters, and falling through them. */
#include "tests/support/mock_host.h"

#include <criterion/criterion.h>

static em_status add_chain(mock_host *host, uint32_t first, size_t count, const char *filter)
{
    return em_chain_add(host->manager, host->jits + first, count, filter);
}

static bool note_jit(mock_host *host, em_job *job)
{
    *(em_jit **)host->options.test = em_job_jit(job);
    return true;
}

Test(chain, a_method_takes_the_first_chain_that_accepts_it)
{
    em_jit *used;
    mock_host *host = mock_host_create(&(mock_options){
        .tiers = 4, .compiles_tier_0 = true, .in_compile = note_jit, .test = &used});
    cr_assert_eq(add_chain(host, 0, 1, "-name=test_slow*\xc2\xa0+name=test_*"), EM_OK);
    cr_assert_eq(add_chain(host, 1, 1, " size=1000..\t+module=lib?"), EM_OK);
    cr_assert_eq(add_chain(host, 2, 1, "-ordinal=5, -name=none,-ordinal=7..8"), EM_OK);
    em_module *module;
    cr_assert_eq(em_module_register(host->manager, "libm", NULL, &module), EM_OK);
    const struct {
        const char *name;
        uint32_t size;
        em_module *module;
        int jit;
    } cases[] = {{"test_a", 5000, NULL, 0}, {"test_slow", 999, NULL, 2},
                 {"big", 1000, NULL, 1},    {"sin", 1, module, 1},
                 {"", 0, NULL, 2},          {"fifth", 0, NULL, -1},
                 {"sixth", 0, NULL, 2},     {"seventh", 0, NULL, -1}};
    for (uint32_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        mock_method *f = mock_add(host, cases[i].name, cases[i].size, cases[i].module);
        cr_assert_eq(em_method_ordinal(f->method), i);
        em_status status = em_method_prepare(f->method, NULL);
        if (cases[i].jit >= 0)
            cr_assert(status == EM_OK && used == host->jits[cases[i].jit], "%s", f->name);
        else
            cr_assert(status == EM_ERR_UNSUPPORTED && strstr(mock_explain(f).text, "no chain"));
    }
    mock_host_destroy(host);
}

Test(chain, a_failed_first_compile_falls_to_the_next_jit_and_then_the_next_chain)
{
    static const uint32_t tiers[] = {0, 1, 0, 1};
    for (int failures = 0; failures <= 4; failures++) {
        em_jit *used;
        mock_host *host = mock_host_create(&(mock_options){.tiers = 4,
                                                           .compiles_tier_0 = true,
                                                           .failing_compiles = failures,
                                                           .in_compile = note_jit,
                                                           .test = &used});
        cr_assert_eq(add_chain(host, 0, 2, NULL), EM_OK);
        cr_assert_eq(add_chain(host, 0, 1, "+name=other"), EM_OK);
        cr_assert_eq(add_chain(host, 2, 2, NULL), EM_OK);
        mock_method *f = mock_add(host, "f", 0, NULL);
        em_status status = em_method_prepare(f->method, NULL);
        if (failures < 4) {
            cr_assert(status == EM_OK && used == host->jits[failures]);
            cr_assert_eq(mock_tier(f), tiers[failures]);
        } else {
            cr_assert_eq(status, EM_ERR_COMPILE);
            cr_assert_str_eq(em_last_error(), "t3: the mock was told to fail");
            cr_assert_eq(em_method_prepare(f->method, NULL), EM_OK);
        }
        mock_host_destroy(host);
    }
}

Test(chain, a_method_that_no_compiler_takes_falls_to_an_interpreter)
{
    mock_host *host = mock_host_create(&(mock_options){.failing_compiles = -1});
    cr_assert_eq(add_chain(host, 1, 1, NULL), EM_OK);
    cr_assert_eq(add_chain(host, 0, 1, NULL), EM_OK);
    mock_method *f = mock_add(host, "f", 0, NULL);
    void *code = host;
    cr_assert_eq(em_method_prepare(f->method, &code), EM_OK);
    cr_assert(!code && mock_tier(f) == 0 && f->attempts == 1);
    mock_host_destroy(host);
}

Test(chain, a_setting_narrows_promotion_for_bisecting)
{
    mock_host *host = mock_host_create(
        &(mock_options){.threshold = 5, .settings = "tier.filter = +ordinal=1..2"});
    for (uint32_t i = 0; i < 4; i++) {
        mock_method *f = mock_add(host, "f", 0, NULL);
        bool wanted = i == 1 || i == 2;
        cr_assert_eq(mock_calls_until_compile(host, f, 20), wanted ? 5 : 0);
        cr_assert_eq(strstr(mock_explain(f).text, "tier.filter") == NULL, wanted);
    }
    mock_host_destroy(host);
}

Test(chain, bad_filters_chains_and_jits_are_refused)
{
    static const char *const bad[] = {"foo", "+size=", "size=5..1", "size=1..x", "+", "ordinal=-1"};
    mock_host *host = mock_host_create(&(mock_options){0}),
              *other = mock_host_create(&host->options);
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        cr_assert_eq(add_chain(host, 0, 2, bad[i]), EM_ERR_FORMAT, "%s", bad[i]);
        cr_assert(strstr(em_last_error(), bad[i]));
    }
    em_jit *backwards[] = {host->jits[1], host->jits[0]};
    cr_assert_eq(em_chain_add(host->manager, backwards, 2, NULL), EM_ERR_ARGUMENT);
    cr_assert_eq(em_chain_add(host->manager, other->jits, 2, NULL), EM_ERR_ARGUMENT);
    em_jit_desc jit = {.size = sizeof jit, .uses = {other->values}};
    cr_assert_eq(em_jit_register(host->manager, &jit, NULL), EM_ERR_ARGUMENT);

    jit.uses[0] = host->values;
    for (int i = 2; i < EM_MAX_TIERS; i++)
        cr_assert_eq(em_jit_register(host->manager, &jit, NULL), EM_OK);
    cr_assert_eq(em_jit_register(host->manager, &jit, NULL), EM_ERR_LIMIT);
    for (int i = 0; i < EM_MAX_CHAINS; i++)
        cr_assert_eq(add_chain(host, 0, 2, NULL), EM_OK);
    cr_assert_eq(add_chain(host, 0, 2, NULL), EM_ERR_LIMIT);
    mock_add(other, "f", 0, NULL);
    cr_assert_eq(add_chain(other, 0, 2, NULL), EM_ERR_STATE);
    mock_host_destroy(host);
    mock_host_destroy(other);
}

Test(chain, a_jit_finds_its_collectors_by_type_and_role)
{
    mock_host *host = mock_host_create(&(mock_options){.tiers = 3});
    const em_jit *middle = host->jits[1];
    cr_assert_eq(em_jit_collector(middle, EM_PROFILE_ENTRY_BACKEDGE, EM_ROLE_USES),
                 host->counts[0]);
    cr_assert_eq(em_jit_collector(middle, EM_PROFILE_ENTRY_BACKEDGE, EM_ROLE_GENERATES),
                 host->counts[1]);
    cr_assert_null(em_jit_collector(middle, EM_PROFILE_VALUE, EM_ROLE_GENERATES));
    mock_method *f = mock_add(host, "f", 0, NULL);
    mock_call(f, 7);
    for (uint32_t tier = 1; tier < 3; tier++) {
        em_snapshot *snapshot;
        cr_assert_eq(em_jit_snapshot(host->jits[tier], f->method, &snapshot), EM_OK);
        cr_assert_eq(em_snapshot_entries(snapshot), tier == 1 ? 7 : 0);
        em_snapshot_release(snapshot);
    }
    mock_host_destroy(host);
}
