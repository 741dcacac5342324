/* Saying why the process ends, when the cause is LLVM or tier 0 and not the program. */
#ifndef EM_RUN_FAULTS_H
#define EM_RUN_FAULTS_H

#include <em/observer.h>

/* Names the function of tier 0 that overflows a stack, from the code that `observer` knows. */
void explain_overflows(em_observer *observer);

_Noreturn void fail_for_memory(void);

#endif
