/* The files of a run: profiles, the values dump and cached code. */
#ifndef EM_RUN_FILES_H
#define EM_RUN_FILES_H

#include <em/llvm.h>

typedef struct file_options {
    const char *save, *load, *values, *cache; /* or NULL */
    bool caching, has_modules;
} file_options;

/* Before the load. Ends the process if a file cannot be read, or will not be writable. */
void open_files(em_llvm *llvm, const file_options *options);

/* Once the program is linked. */
void log_cache(void);

/* Whether this run writes anything. */
bool has_files(void);

/* Makes values that go to standard output or standard error follow the program's own text. */
void flush_shared_streams(void);

typedef enum occasion { AT_INTERVAL, AT_EXEC, AT_END } occasion;

/* For one thread at a time. It waits for no compile, and says why if it fails. */
bool write_files(occasion now);

#endif
