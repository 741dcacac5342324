/* Saying why the process ends, when the cause is LLVM or a full stack. */
#ifndef EM_RUN_FAULTS_H
#define EM_RUN_FAULTS_H

#include <em/observer.h>

/* Names the function that overflows a stack, from the code that `observer` knows. */
void explain_overflows(em_observer *observer);

#endif
