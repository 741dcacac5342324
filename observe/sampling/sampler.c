/* Sampling: a kernel timer for each thread, and one thread of ours that looks for new threads and
 * delivers what the handler has captured. observer->lock protects the settings and the timers. */
#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/os.h"
#include "observe/codemap/ranges.h"
#include "observe/hooks.h"
#include "observe/observer.h"
#include "observe/readers.h"
#include "observe/sampling/capture.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <time.h>

#ifndef sigev_notify_thread_id /* glibc before 2.37 has no name for it */
#define sigev_notify_thread_id _sigev_un._tid
#endif

enum { SAMPLER_ROUND_NS = 10000000, SAMPLER_NS_PER_SECOND = 1000000000 };

typedef struct thread_timer {
    int thread;
    timer_t timer;
    uint64_t seen_in_round;
    UT_hash_handle hh;
} thread_timer;

typedef struct emi_sampler {
    emi_capturer capture;
    const em_profiler *owner; /* NULL while there is no thread */
    em_sampling settings;
    _Atomic uint32_t heat;
    _Atomic uint64_t cpu_period_ns; /* 0 with another clock */
    thread_timer *timers;
    uint64_t round, random;
    bool stopping;
    bool has_thread;
    pthread_t thread;
    emi_cond wake;
} emi_sampler;

/* ---- Delivery ---- */

static void resolve_frame(em_observer *observer, em_frame *frame)
{
    emi_range *range = emi_ranges_find(&observer->ranges, (uintptr_t)frame->address);
    frame->code = range ? &range->code : NULL;
    if (range && !frame->method) {
        frame->method = range->code.method;
        frame->tier = range->code.tier;
    }
}

static void resolve_stack(em_observer *observer, emi_stack *stack)
{
    em_frame *frames = stack->frames;
    resolve_frame(observer, &frames[0]);
    const em_code *code = frames[0].code;
    if (stack->link && code && (code->frame == EM_FRAME_NONE || code->start == frames[0].address)) {
        stack->sample.frame_count = emi_min(stack->sample.frame_count + 1, EM_MAX_FRAMES);
        memmove(frames + 2, frames + 1, (stack->sample.frame_count - 2) * sizeof *frames);
        frames[1] = (em_frame){.address = stack->link};
    }
    for (size_t i = 1; i < stack->sample.frame_count; i++)
        resolve_frame(observer, &frames[i]);
}

/* Time in native code counts for the method that called it. */
static void credit_innermost_method(em_observer *observer, const em_sample_event *sample)
{
    emi_sample_fn *hook = observer->sample_hook;
    uint64_t heat = (uint64_t)observer->sampler->heat * sample->weight;
    uint64_t cpu_ns = observer->sampler->cpu_period_ns * sample->weight;
    for (size_t i = 0; hook && i < sample->frame_count; i++) {
        if (sample->frames[i].method) {
            hook(sample->frames[i].method, sample->frames[i].tier, cpu_ns, heat);
            return;
        }
    }
}

static void drain_samples(em_observer *observer)
{
    emi_sampler *sampler = observer->sampler;
    emi_stack stack;
    if (!sampler)
        return;
    EMI_CALL;
    EMI_LOCKED(&observer->lock);
    for (uint64_t end = sampler->capture.head; emi_capture_take(&sampler->capture, end, &stack);) {
        EMI_READING(reading);
        if (reading.reader) {
            resolve_stack(observer, &stack);
            EMI_VISIT(observer, .subject = sampler, .sample = &stack.sample);
            credit_innermost_method(observer, &stack.sample);
            em_raise_sample(observer, stack.sample);
        }
    }
}

/* A callback does not wait for other threads' deliveries, which may be waiting for it. */
static void deliver_all_samples(em_observer *observer)
{
    drain_samples(observer);
    EMI_LOCKED(&observer->lock);
    if (observer->sampler && !emi_is_reading())
        emi_visits_wait_locked(observer, observer->sampler);
}

/* ---- Timers ---- */

static struct timespec timer_span(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / SAMPLER_NS_PER_SECOND),
                             (long)(ns % SAMPLER_NS_PER_SECOND)};
}

static em_status add_timer_locked(em_observer *observer, int thread)
{
    const em_allocator *allocator = &observer->allocator;
    emi_sampler *sampler = observer->sampler;
    thread_timer *timer = emi_new(allocator, thread_timer, 1);
    if (!timer)
        return emi_fail_memory();
    *timer = (thread_timer){.thread = thread, .seen_in_round = sampler->round};

    /* The kernel's name for a thread's CPU clock; pthread_getcpuclockid() wants a pthread_t. */
    clockid_t cpu_clock = (clockid_t)(~(unsigned)thread << 3 | 6);
    struct sigevent notice = {.sigev_notify = SIGEV_THREAD_ID,
                              .sigev_signo = sampler->capture.signal};
    notice.sigev_notify_thread_id = thread;
    if (timer_create(sampler->settings.clock == EM_SAMPLE_CPU ? cpu_clock : CLOCK_MONOTONIC,
                     &notice, &timer->timer) != 0) {
        int error = errno; /* EINVAL: the thread has just ended */
        emi_free(allocator, timer);
        return error == EINVAL ? EM_OK
                               : emi_fail(EM_ERR_SYSTEM, "cannot sample thread %d: %s", thread,
                                          strerror(error));
    }
    HASH_ADD_INT(sampler->timers, thread, timer);
    if (!emi_hash_added(timer)) {
        timer_delete(timer->timer);
        emi_free(allocator, timer);
        return emi_fail_memory();
    }
    /* A random phase gives a thread that runs for less than a period its fair chance. */
    uint64_t period = SAMPLER_NS_PER_SECOND / sampler->settings.hz;
    struct itimerspec when = {timer_span(period),
                              timer_span(1 + emi_random_below(&sampler->random, period))};
    timer_settime(timer->timer, 0, &when, NULL);
    return EM_OK;
}

/* Drops the timers of threads not seen in this round. A forked child has only their records. */
static void drop_timers_locked(em_observer *observer, bool in_kernel)
{
    const em_allocator *allocator = &observer->allocator;
    emi_sampler *sampler = observer->sampler;
    for (thread_timer *timer = sampler->timers, *next; timer; timer = next) {
        next = timer->hh.next;
        if (timer->seen_in_round == sampler->round)
            continue;
        if (in_kernel)
            timer_delete(timer->timer);
        HASH_DEL(sampler->timers, timer); // NOLINT(clang-analyzer-unix.Malloc): misreads uthash
        emi_free(allocator, timer);
    }
}

static void drop_all_timers_locked(em_observer *observer, bool in_kernel)
{
    observer->sampler->round++;
    drop_timers_locked(observer, in_kernel);
}

static em_status follow_threads_locked(em_observer *observer)
{
    emi_sampler *sampler = observer->sampler;
    if (sampler->settings.clock == EM_SAMPLE_OFF)
        return EM_OK;
    EMI_HIGH_DESCRIPTORS;
    DIR *threads = opendir("/proc/self/task");
    if (!threads)
        return emi_fail(EM_ERR_SYSTEM, "cannot list threads to sample: /proc/self/task: %s",
                        strerror(errno));
    em_status status = EM_OK;
    sampler->round++;
    for (const struct dirent *entry; (entry = readdir(threads));) {
        int thread = (int)strtol(entry->d_name, NULL, 10);
        thread_timer *timer;
        HASH_FIND_INT(sampler->timers, &thread, timer);
        if (timer)
            timer->seen_in_round = sampler->round;
        else if (thread > 0 && status == EM_OK)
            status = add_timer_locked(observer, thread);
    }
    closedir(threads);
    drop_timers_locked(observer, true);
    return status;
}

/* ---- The thread and the settings ---- */

static void *run_sampler(void *argument)
{
    em_observer *observer = argument;
    emi_sampler *sampler = observer->sampler;
    bool reported = false;
    emi_mutex_lock(&observer->lock);
    while (!sampler->stopping) {
        bool idle = sampler->settings.clock == EM_SAMPLE_OFF;
        emi_cond_wait(&sampler->wake, &observer->lock,
                      idle ? UINT64_MAX : emi_now_ns() + SAMPLER_ROUND_NS, EMI_OPEN_NOTHING);
        em_status status = follow_threads_locked(observer);
        emi_mutex_unlock(&observer->lock);
        if (status != EM_OK && !reported) {
            emi_observer_fail(observer, status, em_last_error());
            reported = true;
        }
        drain_samples(observer);
        emi_mutex_lock(&observer->lock);
    }
    emi_mutex_unlock(&observer->lock);
    return NULL;
}

static em_status start_sampler_thread_locked(em_observer *observer)
{
    emi_sampler *sampler = observer->sampler;
    em_status status = emi_thread_start(&sampler->thread, "em-sampler", run_sampler, observer);
    sampler->has_thread = status == EM_OK;
    return status;
}

static void disown_sampler(void *argument)
{
    em_observer *observer = argument;
    EMI_LOCKED(&observer->lock);
    observer->sampler->owner = NULL;
    observer->sampler->stopping = false;
}

static void stop_sampler(em_observer *observer, const em_profiler *owner)
{
    emi_mutex_lock(&observer->lock);
    emi_sampler *sampler = observer->sampler;
    bool stop = sampler->owner && !sampler->stopping && (!owner || owner == sampler->owner);
    if (stop) {
        sampler->stopping = true;
        sampler->settings = (em_sampling){0};
        drop_all_timers_locked(observer, true);
        emi_cond_signal(&sampler->wake);
    }
    emi_mutex_unlock(&observer->lock);
    if (!stop)
        return;
    if (sampler->has_thread)
        pthread_join(sampler->thread, NULL);
    emi_capture_stop(&sampler->capture);
    pthread_cleanup_push(disown_sampler, observer);
    deliver_all_samples(observer);
    pthread_cleanup_pop(true);
}

static void restart_sampler(em_observer *observer)
{
    emi_sampler *sampler = observer->sampler;
    if (!sampler->owner)
        return;
    emi_capture_reset(&sampler->capture);
    emi_mutex_lock(&observer->lock);
    sampler->stopping = false;
    drop_all_timers_locked(observer, false);
    em_status status = start_sampler_thread_locked(observer);
    if (status == EM_OK)
        status = follow_threads_locked(observer);
    emi_mutex_unlock(&observer->lock);
    if (status != EM_OK)
        emi_observer_fail(observer, status, em_last_error());
}

static void free_sampler(em_observer *observer)
{
    emi_sampler *sampler = observer->sampler;
    emi_capture_free(&sampler->capture);
    emi_free(&observer->allocator, sampler);
}

static const emi_service sampler_service = {
    .stop = stop_sampler, .flush = drain_samples, .restart = restart_sampler, .free = free_sampler};

static em_status own_sampler_locked(em_observer *observer, const em_profiler *profiler, int signal)
{
    emi_sampler *sampler = observer->sampler;
    if (observer->shut_down)
        return emi_fail(EM_ERR_STATE, "the observer has shut down");
    if (sampler && sampler->owner)
        return sampler->owner == profiler && !sampler->stopping
                   ? EM_OK
                   : emi_fail(EM_ERR_BUSY, "another profiler owns the sampling settings");
    if (!sampler) {
        sampler = emi_new(&observer->allocator, emi_sampler, 1);
        if (!sampler)
            return emi_fail_memory();
        sampler->capture.observer = observer;
        sampler->random = emi_now_ns();
        observer->sampler = sampler;
        observer->services[EMI_SAMPLER] = &sampler_service;
    }
    EMI_TRY(emi_capture_start(&sampler->capture, signal ? signal : SIGPROF));
    em_status status = start_sampler_thread_locked(observer);
    if (status == EM_OK)
        sampler->owner = profiler;
    else
        emi_capture_stop(&sampler->capture);
    return status;
}

em_status em_sampling_set(em_profiler *profiler, const em_sampling *settings)
{
    EMI_CALL;
    em_observer *observer = profiler ? profiler->observer : NULL;
    if (!observer)
        return emi_fail_null();
    em_sampling ours;
    EMI_TRY(emi_read_sized(&ours, sizeof ours, settings, "em_sampling"));
    if ((unsigned)ours.clock > EM_SAMPLE_WALL)
        return emi_fail(EM_ERR_ARGUMENT, "%d is not a sampling clock", (int)ours.clock);
    if (ours.clock != EM_SAMPLE_OFF && (ours.hz == 0 || ours.hz > EM_MAX_SAMPLE_HZ))
        return emi_fail(EM_ERR_ARGUMENT, "the sampling rate is %u Hz; it must be from 1 to %d",
                        ours.hz, EM_MAX_SAMPLE_HZ);
    EMI_LOCKED(&observer->lock);
    EMI_TRY(own_sampler_locked(observer, profiler, ours.signal));
    emi_sampler *sampler = observer->sampler;
    sampler->settings = ours;
    sampler->settings.signal = sampler->capture.signal;
    sampler->heat = ours.heat;
    sampler->cpu_period_ns = ours.clock == EM_SAMPLE_CPU ? SAMPLER_NS_PER_SECOND / ours.hz : 0;
    drop_all_timers_locked(observer, true);
    emi_cond_signal(&sampler->wake);
    return follow_threads_locked(observer);
}

bool em_sampling_get(em_profiler *profiler, em_sampling *out)
{
    EMI_CALL;
    em_observer *observer = profiler ? profiler->observer : NULL;
    if (!observer)
        return false;
    EMI_LOCKED(&observer->lock);
    const emi_sampler *sampler = observer->sampler;
    em_sampling settings = sampler ? sampler->settings : (em_sampling){0};
    bool may_change = !sampler || !sampler->owner || sampler->owner == profiler;
    return (!out || emi_write_sized(out, &settings, sizeof settings, "em_sampling") == EM_OK) &&
           may_change;
}

em_status em_sampling_flush(em_observer *observer, em_sampling_stats *out)
{
    EMI_CALL;
    if (!observer)
        return emi_fail_null();
    EMI_TRY(emi_check_uninterrupted());
    deliver_all_samples(observer);
    const emi_sampler *sampler = observer->sampler;
    em_sampling_stats stats = {.recorded = sampler ? sampler->capture.recorded : 0,
                               .dropped = sampler ? sampler->capture.dropped : 0};
    return out ? emi_write_sized(out, &stats, sizeof stats, "em_sampling_stats") : EM_OK;
}

bool em_sampling_enabled(em_observer *observer)
{
    EMI_CALL;
    if (!observer)
        return false;
    EMI_LOCKED(&observer->lock);
    return observer->sampler && observer->sampler->owner;
}

em_status em_sampling_set_walker(em_observer *observer, em_walk_fn *walk, void *context)
{
    EMI_CALL;
    if (!observer || !walk)
        return emi_fail_null();
    EMI_LOCKED(&observer->lock);
    if (observer->walk)
        return emi_fail(EM_ERR_EXISTS, "the observer already has a stack walker");
    observer->walk_context = context;
    observer->walk = walk;
    return EM_OK;
}
