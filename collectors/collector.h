/* The collectors as the manager sees them. A store holds one manager's collectors, profiles and
 * snapshots. Its lock is a leaf: the manager may call in with its own locks held, unless a comment
 * says that the call reaches a callback. */
#ifndef EMI_COLLECTORS_COLLECTOR_H
#define EMI_COLLECTORS_COLLECTOR_H

#include "base/method.h"

#include <em/snapshot.h>

typedef struct emi_store_hooks {
    /* The host's, and optional. It writes text as snprintf does, or returns false. */
    void *host;
    bool (*name_site)(void *host, const em_method *method, uint32_t key, char *name,
                      size_t capacity);

    /* Optional: may replace a snapshot for a compiler with a better one, such as one that adds a
     * saved profile. No lock is held. */
    em_manager *manager;
    void (*amend)(em_manager *manager, const em_method *method, em_snapshot **snapshot);

    /* Optional: hears of a new profile. No lock is held. */
    void (*profiled)(em_manager *manager, em_profile *profile);

    /* Optional: hears that a profile is about to be reset. The store's lock is held. */
    void (*resetting)(em_manager *manager, const em_profile *profile);

    /* Optional: names a value as snprintf would, or returns false. No lock is held. */
    bool (*name_value)(em_manager *manager, em_value_kind kind, uint64_t value, char *name,
                       size_t capacity);
} emi_store_hooks;

em_status emi_store_create(const em_allocator *allocator, const emi_store_hooks *hooks,
                           emi_store **out);

/* Frees collectors and snapshots. Every method's profiles must have been freed. */
void emi_store_destroy(emi_store *store);

const emi_store_hooks *emi_store_hooks_of(const emi_store *store);

/* While frozen, nothing here writes a profile page or reports a crossing. The flag is a byte that
 * probes can test. */
void emi_store_freeze(emi_store *store, bool frozen);
const uint8_t *emi_store_frozen_flag(const emi_store *store);

void emi_store_fork_prepare(emi_store *store);
void emi_store_fork_finish(emi_store *store, bool in_child);

/* Offers each remembered value of a non-integer site, in profiles and in snapshots, to `visit`,
 * which may change it, or return false if it is dead. `visit` runs under the store's lock, since
 * the world is stopped, and must not call libem. */
void emi_store_visit_values(emi_store *store,
                            bool (*visit)(void *host, em_value_kind kind, uint64_t *value),
                            void *host);

/* A counter of bare.h. It is embedded first in its owner's record. */
typedef struct emi_bare {
    void *(*trip)(struct emi_bare *bare, em_lane lane);
    em_counter *counter;
} emi_bare;

typedef struct emi_crossing {
    em_profile *profile;
    em_method *method;
    em_collector *collector;
    em_trigger trigger;
    uint64_t entries, backedges; /* as a snapshot would give them; no backedges at a site */
    bool at_site;
    uint32_t site_key;
    uint64_t site_count;
} emi_crossing;

/* Called once per crossing, with no lock held. The profile, or the site if `at_site`, is then
 * silent until it is armed again. The two are independent: a site's counter crosses only its own
 * threshold. */
typedef void emi_hot_callback(void *context, const emi_crossing *crossing);

/* How many crossings have been claimed. Each then reaches its callback, but for a fork. */
uint64_t emi_store_crossings(emi_store *store);

em_status emi_collector_check(const em_collector_desc *desc);

/* `desc` is whole and checked, and its thresholds are not zero. */
em_status emi_collector_create(emi_store *store, const em_collector_desc *desc,
                               emi_hot_callback *hot, void *context, em_collector **out);

/* Affects every profile and site that has not been armed with amounts of its own. Like a thaw, it
 * visits every counter, though it keeps no other thread waiting. */
void emi_collector_set_thresholds(em_collector *collector, uint64_t entry, uint64_t backedge,
                                  uint64_t site);

em_collector_desc emi_collector_desc(const em_collector *collector);
emi_store *emi_collector_store(const em_collector *collector);

/* Looks once at the counters of async collectors, and reaches their callbacks. One thread at a time
 * may scan, and no method may be freed while it does. Returns the number of crossings. */
size_t emi_store_scan(emi_store *store);

em_method *emi_profile_method(const em_profile *profile);
em_collector *emi_profile_collector(const em_profile *profile);
em_profile_type emi_profile_type(const em_profile *profile);
bool emi_profile_edge_checksum(const em_profile *profile, uint32_t *checksum); /* if it has one */
em_profile *emi_profile_first(const em_method *method);                        /* the newest */
em_profile *emi_profile_next(const em_profile *profile); /* the method's next older one */
const em_fold *emi_profile_folds(const em_profile *profile, size_t *count);
void emi_profile_counts(const em_profile *profile, uint64_t *entries, uint64_t *backedges);

/* Fires again after so many more entries, or so many more on any one backedge or edge. Profiles and
 * sites begin armed at the collector's thresholds, and em_profile_reset() puts them back there. */
void emi_profile_arm(em_profile *profile, uint64_t more_entries, uint64_t more_backedges);
void emi_profile_disarm(em_profile *profile); /* leaves its sites alone */

/* The counts at which the profile fires; false if it is silent. */
bool emi_profile_due(const em_profile *profile, uint64_t *entries, uint64_t *backedges);

/* Reports the crossing of whichever of a counting profile's counters is armed and due, its loop
 * sites apart. Reaches the callback. */
void emi_profile_fire(const em_profile *profile);

/* Arms what has fired and still has no code, to fire at its next count: the loop sites, and the
 * profile itself if `whole`. */
void emi_profile_wake(em_profile *profile, bool whole);

/* Whether the profile has a trigger, and a loop site with this key unless that is EM_SITE_NONE. */
bool emi_profile_can_cross(const em_profile *profile, uint32_t key);

void emi_site_arm(em_profile *profile, uint32_t key, uint64_t more);

/* From now on the site's checking probe returns `code`; NULL withdraws it. */
void emi_site_publish(em_profile *profile, uint32_t key, void *code);

/* Silences the method's profiles and sites for good, withdraws their code, and refuses new ones.
 * Probes may go on running. A callback that has already begun may still be running. */
void emi_profiles_retire(em_method *method);

/* Resets each profile, as em_profile_reset() does. But if the method has closed a window, the whole
 * run keeps its counts. */
void emi_profiles_renew(em_method *method);

/* Makes the counters reusable. No probe, scan or reader may be using them. */
void emi_profiles_free(em_method *method);

/* As em_snapshot_take(), but from these collectors, any of which may be NULL; or, if `from` is
 * NULL, from the newest of each type. Reaches the amend hook if `amended`. */
em_status emi_snapshot_take(const em_method *method, em_collector *const *from, size_t count,
                            bool amended, em_snapshot **out);

/* Until the end of the enclosing block this thread reads a great many counters, and may leave out
 * what other threads count from now on. It nests. */
#define EMI_BULK_READ EMI_BULK_READ_IF(true)
#define EMI_BULK_READ_IF(condition) \
    __attribute__((cleanup(emi_bulk_end), unused)) bool emi_this_bulk = emi_bulk_begin(condition)

bool emi_bulk_begin(bool wanted);
void emi_bulk_end(const bool *began);

#endif
