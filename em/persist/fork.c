/* A forked child saves only what it counted itself, so that merging its file with its parent's
 * counts earlier events once. Zeroing its counters would copy their pages and delay its compiles;
 * instead it keeps their values at the fork, packed, and subtracts them when it saves. */
#include "em/persist/fork.h"
#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "collectors/saved/records.h"
#include "collectors/snapshot_sum.h"
#include "em/core/method.h"
#include "em/explain.h"
#include "em/lifecycle.h"
#include "em/persist/sections.h"
#include "em/registry.h"

#include <stdlib.h>

static const char inherited_sections;

typedef struct inherited_profile {
    uint32_t ordinal;      /* of its method; unlike an address, never reused */
    atomic_bool was_reset; /* since the fork */
    const void *collector; /* NULL for the method's ticks, or `inherited_sections` */
    union {
        size_t offset; /* of its part, or of a block of sections */
        uint64_t ticks;
    };
} inherited_profile;

/* But for `was_reset`, written only while the child has one thread. */
struct emi_inheritance {
    emi_plugin plugin;
    emi_packer parts;
    inherited_profile *profiles; /* those that had counts, sorted */
    size_t count, capacity;
    bool incomplete; /* for lack of memory */
};

static void inheritance_destroy(emi_plugin *plugin)
{
    emi_inheritance *inheritance = (emi_inheritance *)plugin;
    const em_allocator *allocator = inheritance->parts.allocator;
    emi_free(allocator, inheritance->parts.bytes);
    emi_free(allocator, inheritance->profiles);
    emi_free(allocator, inheritance);
}

static inherited_profile inherited_identity(const em_profile *profile)
{
    return (inherited_profile){.ordinal = em_method_ordinal(emi_profile_method(profile)),
                               .collector = emi_profile_collector(profile)};
}

static int inherited_compare(const void *left, const void *right)
{
    const inherited_profile *a = left, *b = right;
    if (a->ordinal != b->ordinal)
        return a->ordinal < b->ordinal ? -1 : 1;
    return ((uintptr_t)a->collector > (uintptr_t)b->collector) -
           ((uintptr_t)a->collector < (uintptr_t)b->collector);
}

static void inheritance_append(emi_inheritance *inheritance, inherited_profile profile)
{
    if (EMI_RESERVE(inheritance->parts.allocator, inheritance->profiles, inheritance->capacity,
                    inheritance->count + 1))
        inheritance->profiles[inheritance->count++] = profile;
    else
        inheritance->incomplete = true;
}

static void inheritance_add_profile(emi_inheritance *inheritance, const em_profile *profile)
{
    em_snapshot *snapshot;
    if (emi_own_snapshot(NULL, profile, &snapshot) != EM_OK) {
        inheritance->incomplete = true;
    } else if (emi_snapshot_has_counts(snapshot)) {
        inherited_profile inherited = inherited_identity(profile);
        inherited.offset = inheritance->parts.length;
        inheritance_append(inheritance, inherited);
        emi_part_pack(&inheritance->parts, snapshot, profile, NULL);
    }
    em_snapshot_release(snapshot);
}

/* `method` is NULL for the sections of the whole run. */
static inherited_profile inherited_sections_of(const em_method *method)
{
    return (inherited_profile){.ordinal = method ? em_method_ordinal(method) : UINT32_MAX,
                               .collector = &inherited_sections};
}

static void inheritance_add_sections(emi_inheritance *inheritance, em_manager *manager,
                                     const em_method *method)
{
    emi_sections sections = {.fields.allocator = &manager->allocator};
    if (method)
        emi_gather_method_sections(method, &sections);
    else
        emi_gather_run_sections(manager, &sections);
    inheritance->incomplete |= sections.fields.failed;
    if (sections.count) {
        inherited_profile inherited = inherited_sections_of(method);
        inherited.offset = inheritance->parts.length;
        inheritance_append(inheritance, inherited);
        size_t start = emi_pack_open(&inheritance->parts);
        emi_sections_pack(&sections, &inheritance->parts);
        emi_pack_close(&inheritance->parts, start);
    }
    emi_sections_free(&sections);
}

static bool inheritance_visit(void *context, em_method *method)
{
    emi_inheritance *inheritance = context;
    const em_profile *profile = emi_profile_first(method);
    if (!profile) {
        emi_outcome outcome;
        emi_method_outcome(method, &outcome);
        inherited_profile ticks = {.ordinal = em_method_ordinal(method),
                                   .ticks = outcome.end.entries};
        if (ticks.ticks)
            inheritance_append(inheritance, ticks);
    }
    for (; profile; profile = emi_profile_next(profile))
        inheritance_add_profile(inheritance, profile);
    inheritance_add_sections(inheritance, emi_manager_of(emi_method_of(method)), method);
    return !inheritance->incomplete;
}

static inherited_profile *inheritance_find(const emi_inheritance *inheritance,
                                           inherited_profile wanted)
{
    if (!inheritance || !inheritance->count)
        return NULL;
    return bsearch(&wanted, inheritance->profiles, inheritance->count, sizeof wanted,
                   inherited_compare);
}

/* A reset leaves nothing of the parent's to subtract. */
static void inheritance_resetting(emi_plugin *inheritance, const em_profile *profile)
{
    inherited_profile *found =
        inheritance_find((emi_inheritance *)inheritance, inherited_identity(profile));
    if (found)
        found->was_reset = true;
}

static void inheritance_attach(em_manager *manager)
{
    EMI_BULK_READ;
    const em_allocator *allocator = &manager->allocator;
    emi_inheritance *inheritance =
        (emi_inheritance *)emi_manager_plugin(manager, inheritance_destroy);
    if (!inheritance) {
        inheritance = emi_new(allocator, emi_inheritance, 1);
        if (!inheritance)
            return;
        inheritance->plugin.resetting = inheritance_resetting;
        inheritance->plugin.destroy = inheritance_destroy;
        inheritance->parts.allocator = allocator;
        emi_manager_attach(manager, &inheritance->plugin);
    }
    inheritance->count = inheritance->parts.length = 0;
    inheritance->incomplete = inheritance->parts.failed = false;
    EMI_PLUGINS_TELL(manager, settle, NULL);
    inheritance_add_sections(inheritance, manager, NULL);
    if (emi_method_each(manager, true, inheritance_visit, inheritance) != EM_OK ||
        inheritance->parts.failed)
        inheritance->incomplete = true;
    if (inheritance->count)
        qsort(inheritance->profiles, inheritance->count, sizeof *inheritance->profiles,
              inherited_compare);
}

/* A child may first ask to save long after the fork, so this cannot wait to be called. */
__attribute__((constructor(101))) static void inheritance_offer(void)
{
    emi_child_plugin = inheritance_attach;
}

em_status emi_inheritance_of(em_manager *manager, const emi_inheritance **out)
{
    *out = (const emi_inheritance *)emi_manager_plugin(manager, inheritance_destroy);
    if (*out ? (*out)->incomplete : manager->forked)
        return emi_fail(EM_ERR_MEMORY, "out of memory at the fork, so that this process cannot "
                                       "tell its own counts from its parent's");
    return EM_OK;
}

uint64_t emi_own_ticks(const emi_inheritance *inheritance, const em_method *method, uint64_t ticks)
{
    const inherited_profile *found =
        inheritance_find(inheritance, (inherited_profile){.ordinal = em_method_ordinal(method)});
    return emi_sub_sat(ticks, found ? found->ticks : 0);
}

void emi_own_sections_pack(const emi_inheritance *inheritance, const em_method *method,
                           emi_sections *sections, emi_packer *out)
{
    const inherited_profile *found = inheritance_find(inheritance, inherited_sections_of(method));
    if (!found) {
        emi_sections_pack(sections, out);
        return;
    }
    emi_packer now = {.allocator = out->allocator};
    emi_sections_pack(sections, &now);
    emi_span earlier = emi_packed(&inheritance->parts);
    earlier.at += found->offset;
    out->failed |= now.failed;
    if (!now.failed)
        emi_sections_subtract(out, emi_packed(&now), emi_unpack_block(&earlier));
    emi_free(now.allocator, now.bytes);
}

em_status emi_own_snapshot(const emi_inheritance *inheritance, const em_profile *profile,
                           em_snapshot **out)
{
    em_collector *collector = emi_profile_collector(profile);
    const inherited_profile *found = inheritance_find(inheritance, inherited_identity(profile));
    /* Read first, so that a reset meanwhile cannot make the parent's counts pass for ours. */
    bool inherits = found && !found->was_reset;
    EMI_TRY(emi_snapshot_take(emi_profile_method(profile), &collector, 1, false, out));
    if (!inherits)
        return EM_OK;

    emi_span parts = emi_packed(&inheritance->parts);
    parts.at += found->offset;
    em_snapshot *then = emi_part_snapshot(parts, *out);
    if (!then) {
        em_snapshot_release(*out);
        *out = NULL;
        return EM_ERR_MEMORY;
    }
    emi_snapshot_subtract(*out, then);
    em_snapshot_release(then);
    return EM_OK;
}
