#include <em/profile_access.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/call.h"
#include "base/error.h"
#include "base/os.h"
#include "collectors/trigger.h"
#include "collectors/value/site.h"
#include "em/heat.h"

static EM_PCTYPE table_pc_type(EM_Handle em, PC_Handle pc)
{
    (void)em;
    if (!pc)
        emi_set_error("the collector's handle is NULL");
    return pc ? (EM_PCTYPE)pc->type : EM_PCTYPE_NONE;
}

static Method_Profile_Handle table_method_profile(EM_Handle em, PC_Handle pc, Method_Handle mh)
{
    return em_profile_find(pc, em_method_find(em, mh));
}

static PC_Handle table_pc(EM_Handle em, EM_PCTYPE type, JIT_Handle jit, EM_JIT_PC_Role role)
{
    (void)em;
    return em_jit_collector(jit, (em_profile_type)type, (em_role)role);
}

static bool table_collector_is(PC_Handle pc, em_profile_type type)
{
    if (pc && pc->type == type)
        return true;
    emi_set_error("the handle is NULL, or of another type of collector");
    return false;
}

static bool table_profile_is(Method_Profile_Handle mph, em_profile_type type)
{
    return table_collector_is(mph ? mph->collector : NULL, type);
}

static em_method *table_method(PC_Handle pc, em_profile_type type, Method_Handle mh)
{
    if (!table_collector_is(pc, type))
        return NULL;
    em_manager *manager = pc->store->hooks.manager;
    em_method *method = em_method_find(manager, mh);
    em_method_desc desc = {.size = sizeof desc, .handle = mh};
    if (!method && em_method_register(manager, &desc, &method) == EM_ERR_EXISTS)
        method = em_method_find(manager, mh);
    return method;
}

static Method_Profile_Handle table_eb_create(PC_Handle pc, Method_Handle mh)
{
    em_method *method = table_method(pc, EM_PROFILE_ENTRY_BACKEDGE, mh);
    em_profile *profile;
    return method && em_backedge_create(pc, method, NULL, &profile) == EM_OK ? profile : NULL;
}

static Method_Profile_Handle table_edge_create(PC_Handle pc, Method_Handle mh, uint32_t count,
                                               uint32_t *keys, uint32_t checksum)
{
    em_method *method = table_method(pc, EM_PROFILE_EDGE, mh);
    em_edge_desc desc = {.size = sizeof desc, .keys = keys, .count = count, .checksum = checksum};
    em_profile *profile;
    return method && em_edge_create(pc, method, &desc, &profile) == EM_OK ? profile : NULL;
}

static Method_Profile_Handle table_value_create(PC_Handle pc, Method_Handle mh, uint32_t count,
                                                uint32_t *keys)
{
    em_method *method = table_method(pc, EM_PROFILE_VALUE, mh);
    em_value_desc desc = {
        .size = sizeof desc, .keys = keys, .count = count, .kind = EM_VALUE_OBJECT};
    em_profile *profile;
    return method && em_value_create(pc, method, &desc, &profile) == EM_OK ? profile : NULL;
}

static void *table_folded(em_counter *counter)
{
    EMI_CALL;
    if (counter)
        emi_cell_fold((emi_cell *)counter);
    return counter;
}

static void *table_eb_entry(Method_Profile_Handle mph)
{
    return table_profile_is(mph, EM_PROFILE_ENTRY_BACKEDGE) ? table_folded(em_profile_entry(mph))
                                                            : NULL;
}

static void *table_eb_backedge(Method_Profile_Handle mph)
{
    return table_folded(em_profile_backedge(mph));
}

static void *table_edge_entry(Method_Profile_Handle mph)
{
    return table_profile_is(mph, EM_PROFILE_EDGE) ? table_folded(em_profile_entry(mph)) : NULL;
}

/* An edge with no counter still needs a word to be read from. Finding its count solves the whole
 * graph, so a reader that asks for each edge of a large one in turn shares a solution among them.
 */
typedef struct table_solution {
    emi_cell pass; /* a new one begins when an edge is asked for again */
    emi_cell expires_ns;
    struct {
        emi_cell count;
        emi_cell served; /* the pass in which it was last asked for */
    } edges[];           /* by rank */
} table_solution;

static table_solution *table_solution_of(em_profile *profile)
{
    const em_allocator *allocator = &profile->collector->store->allocator;
    emi_cell *words = profile->layout->derived, *none = NULL;
    if (!words) {
        words = emi_new(allocator, emi_cell, 2 + 2 * (size_t)emi_profile_key_count(profile));
        if (!atomic_compare_exchange_strong(&profile->layout->derived, &none, words)) {
            emi_free(allocator, words);
            words = none;
        }
    }
    return (table_solution *)words;
}

/* It is good for as long again as it took, by when a new one would have been as old. */
static bool table_solve(em_profile *profile, table_solution *solution)
{
    enum { MOST_EDGES_SOLVED_EACH_TIME = 256 };
    uint64_t begun_ns = emi_now_ns();
    size_t count = emi_profile_key_count(profile);
    em_snapshot *snapshot;
    if (emi_snapshot_take(profile->method, &profile->collector, 1, false, &snapshot) != EM_OK)
        return false;
    for (size_t rank = 0; rank < count; rank++)
        atomic_store_explicit(&solution->edges[rank].count,
                              em_snapshot_edge(snapshot, emi_profile_key(profile, rank))->count,
                              memory_order_relaxed);
    em_snapshot_release(snapshot);
    if (count > MOST_EDGES_SOLVED_EACH_TIME)
        solution->expires_ns = 2 * emi_now_ns() - begun_ns;
    return true;
}

static void *table_derived_edge(em_profile *profile, size_t rank)
{
    EMI_CALL;
    table_solution *solution = table_solution_of(profile);
    if (!solution)
        return NULL;
    bool again = solution->edges[rank].served == solution->pass;
    if ((again || emi_now_ns() >= solution->expires_ns) && !table_solve(profile, solution))
        return NULL;
    solution->edges[rank].served = solution->pass += again;
    return (void *)&solution->edges[rank].count;
}

static void *table_edge_counter(Method_Profile_Handle mph, uint32_t key)
{
    if (!table_profile_is(mph, EM_PROFILE_EDGE))
        return NULL;
    em_counter *counter = em_profile_counter(mph, key);
    size_t rank = emi_profile_rank(mph, key);
    return !counter && rank < emi_profile_key_count(mph) ? table_derived_edge(mph, rank)
                                                         : table_folded(counter);
}

static char table_is_sync(PC_Handle pc)
{
    return (char)(table_pc_type(NULL, pc) != EM_PCTYPE_NONE && emi_collector_is_probed(pc));
}

static void table_sync_callback(Method_Profile_Handle mph)
{
    if (mph && emi_collector_is_probed(mph->collector))
        emi_profile_report(mph);
}

static uint32_t table_threshold(PC_Handle pc, em_profile_type type, emi_counter_role role)
{
    return table_collector_is(pc, type) ? (uint32_t)emi_min(pc->thresholds[role], UINT32_MAX) : 0;
}

static uint32_t table_eb_entry_threshold(PC_Handle pc)
{
    return table_threshold(pc, EM_PROFILE_ENTRY_BACKEDGE, EMI_ROLE_ENTRY);
}

static uint32_t table_eb_backedge_threshold(PC_Handle pc)
{
    return table_threshold(pc, EM_PROFILE_ENTRY_BACKEDGE, EMI_ROLE_BACKEDGE);
}

static uint32_t table_edge_entry_threshold(PC_Handle pc)
{
    return table_threshold(pc, EM_PROFILE_EDGE, EMI_ROLE_ENTRY);
}

static uint32_t table_edge_backedge_threshold(PC_Handle pc)
{
    return table_threshold(pc, EM_PROFILE_EDGE, EMI_ROLE_BACKEDGE);
}

static uint32_t table_edge_count(Method_Profile_Handle mph)
{
    return table_profile_is(mph, EM_PROFILE_EDGE) ? emi_profile_key_count(mph) : 0;
}

static uint32_t table_edge_checksum(Method_Profile_Handle mph)
{
    return table_profile_is(mph, EM_PROFILE_EDGE) ? mph->checksum : 0;
}

__attribute__((noinline)) static void table_add_value_by_search(Method_Profile_Handle mph,
                                                                uint32_t key, uintptr_t value)
{
    em_value_site *site = em_profile_value_site(mph, key);
    if (site)
        em_record(site, emi_this_thread.lane ? emi_this_thread.lane : em_lane_current(), value);
}

/* A macro, since the compiler then tests the three bit-fields with one compare. */
#define IS_PLAIN_VALUE_PROFILE(mph, form) \
    ((mph)->type == EM_PROFILE_VALUE && (mph)->key_form == (form) && !(mph)->has_layout)

__attribute__((noinline)) static void table_add_value_by_index(Method_Profile_Handle mph,
                                                               uint32_t key, uintptr_t value)
{
    em_lane lane = emi_this_thread.lane;
    if (__builtin_expect(
            mph && lane && IS_PLAIN_VALUE_PROFILE(mph, EMI_KEYS_IMPLIED) && key < mph->few_keys, 1))
        em_record((em_value_site *)&mph->cells[key], lane, value);
    else
        table_add_value_by_search(mph, key, value);
}

/* A leaf that takes no branch for a profile's first few keys: three compares side by side. The
 * other cases are functions of their own, to keep it so. */
__attribute__((aligned(64))) static void table_add_value(Method_Profile_Handle mph, uint32_t key,
                                                         uintptr_t value)
{
    em_lane lane = emi_this_thread.lane;
    if (__builtin_expect(mph && lane && IS_PLAIN_VALUE_PROFILE(mph, EMI_KEYS_WIDE), 1)) {
        const uint32_t *keys = mph->keys;
        size_t rank = (size_t)(keys[0] < key) + (keys[1] < key) + (keys[2] < key);
        if (__builtin_expect(keys[rank] == key, 1)) {
            em_record((em_value_site *)&mph->cells[rank], lane, value);
            return;
        }
    }
    table_add_value_by_index(mph, key, value);
}

static uintptr_t table_top_value(Method_Profile_Handle mph, uint32_t key)
{
    EMI_CALL;
    if (!em_profile_value_site(mph, key))
        return 0;
    em_value_counts site;
    em_value_count top[EM_MAX_VALUES];
    emi_site_read(mph, emi_profile_rank(mph, key), &site, top);
    return site.count ? (uintptr_t)top[0].value : 0;
}

static void table_dump_values(Method_Profile_Handle mph, FILE *stream)
{
    em_value_dump(mph, stream);
}

const EM_ProfileAccessInterface *em_profile_access(void)
{
    static const EM_ProfileAccessInterface table = {
        .get_pc_type = table_pc_type,
        .get_method_profile = table_method_profile,
        .get_pc = table_pc,
        .eb_profiler_create_profile = table_eb_create,
        .eb_profiler_get_entry_counter_addr = table_eb_entry,
        .eb_profiler_get_backedge_counter_addr = table_eb_backedge,
        .eb_profiler_is_in_sync_mode = table_is_sync,
        .eb_profiler_sync_mode_callback = table_sync_callback,
        .eb_profiler_get_entry_threshold = table_eb_entry_threshold,
        .eb_profiler_get_backedge_threshold = table_eb_backedge_threshold,
        .edge_profiler_create_profile = table_edge_create,
        .edge_profiler_get_num_counters = table_edge_count,
        .edge_profiler_get_checksum = table_edge_checksum,
        .edge_profiler_get_counter_addr = table_edge_counter,
        .edge_profiler_get_entry_counter_addr = table_edge_entry,
        .edge_profiler_get_entry_threshold = table_edge_entry_threshold,
        .edge_profiler_get_backedge_threshold = table_edge_backedge_threshold,
        .value_profiler_create_profile = table_value_create,
        .value_profiler_add_value = table_add_value,
        .value_profiler_get_top_value = table_top_value,
        .value_profiler_dump_values = table_dump_values,
    };
    return &table;
}
