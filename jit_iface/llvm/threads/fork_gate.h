/* The moments at which fork() may copy a running compile.
 *
 * A child leaves its parent's compiles where they were, and starts afresh. So it must find free
 * every lock that they share with its own: the engine's, and a few of LLVM's. */
#ifndef EMI_LLVM_THREADS_FORK_GATE_H
#define EMI_LLVM_THREADS_FORK_GATE_H

#include <stdbool.h>

/* A fork waits between these two, which nest. */
void emi_forks_hold(void);
void emi_forks_release(void);

/* Between those, these enclose a call that works on one LLVM context and may take long. A fork does
 * not wait for it, if the program was linked so that LLVM's locks can be seen. */
void emi_long_call_begin(void);
void emi_long_call_end(void);

/* For the one thread that forks. A child that gets malloc's locks as they are needs `long_calls`
 * to end too. */
void emi_fork_gate_close(bool long_calls);
void emi_fork_gate_open(bool in_child);

#endif
