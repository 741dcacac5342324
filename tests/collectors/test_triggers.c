/* Crossings, under each trigger. */
#include "tests/support/bare_store.h"

#include <criterion/criterion.h>

static bare_store *bare;

/* Hits the counter as a JIT would under the store's trigger, and returns the crossings. */
static int hit(em_counter *counter, uint64_t times)
{
    bare->crossings = 0;
    while (times-- > 0)
        em_check(counter, em_lane_current());
    emi_store_scan(bare->module.store);
    return bare->crossings;
}

static void crosses_after(em_counter *counter, uint64_t hits)
{
    cr_assert_eq(hit(counter, hits - 1), 0);
    cr_assert_eq(hit(counter, 1), 1);
    cr_assert_eq(hit(counter, 3 * hits), 0);
}

#define TRIGGER_TEST(name)                                                              \
    static void name(void);                                                             \
    Test(triggers, name)                                                                \
    {                                                                                   \
        for (int trigger = EM_TRIGGER_NOTIFY; trigger <= EM_TRIGGER_ASYNC; trigger++) { \
            bare = bare_store_create((em_trigger)trigger);                              \
            name();                                                                     \
            bare_store_destroy(bare);                                                   \
        }                                                                               \
    }                                                                                   \
    static void name(void)

TRIGGER_TEST(each_counter_crosses_its_own_threshold_once)
{
    crosses_after(em_profile_entry(bare_backedge(bare, 0, 0)), BARE_ENTRY);
    cr_assert(bare->first.method == &bare->methods[0] && bare->first.entries == BARE_ENTRY);
    crosses_after(em_profile_backedge(bare_backedge(bare, 1, 2)), BARE_BACKEDGE);
    cr_assert(!bare->first.at_site && bare->first.backedges == BARE_BACKEDGE);
    crosses_after(em_profile_entry(bare_edge(bare, 2, (em_edge_desc){.count = 3})), BARE_ENTRY);
    em_profile *large = bare_edge(bare, 3, (em_edge_desc){.count = 10000});
    crosses_after(em_profile_counter(large, 9999), BARE_BACKEDGE);
    cr_assert_eq(bare->first.profile, large);
    cr_assert_eq(hit(em_profile_entry(large), BARE_ENTRY), 0);
}

TRIGGER_TEST(only_the_hot_method_among_many_crosses)
{
    for (size_t i = 0; i < BARE_METHODS; i++)
        em_count_by(em_profile_entry(bare_backedge(bare, i, 0)), EM_LANE_SHARED, BARE_ENTRY - 1);
    for (size_t i = 0; i < BARE_METHODS; i += 7) {
        cr_assert_eq(hit(em_profile_entry(em_profile_find(bare->backedge, &bare->methods[i])), 1),
                     1);
        cr_assert_eq(bare->first.method, &bare->methods[i]);
    }
}

TRIGGER_TEST(an_increment_that_jumps_over_the_threshold_crosses)
{
    em_counter *entry = em_profile_entry(bare_backedge(bare, 0, 0));
    em_check(entry, em_lane_current());
    em_check_by(entry, em_lane_current(), (uint64_t)50 * BARE_ENTRY);
    emi_store_scan(bare->module.store);
    cr_assert_eq(bare->crossings, 1);
}

TRIGGER_TEST(a_site_crosses_alone_and_hands_out_its_code)
{
    uint32_t sites[] = {8, 3};
    em_profile *profile =
        bare_edge(bare, 0, (em_edge_desc){.count = 9, .site_keys = sites, .site_count = 2});
    em_counter *loop = em_profile_counter(profile, 8);
    crosses_after(loop, BARE_SITE);
    cr_assert(bare->first.at_site && bare->first.site_key == 8 &&
              bare->first.site_count == BARE_SITE);
    emi_site_publish(profile, 8, sites);
    cr_assert_eq(em_check(loop, em_lane_current()), sites);
    cr_assert_eq(em_check(loop, em_lane_current()), sites);
    cr_assert_null(em_check(em_profile_counter(profile, 3), em_lane_current()));
    emi_site_publish(profile, 8, NULL);
    cr_assert_null(em_check(loop, em_lane_current()));
    emi_site_arm(profile, 8, 20);
    crosses_after(loop, 20);
    crosses_after(em_profile_entry(profile), BARE_ENTRY);
}

TRIGGER_TEST(arming_and_resetting_allow_another_crossing)
{
    em_profile *profile = bare_backedge(bare, 0, 0);
    em_counter *entry = em_profile_entry(profile);
    emi_profile_arm(profile, 5, 5);
    crosses_after(entry, 5);
    emi_profile_arm(profile, 7000, 7000);
    crosses_after(entry, 7000);
    cr_assert_eq(em_profile_reset(profile), EM_OK);
    cr_assert_eq(em_counter_total(entry), 0);
    crosses_after(entry, BARE_ENTRY);
    cr_assert_eq(em_counter_total(entry), (uint64_t)4 * BARE_ENTRY);
}

TRIGGER_TEST(a_lowered_threshold_takes_effect_at_once)
{
    em_counter *entry = em_profile_entry(bare_backedge(bare, 0, 0));
    emi_collector_set_thresholds(bare->backedge, 1000000000, 1000000000, 1000000000);
    cr_assert_eq(hit(entry, 2000), 0);
    emi_collector_set_thresholds(bare->backedge, 2010, 9000, 9000);
    crosses_after(entry, 10);
}

TRIGGER_TEST(disarmed_retired_and_frozen_profiles_are_silent)
{
    em_profile *disarmed = bare_backedge(bare, 0, 0), *retired = bare_backedge(bare, 1, 0);
    em_profile *frozen = bare_backedge(bare, 2, 0);
    emi_profile_disarm(disarmed);
    emi_profiles_retire(&bare->methods[1]);
    emi_profile_arm(retired, 1, 1);
    cr_assert_eq(hit(em_profile_entry(disarmed), 9999) + hit(em_profile_entry(retired), 9999), 0);
    emi_store_freeze(bare->module.store, true);
    cr_assert_eq(hit(em_profile_entry(frozen), 9999), 0);
    emi_store_freeze(bare->module.store, false);
    cr_assert_eq(hit(em_profile_entry(frozen), 1), 1);
}

TRIGGER_TEST(freeing_a_neighbour_hides_no_crossing)
{
    em_counter *gone = em_profile_entry(bare_backedge(bare, 0, 0));
    em_counter *staying = em_profile_entry(bare_backedge(bare, 1, 0));
    emi_profiles_retire(&bare->methods[0]);
    cr_assert_eq(hit(gone, BARE_ENTRY / 2), 0);
    emi_profiles_free(&bare->methods[0]);
    cr_assert_eq(hit(staying, BARE_ENTRY), 1);
}
