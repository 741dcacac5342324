/* fork() waits for running compiles, and holds back new ones.
 *
 * A child cannot simply abandon a compile of its parent's, even if it holds no lock. While passes
 * run, LLVM's global list of timers points into that thread's stack, which the child reuses. */
#ifndef EMI_LLVM_THREADS_FORK_GATE_H
#define EMI_LLVM_THREADS_FORK_GATE_H

#include <stdint.h>

/* A fork waits between these two, which nest. */
void emi_forks_hold(void);
void emi_forks_release(void);

/* Waits until no other thread is between those two, or until the deadline. It holds none back. */
void emi_fork_gate_drain(uint64_t deadline_ns);

/* For the one thread that forks. */
void emi_fork_gate_close(void);
void emi_fork_gate_open(void);

#endif
