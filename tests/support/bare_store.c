#include "tests/support/bare_store.h"

#include "tests/support/check.h"

static void note_crossing(void *context, const emi_crossing *crossing)
{
    bare_store *bare = context;
    if (bare->crossings++ == 0)
        bare->first = *crossing;
}

static bool name_one_value(em_manager *host, em_value_kind kind, uint64_t value, char *name,
                           size_t capacity)
{
    (void)host, (void)kind;
    return value == 42 && snprintf(name, capacity, "answer\033[31m") > 0;
}

bare_store *bare_store_create(em_trigger trigger)
{
    bare_store *bare = calloc(1, sizeof *bare);
    if (!bare)
        abort();
    test_allocator_init(&bare->allocator, 0);
    emi_store_hooks hooks = {.name_value = name_one_value};
    CHECK_OK(emi_store_create(&bare->allocator.hook, &hooks, &bare->module.store));
    em_collector **collectors[] = {&bare->backedge, &bare->edge, &bare->value};
    for (em_profile_type type = EM_PROFILE_ENTRY_BACKEDGE; type <= EM_PROFILE_VALUE; type++) {
        em_collector_desc desc = {sizeof desc, type,          trigger,  NULL,
                                  BARE_ENTRY,  BARE_BACKEDGE, BARE_SITE};
        CHECK_OK(emi_collector_create(bare->module.store, &desc, note_crossing, bare,
                                      collectors[type - 1]));
    }
    for (size_t i = 0; i < BARE_METHODS; i++)
        bare->methods[i] = (em_method){.name = "f", .module = &bare->module};
    return bare;
}

void bare_store_destroy(bare_store *bare)
{
    for (size_t i = 0; i < BARE_METHODS; i++)
        emi_profiles_free(&bare->methods[i]);
    emi_store_destroy(bare->module.store);
    CHECK_EQ(bare->allocator.live, 0);
    free(bare);
}

em_profile *bare_backedge(bare_store *bare, size_t method, size_t sites)
{
    em_profile *profile;
    em_backedge_desc desc = {.size = sizeof desc, .site_count = sites};
    CHECK_OK(em_backedge_create(bare->backedge, &bare->methods[method], &desc, &profile));
    return profile;
}

em_profile *bare_edge(bare_store *bare, size_t method, em_edge_desc desc)
{
    em_profile *profile;
    desc.size = sizeof desc;
    CHECK_OK(em_edge_create(bare->edge, &bare->methods[method], &desc, &profile));
    return profile;
}

em_profile *bare_values(bare_store *bare, size_t method, size_t sites, em_value_kind kind)
{
    em_profile *profile;
    em_value_desc desc = {.size = sizeof desc, .count = sites, .kind = kind};
    CHECK_OK(em_value_create(bare->value, &bare->methods[method], &desc, &profile));
    return profile;
}

em_snapshot *bare_snapshot(bare_store *bare, size_t method)
{
    em_snapshot *snapshot;
    CHECK_OK(em_snapshot_take(&bare->methods[method], &snapshot));
    return snapshot;
}
