/* The files of a run: profiles, the values dump and cached code. */
#ifndef EM_RUN_FILES_H
#define EM_RUN_FILES_H

#include <em/llvm.h>

typedef struct file_options {
    const char *save, *load, *values, *cache; /* or NULL */
    bool caching;
} file_options;

/* Before the load. Ends the process if a file cannot be read, or will not be writable. */
void open_files(em_llvm *llvm, const file_options *options);

/* Once the program is linked. */
void log_cache(void);

/* For on_exit(), ahead of the program's handlers so that it runs after them. It waits for no
 * compile. */
void finish_files(int status, void *unused);

#endif
