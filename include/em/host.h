/* What libem calls: the host and its JITs. Every callback is optional and runs with no lock held,
 * so it may call libem, unless its comment says otherwise. An exception or pthread_exit() may
 * leave any but the clock and the allocator: see docs/manager.md. No longjmp may leave one. */
#ifndef EM_HOST_H
#define EM_HOST_H

#include <em/policy.h>
#include <em/profile.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct em_host {
    size_t size;
    void *context;                 /* the first argument of each callback */
    const char *settings;          /* as for em_settings_set(), such as "workers=1" */
    const em_allocator *allocator; /* NULL for malloc */

    /* The clock of decay, back-off and history; by default CLOCK_MONOTONIC. It never goes back. It
     * runs under a lock, and must not call libem. */
    uint64_t (*now_ns)(void *context);

    /* Replaces em_policy_default(), which it may call. It runs under a lock, and must call nothing
     * else that takes a manager or a method, but for the getters of a method's identity. */
    em_decision (*policy)(void *context, const em_policy_input *input);

    /* The code at the method's entry (EM_SITE_NONE) or at a site has changed, to NULL if none is
     * left. A host that patches calls or stubs does so here. Calls for one method never overlap,
     * and the last gives the present code. */
    void (*install)(void *context, em_method *method, uint32_t site, void *code);

    /* A job was queued: a host that compiles on its own threads has one call em_manager_poll(). */
    void (*wake)(void *context);

    /* Run on each of libem's workers, first and last. Jobs carry what `worker_start` returned. */
    void *(*worker_start)(void *context);
    void (*worker_stop)(void *context, void *worker);

    /* Give the names, the same in every run, that dumps and saved profiles use. The namers write
     * text as snprintf does. All three return false for something that they do not know. Without
     * the first and the last, a call target whose value is a method's handle goes by that method's
     * name. */
    bool (*name_value)(void *context, em_value_kind kind, uint64_t value, char *name,
                       size_t capacity);
    bool (*name_site)(void *context, const em_method *method, uint32_t key, char *name,
                      size_t capacity);
    bool (*resolve_value)(void *context, em_value_kind kind, const char *name, uint64_t *value);

    /* `name_value` may be called on any thread at any time, since no garbage collector moves or
     * frees the values. The history can then name a value that caused a recompile. */
    bool names_any_time;
} em_host;

enum { EM_JIT_COLLECTORS = 3 }; /* one of each type */

typedef struct em_jit_desc {
    size_t size;
    const char *name; /* optional */
    void *context;    /* the first argument of each callback */

    /* Compiles what <em/job.h> describes, and returns the code: any pointer but NULL, which means
     * failure. Several threads may be inside at once. An interpreter has no `compile`, and can only
     * be the first tier of a chain. */
    void *(*compile)(void *context, em_job *job);

    /* Gives back, once, each pointer that `compile` returned: straight away if it came too late to
     * be used, and otherwise after em_manager_reclaim() or in em_manager_destroy(). */
    void (*discard)(void *context, em_method *method, void *code);

    /* The method has become hot in `collector`, and is about to be queued for this JIT. */
    void (*profile_ready)(void *context, em_method *method, em_collector *collector);

    /* The collectors that its code counts in. A crossing in one of them asks for the next tier. A
     * collector that no JIT names does so from every tier. */
    em_collector *generates[EM_JIT_COLLECTORS];

    /* The collectors that its snapshots come from; with none, the method's newest profiles. */
    em_collector *uses[EM_JIT_COLLECTORS];

    bool osr; /* it can compile an entry at a loop or side exit */

    /* With `osr`: the sites in its own code are side exits, which it compiles itself. Otherwise a
     * site only leads to a tier above every one that generates its profile. */
    bool side_exits;

    /* First guesses, which measurements then correct; 0 if unknown. They are the time to compile a
     * method of `size.reference`, and how many times faster its code is than the tier below. */
    uint64_t compile_ns;
    double speedup;

    /* What its first compile takes besides, as for loading a library. Hot methods share that price.
     */
    uint64_t startup_ns;

    bool serial; /* it is not reentrant, so it is given one job at a time */
} em_jit_desc;

#ifdef __cplusplus
}
#endif

#endif
