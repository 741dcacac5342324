/* What the host calls for one method: register it, get its code, steer it, and unload it. */
#ifndef EM_TIERING_H
#define EM_TIERING_H

#include <em/events.h>
#include <em/method.h>
#include <em/policy.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Registering ---- */

/* Registers a module: a group of methods that can be unloaded together.
 * Owner:   `manager`, until the module is unloaded and reclaimed. `name` is copied.
 * Threads: any.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_MEMORY; `*out` is then NULL. */
EM_API em_status em_module_register(em_manager *manager, const char *name, void *handle,
                                    em_module **out);

typedef struct em_method_desc {
    size_t size;
    void *handle;       /* the host's; not NULL, and distinct among loaded methods */
    const char *name;   /* optional; the same in every run, if profiles are to be saved */
    em_module *module;  /* optional */
    uint32_t code_size; /* optional; in the host's units, such as bytecodes */
    uint32_t checksum;  /* optional; of the body, to tell stale saved profiles */
} em_method_desc;

/* Registers a method. `out` may be NULL.
 * Owner:   `manager`, until the method is unloaded and reclaimed. `desc` is copied.
 * Threads: any.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_EXISTS, EM_ERR_STATE (the module is unloaded), EM_ERR_MEMORY;
 *          `*out` is then NULL. */
EM_API em_status em_method_register(em_manager *manager, const em_method_desc *desc,
                                    em_method **out);

/* Finds a loaded method by the host's handle.
 * Owner:   `manager`.
 * Threads: any.
 * Errors:  NULL if there is none. */
EM_API em_method *em_method_find(em_manager *manager, const void *handle);

/* Calls `visit` for each method that is loaded now, until it returns false. Each module's come
 * together, oldest first.
 * Owner:   unchanged; no method is freed meanwhile, and `visit` may unload any.
 * Threads: any.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_MEMORY. */
EM_API em_status em_method_each(em_manager *manager,
                                bool (*visit)(void *context, em_method *method), void *context);

/* Gives the number of methods that were registered before this one.
 * Owner:   nothing changes hands.
 * Threads: any, signal handlers included.
 * Errors:  0 for NULL. */
EM_API uint32_t em_method_ordinal(const em_method *method);

/* Sets the size and checksum late, for a host that reads bodies lazily. The chain stays as it is.
 * Owner:   unchanged.
 * Threads: any, before the method has code or a profile.
 * Errors:  EM_ERR_ARGUMENT. */
EM_API em_status em_method_set_body(em_method *method, uint32_t code_size, uint32_t checksum);

/* ---- Code ---- */

/* These give the method's best code, or NULL; the word that holds it, which generated code may load
 * (with acquire order) and call through; and its tier, or EM_TIER_NONE.
 * Owner:   the slot stays put until the method is reclaimed; only read it.
 * Threads: any, signal handlers included.
 * Errors:  NULL or EM_TIER_NONE for NULL. */
EM_API void *em_method_entry(const em_method *method);
EM_API void *const *em_method_entry_slot(const em_method *method);
EM_API uint32_t em_method_tier(const em_method *method);

/* Gives the code of the highest tier that was compiled for a site.
 * Owner:   the code is the host's.
 * Threads: any.
 * Errors:  NULL if there is none. */
EM_API void *em_method_site_entry(em_method *method, uint32_t site);

/* Makes the method runnable: if it is in no tier, compiles its first on this thread, or waits for
 * the thread that is doing so. A failure falls through to the next JIT, and then to the next chain.
 * `*code` is its entry, which is NULL in an interpreter. `code` may be NULL.
 * Owner:   the code is the host's.
 * Threads: any.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_STATE (unloaded), EM_ERR_MEMORY, EM_ERR_BUSY (inside its own
 *          compile, or inside one that its compile waits for), EM_ERR_COMPILE, EM_ERR_UNSUPPORTED,
 *          EM_ERR_LIMIT (no space). */
EM_API em_status em_method_prepare(em_method *method, void **code);

/* ---- Steering ---- */

#define EM_TIER_TOP (UINT32_MAX - 1) /* the highest that the method may reach */

typedef enum em_urgency {
    EM_URGENCY_IDLE, /* after what is hot, in the order of the requests */
    EM_URGENCY_NEXT, /* ahead of what is hot */
    EM_URGENCY_NOW   /* on this thread, taking over a queued job or waiting for a running one */
} em_urgency;

/* Asks for a tier whatever the counts, unless the method is there or higher.
 * Owner:   unchanged.
 * Threads: any.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_STATE (unloaded, stopped, held lower), EM_ERR_UNSUPPORTED,
 *          EM_ERR_MEMORY; with EM_URGENCY_NOW, those of em_method_prepare(). */
EM_API em_status em_method_request(em_method *method, uint32_t tier, em_urgency urgency);

/* Moves the method up or down to `tier` now, and keeps it from going higher. EM_TIER_NONE lets go.
 * Owner, Threads, Errors: as em_method_request(). */
EM_API em_status em_method_force(em_method *method, uint32_t tier);

/* Adds activity that no probe counted, such as samples, in units of one entry. It may queue a job,
 * and never compiles.
 * Owner:   unchanged.
 * Threads: any.
 * Errors:  none. */
EM_API void em_method_heat(em_method *method, uint64_t heat);

/* Forgets the method's heat, and drops the waiting jobs that it earned. A compiler calls this for a
 * callee that it has inlined, which is then compiled by itself only if other callers keep it hot.
 * Owner:   unchanged.
 * Threads: any.
 * Errors:  none. */
EM_API void em_method_cool(em_method *method);

/* ---- Ticks: a counter in the host's own function object or bytecode ----
 *
 *     if (em_tick16(&function->ticks, 1))
 *         code = em_tick16_trip(manager, &desc, EM_SITE_NONE, &function->ticks);
 *
 * It starts as zero, and libem keeps no pointer to it. Threads that share one may lose ticks. */

enum { EM_TICK_TRIP = 100 }; /* so also the least threshold that a tick can have */

/* One load, add, compare and store. */
EM_INLINE bool em_tick16(int16_t *ticks, uint16_t weight)
{
    int32_t sum = __atomic_load_n(ticks, __ATOMIC_RELAXED) + weight;
    bool tripped = __builtin_expect(sum >= EM_TICK_TRIP, 0);
    __atomic_store_n(ticks, EM_CAST(int16_t, tripped &&sum > INT16_MAX ? INT16_MAX : sum),
                     __ATOMIC_RELAXED);
    return tripped;
}

EM_INLINE bool em_tick32(int32_t *ticks, uint32_t weight)
{
    int64_t sum = EM_CAST(int64_t, __atomic_load_n(ticks, __ATOMIC_RELAXED)) + weight;
    bool tripped = __builtin_expect(sum >= EM_TICK_TRIP, 0);
    __atomic_store_n(ticks, EM_CAST(int32_t, tripped &&sum > INT32_MAX ? INT32_MAX : sum),
                     __ATOMIC_RELAXED);
    return tripped;
}

/* The slow paths: register the method unless it is loaded or awaits a reclaim, consult the policy,
 * and wind the counter back. A method has one counter with EM_SITE_NONE, and may have one for each
 * site. They return the method's entry or the site's, or NULL, and keep errno.
 * Owner:   as em_method_register().
 * Threads: any. With the `sync` setting, the compile runs inside the call.
 * Errors:  none; a method that cannot be registered is tried again later. */
EM_API void *em_tick16_trip(em_manager *manager, const em_method_desc *desc, uint32_t site,
                            int16_t *ticks);
EM_API void *em_tick32_trip(em_manager *manager, const em_method_desc *desc, uint32_t site,
                            int32_t *ticks);

/* ---- Deoptimising. `version` is from em_job_version(), and `site` is the host's key for a guard.
 * The host moves running frames; libem moves the entry back to the best code that is left. ---- */

#define EM_VERSION_ALL 0 /* all code above tier 0, and every compile of it that is running */

/* Reports `misses` of a guard. The version is invalidated once there are `deopt.misses` of them
 * in one decay period, if they are also over `deopt.rate` of its calls. Returns whether it is now
 * invalid.
 * Owner:   unchanged.
 * Threads: any. It takes a lock, so code that survives a miss reports them in bulk.
 * Errors:  none. */
EM_API bool em_method_guard_failed(em_method *method, uint32_t version, uint32_t site,
                                   uint32_t misses);

/* Invalidates a version now; a second report of it does nothing. With a `site`, the method is
 * profiled afresh, and the site is held against it. With EM_VERSION_ALL and no site, the code that
 * inlined the method is invalidated too (see <em/inline.h>). `reason` may be NULL.
 * Owner:   the code is discarded after a later em_manager_reclaim().
 * Threads: any.
 * Errors:  EM_ERR_ARGUMENT (as for a version that it never had); EM_ERR_MEMORY only for a method
 *          that has no code but its first. */
EM_API em_status em_method_invalidate(em_method *method, uint32_t version, uint32_t site,
                                      const char *reason);

/* ---- Asking why ---- */

typedef enum em_method_state {
    EM_STATE_COUNTING,    /* not hot enough yet */
    EM_STATE_BACKING_OFF, /* counting, with a longer wait after a failure or an invalidation */
    EM_STATE_QUEUED,
    EM_STATE_COMPILING,
    EM_STATE_FINAL,   /* in the top tier of its chain */
    EM_STATE_BLOCKED, /* by a filter, a limit, a JIT that refused it, a freeze or a stop */
    EM_STATE_UNLOADED
} em_method_state;

typedef struct em_explanation {
    size_t size;
    em_method_state state;
    uint32_t tier, next_tier; /* or EM_TIER_NONE */
    uint32_t queue_place;     /* from 1; 0 unless it is queued */
    uint32_t failures, deopts;
    uint64_t entries, backedges;                  /* in the profile that drives its promotion */
    uint64_t entry_threshold, backedge_threshold; /* that collector's */
    uint64_t due_entries, due_backedges; /* the counts at its next crossing; 0 if none is coming */
    uint64_t hot_ns; /* when it was first queued, from the manager's creation; or 0 */
    char text[320];  /* all that, as one line for a person */

    /* The default policy compiles once the first reaches the second. Both are 0 where counts alone
     * decide. */
    uint64_t saving_ns, price_ns;
} em_explanation;

/* Answers "why is this method not compiled?".
 * Owner:   the caller, who sets `out->size`.
 * Threads: any.
 * Errors:  EM_ERR_ARGUMENT. */
EM_API em_status em_method_explain(em_method *method, em_explanation *out);

enum { EM_MAX_HISTORY = 16 }; /* past this many, a method keeps its first 8 and its last 8 */

typedef enum em_history_kind {
    EM_HISTORY_COMPILED,
    EM_HISTORY_FAILED,
    EM_HISTORY_INVALIDATED
} em_history_kind;

/* An element of an array. It has no size field, and will not grow. */
typedef struct em_history {
    em_history_kind kind;
    uint32_t tier;                  /* of the code that was made, tried for or given up */
    uint32_t site;                  /* the entry or the guard, or EM_SITE_NONE */
    uint64_t time_ns;               /* when it ended, from the manager's creation */
    uint64_t waited_ns, compile_ns; /* before that: in the queue, then in the compiler */
    uint64_t entries, backedges;    /* when it was asked for */
    char reason[72];                /* why it was asked for, failed or was given up */
} em_history;

/* Copies the method's history, oldest first, and returns its length. A first compile in tier 0 that
 * succeeds is left out, so that cold methods stay small.
 * Owner:   the caller.
 * Threads: any.
 * Errors:  0 for NULL. */
EM_API size_t em_method_history(em_method *method, em_history history[EM_MAX_HISTORY]);

/* ---- Unloading ---- */

/* Unload a method, or a module and its methods. Jobs are cancelled, and the handles can be
 * registered again at once. Old code and its probes may run on until em_manager_reclaim().
 * Owner:   the pointers stay valid until that reclaim.
 * Threads: any.
 * Errors:  EM_ERR_ARGUMENT; EM_ERR_STATE if it is already unloaded. */
EM_API em_status em_method_unload(em_method *method);
EM_API em_status em_module_unload(em_module *module);

#ifdef __cplusplus
}
#endif

#endif
