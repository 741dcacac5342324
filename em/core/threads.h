/* Starts, wakes, pauses and joins the workers and the scanner. workers.c has what they do. */
#ifndef EMI_EM_CORE_THREADS_H
#define EMI_EM_CORE_THREADS_H

#include "base/os.h"
#include "em/core/queue.h"

typedef struct emi_threads {
    void *(*run_worker)(void *manager), *(*run_scanner)(void *manager); /* immutable */
    emi_cond work;                                                      /* for workers */
    emi_cond timer;                                                     /* for the scanner */
    pthread_t workers[EMI_MAX_WORKERS], scanner;
    size_t worker_count, busy_workers, live_threads;
    unsigned cpus;                 /* 0 until it is first needed */
    uint32_t spare_cores;          /* as last measured, */
    uint64_t load_ns, load_cpu_ns; /* and the clock and the program's CPU time then */
    uint64_t host_compile_cpu_ns;  /* of jobs that the host took, on threads that had no other */
    size_t pauses;                 /* that are yet to be resumed */
    const char *pause_reason;
    bool short_of_threads; /* the system refused one, and there was no caller to tell */
    bool inheriting; /* a new child has jobs of threads that are gone, and starts none of its own */
    size_t (*scan)(emi_store *store); /* NULL until there is an async collector */
    bool has_scanner, scanner_news, scanning, in_periodic;
    bool scanner_awaits_cpu; /* it is in emi_await_cpu_use() */
} emi_threads;

static inline bool emi_has_workers_locked(const em_manager *manager)
{
    return manager->threads->worker_count && emi_whole_setting_locked(manager, EMI_SET_WORKERS);
}

em_status emi_threads_start_locked(em_manager *manager, uint64_t workers, bool with_scanner);
void emi_workers_wake_locked(em_manager *manager, size_t jobs);
void emi_scanner_start_locked(em_manager *manager);
void emi_pause_locked(em_manager *manager, bool paused, const char *reason);
uint32_t emi_compilers_locked(const em_manager *manager);

/* Cores on which a worker can compile without taking one from the program. */
uint32_t emi_spare_cores_locked(em_manager *manager);

/* For a forked child, whose CPU time starts from zero. */
void emi_load_forget_locked(emi_threads *threads);

/* A thread that takes jobs is a compiler, so its CPU time is not the program's. */
void emi_taken_job_begins_locked(em_job *job);
void emi_taken_job_ends_locked(const em_job *job);

/* The longest job that one more worker may begin: EM_FOREVER for any, and 0 for none. */
uint64_t emi_worker_allowance_locked(const em_manager *manager);

/* Starts or wakes an extra worker, if there is a job for one. */
void emi_workers_relieve_locked(em_manager *manager);

/* Whether emi_scanner_start_locked() has been called since the scanner last asked. */
bool emi_scanner_take_news_locked(em_manager *manager);

/* The calling thread, one of libem's, is ending. If `early`, nobody will join it. */
void emi_thread_leave_locked(em_manager *manager, bool early);

void emi_threads_join(em_manager *manager);

#endif
