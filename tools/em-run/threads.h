/* The program's threads and libem's: their stacks, and which of them keep the process alive. */
#ifndef EM_RUN_THREADS_H
#define EM_RUN_THREADS_H

#include <stdbool.h>

/* On the main thread, before any other starts. */
void prepare_threads(void);

bool in_libem_thread(void);

#endif
