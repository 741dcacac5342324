/* The threads that compile first calls, and fork().
 *
 * A program thread never runs LLVM. It may be in a signal handler, hold malloc's lock or have a
 * small stack, so it posts a task with atomics alone and sleeps on a futex. One thread runs the
 * tasks; another, given a spare core, compiles what is likely to be called next. */
#ifndef EMI_LLVM_THREADS_THREADS_H
#define EMI_LLVM_THREADS_THREADS_H

#include "jit_iface/llvm/state/module.h"

#include <pthread.h>
#include <semaphore.h>

enum { EMI_TASKS = 64 };

typedef struct emi_threads {
    void (*first_call)(emi_task *task), (*upkeep)(emi_task *task); /* those of a routine */
    bool (*compile_likely)(em_llvm *engine); /* false if there is nothing to do */
    _Atomic(emi_task *) tasks[EMI_TASKS];
    sem_t tasks_waiting, likely_waiting;
    pid_t home;                  /* the process that has the threads */
    pthread_t server, predictor; /* of tasks, and of likely callees; the first starts the second */
    atomic_bool serving, predicting;
    atomic_uint compiling[EMI_TIERS];
    pthread_t stopper; /* set before `stopping` */
    atomic_bool stopping;
    bool listed;
    em_llvm *next; /* in the list that fork() walks */
} emi_threads;

void emi_threads_init(em_llvm *engine);
em_status emi_threads_start(em_llvm *engine);
void emi_threads_stop(em_llvm *engine);

/* For exit(), which is about to destroy LLVM's statics: waits for the compiles of every engine, and
 * lets no more begin. */
void emi_threads_halt(void);
bool emi_threads_halted(void);

/* A module's _Fork(), which runs none of the program's handlers but gives the child a compiler. */
pid_t emi_fork_without_handlers(void);

/* These two are safe in a signal handler. The second returns once the routine has code. */
void emi_task_post(em_llvm *engine, emi_task *task);
void emi_routine_await(emi_routine *routine);
void emi_routine_wake(emi_routine *routine);

/* Drops the posted tasks that live in the module's pool. */
void emi_tasks_withdraw_locked(const em_llvm_module *module);

#endif
