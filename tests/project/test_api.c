/* The small public getters, through the public headers alone. */
#include <em/em.h>

#include <criterion/criterion.h>

static em_manager *manager;

static void create(void)
{
    em_host host = {.size = sizeof host, .settings = "threshold.backedge=77"};
    cr_assert_eq(em_manager_create(&host, &manager), EM_OK);
}

static void destroy(void)
{
    em_manager_destroy(manager);
}

TestSuite(api, .init = create, .fini = destroy);

static em_method *add_method(void)
{
    em_method *method;
    em_method_desc desc = {.size = sizeof desc, .handle = &manager, .code_size = 5, .checksum = 6};
    cr_assert_eq(em_method_register(manager, &desc, &method), EM_OK);
    return method;
}

Test(api, every_status_has_a_text_of_its_own)
{
    for (em_status status = EM_OK; status <= EM_ERR_COMPILE; status++) {
        cr_assert_str_not_empty(em_status_text(status));
        for (em_status other = EM_OK; other < status; other++)
            cr_assert_str_neq(em_status_text(status), em_status_text(other));
    }
}

Test(api, a_method_gives_the_size_and_checksum_that_were_set_last)
{
    em_method *method = add_method();
    cr_assert(em_method_size(method) == 5 && em_method_checksum(method) == 6);
    cr_assert_eq(em_method_set_body(method, 7, 8), EM_OK);
    cr_assert(em_method_size(method) == 7 && em_method_checksum(method) == 8);
    cr_assert(em_method_size(NULL) == 0 && em_method_checksum(NULL) == 0);
}

Test(api, a_collector_is_described_with_the_thresholds_in_force)
{
    em_collector *collector;
    em_collector_desc desc = {
        .size = sizeof desc, .type = EM_PROFILE_EDGE, .name = "edges", .entry_threshold = 9};
    em_collector_desc got = {.size = sizeof got};
    cr_assert_eq(em_collector_create(manager, &desc, &collector), EM_OK);
    cr_assert_eq(em_collector_describe(collector, &got), EM_OK);
    cr_assert(got.type == EM_PROFILE_EDGE && got.entry_threshold == 9);
    cr_assert_eq(got.backedge_threshold, 77);
    cr_assert_str_eq(got.name, "edges");
    cr_assert_eq(em_collector_describe(NULL, &got), EM_ERR_ARGUMENT);
}

Test(api, a_probe_of_the_hosts_own_records_through_the_slow_path)
{
    em_collector *collector;
    em_profile *profile;
    em_collector_desc desc = {.size = sizeof desc, .type = EM_PROFILE_VALUE};
    em_value_desc sites = {.size = sizeof sites, .count = 1};
    cr_assert_eq(em_collector_create(manager, &desc, &collector), EM_OK);
    em_method *method = add_method();
    cr_assert_eq(em_value_create(collector, method, &sites, &profile), EM_OK);

    em_lane lane = em_lane_current();
    em_value_site *site = em_profile_value_site(profile, 0);
    for (int i = 0; i < 3; i++)
        if (--((em_value_site *)((char *)site + lane))->countdown < 0)
            em_value_trip(site, lane, 42);

    em_snapshot *snapshot;
    cr_assert_eq(em_snapshot_take(method, &snapshot), EM_OK);
    const em_value_counts *seen = em_snapshot_value(snapshot, 0);
    cr_assert(seen->count == 1 && seen->top[0].value == 42 && seen->top[0].count == 3);
    em_snapshot_release(snapshot);
}

static em_access_naming name_subject(void *context, const void *subject, char *name,
                                     size_t capacity)
{
    (void)context;
    snprintf(name, capacity, "%s", (const char *)subject);
    return EM_ACCESS_NAMED;
}

Test(api, a_saved_profile_counts_its_subjects)
{
    em_access_kind *kind;
    em_access_desc desc = {.size = sizeof desc, .name = "text", .name_subject = name_subject};
    cr_assert_eq(em_access_declare(manager, &desc, &kind), EM_OK);
    em_access_enable(kind, true);
    em_access_log(kind, "a", EM_ACCESS_READ);
    em_access_log(kind, "b", EM_ACCESS_READ);
    em_access_log(kind, "a", EM_ACCESS_WRITE);

    em_saved *saved;
    cr_assert_eq(em_saved_capture(manager, &saved), EM_OK);
    cr_assert_eq(em_saved_access_count(saved), 2);
    em_saved_destroy(saved);
}
