/* Who does the work: libem's workers and scanner, or the host's threads when they poll or wait. */
#ifndef EMI_EM_WORKERS_H
#define EMI_EM_WORKERS_H

#include "em/core/manager.h"

void *emi_worker_run(void *manager);
void *emi_scanner_run(void *manager);

/* How long the scanner is to sleep after a scan that took `cpu_ns`, `wall_ns` after the last. */
uint64_t emi_scan_pace(double *credit_ns, uint64_t wall_ns, uint64_t cpu_ns, double budget,
                       uint64_t least_ns);

/* Waits for every job and thread of a stopped manager to end. Releases the lock. */
bool emi_threads_wait_locked(em_manager *manager, uint64_t timeout_ns);

#endif
