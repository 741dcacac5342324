/* The loaded methods, by the host's handle and in order of registration. */
#ifndef EMI_EM_CORE_METHOD_TABLE_H
#define EMI_EM_CORE_METHOD_TABLE_H

#include "em/core/retired.h"

/* On the stack of a thread that goes through the loaded methods, and releases the lock. */
typedef struct emi_cursor {
    struct emi_cursor *next;
    em_manager *manager;
    emi_method *at;
} emi_cursor;

typedef struct emi_method_table {
    emi_method *methods;
    emi_module *modules, *own_module; /* the last is for methods that were given none */
    emi_cursor *cursors;
    uint64_t registered;
    struct emi_indexed *tombstones; /* the methods that await a reclaim, by handle */
    uint64_t entombed_mark;
    struct emi_indexed *names;
    emi_method *last_named; /* it and those before it have been offered to `names` */
} emi_method_table;

void emi_table_add_module_locked(emi_module *module);     /* with one hold */
void emi_table_release_module_locked(emi_module *module); /* frees it with its last */

emi_method *emi_method_find_locked(em_manager *manager, const void *handle);
bool emi_table_add_locked(em_manager *manager, emi_method *method); /* false without memory */
void emi_table_remove_locked(em_manager *manager, emi_method *method);

/* A loaded method with the name, or NULL. Of several, only the oldest is found. */
emi_method *emi_method_named_locked(em_manager *manager, const char *name);
void emi_table_forget_name_locked(em_manager *manager, const emi_method *method);

/* The newest method with the handle that is unloaded and not yet reclaimed. */
emi_method *emi_table_find_dead_locked(em_manager *manager, const void *handle);
void emi_table_forget_dead_locked(em_manager *manager, emi_method *method);

#endif
