/* Creating, pausing, freezing, stopping and destroying a manager. */
#ifndef EMI_EM_LIFECYCLE_H
#define EMI_EM_LIFECYCLE_H

#include "em/core/plugin.h"

/* For good, from any thread. If one with the same `destroy` is there, returns that one instead. */
emi_plugin *emi_manager_attach(em_manager *manager, emi_plugin *plugin);

/* Comes before attaching a `periodic` hook, to hear if the system refuses its thread. */
em_status emi_manager_start_scanner(em_manager *manager);

/* With this, fork.c attaches a plugin that every child needs, while the child has one thread and
 * holds no lock. The file that has the plugin sets this as it is loaded, so it is NULL if that is
 * not linked. */
extern void (*emi_child_plugin)(em_manager *manager);

#endif
