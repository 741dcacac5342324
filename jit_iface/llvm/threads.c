/* The threads that compile first calls, and fork().
 *
 * A program thread never runs LLVM. It may be in a signal handler, hold malloc's lock or have a
 * small stack, so it posts an errand with atomics alone and sleeps on a futex. One thread runs the
 * errands; another, given a spare core, compiles what is likely to be called next. */
#include "jit_iface/llvm/engine.h"

#include "base/os.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

void emi_errand_post(em_llvm *engine, emi_errand *errand)
{
    int saved = errno;
    for (unsigned i = 0;; i = (i + 1) % EMI_ERRANDS) {
        emi_errand *empty = NULL;
        if (atomic_compare_exchange_strong(&engine->errands[i], &empty, errand))
            break;
        if (i == EMI_ERRANDS - 1)
            sched_yield();
    }
    sem_post(&engine->errands_waiting);
    errno = saved;
}

void emi_routine_await(emi_routine *routine)
{
    em_llvm *engine = routine->symbol->engine;
    /* Any other thread can sleep until the process is gone. */
    if (atomic_load(&engine->stopping) && pthread_equal(engine->stopper, pthread_self())) {
        emi_set_error("cannot compile %s: exit() has stopped the engine", routine->symbol->name);
        emi_engine_die(engine);
    }
    int saved = errno;
    /* It asks again after each wake, as the code may have been withdrawn since. */
    for (uint32_t seen = routine->wakes; !atomic_load(&routine->runnable); seen = routine->wakes) {
        emi_errand_post(engine, &routine->first_call);
        syscall(SYS_futex, &routine->wakes, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
    }
    errno = saved;
}

void emi_routine_wake(emi_routine *routine)
{
    routine->wakes++;
    syscall(SYS_futex, &routine->wakes, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static void *run_errands(void *argument)
{
    em_llvm *engine = argument;
    while (!atomic_load(&engine->stopping)) {
        for (unsigned i = 0; i < EMI_ERRANDS; i++) {
            emi_errand *errand = atomic_load(&engine->errands[i]);
            if (errand) {
                atomic_store(&engine->errands[i], NULL);
                errand->run(errand);
            }
        }
        sem_wait(&engine->errands_waiting);
    }
    return NULL;
}

static void *look_ahead(void *argument)
{
    em_llvm *engine = argument;
    while (!atomic_load(&engine->stopping))
        if (!emi_compile_likely(engine))
            sem_wait(&engine->likely_waiting);
    return NULL;
}

static em_status spawn(em_llvm *engine)
{
    engine->thread_count = 0;
    em_status status = emi_thread_start(&engine->threads[0], "em-baseline", run_errands, engine);
    engine->thread_count += status == EM_OK;
    if (status == EM_OK && engine->options.foresight)
        engine->thread_count +=
            emi_thread_start(&engine->threads[1], "em-foresight", look_ahead, engine) == EM_OK;
    return status;
}

/* ---- Fork. A child cannot take over LLVM's locks, so running compiles end first. ---- */

static pthread_mutex_t engines_lock = PTHREAD_MUTEX_INITIALIZER;
static em_llvm *engines;          /* engines_lock */
static sigset_t mask_before_fork; /* engines_lock */

static void init_fork_lock(em_llvm *engine)
{
    pthread_rwlockattr_t attributes;
    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setkind_np(&attributes, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(&engine->forking, &attributes);
    pthread_rwlockattr_destroy(&attributes);
}

/* Signals wait, because a handler might need a compile. */
static void prepare_fork(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    pthread_mutex_lock(&engines_lock);
    mask_before_fork = before;
    for (em_llvm *engine = engines; engine; engine = engine->next) {
        pthread_rwlock_wrlock(&engine->forking);
        em_manager_fork(engine->manager, EM_FORK_PREPARE);
        emi_engine_lock(engine, NULL);
    }
}

static void finish_fork(em_fork_phase phase)
{
    for (em_llvm *engine = engines; engine; engine = engine->next) {
        emi_engine_unlock(engine);
        if (phase == EM_FORK_PARENT) {
            pthread_rwlock_unlock(&engine->forking);
            em_manager_fork(engine->manager, phase);
            continue;
        }
        init_fork_lock(engine);
        sem_init(&engine->errands_waiting, 0, 0);
        sem_init(&engine->likely_waiting, 0, 0);
        em_manager_fork(engine->manager, phase);
        if (spawn(engine) != EM_OK)
            emi_engine_die(engine);
    }
    sigset_t before = mask_before_fork;
    pthread_mutex_unlock(&engines_lock);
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
    pthread_atfork(prepare_fork, finish_fork_in_parent, finish_fork_in_child);
}

void emi_threads_init(em_llvm *engine)
{
    pthread_mutex_init(&engine->lock, NULL);
    init_fork_lock(engine);
    sem_init(&engine->errands_waiting, 0, 0);
    sem_init(&engine->likely_waiting, 0, 0);
}

em_status emi_threads_start(em_llvm *engine)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&engines_lock);
    engine->next = engines;
    engines = engine;
    em_status status = spawn(engine);
    pthread_mutex_unlock(&engines_lock);
    return status;
}

void emi_threads_stop(em_llvm *engine)
{
    pthread_mutex_lock(&engines_lock);
    for (em_llvm **link = &engines; *link; link = &(*link)->next) {
        if (*link == engine) {
            *link = engine->next;
            break;
        }
    }
    pthread_mutex_unlock(&engines_lock);
    if (!atomic_load(&engine->stopping))
        engine->stopper = pthread_self();
    atomic_store(&engine->stopping, true);
    sem_post(&engine->errands_waiting);
    sem_post(&engine->likely_waiting);
    while (engine->thread_count)
        pthread_join(engine->threads[--engine->thread_count], NULL);
}
