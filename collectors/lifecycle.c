/* Creating, freezing, forking and destroying stores and their collectors. */
#include "collectors/store.h"

#include "base/alloc.h"
#include "base/error.h"
#include "collectors/snapshot.h"
#include "collectors/trigger.h"
#include "collectors/value/site.h"

em_status emi_store_create(const em_allocator *allocator, const emi_store_hooks *hooks,
                           emi_store **out)
{
    emi_store *store = *out = emi_new(allocator, emi_store, 1);
    if (!store)
        return EM_ERR_MEMORY;
    store->allocator = *allocator;
    if (hooks)
        store->hooks = *hooks;
    emi_mutex_init(&store->lock);
    return EM_OK;
}

void emi_store_destroy(emi_store *store)
{
    if (!store)
        return;
    while (store->snapshots)
        em_snapshot_release(store->snapshots);
    em_allocator allocator = store->allocator;
    for (em_collector *collector = store->collectors, *next; collector; collector = next) {
        next = collector->next;
        emi_heap_destroy(&collector->heap, &store->spares);
        emi_free(&allocator, collector->name);
        emi_free(&allocator, collector);
    }
    if (store->bare)
        emi_heap_destroy(&store->bare->heap, &store->spares);
    emi_free(&allocator, store->bare);
    emi_table_pool_destroy(&store->tables);
    emi_free(&allocator, store);
}

const emi_store_hooks *emi_store_hooks_of(const emi_store *store)
{
    return &store->hooks;
}

void emi_store_freeze(emi_store *store, bool frozen)
{
    emi_mutex_lock(&store->lock);
    bool thawing = store->frozen && !frozen;
    store->frozen = frozen;
    emi_mutex_unlock(&store->lock);
    for (em_collector *each = store->collectors; each && thawing; each = each->next)
        emi_collector_recheck(each);
}

const uint8_t *emi_store_frozen_flag(const emi_store *store)
{
    return (const uint8_t *)&store->frozen;
}

void emi_store_fork_prepare(emi_store *store)
{
    emi_mutex_lock(&store->lock);
}

void emi_store_fork_finish(emi_store *store, bool in_child)
{
    bool recheck_was_cut_short = in_child && store->walkers;
    if (in_child) {
        emi_lanes_after_fork();
        store->forks++;
        store->walkers = 0;
    }
    emi_mutex_unlock(&store->lock);
    for (em_collector *each = store->collectors; each && recheck_was_cut_short; each = each->next)
        emi_collector_recheck(each);
}

em_status emi_collector_check(const em_collector_desc *desc)
{
    if (desc->type < EM_PROFILE_ENTRY_BACKEDGE || desc->type > EM_PROFILE_VALUE)
        return emi_fail(EM_ERR_ARGUMENT, "%d is not a type of profile", (int)desc->type);
    if ((unsigned)desc->trigger > EM_TRIGGER_NONE)
        return emi_fail(EM_ERR_ARGUMENT, "%d is not a trigger", (int)desc->trigger);
    return EM_OK;
}

em_status emi_collector_create(emi_store *store, const em_collector_desc *desc,
                               emi_hot_callback *hot, void *context, em_collector **out)
{
    static const char *const type_names[] = {NULL, "entry-backedge", "edge", "value"};
    *out = NULL;
    em_collector *collector = emi_new(&store->allocator, em_collector, 1);
    if (!collector)
        return EM_ERR_MEMORY;
    *collector = (em_collector){
        .store = store,
        .type = desc->type,
        .trigger = desc->type == EM_PROFILE_VALUE || !hot ? EM_TRIGGER_NONE : desc->trigger,
        .name = emi_strdup(&store->allocator, desc->name ? desc->name : type_names[desc->type]),
        .hot = hot,
        .context = context,
        .thresholds = {desc->entry_threshold, desc->backedge_threshold, desc->site_threshold},
    };
    if (!collector->name) {
        emi_free(&store->allocator, collector);
        return EM_ERR_MEMORY;
    }
    emi_mutex_lock(&store->lock);
    _Atomic(em_collector *) *last = &store->collectors;
    while (*last)
        last = &atomic_load(last)->next;
    *last = collector;
    emi_mutex_unlock(&store->lock);
    *out = collector;
    return EM_OK;
}

void emi_collector_set_thresholds(em_collector *collector, uint64_t entry, uint64_t backedge,
                                  uint64_t site)
{
    emi_mutex_lock(&collector->store->lock);
    collector->thresholds[EMI_ROLE_ENTRY] = entry;
    collector->thresholds[EMI_ROLE_BACKEDGE] = backedge;
    collector->thresholds[EMI_ROLE_SITE] = site;
    emi_mutex_unlock(&collector->store->lock);
    emi_collector_recheck(collector);
}

em_collector_desc emi_collector_desc(const em_collector *collector)
{
    return (em_collector_desc){
        .type = collector->type,
        .trigger = collector->trigger,
        .name = collector->name,
        .entry_threshold = collector->thresholds[EMI_ROLE_ENTRY],
        .backedge_threshold = collector->thresholds[EMI_ROLE_BACKEDGE],
        .site_threshold = collector->thresholds[EMI_ROLE_SITE],
    };
}

em_status em_collector_describe(const em_collector *collector, em_collector_desc *out)
{
    if (!collector)
        return emi_fail_null();
    em_collector_desc desc = emi_collector_desc(collector);
    return emi_write_sized(out, &desc, sizeof desc, "em_collector_desc");
}

emi_store *emi_collector_store(const em_collector *collector)
{
    return collector->store;
}

uint64_t emi_store_crossings(emi_store *store)
{
    EMI_LOCKED(&store->lock);
    return store->crossings;
}
