/* How saving, warm starts and the access log attach to a manager. The manager names none of them,
 * so a host links only those that it calls. */
#ifndef EMI_EM_CORE_PLUGIN_H
#define EMI_EM_CORE_PLUGIN_H

#include "em/core/manager.h"

#include <em/saved.h>

/* Embedded first in its owner's state. Every hook is optional, and runs with no lock held. */
typedef struct emi_plugin emi_plugin;
struct emi_plugin {
    /* Again after em_method_set_body(). */
    void (*registered)(emi_plugin *plugin, em_method *method);

    /* The host is reclaiming the method, whose profiles and history can still be read. If the
     * call is cut short, it is made again. */
    void (*reclaiming)(emi_plugin *plugin, em_method *method);

    /* As the store's hooks of these names. The store's lock is held in the last. */
    void (*profiled)(emi_plugin *plugin, em_profile *profile);
    void (*amend)(emi_plugin *plugin, const em_method *method, em_snapshot **snapshot);
    void (*resetting)(emi_plugin *plugin, const em_profile *profile);

    /* The profiles of the method, or with NULL of all, are about to be read as the whole run's. */
    void (*settle)(emi_plugin *plugin, const em_method *method);

    /* Adds what the plugin has gathered to a profile that is being saved. */
    em_status (*capture)(emi_plugin *plugin, em_saved *saved);

    /* Each `period_ns` of the host's clock: on the scanner thread, or with no workers in a poll.
     * The hook may change its period, under the lock. Anyone may zero `due_ns` to hasten it. */
    void (*periodic)(emi_plugin *plugin);
    uint64_t period_ns;

    /* PREPARE comes before the manager takes its locks, and the others after it releases them. */
    void (*fork)(emi_plugin *plugin, em_fork_phase phase);

    em_status (*shutdown)(emi_plugin *plugin); /* once; methods are still there */
    void (*destroy)(emi_plugin *plugin);

    emi_plugin *next;        /* the manager's */
    _Atomic uint64_t due_ns; /* the manager's */
};

/* Calls one hook of every plugin that has it. */
#define EMI_PLUGINS_TELL(manager, hook, ...)                                     \
    for (emi_plugin *plugin = (manager)->plugins; plugin; plugin = plugin->next) \
        if (plugin->hook)                                                        \
    plugin->hook(plugin, __VA_ARGS__)

/* Finds the attached plugin that has this `destroy`, or NULL. */
static inline emi_plugin *emi_manager_plugin(em_manager *manager,
                                             void (*destroy)(emi_plugin *plugin))
{
    emi_plugin *plugin = manager->plugins;
    while (plugin && plugin->destroy != destroy)
        plugin = plugin->next;
    return plugin;
}

#endif
