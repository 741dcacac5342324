/* Makes the dispatch kernel's profiles before it starts, and prints their totals when it ends. */
#include "bench/dispatch/probes.h"

#include "bench/support/profiles.h"

#include <inttypes.h>

_Thread_local em_lane dispatch_lane __attribute__((tls_model("local-exec")));
em_counter *dispatch_entries[DISPATCH_TARGETS], *dispatch_loop, *dispatch_arm;
em_value_site *dispatch_calls[DISPATCH_CALLS];

static em_method *work;
static em_counter *work_entry;

void dispatch_start_thread(void)
{
    dispatch_lane = em_lane_current();
    em_check(work_entry, dispatch_lane);
}

__attribute__((constructor)) static void make_profiles(void)
{
    enum { ARM = 1, BACKEDGE = 4 };
    static const em_flow_edge edges[] = {{0, 1, 1, EM_FLOW_ANY}, {1, 2, 4, EM_FLOW_ANY},
                                         {1, 3, 5, EM_FLOW_ANY}, {2, 3, 5, EM_FLOW_ANY},
                                         {3, 1, 9, EM_FLOW_ANY}, {3, 4, 1, EM_FLOW_ANY}};
    bench_profiles profiles = bench_profiles_create(EM_TRIGGER_NOTIFY, 0);
    for (size_t i = 0; i < DISPATCH_TARGETS; i++)
        dispatch_entries[i] = em_profile_entry(bench_backedge(&profiles, bench_method(&profiles)));
    work = bench_method(&profiles);
    em_profile *profile;
    em_edge_desc desc = {.size = sizeof desc,
                         .count = 6,
                         .site_keys = &(uint32_t){BACKEDGE},
                         .site_count = 1,
                         .edges = edges,
                         .block_count = 5,
                         .lists_every_exit = true};
    bench_check(em_edge_create(profiles.edge, work, &desc, &profile));
    work_entry = em_profile_entry(profile);
    dispatch_loop = em_profile_counter(profile, BACKEDGE);
    dispatch_arm = em_profile_counter(profile, ARM);
    profile = bench_values(&profiles, work, NULL, DISPATCH_CALLS);
    for (uint32_t i = 0; i < DISPATCH_CALLS; i++)
        dispatch_calls[i] = em_profile_value_site(profile, i);
}

/* Each iteration adds 2 entries, 2 values, 1 loop count and half an arm count: 5.5 in all. */
__attribute__((destructor)) static void print_total(void)
{
    em_snapshot *snapshot;
    bench_check(em_snapshot_take(work, &snapshot));
    uint64_t total = em_counter_total(dispatch_loop) + em_counter_total(dispatch_arm);
    for (size_t i = 0; i < DISPATCH_TARGETS; i++)
        total += em_counter_total(dispatch_entries[i]);
    for (uint32_t i = 0; i < DISPATCH_CALLS; i++)
        total += em_snapshot_value(snapshot, i)->total;
    fprintf(stderr, "%" PRIu64 "\n", total);
}
