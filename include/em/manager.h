/* What the host calls: set up a manager, run its compiles, and end it. <em/tiering.h> has the calls
 * for one method, and <em/host.h> what libem calls back. None is for a signal handler. */
#ifndef EM_MANAGER_H
#define EM_MANAGER_H

#include <em/events.h>
#include <em/host.h>
#include <em/job.h>
#include <em/settings.h>
#include <em/tiering.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { EM_MAX_TIERS = 64, EM_MAX_CHAINS = 250 };

#define EM_FOREVER UINT64_MAX /* as a timeout */
#define EM_MARK_NOW UINT64_MAX

/* ---- Setting up ---- */

/* Creates a manager. `host` may be NULL. It starts no thread unless the `workers` setting asks.
 * Owner:   the caller. `host` is copied.
 * Threads: any.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_MEMORY, those of em_settings_set(); `*out` is then NULL. */
EM_API em_status em_manager_create(const em_host *host, em_manager **out);

/* Creates a collector.
 * Owner:   `manager`. `desc` is copied.
 * Threads: any.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_MEMORY, EM_ERR_SYSTEM (the scanner's thread was refused); `*out`
 *          is then NULL. */
EM_API em_status em_collector_create(em_manager *manager, const em_collector_desc *desc,
                                     em_collector **out);

/* Changes a collector's thresholds while it runs. Zero takes the manager's setting.
 * Owner:   unchanged.
 * Threads: any.
 * Errors:  EM_ERR_ARGUMENT. */
EM_API em_status em_collector_set_thresholds(em_collector *collector, uint64_t entry,
                                             uint64_t backedge, uint64_t site);

/* Registers a compiler or an interpreter. Unless chains are added, the JITs are the tiers of every
 * method, from 0, in the order of these calls. `out` may be NULL.
 * Owner:   `manager`. `desc` is copied.
 * Threads: any, before the first method is registered.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_STATE, EM_ERR_LIMIT, EM_ERR_MEMORY; `*out` is then NULL. */
EM_API em_status em_jit_register(em_manager *manager, const em_jit_desc *desc, em_jit **out);

/* A JIT starts ready. While it is not, its jobs stay in the queue, and a call that needs its code
 * at once gives EM_ERR_BUSY. Compiles that have begun go on.
 * Owner:   unchanged.
 * Threads: any.
 * Errors:  none; NULL does nothing. */
EM_API void em_jit_set_ready(em_jit *jit, bool ready);

/* Adds a chain: the tiers of the methods that `filter` accepts and no earlier chain does. A method
 * that no chain accepts is never compiled. A filter is rules such as "-name=test_* +size=..500
 * +ordinal=10..20", of which the first to match decides. If none does, the method is accepted
 * unless there is a + rule. NULL accepts all.
 * Owner:   `manager`. The arguments are copied.
 * Threads: any, before the first method is registered.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_FORMAT, EM_ERR_STATE, EM_ERR_LIMIT, EM_ERR_MEMORY. */
EM_API em_status em_chain_add(em_manager *manager, em_jit *const *jits, size_t count,
                              const char *filter);

typedef enum em_role { EM_ROLE_GENERATES = 1, EM_ROLE_USES = 2 } em_role;

/* Finds the collector of `type` that a JIT generates or uses.
 * Owner:   the manager.
 * Threads: any.
 * Errors:  NULL if there is none. */
EM_API em_collector *em_jit_collector(const em_jit *jit, em_profile_type type, em_role role);

/* Takes a snapshot of any method, such as a callee to inline, from the collectors that `jit` uses
 * and from a profile loaded for a warm start.
 * Owner, Threads, Errors: as em_snapshot_take(). */
EM_API em_status em_jit_snapshot(const em_jit *jit, const em_method *method, em_snapshot **out);

/* Gives the observer, to load profilers and raise events.
 * Owner:   `manager`.
 * Threads: any.
 * Errors:  NULL for NULL. */
EM_API em_observer *em_manager_observer(const em_manager *manager);

/* ---- Running compiles, besides on the workers that the `workers` setting starts ---- */

/* Does what is due on the calling thread: a scan, if libem has no thread for that, and at most
 * `max_jobs` compiles. Returns the number of compiles.
 * Owner:   unchanged.
 * Threads: any, and several at once.
 * Errors:  0 for NULL. */
EM_API size_t em_manager_poll(em_manager *manager, size_t max_jobs);

/* Waits until the manager has settled: what has crossed is compiled, or while it is paused or
 * stopped, no compile is running. If there are no workers, the caller does the compiling.
 * Owner:   unchanged.
 * Threads: any, outside callbacks. It is a cancellation point.
 * Errors:  EM_ERR_ARGUMENT; EM_ERR_BUSY after `timeout_ns` of real time. */
EM_API em_status em_manager_wait(em_manager *manager, uint64_t timeout_ns);

/* Waits until `install` has been told of every change so far, which another thread may be doing.
 * Owner:   unchanged.
 * Threads: any, outside callbacks.
 * Errors:  none. */
EM_API void em_manager_await_installs(em_manager *manager);

/* While paused, jobs are queued and none starts, but for those that a caller waits for. Pauses
 * nest: each needs its own resume. EM_FAILURE_NO_SPACE pauses a manager that is running.
 * Owner:   unchanged.
 * Threads: any.
 * Errors:  none. */
EM_API void em_manager_pause(em_manager *manager);
EM_API void em_manager_resume(em_manager *manager);

typedef struct em_stats {
    size_t size;
    uint64_t methods;     /* registered now */
    uint64_t unreclaimed; /* unloaded methods and invalidated versions that await reclaim */
    uint64_t queued, running;
    uint64_t crossings;
    uint64_t requested; /* jobs ever made; each ends as one of the next three */
    uint64_t compiled, failed, cancelled;
    uint64_t invalidated;
    uint64_t compile_ns, waited_ns; /* sums over jobs */
    uint64_t scans, scan_cpu_ns, scan_period_ns;
    bool paused;
} em_stats;

/* Reads the statistics.
 * Owner:   the caller, who sets `out->size`.
 * Threads: any.
 * Errors:  EM_ERR_ARGUMENT. */
EM_API em_status em_manager_stats(em_manager *manager, em_stats *out);

/* ---- Lifetimes ---- */

/* Frees what was unloaded or invalidated before `mark` was taken. The host takes a mark, makes sure
 * that no thread still runs that code or uses those handles, and then reclaims. With the world
 * stopped, pass EM_MARK_NOW. A method that is being compiled is freed when its job ends.
 * Owner:   those methods, modules, counters and versions are dead afterwards.
 * Threads: any.
 * Errors:  none. */
EM_API uint64_t em_manager_mark(em_manager *manager);
EM_API void em_manager_reclaim(em_manager *manager, uint64_t mark);

/* For a garbage collector: offers each remembered target and object, in profiles and in snapshots,
 * to `visit`, which may change it, or return false if it is dead.
 * Owner:   unchanged. `visit` must not call libem.
 * Threads: any, while no value probe runs and no compiler reads a snapshot's values.
 * Errors:  EM_ERR_ARGUMENT. */
EM_API em_status em_manager_visit_values(em_manager *manager,
                                         bool (*visit)(void *context, em_value_kind kind,
                                                       uint64_t *value),
                                         void *context);

/* While frozen, libem writes no profile page, so that forked children go on sharing them. Probes
 * that test the flag, a byte that is then not zero, write none either. A method that has profiles
 * is not reclaimed until the thaw, but em_manager_visit_values() still records what moves.
 * Owner:   the flag is the manager's; only read it.
 * Threads: any.
 * Errors:  none; the flag of NULL is NULL. */
EM_API void em_manager_freeze(em_manager *manager, bool frozen);
EM_API const uint8_t *em_manager_frozen_flag(const em_manager *manager);

/* Call with EM_FORK_PREPARE before fork(), and with the parent's or the child's phase after it, as
 * pthread_atfork() does. The child queues again what was being compiled. If a compiler has locks of
 * its own, pause and wait first.
 * Owner:   unchanged.
 * Threads: the one that forks, outside callbacks.
 * Errors:  none. */
EM_API void em_manager_fork(em_manager *manager, em_fork_phase phase);

/* Ends tiering for good, and returns at once: every job is cancelled, and libem's threads leave as
 * soon as they can. Code, probes and em_method_prepare() go on working.
 * Owner:   unchanged.
 * Threads: any.
 * Errors:  none. */
EM_API void em_manager_stop(em_manager *manager);

/* For exit(): stops, waits at most `timeout_ns` for running compiles, and then, even if some
 * remain, has saved profiles and profilers write their files. Before that, a compile that has
 * ended gets up to a second for its events to be delivered.
 * Owner:   nothing is freed, so other threads may run on.
 * Threads: any, outside callbacks.
 * Errors:  EM_ERR_ARGUMENT; the first failure to write a file; otherwise EM_ERR_BUSY. */
EM_API em_status em_manager_shutdown(em_manager *manager, uint64_t timeout_ns);

/* Shuts down, waiting as long as it takes, and frees everything. No callback runs after it returns.
 * NULL is allowed.
 * Owner:   ends the caller's.
 * Threads: outside callbacks, once no other host thread uses the manager or runs its probes.
 * Errors:  none; em_manager_shutdown() reports them. */
EM_API void em_manager_destroy(em_manager *manager);

#ifdef __cplusplus
}
#endif

#endif
