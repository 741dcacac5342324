/* Saying why the process ends, when the cause is LLVM or tier 0 and not the program. */
#ifndef EM_RUN_FAULTS_H
#define EM_RUN_FAULTS_H

#include <em/observer.h>

/* `program` is the name that messages give. */
void explain_faults(em_observer *observer, const char *program);

_Noreturn void fail_for_memory(void);

#endif
