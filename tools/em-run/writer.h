/* The thread that ends the program may be in a signal handler, hold malloc's lock or have almost no
 * stack. So it only wakes a thread of ours, the writer, and sleeps until the files are written. */
#ifndef EM_RUN_WRITER_H
#define EM_RUN_WRITER_H

#include "files.h"

typedef enum outcome { WRITTEN, FAILED, STUCK_ON_LOCK, STUCK_ON_FILE } outcome;

/* How long to wait for a writer that makes no progress, by what it is waiting for. */
typedef struct patience {
    uint64_t lock_ns, file_ns;
} patience;

/* The writer also writes at each period, unless that is 0, and calls `at_end` after the last files.
 * This says why if it fails. */
bool start_writer(uint64_t period_ns, void (*at_end)(void));

/* These are safe in a signal handler. A child of vfork() or _Fork() has no writer. */
bool has_writer(void);
outcome await_files(occasion now, patience limit);

#endif
