/* The program is loaded after its libraries, and both with dlopen(). This makes up for two ways in
 * which that differs from a native start. */
#ifndef EM_RUN_LIBRARIES_H
#define EM_RUN_LIBRARIES_H

#include <em/llvm.h>

/* For -l. Ends the process if the library cannot be loaded. */
void add_library(em_llvm *engine, const char *name);

/* Once the program is linked. Has libraries and later plug-ins use its definitions in place of
 * others of the same name, and notes which objects have thread-locals. */
void adopt_libraries(em_llvm *engine);

/* As a thread starts. Left to their first use, they might need malloc in a signal handler. */
void allocate_thread_locals(void);

#endif
