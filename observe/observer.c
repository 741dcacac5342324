/* The observer's creation and end, and the delivery of events. */
#include "observe/observer.h"

#include "base/alloc.h"
#include "base/error.h"
#include "base/method.h"
#include "observe/hooks.h"
#include "observe/readers.h"

#include <stdio.h>
#include <string.h>
#include <utlist.h>

static void call_listeners(em_observer *observer, uint32_t audience, const em_event *event)
{
    for (audience &= emi_audience(observer, event->kind); audience; audience &= audience - 1) {
        const em_listener *listener =
            &observer->profilers[__builtin_ctz(audience)].listeners[event->kind];
        /* Pairs with the store in set_listener(). */
        __atomic_load_n(&listener->callback, __ATOMIC_ACQUIRE)(listener->state, event);
    }
}

static void call_everyone(void *observer, const em_event *event)
{
    call_listeners(observer, UINT32_MAX, event);
}

void emi_observer_raise_to(em_observer *observer, uint32_t audience, const em_event *event)
{
    if (!audience)
        return;
    EMI_READING(reading);
    if (reading.reader)
        call_listeners(observer, audience, event);
}

void em_observer_raise(em_observer *observer, const em_event *event)
{
    if (!observer || !event || (unsigned)event->kind >= EM_EVENT_COUNT)
        return;
    if (__atomic_load_n(&em_this_delivery->now, __ATOMIC_RELAXED))
        emi_observer_raise_to(observer, emi_audience(observer, event->kind), event);
    else
        em_event_deliver(observer, event);
}

/* Code calls these because a filter asked, so somebody is expected to be listening. */
__attribute__((always_inline)) static inline void
deliver_call(em_observer *observer, em_method *method, em_event_kind kind)
{
    em_event event;
    event.kind = kind;
    event.method.method = method;
    if (observer)
        em_event_deliver(observer, &event);
}

/* Aligned, so that the usual path crosses as few cache lines as it can. */
__attribute__((aligned(64))) void em_method_enter(em_observer *observer, em_method *method)
{
    deliver_call(observer, method, EM_EVENT_METHOD_ENTER);
}

__attribute__((aligned(64))) void em_method_leave(em_observer *observer, em_method *method)
{
    deliver_call(observer, method, EM_EVENT_METHOD_LEAVE);
}

em_status em_observer_create(const em_allocator *allocator, em_observer **out)
{
    EMI_CALL;
    if (!out)
        return emi_fail_null();
    *out = NULL;
    em_allocator ours;
    EMI_TRY(emi_allocator_init(&ours, allocator));
    em_observer *observer = emi_new(&ours, em_observer, 1);
    if (!observer)
        return emi_fail_memory();
    observer->allocator = ours;
    observer->everyone = (em_listener){call_everyone, observer};
    observer->ranges.allocator = &observer->allocator;
    for (unsigned i = 0; i < EM_MAX_PROFILERS; i++)
        observer->profilers[i].bit = 1U << i;
    emi_mutex_init(&observer->reports);
    emi_mutex_init(&observer->lock);
    *out = observer;
    return EM_OK;
}

void emi_observer_fail(em_observer *observer, em_status status, const char *reason)
{
    EMI_CALL;
    char copy[sizeof observer->failure_reason]; /* `reason` may be em_last_error() */
    snprintf(copy, sizeof copy, "%s", reason);
    emi_mutex_lock(&observer->lock);
    if (observer->failure == EM_OK) {
        observer->failure = status;
        memcpy(observer->failure_reason, copy, sizeof copy);
    }
    emi_mutex_unlock(&observer->lock);
    em_observer_raise(observer, &(em_event){EM_EVENT_ERROR, .runtime = {copy}});
}

/* One profiler at a time, so that if a callback never returns, a later call tells the rest. A
 * second thread waits, since it may be about to end the process. */
static void tell_of_shutdown_locked(em_observer *observer)
{
    for (;;) {
        while (emi_visits_wait_locked(observer, &observer->told_of_shutdown))
            continue;
        uint32_t left = emi_audience(observer, EM_EVENT_SHUTDOWN) & ~observer->told_of_shutdown;
        if (!left)
            return;
        observer->told_of_shutdown |= left & -left;
        EMI_VISIT(observer, .subject = &observer->told_of_shutdown);
        emi_observer_raise_to(observer, left & -left, &(em_event){.kind = EM_EVENT_SHUTDOWN});
    }
}

em_status em_observer_shutdown(em_observer *observer)
{
    EMI_CALL;
    if (!observer)
        return emi_fail_null();
    EMI_TRY(emi_check_uninterrupted());
    observer->shut_down = true;
    /* A callback cannot wait for the sampler's thread, which may be waiting for it, or be it. */
    if (emi_is_reading())
        emi_serve(observer, EMI_SAMPLER, flush);
    else
        emi_serve(observer, EMI_SAMPLER, stop, NULL);
    EMI_LOCKED(&observer->lock);
    tell_of_shutdown_locked(observer);
    return observer->failure == EM_OK ? EM_OK
                                      : emi_fail(observer->failure, "%s", observer->failure_reason);
}

void em_observer_destroy(em_observer *observer)
{
    EMI_CALL;
    if (!observer || emi_check_uninterrupted() != EM_OK)
        return;
    emi_serve(observer, EMI_SAMPLER, stop, NULL); /* even if exit() has interrupted a callback */
    em_observer_shutdown(observer);
    for (unsigned id = 0; id < EMI_SERVICE_COUNT; id++)
        emi_serve(observer, id, free);
    em_allocator allocator = observer->allocator;
    emi_free(&allocator, observer);
}

static void tell_of_fork(em_observer *observer, em_fork_phase phase)
{
    EMI_CALL;
    if (phase == EM_FORK_CHILD) {
        observer->visits = NULL; /* of threads that the child does not have */
        observer->failure = EM_OK;
        emi_serve(observer, EMI_COVERAGE, restart);
    }
    em_observer_raise(observer, &(em_event){EM_EVENT_FORK, .fork = {phase}});
    if (phase == EM_FORK_CHILD)
        emi_serve(observer, EMI_SAMPLER, restart);
}

/* The locks outlast the call, so they are taken outside EMI_CALL. */
void em_observer_fork(em_observer *observer, em_fork_phase phase)
{
    if (!observer)
        return;
    if (phase == EM_FORK_PREPARE) {
        tell_of_fork(observer, phase);
        emi_mutex_lock(&observer->reports);
        emi_mutex_lock(&observer->lock);
        return;
    }
    emi_mutex_unlock(&observer->lock);
    emi_mutex_unlock(&observer->reports);
    tell_of_fork(observer, phase);
}

uint64_t emi_observer_next_id(void)
{
    static _Atomic uint64_t last_id;
    return ++last_id;
}

/* The audience is read under the lock that a new subscriber takes, so it hears of a module either
 * from here or from its enumeration. */
void emi_observer_add_module(em_observer *observer, em_module *module)
{
    EMI_CALL;
    emi_mutex_lock(&observer->lock);
    module->observed_id = emi_observer_next_id();
    DL_APPEND2(observer->modules, module, observed_prev, observed_next);
    uint32_t audience = emi_audience(observer, EM_EVENT_MODULE_LOAD);
    emi_mutex_unlock(&observer->lock);
    emi_observer_raise_to(observer, audience,
                          &(em_event){.kind = EM_EVENT_MODULE_LOAD, .module = {module}});
}

void emi_observer_remove_module(em_observer *observer, em_module *module)
{
    EMI_CALL;
    emi_mutex_lock(&observer->lock);
    observer->modules_removed++;
    DL_DELETE2(observer->modules, module, observed_prev, observed_next);
    uint32_t audience = emi_audience(observer, EM_EVENT_MODULE_UNLOAD);
    emi_visits_wait_locked(observer, module);
    emi_mutex_unlock(&observer->lock);
    emi_observer_raise_to(observer, audience,
                          &(em_event){.kind = EM_EVENT_MODULE_UNLOAD, .module = {module}});
}

void emi_observer_forget_method(em_observer *observer, em_method *method)
{
    EMI_CALL;
    emi_serve(observer, EMI_SAMPLER, flush);
    emi_serve(observer, EMI_CODE_MAP, forget, method);
    emi_mutex_lock(&observer->lock);
    emi_visits_wait_locked(observer, method);
    emi_mutex_unlock(&observer->lock);
    em_raise_method_unload(observer, (em_method_event){method});
    emi_serve(observer, EMI_COVERAGE, forget, method);
}

void emi_observer_set_sample_hook(em_observer *observer, emi_sample_fn *hook)
{
    observer->sample_hook = hook;
}
