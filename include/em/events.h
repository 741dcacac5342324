/* The table of events, and how a host or a JIT raises one:
 *
 *     em_raise_allocation(observer, (em_object_event){.object = p, .type = &t, .bytes = n});
 *
 * With no subscriber that is one load and one branch. What an event points to need last only for
 * the call. Profilers subscribe through <em/observer.h>. */
#ifndef EM_EVENTS_H
#define EM_EVENTS_H

#include <em/code.h>

#ifdef __cplusplus
extern "C" {
#endif

/* X(KIND, function suffix, member of em_event, trace level, trace keywords) */
#define EM_EVENT_TABLE(X)                                                   \
    /* Raised by the manager. */                                            \
    X(START, start, runtime, INFO, 0)                                       \
    X(SHUTDOWN, shutdown, runtime, INFO, 0)                                 \
    X(MODULE_LOAD, module_load, module, INFO, EM_KEYWORD_LOADER)            \
    X(MODULE_UNLOAD, module_unload, module, INFO, EM_KEYWORD_LOADER)        \
    X(METHOD_UNLOAD, method_unload, method, VERBOSE, EM_KEYWORD_LOADER)     \
    X(COMPILE_QUEUED, compile_queued, compile, VERBOSE, EM_KEYWORD_JIT)     \
    X(COMPILE_BEGUN, compile_begun, compile, VERBOSE, EM_KEYWORD_JIT)       \
    X(COMPILE_DONE, compile_done, compile, INFO, EM_KEYWORD_JIT)            \
    X(COMPILE_FAILED, compile_failed, compile, WARNING, EM_KEYWORD_JIT)     \
    X(TIER_CHANGE, tier_change, tier, INFO, EM_KEYWORD_JIT)                 \
    X(DEOPTIMIZE, deoptimize, tier, INFO, EM_KEYWORD_JIT)                   \
    X(PAUSE, pause, runtime, WARNING, EM_KEYWORD_JIT)                       \
    X(RESUME, resume, runtime, WARNING, EM_KEYWORD_JIT)                     \
    /* Raised by the observer. */                                           \
    X(FORK, fork, fork, INFO, EM_KEYWORD_THREADS)                           \
    X(CODE_LOAD, code_load, code, INFO, EM_KEYWORD_JIT)                     \
    X(CODE_UNLOAD, code_unload, code, INFO, EM_KEYWORD_JIT)                 \
    X(SAMPLE, sample, sample, INFO, EM_KEYWORD_SAMPLES)                     \
    X(ERROR, error, runtime, ERROR, 0)                                      \
    /* Raised by the host, and by the manager for its own threads. */       \
    X(THREAD_START, thread_start, thread, INFO, EM_KEYWORD_THREADS)         \
    X(THREAD_STOP, thread_stop, thread, INFO, EM_KEYWORD_THREADS)           \
    /* Raised by the host and its JITs. */                                  \
    X(METHOD_ENTER, method_enter, method, VERBOSE, EM_KEYWORD_CALLS)        \
    X(METHOD_LEAVE, method_leave, method, VERBOSE, EM_KEYWORD_CALLS)        \
    X(THROW, throw, object, INFO, EM_KEYWORD_EXCEPTIONS)                    \
    X(CATCH, catch, object, INFO, EM_KEYWORD_EXCEPTIONS)                    \
    X(ALLOCATION, allocation, object, VERBOSE, EM_KEYWORD_ALLOCATIONS)      \
    X(GC, gc, gc, INFO, EM_KEYWORD_GC)                                      \
    X(GC_ROOTS, gc_roots, roots, VERBOSE, EM_KEYWORD_GC | EM_KEYWORD_HEAP)  \
    X(GC_MOVES, gc_moves, moves, VERBOSE, EM_KEYWORD_GC | EM_KEYWORD_MOVES) \
    X(RECORDS, records, records, ALWAYS, 0)

typedef enum em_event_kind {
#define EM_EVENT_ROW(KIND, name, member, level, keywords) EM_EVENT_##KIND,
    EM_EVENT_TABLE(EM_EVENT_ROW)
#undef EM_EVENT_ROW
        EM_EVENT_COUNT
} em_event_kind;

/* START, with the first method; SHUTDOWN, PAUSE, RESUME; ERROR, when a profiler or an autosave has
 * failed. */
typedef struct em_runtime_event {
    const char *reason; /* or NULL */
} em_runtime_event;

typedef struct em_module_event {
    em_module *module;
} em_module_event;

/* METHOD_ENTER, METHOD_LEAVE; METHOD_UNLOAD, the last event in which that pointer is valid. */
typedef struct em_method_event {
    em_method *method;
} em_method_event;

/* Every job that was queued ends in COMPILE_DONE or COMPILE_FAILED, a cancelled one too. */
typedef struct em_compile_event {
    em_method *method;
    const char *jit; /* its name */
    uint32_t tier;
    bool osr; /* an entry in the middle of the method, at `site` */
    uint64_t site;
    const char *reason;  /* why it was asked for; in COMPILE_FAILED, why it failed */
    em_status status;    /* COMPILE_FAILED */
    uint64_t time_ns;    /* on the manager's clock */
    uint64_t waited_ns;  /* in the queue; from COMPILE_BEGUN on */
    uint64_t compile_ns; /* COMPILE_DONE, COMPILE_FAILED */
} em_compile_event;

#define EM_TIER_NONE UINT32_MAX

typedef struct em_tier_event {
    em_method *method;
    const char *jit; /* TIER_CHANGE: the new code's; DEOPTIMIZE: the abandoned code's */
    uint32_t from;   /* EM_TIER_NONE when there was no code */
    uint32_t to;
    uint64_t site; /* DEOPTIMIZE: the guard that failed */
    const char *reason;
    uint64_t time_ns;
} em_tier_event;

typedef enum em_fork_phase { EM_FORK_PREPARE, EM_FORK_PARENT, EM_FORK_CHILD } em_fork_phase;

typedef struct em_fork_event {
    em_fork_phase phase;
} em_fork_event;

typedef struct em_code_event {
    const em_code *code;
} em_code_event;

typedef struct em_frame {
    const void *address; /* of the instruction; NULL in a frame that an interpreter reported */
    em_method *method;   /* NULL outside the host's methods */
    const em_code *code; /* NULL outside the code map; it may have been unregistered since */
    uint32_t tier;
} em_frame;

/* Delivered a little after it was taken, and never in a signal handler. Its callback must not
 * reclaim a method. */
typedef struct em_sample_event {
    const em_frame *frames; /* the innermost first; at least one */
    size_t frame_count;
    uint64_t thread; /* the kernel's id */
    uint64_t time_ns;
    uint32_t weight; /* sampling periods that it stands for */
} em_sample_event;

/* Raised on the thread that it is about. */
typedef struct em_thread_event {
    const char *name; /* or NULL */
} em_thread_event;

/* One of the host's types. A trace describes each `id` once, with its parameters. */
typedef struct em_type {
    uint64_t id; /* not zero */
    const char *name;
    const struct em_type *const *parameters;
    size_t parameter_count;
} em_type;

/* THROW, CATCH, ALLOCATION. Any field may be zero. */
typedef struct em_object_event {
    const void *object;
    const em_type *type;
    uint64_t bytes;
    em_method *method; /* where it happened */
} em_object_event;

typedef enum em_gc_phase {
    EM_GC_START,
    EM_GC_MARK_START,
    EM_GC_MARK_END,
    EM_GC_RECLAIM_START,
    EM_GC_RECLAIM_END,
    EM_GC_END,
    EM_GC_PRE_STOP_WORLD,
    EM_GC_POST_STOP_WORLD,
    EM_GC_PRE_START_WORLD,
    EM_GC_POST_START_WORLD,
    EM_GC_PRE_STOP_WORLD_LOCKED,    /* the collector now holds its locks */
    EM_GC_POST_START_WORLD_UNLOCKED /* and has now released them */
} em_gc_phase;

typedef struct em_gc_event {
    em_gc_phase phase;
    uint32_t generation;
} em_gc_event;

enum {
    EM_ROOT_STACK = 1 << 0,
    EM_ROOT_FINALIZER = 1 << 1,
    EM_ROOT_HANDLE = 1 << 2,
    EM_ROOT_OTHER = 1 << 3,
    EM_ROOT_PINNING = 1 << 8,
    EM_ROOT_WEAK = 1 << 9,
    EM_ROOT_INTERIOR = 1 << 10
};

typedef struct em_root {
    const void *object;
    const void *slot; /* where the reference is kept, or NULL */
    uint64_t flags;   /* EM_ROOT_* */
} em_root;

typedef struct em_roots_event {
    const em_root *roots;
    size_t count;
} em_roots_event;

typedef struct em_move {
    const void *from;
    const void *to;
} em_move;

typedef struct em_moves_event {
    const em_move *moves;
    size_t count;
} em_moves_event;

/* An array of the host's own structs; em_record_define() in <em/trace.h> gives their type. */
typedef struct em_record_type em_record_type;

typedef struct em_records_event {
    const em_record_type *type;
    const void *records;
    size_t count;
} em_records_event;

/* Members never grow: new data gets a new kind. */
typedef struct em_event {
    em_event_kind kind;
    union {
        em_runtime_event runtime;
        em_module_event module;
        em_method_event method;
        em_compile_event compile;
        em_tier_event tier;
        em_fork_event fork;
        em_code_event code;
        em_sample_event sample;
        em_thread_event thread;
        em_object_event object;
        em_gc_event gc;
        em_roots_event roots;
        em_moves_event moves;
        em_records_event records;
    };
} em_event;

/* A callback may call libem. An exception or the end of its thread may leave it, and later
 * subscribers then miss that event. A longjmp may not. */
typedef void em_event_fn(void *state, const em_event *event);

/* Calls each subscriber of the event's kind, on this thread.
 * Owner:   the caller.
 * Threads: any; a signal handler only if every subscriber allows it, as the trace does.
 * Errors:  none; a NULL argument or an unknown kind does nothing. */
EM_API void em_observer_raise(em_observer *observer, const em_event *event);

/* Raise METHOD_ENTER and METHOD_LEAVE, for generated code to call.
 * Owner:   the caller.
 * Threads: as em_observer_raise().
 * Errors:  none. */
EM_API void em_method_enter(em_observer *observer, em_method *method);
EM_API void em_method_leave(em_observer *observer, em_method *method);

/* ---- The inline paths, and the layout that they rely on. `observer` is not NULL. ---- */

/* An observer starts with a 64-bit word for each kind, which is zero while nobody listens.
 * Otherwise its low half is the offset, in the observer, of the listener to call. */
typedef struct em_listener {
    em_event_fn *callback;
    void *state;
} em_listener;

/* Tells a detach which threads are in callbacks: `now` is zero outside one. */
typedef struct em_delivery {
    uint64_t now, next;
} em_delivery;

EM_API extern __thread em_delivery *em_this_delivery;

/* One load. Generated code may test the word itself. */
EM_INLINE bool em_event_on(const em_observer *observer, em_event_kind kind)
{
    return __atomic_load_n(EM_CONST_AT(uint64_t, observer, 0) + kind, __ATOMIC_RELAXED) != 0;
}

__attribute__((always_inline)) EM_INLINE void em_delivery_end(em_delivery *const *delivery)
{
    __atomic_store_n(&(*delivery)->now, 0, __ATOMIC_RELEASE);
}

/* em_observer_raise(), unchecked: two plain stores around one indirect call. A detach supplies the
 * fence between the first store and the load after it. */
__attribute__((always_inline)) EM_INLINE void em_event_deliver(em_observer *observer,
                                                               const em_event *event)
{
    const uint64_t *word = EM_CONST_AT(uint64_t, observer, 0) + event->kind;
    em_delivery *delivery = em_this_delivery;
    if (__builtin_expect(__atomic_load_n(&delivery->now, __ATOMIC_RELAXED) != 0, 0)) {
        em_observer_raise(observer, event); /* the thread's first event, or a nested one */
        return;
    }
    __attribute__((cleanup(em_delivery_end), unused)) em_delivery *const begun = delivery;
    __atomic_store_n(&delivery->now, __atomic_load_n(&delivery->next, __ATOMIC_ACQUIRE),
                     __ATOMIC_RELEASE);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    uint32_t offset = EM_CAST(uint32_t, __atomic_load_n(word, __ATOMIC_ACQUIRE));
    const em_listener *listener = EM_CONST_AT(em_listener, observer, offset);
    if (__builtin_expect(offset != 0, 1))
        __atomic_load_n(&listener->callback, __ATOMIC_ACQUIRE)(listener->state, event);
}

#define EM_EVENT_ROW(KIND, name, member, level, keywords)                                      \
    __attribute__((always_inline)) EM_INLINE void em_raise_##name(em_observer *observer,       \
                                                                  em_##member##_event payload) \
    {                                                                                          \
        if (__builtin_expect(em_event_on(observer, EM_EVENT_##KIND), 0)) {                     \
            em_event event;                                                                    \
            event.kind = EM_EVENT_##KIND;                                                      \
            event.member = payload;                                                            \
            em_event_deliver(observer, &event);                                                \
        }                                                                                      \
    }
EM_EVENT_TABLE(EM_EVENT_ROW)
#undef EM_EVENT_ROW

#ifdef __cplusplus
}
#endif

#endif
