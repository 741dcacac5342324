/* What the files of this folder share. The watcher is a plugin, which is attached when a host first
 * asks for a poll, a guard probe or the running word. */
#ifndef EMI_EM_WATCH_WATCHER_H
#define EMI_EM_WATCH_WATCHER_H

#include "em/core/method_table.h"
#include "em/core/plugin.h"
#include "em/core/watch.h"

#include <em/watch.h>

enum { EMI_REVIEW_NS = 25000000, EMI_LEAST_REVIEW_NS = 1000000 /* under stress */ };

typedef struct emi_watcher {
    emi_plugin plugin;
    em_manager *manager;    /* immutable */
    atomic_bool dozing;     /* nothing has run lately, so a slow path must wake the scanner */
    atomic_bool unattended; /* no thread reviews, so slow paths do */
    atomic_bool compiles;   /* and they also compile: the `sync` setting */
    uint64_t reviewed_ns, busy_ns; /* the clock at the last review, and when anything last ran */
    uint64_t reviews;
    emi_bare running; /* its counter is NULL until the host asks for it */
    emi_thread_clocks clocks;
    uint64_t sampled_ns; /* the time that samples have given to methods, in all */
} emi_watcher;

/* NULL if the method of the copy has been unloaded. */
static inline emi_watch *emi_copy_watch_locked(const emi_watched_code *code, size_t copy)
{
    if (copy == EM_COPY_ROOT)
        return code->watch;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): code always has its watch */
    em_manager *manager = emi_manager_of(code->watch->method);
    const emi_method *method = emi_method_find_locked(manager, code->copies[copy].handle);
    return method && method->ordinal == code->copies[copy].ordinal ? method->tiering->watch : NULL;
}

static inline bool emi_has_loop_passes(const emi_watch *watch)
{
    for (const emi_watched_code *code = watch->codes; code; code = code->next)
        for (const emi_poll *poll = code->probes; poll; poll = poll->next)
            if (poll->may_burst && poll->site != EM_SITE_NONE && poll->total)
                return true;
    return false;
}

static inline bool emi_is_stressed_locked(const em_manager *manager)
{
    return emi_setting_locked(manager, EMI_SET_STRESS) != 0;
}

#endif
