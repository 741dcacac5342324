#include "bench/support/profiles.h"

bench_profiles bench_profiles_create(em_trigger trigger, uint64_t threshold)
{
    bench_profiles made = {0};
    bench_check(em_manager_create(NULL, &made.manager));
    em_collector **collectors[] = {&made.backedge, &made.edge, &made.value};
    for (em_profile_type type = EM_PROFILE_ENTRY_BACKEDGE; type <= EM_PROFILE_VALUE; type++) {
        em_collector_desc desc = {sizeof desc, type,      trigger,  NULL,
                                  threshold,   threshold, threshold};
        bench_check(em_collector_create(made.manager, &desc, collectors[type - 1]));
    }
    return made;
}

em_method *bench_method(bench_profiles *profiles)
{
    char name[32];
    snprintf(name, sizeof name, "method%zu", (size_t)++profiles->methods);
    em_method_desc desc = {
        .size = sizeof desc, .handle = (void *)(profiles->methods * 64), .name = name};
    em_method *method;
    bench_check(em_method_register(profiles->manager, &desc, &method));
    return method;
}

em_profile *bench_backedge(bench_profiles *profiles, em_method *method)
{
    em_profile *profile;
    bench_check(em_backedge_create(profiles->backedge, method, NULL, &profile));
    return profile;
}

em_profile *bench_edges(bench_profiles *profiles, em_method *method, const uint32_t *keys,
                        size_t count)
{
    em_profile *profile;
    em_edge_desc desc = {.size = sizeof desc, .keys = keys, .count = count};
    bench_check(em_edge_create(profiles->edge, method, &desc, &profile));
    return profile;
}

em_profile *bench_values(bench_profiles *profiles, em_method *method, const uint32_t *keys,
                         size_t count)
{
    em_profile *profile;
    em_value_desc desc = {
        .size = sizeof desc, .keys = keys, .count = count, .kind = EM_VALUE_TARGET};
    bench_check(em_value_create(profiles->value, method, &desc, &profile));
    return profile;
}
