/* How saving and warm starts attach to a manager. */
#ifndef EMI_EM_PLUGIN_H
#define EMI_EM_PLUGIN_H

#include "base/wait.h"
#include "collectors/collector.h"

#include <em/manager.h>

/* Embedded first in its owner's state. Every hook is optional, and runs with no lock held. */
typedef struct emi_plugin emi_plugin;
struct emi_plugin {
    /* Again after em_method_set_body(). */
    void (*registered)(emi_plugin *plugin, em_method *method);

    /* The host is reclaiming the method, whose profiles and history can still be read. It comes
     * again if it is cut short. */
    void (*reclaiming)(emi_plugin *plugin, em_method *method);

    /* As the store's hook of that name. */
    void (*amend)(emi_plugin *plugin, const em_method *method, em_snapshot **snapshot);

    /* Each `period_ns` of the host's clock: on the scanner thread, or with no workers in a poll. */
    void (*periodic)(emi_plugin *plugin);
    uint64_t period_ns;

    /* PREPARE comes before the manager takes its locks, and the others after it lets them go. */
    void (*fork)(emi_plugin *plugin, em_fork_phase phase);

    em_status (*shutdown)(emi_plugin *plugin); /* once; methods are still there */
    void (*destroy)(emi_plugin *plugin);

    emi_plugin *next; /* the manager's */
    uint64_t due_ns;  /* the manager's */
};

/* For good, from any thread. If one with the same `destroy` is there, returns that one instead. */
emi_plugin *emi_manager_attach(em_manager *manager, emi_plugin *plugin);

/* Comes before attaching a `periodic` hook, to hear if the system refuses its thread. */
em_status emi_manager_start_scanner(em_manager *manager);

/* Finds the newest attached plugin that has this `destroy`, or NULL. */
emi_plugin *emi_manager_plugin(em_manager *manager, void (*destroy)(emi_plugin *plugin));

/* The host as given, but `allocator` and `now_ns` are never NULL. */
const em_host *emi_manager_host(const em_manager *manager);
emi_store *emi_manager_store(const em_manager *manager);
uint64_t emi_manager_age_ns(const em_manager *manager); /* the time base of histories */
bool emi_manager_was_forked(const em_manager *manager);

/* As em_method_each(). The unloaded are those not yet freed, so some have had `reclaiming`. */
em_status emi_method_each(em_manager *manager, bool with_unloaded,
                          bool (*visit)(void *context, em_method *method), void *context);

/* A word of an unloaded method, at first zero, for the autosave's use; NULL while it is loaded. */
_Atomic uint64_t *emi_method_kept(em_method *method);

/* As a request with EM_URGENCY_IDLE, for `tier` or the highest open one below it, and nothing for
 * tier 0. The lowest rank goes first. */
em_status emi_method_request_warm(em_method *method, uint32_t tier, uint64_t rank);

/* Reports the profile's crossing, if it is due, for code that may never report it again. */
void emi_profile_report(const em_profile *profile);

/* What a saved profile keeps of a method's life. `end` is its state before any stop or unloading,
 * with no queue place, and with text only if it is blocked: the obstacle. */
typedef struct emi_story {
    em_explanation end;
    uint32_t wanted_tier; /* the highest ever queued for the whole method, or 0 */
    size_t history_count;
    em_history history[EM_MAX_HISTORY];
} emi_story;

void emi_method_story(const em_method *method, emi_story *story);

#endif
