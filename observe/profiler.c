/* Profilers: attaching, subscribing, catching up, and their filters. */
#include "base/error.h"
#include "base/method.h"
#include "observe/codemap/ranges.h"
#include "observe/observer.h"
#include "observe/readers.h"

static uint64_t route_to(const em_observer *observer, uint32_t audience, em_event_kind kind)
{
    if (!audience)
        return 0;
    const em_listener *listener =
        audience & (audience - 1) ? &observer->everyone
                                  : &observer->profilers[__builtin_ctz(audience)].listeners[kind];
    return (uint64_t)audience << 32 | (uint64_t)((const char *)listener - (const char *)observer);
}

static void set_listener(em_profiler *profiler, em_event_kind kind, em_event_fn *callback)
{
    em_observer *observer = profiler->observer;
    uint32_t ours = callback ? observer->attached & profiler->bit : 0;
    if (ours)
        __atomic_store_n(&profiler->listeners[kind].callback, callback, __ATOMIC_RELEASE);
    uint64_t route = observer->routes[kind];
    while (!atomic_compare_exchange_weak(
        &observer->routes[kind], &route,
        route_to(observer, ((uint32_t)(route >> 32) & ~profiler->bit) | ours, kind)))
        continue;
    /* Whoever listens for the shutdown has something to finish at exit. */
    if (kind == EM_EVENT_SHUTDOWN && ours != (route >> 32 & profiler->bit))
        (ours ? emi_exit_writer_add : emi_exit_writer_remove)();
}

/* Some callbacks may still be running. */
static void clear_callbacks(em_profiler *profiler)
{
    for (unsigned kind = 0; kind < EM_EVENT_COUNT; kind++)
        set_listener(profiler, (em_event_kind)kind, NULL);
    profiler->call_filter = NULL;
    profiler->coverage_filter = NULL;
}

static void release_profilers(em_observer *observer)
{
    for (unsigned i = 0; i < EM_MAX_PROFILERS; i++)
        if (observer->profilers[i].observer)
            clear_callbacks(&observer->profilers[i]);
    for (unsigned i = 0; i < EM_MAX_PROFILERS; i++) {
        em_profiler *profiler = &observer->profilers[i];
        em_profiler_desc desc = profiler->desc;
        profiler->desc.release = NULL; /* if it throws, the host may destroy again */
        if (profiler->observer && desc.release)
            desc.release(desc.state);
    }
}

static const emi_service profiler_service = {.free = release_profilers};

em_status em_profiler_attach(em_observer *observer, const em_profiler_desc *desc, em_profiler **out)
{
    EMI_CALL;
    if (out)
        *out = NULL;
    if (!observer || !out)
        return emi_fail_null();
    em_profiler_desc ours;
    EMI_TRY(emi_read_sized(&ours, sizeof ours, desc, "em_profiler_desc"));
    emi_readers_init();

    EMI_LOCKED(&observer->lock);
    if (observer->shut_down)
        return emi_fail(EM_ERR_STATE, "the observer has shut down");
    if (ours.allocations && observer->allocations_refused)
        return emi_fail(EM_ERR_STATE, "too late for allocation events: code has been compiled "
                                      "without them; attach the profiler at start-up");
    for (unsigned i = 0; i < EM_MAX_PROFILERS; i++) {
        em_profiler *profiler = &observer->profilers[i];
        if (profiler->observer)
            continue;
        profiler->desc = ours;
        for (unsigned kind = 0; kind < EM_EVENT_COUNT; kind++)
            profiler->listeners[kind].state = ours.state;
        profiler->keywords.level = profiler->keywords.ignored = profiler->keywords.required = 0;
        profiler->observer = observer;
        observer->services[EMI_PROFILERS] = &profiler_service;
        observer->attached |= profiler->bit;
        observer->allocations_enabled |= ours.allocations;
        *out = profiler;
        return EM_OK;
    }
    return emi_fail(EM_ERR_LIMIT, "an observer has room for %d profilers", EM_MAX_PROFILERS);
}

static void free_profiler_slot(void *slot)
{
    em_profiler *profiler = slot;
    EMI_LOCKED(&atomic_load(&profiler->observer)->lock);
    profiler->observer = NULL;
}

em_status em_profiler_detach(em_profiler *profiler)
{
    EMI_CALL;
    em_observer *observer = profiler ? profiler->observer : NULL;
    if (!observer)
        return emi_fail(EM_ERR_ARGUMENT, "the profiler is NULL or is not attached");
    if (emi_is_reading())
        return emi_fail(EM_ERR_STATE, "a profiler cannot be detached from a callback; "
                                      "clear its callbacks instead");
    EMI_TRY(emi_check_uninterrupted());
    emi_serve(observer, EMI_SAMPLER, stop, profiler);
    observer->attached &= ~profiler->bit;
    /* Twice, since a callback that was running the first time may have set another. */
    for (int round = 0; round < 2; round++) {
        clear_callbacks(profiler);
        EMI_TRY(emi_readers_wait());
    }
    pthread_cleanup_push(free_profiler_slot, profiler);
    if (profiler->desc.release)
        profiler->desc.release(profiler->desc.state);
    pthread_cleanup_pop(true);
    return EM_OK;
}

/* Of what is live, and has an id below `before`. It runs in a reader section. */
typedef struct enumeration {
    em_observer *observer;
    em_event_fn *visit;
    void *state;
    uint64_t before;
} enumeration;

static void visit_module_locked(const enumeration *walk, em_module *module)
{
    EMI_VISIT(walk->observer, .subject = module);
    walk->visit(walk->state, &(em_event){.kind = EM_EVENT_MODULE_LOAD, .module = {module}});
}

static void enumerate_modules(em_observer *observer, const enumeration *walk)
{
    EMI_LOCKED(&observer->lock);
    em_module *module = observer->modules;
    while (module && module->observed_id < walk->before) {
        uint64_t id = module->observed_id, removed = observer->modules_removed;
        visit_module_locked(walk, module);
        if (removed != observer->modules_removed)
            module = observer->modules;
        while (module && module->observed_id <= id)
            module = module->observed_next;
    }
}

static void enumerate_range(void *context, emi_range *range)
{
    const enumeration *walk = context;
    EMI_LOCKED(&walk->observer->lock);
    if (range->code.id < walk->before && !range->dead) {
        EMI_VISIT(walk->observer, .subject = range, .method = range->code.method);
        walk->visit(walk->state, &(em_event){.kind = EM_EVENT_CODE_LOAD, .code = {&range->code}});
    }
}

em_status em_observer_enumerate(em_observer *observer, em_event_fn *visit, void *state)
{
    EMI_CALL;
    if (!observer || !visit)
        return emi_fail_null();
    enumeration walk = {observer, visit, state, emi_observer_next_id()};
    EMI_READING(reading);
    if (!reading.reader)
        return emi_fail_memory();
    enumerate_modules(observer, &walk);
    emi_ranges_walk(&observer->ranges, enumerate_range, &walk);
    return EM_OK;
}

static em_status subscribe_and_catch_up(em_profiler *profiler, em_event_kind kind,
                                        em_event_fn *callback)
{
    EMI_CALL;
    em_observer *observer = profiler->observer;
    EMI_READING(reading);
    if (!reading.reader)
        return emi_fail_memory();
    emi_mutex_lock(&observer->lock);
    bool is_new = !(emi_audience(observer, kind) & profiler->bit);
    set_listener(profiler, kind, callback);
    enumeration walk = {observer, callback, profiler->desc.state, emi_observer_next_id()};
    emi_mutex_unlock(&observer->lock);
    if (is_new && kind == EM_EVENT_MODULE_LOAD)
        enumerate_modules(observer, &walk);
    else if (is_new)
        emi_ranges_walk(&observer->ranges, enumerate_range, &walk);
    return EM_OK;
}

em_status em_profiler_subscribe(em_profiler *profiler, em_event_kind kind, em_event_fn *callback)
{
    if (!profiler || !profiler->observer)
        return emi_fail(EM_ERR_ARGUMENT, "the profiler is NULL or is not attached");
    if ((unsigned)kind >= EM_EVENT_COUNT)
        return emi_fail(EM_ERR_ARGUMENT, "%d is not a kind of event", (int)kind);
    if (callback && kind == EM_EVENT_ALLOCATION && !profiler->desc.allocations)
        return emi_fail(EM_ERR_STATE, "allocation events need em_profiler_desc.allocations");
    if (callback && (kind == EM_EVENT_MODULE_LOAD || kind == EM_EVENT_CODE_LOAD))
        return subscribe_and_catch_up(profiler, kind, callback);
    set_listener(profiler, kind, callback);
    return EM_OK;
}

void em_profiler_fail(em_profiler *profiler, em_status status, const char *reason)
{
    if (profiler && profiler->observer)
        emi_observer_fail(profiler->observer, status, reason ? reason : em_status_text(status));
}

em_status em_profiler_filter_calls(em_profiler *profiler, em_call_filter_fn *filter)
{
    if (!profiler || !profiler->observer)
        return emi_fail_null();
    profiler->call_filter = filter;
    return EM_OK;
}

em_status em_profiler_filter_coverage(em_profiler *profiler, em_coverage_filter_fn *filter)
{
    if (!profiler || !profiler->observer)
        return emi_fail_null();
    profiler->coverage_filter = filter;
    profiler->observer->coverage_filtered = true;
    return EM_OK;
}

unsigned em_calls_wanted(em_observer *observer, em_method *method)
{
    unsigned wanted = 0;
    if (!observer || !method || !observer->attached)
        return 0;
    EMI_CALL;
    EMI_READING(reading);
    for (uint32_t left = reading.reader ? observer->attached : 0; left; left &= left - 1) {
        em_profiler *profiler = &observer->profilers[__builtin_ctz(left)];
        em_call_filter_fn *filter = profiler->call_filter;
        if (filter)
            wanted |= filter(profiler->desc.state, method);
    }
    return wanted & (EM_CALLS_ENTER | EM_CALLS_LEAVE);
}

bool em_allocations_wanted(em_observer *observer)
{
    EMI_CALL;
    if (!observer)
        return false;
    EMI_LOCKED(&observer->lock);
    observer->allocations_refused = !observer->allocations_enabled;
    return observer->allocations_enabled;
}
