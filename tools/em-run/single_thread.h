/* Tells the program whether it has one thread, as glibc does in a native build. */
#ifndef EM_RUN_SINGLE_THREAD_H
#define EM_RUN_SINGLE_THREAD_H

#include <em/llvm.h>

void offer_single_thread(em_llvm *engine);

/* Before a thread starts that may run the program's code. */
void end_single_thread(void);

/* For each name that the program or a library of its own imports, before the program runs. */
void note_import(const char *name);

#endif
