/* Time by method, tier and version. Threads say what they are running, and the scanner gives each
 * thread's gain in CPU time to whatever it finds there. */
#include "em/core/state.h"
#include "em/core/time.h"
#include "em/watch/watcher.h"

#include <em/code.h>

/* The method and the code that a running word names; NULL if it names none that is still there. */
static emi_method *timing_resolve_locked(em_manager *manager, const void *what, emi_time *time)
{
    const emi_poll *poll = (emi_poll *)emi_bare_find(manager->store, what);
    if (poll && poll->bare.trip && poll->code->installed) {
        time->tier = poll->code->version->tier;
        time->version = poll->code->version->id;
        return poll->code->watch->method;
    }
    emi_method *method = emi_method_find_locked(manager, what);
    em_code code = {.size = sizeof code};
    /* A method that is being freed has its ranges in the map until it is gone. */
    if (method || manager->retired->freers || !em_code_find(manager->observer, what, &code))
        return method;
    time->tier = code.tier;
    return emi_method_of(code.method);
}

static void timing_report_locked(void *context, uint64_t word, uint64_t cpu_ns)
{
    enum { MOST_NS = 100000000 }; /* one look after a long doze says little about all of it */
    emi_watcher *watcher = context;
    emi_time time = {.ns = emi_min(cpu_ns, MOST_NS)};
    emi_method *method =
        word ? timing_resolve_locked(watcher->manager, (const void *)(uintptr_t)word, &time) : NULL;
    if (!method || !emi_tiering_locked(method))
        return;
    emi_time_add_locked(method, time);
    watcher->sampled_ns += time.ns;
}

uint64_t emi_timing_sample_locked(emi_watcher *watcher, uint64_t now_ns)
{
    enum { LEAST_NS_PER_THREAD = 100000 }; /* reading a thread's clock takes about a microsecond */
    em_manager *manager = watcher->manager;
    if (!watcher->running.counter)
        return EM_FOREVER;
    uint64_t before_ns = watcher->sampled_ns;
    size_t threads =
        emi_bare_sample(&watcher->running, &watcher->clocks, timing_report_locked, watcher);
    if (watcher->sampled_ns != before_ns)
        watcher->busy_ns = now_ns;
    uint64_t period_ns = emi_max(emi_whole_setting_locked(manager, EMI_SET_WATCH_PERIOD),
                                 threads * LEAST_NS_PER_THREAD);
    /* Random, so that it cannot fall into step with the program. */
    return period_ns / 2 + emi_mix(now_ns) % period_ns;
}
