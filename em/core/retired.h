/* What waits until the host says that no thread runs old code. Others add to it through these
 * functions, and reclaim.c takes from it. Each list is in order of mark. */
#ifndef EMI_EM_CORE_RETIRED_H
#define EMI_EM_CORE_RETIRED_H

#include "em/core/method.h"

typedef struct emi_retired {
    emi_version *versions;
    emi_module *modules;
    emi_method *methods;
    emi_method *reclaimed; /* methods that the host has given up, and libem may still hold */
    emi_method *frozen;    /* methods that are freed at the next thaw */
    size_t count;          /* of the versions and methods in all those */
    uint64_t last_mark, safe_mark;
    size_t walkers, freers; /* threads that keep methods from being freed, and that free them */
} emi_retired;

static inline void emi_retire_version(emi_retired *retired, emi_version *version)
{
    version->mark = ++retired->last_mark;
    DL_APPEND(retired->versions, version);
    retired->count++;
}

/* The method has left the table, whose handle shares its room with `dead`. */
static inline void emi_retire_method(emi_retired *retired, emi_method *method)
{
    memset(&method->dead, 0, sizeof method->dead);
    method->dead.mark = ++retired->last_mark;
    DL_APPEND(retired->methods, method);
    retired->count++;
}

static inline void emi_retire_module(emi_retired *retired, emi_module *module)
{
    module->mark = ++retired->last_mark;
    DL_APPEND2(retired->modules, module, prev_dead, next_dead);
}

#endif
