#include "jit_iface/llvm/threads/threads.h"

#include "base/call.h"
#include "base/lock.h"
#include "base/os.h"
#include "jit_iface/llvm/state/lifetime.h"
#include "jit_iface/llvm/threads/fork_gate.h"
#include "jit_iface/llvm/threads/stall.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unwind.h>
#include <utlist.h>

/* The process that has our threads. The kernel zeroes it in a child with memory of its own, where
 * only our handler for fork() sets it again. A child of vfork() is served by its parent. */
static _Atomic pid_t *home;

static bool has_threads(const em_llvm *engine)
{
    return !engine->threads->home ||
           engine->threads->home == *home; /* or will have, once it is loaded */
}

void emi_task_post(em_llvm *engine, emi_task *task)
{
    if (!has_threads(engine))
        return;
    int saved = errno;
    for (unsigned i = 0;; i = (i + 1) % EMI_TASKS) {
        emi_task *empty = NULL;
        if (atomic_compare_exchange_strong(&engine->threads->tasks[i], &empty, task))
            break;
        if (i == EMI_TASKS - 1)
            sched_yield();
    }
    sem_post(&engine->threads->tasks_waiting);
    errno = saved;
}

static _Noreturn void give_up(const emi_routine *routine, const char *why)
{
    emi_set_error("cannot compile %s: %s", routine->symbol->name, why);
    emi_engine_die(routine->symbol->module->engine);
}

/* Unlike emi_futex_wait(), this is no cancellation point, since the call that it delays is none. */
static void sleep_until_woken(emi_routine *routine, uint32_t seen)
{
    enum { CHECKS_DURING_EXIT = 15000000000 / EMI_STALL_CHECK_NS };
    emi_stall stall = {0};
    unsigned checks_during_exit = 0;
    const emi_threads *threads = routine->symbol->module->engine->threads;
    const struct timespec period = {.tv_nsec = EMI_STALL_CHECK_NS};
    while (syscall(SYS_futex, &routine->wakes, FUTEX_WAIT_PRIVATE, seen, &period, NULL, 0) != 0 &&
           errno == ETIMEDOUT) {
        int state;
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
        pthread_t predictor = threads->predicting ? threads->predictor : threads->server;
        const char *why =
            threads->serving ? emi_stall_check(&stall, threads->server, predictor) : NULL;
        if (threads->stopping && ++checks_during_exit > CHECKS_DURING_EXIT)
            why = "exit() has stopped the engine"; /* and seems to wait for this thread */
        if (why)
            give_up(routine, why);
        pthread_setcancelstate(state, NULL);
    }
}

void emi_routine_await(emi_routine *routine)
{
    em_llvm *engine = routine->symbol->module->engine;
    /* Any other thread can sleep until the process is gone. */
    if (atomic_load(&engine->threads->stopping) &&
        pthread_equal(engine->threads->stopper, pthread_self()))
        give_up(routine, "exit() has stopped the engine");
    int saved = errno;
    /* It asks again after each wake, as the code may have been withdrawn since. */
    for (uint32_t seen = routine->wakes; !atomic_load(&routine->runnable); seen = routine->wakes) {
        if (!has_threads(engine))
            give_up(routine, "its first call is in a child that has no compiler thread, since it "
                             "was made by clone(), or by _Fork() in a signal handler or a library");
        emi_task_post(engine, &routine->first_call);
        sleep_until_woken(routine, seen);
    }
    errno = saved;
}

void emi_routine_wake(emi_routine *routine)
{
    routine->wakes++;
    emi_futex_wake(&routine->wakes, INT_MAX);
}

static void *look_ahead(void *argument)
{
    em_llvm *engine = argument;
    while (!atomic_load(&engine->threads->stopping))
        if (!engine->threads->compile_likely(engine))
            sem_wait(&engine->threads->likely_waiting);
    return NULL;
}

/* Not before the first task, so that a child which only execs does not pay for it. */
static void start_looking_ahead(em_llvm *engine)
{
    if (!engine->options.predicting || engine->threads->predicting)
        return;
    emi_forks_hold();
    engine->threads->predicting =
        emi_thread_start(&engine->threads->predictor, "em-foresight", look_ahead, engine) == EM_OK;
    emi_forks_release();
}

static void run_posted(em_llvm *engine)
{
    for (unsigned i = 0; i < EMI_TASKS; i++) {
        if (!atomic_load(&engine->threads->tasks[i]))
            continue;
        EMI_VISIT(engine);
        emi_task *task = atomic_exchange(&engine->threads->tasks[i], NULL);
        start_looking_ahead(engine);
        if (task)
            task->run(task);
    }
}

void emi_tasks_withdraw_locked(const em_llvm_module *module)
{
    for (unsigned i = 0; i < EMI_TASKS; i++) {
        emi_task *task = atomic_load(&module->engine->threads->tasks[i]);
        if (task && emi_pool_holds(&module->pool, task))
            atomic_compare_exchange_strong(&module->engine->threads->tasks[i], &task, NULL);
    }
}

static void *run_tasks(void *argument)
{
    em_llvm *engine = argument;
    while (!atomic_load(&engine->threads->stopping)) {
        run_posted(engine);
        sem_wait(&engine->threads->tasks_waiting);
    }
    return NULL;
}

/* This cannot wait for the first call, which may be in a signal handler. */
static em_status spawn(em_llvm *engine)
{
    engine->threads->home = *home = getpid();
    engine->threads->predicting = false;
    em_status status = emi_thread_start(&engine->threads->server, "em-baseline", run_tasks, engine);
    engine->threads->serving = status == EM_OK;
    return status;
}

/* ---- Fork ---- */

static emi_mutex engines_lock = EMI_MUTEX_INIT;
static em_llvm *engines;          /* engines_lock */
static sigset_t mask_before_fork; /* engines_lock */

/* Signals wait, because a handler might need a compile. */
static void prepare_fork(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    emi_mutex_lock(&engines_lock);
    mask_before_fork = before;
    emi_fork_gate_close();
    for (em_llvm *engine = engines; engine; engine = engine->threads->next) {
        em_manager_fork(engine->manager, EM_FORK_PREPARE);
        emi_engine_lock(engine, NULL);
    }
}

static void finish_fork(em_fork_phase phase)
{
    bool in_child = phase == EM_FORK_CHILD;
    emi_fork_gate_open();
    for (em_llvm *engine = engines; engine; engine = engine->threads->next) {
        if (in_child) {
            engine->modules->visits = NULL;
            emi_threads_init(engine);
        }
        emi_engine_unlock(engine);
        em_manager_fork(engine->manager, phase);
        if (in_child && spawn(engine) != EM_OK)
            emi_engine_die(engine);
    }
    sigset_t before = mask_before_fork;
    emi_mutex_unlock(&engines_lock);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void finish_fork_in_parent(void)
{
    finish_fork(EM_FORK_PARENT);
}

static void finish_fork_in_child(void)
{
    finish_fork(EM_FORK_CHILD);
}

static void watch_forks(void)
{
    home = emi_pages_map(sizeof *home);
    if (!home)
        return;
    madvise((void *)home, sizeof *home, MADV_WIPEONFORK);
    pthread_atfork(prepare_fork, finish_fork_in_parent, finish_fork_in_child);
}

static _Unwind_Reason_Code look_for_signal(struct _Unwind_Context *frame, void *interrupted)
{
    _Unwind_GetIPInfo(frame, interrupted);
    return *(int *)interrupted ? _URC_END_OF_STACK : _URC_NO_REASON;
}

/* A signal handler may have interrupted malloc, and then no thread can be started. */
pid_t emi_fork_without_handlers(void)
{
    int in_handler = 0;
    _Unwind_Backtrace(look_for_signal, &in_handler);
    if (in_handler || *home != getpid())
        return _Fork();
    prepare_fork();
    pid_t child = _Fork();
    int saved = errno;
    finish_fork(child == 0 ? EM_FORK_CHILD : EM_FORK_PARENT);
    errno = saved;
    return child;
}

void emi_threads_init(em_llvm *engine)
{
    sem_init(&engine->threads->tasks_waiting, 0, 0);
    sem_init(&engine->threads->likely_waiting, 0, 0);
}

em_status emi_threads_start(em_llvm *engine)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    if (!home)
        return emi_fail_memory();
    emi_mutex_lock(&engines_lock);
    em_status status = engine->threads->serving ? EM_OK : spawn(engine);
    if (status == EM_OK && !engine->threads->listed) {
        engine->threads->listed = true;
        LL_PREPEND2(engines, engine, threads->next);
    }
    emi_mutex_unlock(&engines_lock);
    return status;
}

static void mark_stopping(em_llvm *engine)
{
    if (!atomic_load(&engine->threads->stopping))
        engine->threads->stopper = pthread_self();
    atomic_store(&engine->threads->stopping, true);
}

static atomic_bool halted;

bool emi_threads_halted(void)
{
    return halted;
}

/* The wait is bounded, since a compile may need a lock that the caller of exit() holds. */
void emi_threads_halt(void)
{
    static const uint64_t most_ns = UINT64_C(10000000000);
    EMI_CALL;
    if (!home || *home != getpid() || emi_check_uninterrupted() != EM_OK)
        return;
    emi_mutex_lock(&engines_lock);
    for (em_llvm *engine = engines; engine; engine = engine->threads->next)
        mark_stopping(engine);
    halted = true;
    emi_mutex_unlock(&engines_lock);
    emi_fork_gate_drain(emi_now_ns() + most_ns);
}

void emi_threads_stop(em_llvm *engine)
{
    emi_mutex_lock(&engines_lock);
    if (engines)
        LL_DELETE2(engines, engine, threads->next);
    emi_mutex_unlock(&engines_lock);
    mark_stopping(engine);
    sem_post(&engine->threads->tasks_waiting);
    sem_post(&engine->threads->likely_waiting);
    if (atomic_exchange(&engine->threads->serving, false) && has_threads(engine)) {
        pthread_join(engine->threads->server, NULL);
        if (engine->threads->predicting)
            pthread_join(engine->threads->predictor, NULL);
    }
}
